"""Turns on PostgreSQL: beside the peers on the same server, through the queue, and with more workers."""

import asyncio
import signal
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from benchmarks import report, rounds
from benchmarks.bench_api import REPLY, first_token
from benchmarks.bench_turns import IN_PROCESS, MARKS, throughput, turn_times
from benchmarks.peers import AS_A_SERVER, ENGINES, opened, publish_team
from benchmarks.rounds import Ask
from benchmarks.serving import Served, served
from benchmarks.workload import MESSAGE, InstantProvider, model_server
from lingloom import Loom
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
async def member(url: str, delay: float, variables: dict[str, str]) -> AsyncIterator[Loom]:
    """What `serve` and `worker` run, with the model in the process."""
    async with opened(url, variables, providers={"openai": InstantProvider(delay)}) as loom:
        serving = asyncio.create_task(loom.keep_recovering())
        yield loom
        serving.cancel()


@asynccontextmanager
async def queued(
    url: str, _: None, workers: int = 0, max_turns: int = 1000, delay: float = 0
) -> AsyncIterator[Ask]:
    """An engine whose turns all go through the queue. With workers, the server runs none itself."""

    async def ask(conversation: str) -> str:
        live = await loom.submit("bench", MESSAGE, conversation=conversation)
        return "".join([event.text async for event in live.events() if event.kind == "answer"])

    worker = partial(member, url, delay, {"LINGLOOM_MAX_ACTIVE_TURNS": str(max_turns)})
    async with member(url, delay, {"LINGLOOM_LOCAL_TURNS": "0"}) as loom:
        await publish_team(loom, None)
        with rounds.started(dict.fromkeys(map(str, range(workers)), worker)):
            await eventually(lambda: has_joined(url, 1 + workers))
            await asyncio.sleep(HELLO_SECONDS * 1.2 if workers else 0)
            yield ask
    # A turn's epoch counts its owners and its ending. One that its server claimed on admission has one fewer.
    if query(url, "SELECT count(*) FROM turns WHERE epoch != 3") != [(0,)]:
        raise RuntimeError("a turn went round the queue, or was taken over")


def more_workers(server: Postgres) -> None:
    def rate(workers: int, max_turns: int, load: int, turns: int) -> float:
        engine = partial(queued, workers=workers, max_turns=max_turns, delay=SLOW_MODEL_SECONDS)
        with rounds.on_databases({"queued": engine}, server.database, None) as started:
            return rounds.rates(started, load, turns, 1)["queued"][0]

    narrow_load = max(WORKERS) * NARROW_WORKER_TURNS
    rows = [[n, rate(n, NARROW_WORKER_TURNS, narrow_load, 3), rate(n, 1000, WIDE_LOAD, 4)] for n in WORKERS]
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
            report.figure(f"seconds to the answer after {how.name} of its worker", seconds)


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


def targets() -> None:
    # On PostgreSQL every program commits as a server does.
    engines = {name: engine for name, engine in IN_PROCESS.items() if name != AS_A_SERVER}
    with Postgres(durable=True) as server:
        turn_times("PostgreSQL, model in process", engines, server.database, at_least=1.5)
        queues = {"Lingloom, through the queue": queued, "Lingloom, to a worker": partial(queued, workers=1)}
        throughput("PostgreSQL, model in process", engines | queues, server.database, at_least=4)


def main() -> None:
    engines = {name: engine for name, engine in ENGINES.items() if name != AS_A_SERVER}
    with Postgres(durable=True) as server:
        with model_server() as model_url:
            turn_times("PostgreSQL, model over HTTP", engines, server.database, model_url, marks=MARKS[:1])
            throughput("PostgreSQL, model over HTTP", engines, server.database, model_url)
        more_workers(server)
        with server.database() as url:
            asyncio.run(on_a_real_worker(url))
