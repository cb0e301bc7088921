"""A real `lingloom serve` under steady mixed load. LINGLOOM_SOAK_MINUTES sets how long (default 1)."""

import asyncio
import itertools
import os
import signal
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks import report
from benchmarks.serving import MESSAGE, REPLY, process_status, resident_mb, served
from tests.support.chatting import said
from tests.support.openai_service import Raw, chunk, error
from tests.support.teams import cooperative

CLIENTS = 16
PAUSE_SECONDS = 0.1
SAMPLES = 20

# Python runs this as the server starts. Tasks cannot be counted from outside a process.
PROBE = """
import asyncio, os, signal
def count(*_):
    with open(os.environ["SOAK_TASKS"], "a") as file:
        print(len(asyncio.all_tasks()), file=file)
signal.signal(signal.SIGUSR1, count)
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(PROBE)
        asyncio.run(soak(Path(folder), float(os.environ.get("LINGLOOM_SOAK_MINUTES", "1")) * 60))


def script(request):
    kind = request.last.partition(" ")[0]
    if kind == "refused":
        return error(500, "The model fell over")
    if kind == "cut":
        return Raw(chunk("Li"), cut=True)
    if kind == "slow":
        return [part for piece in REPLY for part in (piece, 0.1)]
    return REPLY if kind == "quick" else cooperative(request)


async def one_of_each(api, number):
    """Yield each kind of request with whether it ended as it should."""

    def body(kind, *history, model="solo", **fields):
        return {"model": model, "messages": said(*history, f"{kind} {number} {MESSAGE}"), **fields}

    async def gives(status, expected, body, **headers):
        async with api.post(body, **headers) as response:
            return (response.status, expected in await response.text()) == (status, True)

    async def leaves(**headers):
        async with api.post(body("slow", stream=True), **headers) as response:
            async for line in response.content:
                if b"Light" in line:
                    response.close()
                    return True
        return False

    key = {"Idempotency-Key": str(number)}
    yield "plain", await gives(200, "judge read", body("team", model="panel"))
    yield "streamed", (await api.stream(body("quick", f"Before {number}", MESSAGE)))[1] == "".join(REPLY)
    yield (
        "continued",
        await gives(200, "Light", body("quick"), **{"X-Lingloom-Conversation": str(number // 20)}),
    )
    yield "disconnected", await leaves()
    yield "joined again", await leaves(**key) and await gives(200, "".join(REPLY), body("slow"), **key)
    yield "failed", await gives(502, "fell over", body("refused"))
    yield "failed midway", await gives(200, '"error"', body("cut", stream=True))
    yield "refused", await gives(404, "model_not_found", body("quick", model=f"ghost-{number}"))


async def soak(folder, seconds):
    tasks_file, numbers, outcomes = folder / "tasks", itertools.count(), Counter()
    tasks_file.touch()

    async def client():
        while time.monotonic() < started + seconds:
            async for outcome in one_of_each(api, next(numbers)):
                outcomes[outcome] += 1
                await asyncio.sleep(PAUSE_SECONDS)

    async def sample():
        counted = len(tasks_file.read_text().split())
        api.server.process.send_signal(signal.SIGUSR1)
        while len(counts := tasks_file.read_text().split()) == counted:
            await asyncio.sleep(0.01)
        return (
            round(time.monotonic() - started),
            outcomes.total(),
            resident_mb(api.server),
            len(os.listdir(f"/proc/{api.server.process.pid}/fd")),
            process_status(api.server, "Threads"),
            int(counts[-1]),
        )

    async with served(script, PYTHONPATH=str(folder), SOAK_TASKS=str(tasks_file)) as api:
        started = time.monotonic()
        rows = [await sample()]
        load = asyncio.gather(*(client() for _ in range(CLIENTS)))
        for _ in range(SAMPLES):
            await asyncio.sleep(seconds / SAMPLES)
            rows.append(await sample())
        await load
        await asyncio.sleep(2)
        rows.append(await sample())
        crashes = api.server.log().count('"level": "error"')
    show(rows, outcomes, crashes)


def show(rows, outcomes, crashes):
    header = ("Second", "Requests", "MB", "Descriptors", "Threads", "Tasks")
    report.table(f"The server under {CLIENTS} clients; the first and last rows are at rest", header, rows)
    kinds = dict.fromkeys(kind for kind, _ in outcomes)
    counts = [(kind, outcomes[kind, True], outcomes[kind, False]) for kind in kinds]
    report.table("Requests", ("Kind", "As expected", "Not so"), counts)
    report.check("requests that did not end as expected", sum(row[2] for row in counts), at_most=0)
    report.check("errors in the server's log", crashes, at_most=0)
    quarter = SAMPLES // 4  # the first one is for caches and pools to fill
    early, late = rows[quarter + 1 : 2 * quarter + 1], rows[-quarter - 1 : -1]
    for column, slack in ((2, 1.05), (3, 1.25), (4, 1.25)):
        growth = statistics.mean(r[column] for r in late) / statistics.mean(r[column] for r in early)
        report.check(f"{header[column]}, last quarter ÷ second quarter", growth, at_most=slack)
    report.check("tasks left over at rest", rows[-1][5] - rows[0][5], at_most=2)
