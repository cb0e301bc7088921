"""/v1 through a real `lingloom serve`: the first token, a crowd of streams, and what a long chat stores."""

import asyncio
import statistics
import time

from sqlalchemy import text

from benchmarks import report
from benchmarks.serving import MESSAGE, REPLY, resident_mb, served
from tests.support.chatting import said
from tests.support.openai_service import Hold
from tests.support.postgres import SECRETS, Postgres, programs

FIRST_TOKENS = 60
STREAMS = 200
CHAT_TURNS = 200


def main():
    asyncio.run(on_sqlite())
    if programs():
        with Postgres(durable=True) as server, server.database() as url:
            asyncio.run(on_postgresql(url))


async def on_sqlite():
    async with served(lambda _: REPLY) as api:
        await stored_by_a_long_chat(api)
        await first_token(api, "SQLite")
        await crowd(api)


async def on_postgresql(url):
    async with served(lambda _: REPLY, LINGLOOM_DATABASE_URL=url, **SECRETS) as api:
        await first_token(api, "PostgreSQL")


async def first_token(api, database):
    rows = []
    for earlier in (0, 50, 500):
        history = [f"{earlier} {n} {MESSAGE}" for n in range(2 * earlier)]
        direct, through = [], []
        for number in range(FIRST_TOKENS):
            body = {"model": "solo", "messages": said(*history, f"{number} {MESSAGE}")}
            direct.append((await api.stream(body, api.model.url))[0] * 1000)
            through.append((await api.stream(body))[0] * 1000)
        slow = statistics.quantiles(through, n=20)[-1]
        rows.append((earlier, statistics.median(direct), statistics.median(through), slow))
    header = ("Earlier exchanges", "The model itself", "Through /v1", "Through /v1, 95%")
    report.table(f"First token on {database}, ms", header, rows)
    for earlier, direct, through, _ in rows:
        report.figure(f"ms that /v1 adds on {database}, after {earlier} exchanges", through - direct)


async def crowd(api):
    """Every stream is held open until all are, so that they are truly at once."""
    hold, pieces = Hold(), [part for piece in REPLY * 10 for part in (0.01, piece)]
    api.model.script = lambda _: [*pieces[:20], hold, *pieces[20:]]
    before, started = resident_mb(api.server), time.perf_counter()
    bodies = [{"model": "solo", "messages": said(f"{number} {MESSAGE}")} for number in range(STREAMS)]
    streaming = asyncio.gather(*map(api.stream, bodies))
    await hold.reached(STREAMS)
    hold.release()
    whole = sum(answer == "".join(REPLY * 10) for _, answer in await streaming)
    peak = resident_mb(api.server, peak=True)
    report.table(
        f"{STREAMS} streams at once, each of 200 pieces that come 10 ms apart",
        ("Whole answers", "Seconds for all", "Server MB before", "Server MB at its peak"),
        [(whole, time.perf_counter() - started, before, peak)],
    )
    report.check("streams that gave the whole answer", whole, at_least=STREAMS)
    report.figure(f"MB with {STREAMS} streams at once", peak)


async def stored_by_a_long_chat(api):
    def size(connection):
        return connection.scalar(text("PRAGMA page_count")) * connection.scalar(text("PRAGMA page_size"))

    before, texts, sent = await api.loom.database.read(size), [], 0
    for number in range(CHAT_TURNS):
        texts.append(f"{number} {MESSAGE * 2}")
        sent += len("".join(texts).encode())
        texts.append((await api.stream({"model": "solo", "messages": said(*texts)}))[1])
    stored, distinct = await api.loom.database.read(size) - before, len("".join(texts).encode())
    report.table(
        f"A chat of {CHAT_TURNS} turns whose client sends all its history each time, KB",
        ("Sent", "Distinct text", "Stored", "Stored ÷ distinct"),
        [(sent // 1024, distinct // 1024, stored // 1024, stored / distinct)],
    )
