"""Throughput on PostgreSQL: beside the peers on the same server, through the queue, and with more workers."""

import asyncio
import multiprocessing
import signal
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

from benchmarks import report
from benchmarks.bench_api import REPLY, first_token
from benchmarks.bench_turns import (
    CONVERSATIONS,
    MARKS,
    TURNS_EACH,
    alone,
    in_rounds,
    turn_times,
    turns_per_second,
)
from benchmarks.peers import ENGINES, PEERS, SECRET, publish_team
from benchmarks.serving import Served, served
from benchmarks.workload import ANSWER, MESSAGE, InstantProvider
from lingloom import Loom, Settings
from lingloom.cluster.member import HELLO_SECONDS
from tests.support.chatting import said
from tests.support.command import LINGLOOM
from tests.support.openai_service import Hold
from tests.support.postgres import SECRETS, Postgres, has_joined, query
from tests.support.waiting import eventually

SLOW_MODEL_SECONDS = 0.2
WORKERS = (1, 2, 4)
NARROW_WORKER_TURNS = 50
WIDE_LOAD = 800


@asynccontextmanager
async def member(url: str, delay: float = 0, **settings: int) -> AsyncIterator[Loom]:
    """What `serve` and `worker` run, with the model in the process."""
    with tempfile.TemporaryDirectory() as home:
        loaded = Settings.load(home, database_url=url, master_key=SECRET, **settings)
        async with Loom(settings=loaded, providers={"openai": InstantProvider(delay)}) as loom:
            serving = asyncio.create_task(loom.keep_recovering())
            yield loom
            serving.cancel()


@contextmanager
def worker(url: str, delay: float, max_turns: int) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(target=_work, args=(url, delay, max_turns))
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _work(url: str, delay: float, max_turns: int) -> None:
    async def work() -> None:
        async with member(url, delay, max_active_turns=max_turns):
            await asyncio.Future()

    asyncio.run(work())


async def queued_rate(url: str, workers: int, conversations: int, turns_each: int, delay: float = 0) -> float:
    """Turns a second when every turn goes through the queue. With workers, the server runs none itself."""
    async with member(url, delay, local_turns=0) as loom:
        await publish_team(loom, None)
        while not has_joined(url, 1 + workers):
            await asyncio.sleep(0.05)
        await asyncio.sleep(HELLO_SECONDS * 1.2 if workers else 0)

        async def converse(name: str, turns: int) -> None:
            for _ in range(turns):
                live = await loom.submit("bench", MESSAGE, conversation=name)
                if "".join([event.text async for event in live.events() if event.kind == "answer"]) != ANSWER:
                    raise RuntimeError("a wrong answer came through the queue")

        await converse("warm-up", 1)
        started = time.perf_counter()
        await asyncio.gather(*(converse(f"c{number}", turns_each) for number in range(conversations)))
        rate = conversations * turns_each / (time.perf_counter() - started)
    # A turn's epoch counts its owners and its ending. One that its server claimed on admission has one fewer.
    if query(url, "SELECT count(*) FROM turns WHERE epoch != 3") != [(0,)]:
        raise RuntimeError("a turn went round the queue, or was taken over")
    return rate


def with_workers(server: Postgres, count: int, max_turns: int, load: int, turns: int, delay: float) -> float:
    with server.database() as url, ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(worker(url, delay, max_turns))
        return alone(queued_rate, url, count, load, turns, delay)


def on_new_database(server: Postgres, measure, engine: str, *args: object):
    with server.database() as url:
        return alone(measure, engine, url, *args)


def beside_the_peers(server: Postgres) -> None:
    queued = {"Lingloom, through the queue": 0, "Lingloom, through the queue to a worker": 1}

    def measure(name: str) -> list[float]:
        if name in queued:
            return [with_workers(server, queued[name], 1000, CONVERSATIONS, TURNS_EACH, 0)]
        return on_new_database(server, turns_per_second, name)

    rates = {name: rate for name, (rate,) in in_rounds(measure, [*ENGINES, *queued]).items()}
    report.table(f"PostgreSQL, {CONVERSATIONS} conversations", ["Engine", "turns/s"], list(rates.items()))
    best = max(rates[name] for name in PEERS)
    for name, speedup in {"Lingloom": 4, **dict.fromkeys(queued, 3)}.items():
        report.target(f"{name}: times the best peer on PostgreSQL", rates[name] / best, at_least=speedup)


def one_conversation(server: Postgres) -> None:
    rows = [[name, *on_new_database(server, turn_times, name, None)] for name in ENGINES]
    report.table("PostgreSQL, ms a turn", ["Engine", *(f"turn {mark}" for mark in MARKS)], rows)


def more_workers(server: Postgres) -> None:
    narrow_load = max(WORKERS) * NARROW_WORKER_TURNS
    rows = [
        [
            count,
            with_workers(server, count, NARROW_WORKER_TURNS, narrow_load, 3, SLOW_MODEL_SECONDS),
            with_workers(server, count, 1000, WIDE_LOAD, 4, SLOW_MODEL_SECONDS),
        ]
        for count in WORKERS
    ]
    header = [
        "Workers",
        f"{NARROW_WORKER_TURNS} turns at once on each, {narrow_load} conversations",
        f"no limit, {WIDE_LOAD} conversations",
    ]
    report.table("Turns a second, five calls of 200 ms each, all processes on this machine", header, rows)


async def on_a_real_worker(url: str) -> None:
    """`serve` accepts each turn, and `worker` runs it."""
    variables = {"LINGLOOM_DATABASE_URL": url, "LINGLOOM_LOCAL_TURNS": "0", **SECRETS}
    async with served(lambda _: REPLY, **variables) as api:
        for how in (signal.SIGKILL, signal.SIGSTOP):
            with subprocess.Popen([*LINGLOOM, "worker"], stderr=subprocess.DEVNULL) as process:
                try:
                    await eventually(lambda: has_joined(url, 2))
                    await asyncio.sleep(HELLO_SECONDS)
                    if how is signal.SIGKILL:
                        await first_token(api, "a worker")
                    seconds = await takeover_seconds(api, process, how)
                finally:
                    process.kill()
            report.target(f"seconds to the answer after {how.name} of its worker", seconds, at_most=15)


async def takeover_seconds(api: Served, process: subprocess.Popen, how: signal.Signals) -> float:
    hold = Hold()
    api.model.script = lambda _: REPLY if hold.arrivals else [hold]
    answering = asyncio.create_task(api.stream({"model": "solo", "messages": said("Hello")}))
    await hold.reached()
    process.send_signal(how)
    started = time.perf_counter()
    await answering
    hold.release()
    return time.perf_counter() - started


def main() -> None:
    with Postgres(durable=True) as server:
        beside_the_peers(server)
        one_conversation(server)
        more_workers(server)
        with server.database() as url:
            asyncio.run(on_a_real_worker(url))
