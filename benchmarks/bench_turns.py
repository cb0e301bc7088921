"""Turn time, throughput and disk use on SQLite, beside the peers."""

import asyncio
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import report
from benchmarks.peers import ENGINES, PEERS
from benchmarks.workload import ANSWER, TEXT_BYTES, model_server

MARKS = (10, 50, 200)
AROUND = 7
TURNS = MARKS[-1] + AROUND
CONVERSATIONS = 50
TURNS_EACH = 10
ROUNDS = 3


async def turn_times(engine: str, url: str, model_url: str | None) -> list[float]:
    """Median milliseconds of the 15 turns around each mark, in one conversation."""
    times = []
    async with ENGINES[engine](url, model_url) as ask:
        for _ in range(TURNS):
            started = time.perf_counter()
            answer = await ask("long")
            times.append((time.perf_counter() - started) * 1000)
            if answer != ANSWER:
                raise RuntimeError(f"{engine} gave a wrong answer")
    return [statistics.median(times[mark - 1 - AROUND : mark + AROUND]) for mark in MARKS]


async def turns_per_second(engine: str, url: str) -> list[float]:
    async with ENGINES[engine](url, None) as ask:

        async def converse(name: str) -> None:
            for _ in range(TURNS_EACH):
                if await ask(name) != ANSWER:
                    raise RuntimeError(f"{engine} gave a wrong answer")

        await ask("warm-up")
        started = time.perf_counter()
        await asyncio.gather(*(converse(f"c{number}") for number in range(CONVERSATIONS)))
        return [CONVERSATIONS * TURNS_EACH / (time.perf_counter() - started)]


def alone(measure: Callable, *args: object):
    """Run an async measurement in a new process, clear of the other engines' threads and garbage."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, measure, *args).result()


def _run(measure: Callable, *args: object):
    return asyncio.run(measure(*args))


async def _open_only(engine: str, url: str) -> list[float]:
    async with ENGINES[engine](url, None):
        return []


def on_sqlite(measure: Callable, engine: str, *args: object) -> list[float]:
    """The measurement's figures, and then the bytes on disk after it."""
    with tempfile.TemporaryDirectory() as folder:
        result = alone(measure, engine, f"sqlite:///{folder}/bench.db", *args)
        return [*result, sum(path.stat().st_size for path in Path(folder).rglob("*"))]


def in_rounds(
    measure: Callable[[str], list[float]], names: Iterable[str] = ENGINES
) -> dict[str, list[float]]:
    """The median of each figure. The engines take turns, so that a slow minute hits them alike."""
    rounds = [{name: measure(name) for name in names} for _ in range(ROUNDS)]
    return {name: [*map(statistics.median, zip(*(r[name] for r in rounds), strict=True))] for name in names}


def report_turn_times(title: str, times: dict[str, list[float]], speedup: float) -> None:
    rows = [[name, *figures[: len(MARKS)]] for name, figures in times.items()]
    report.table(title, ["Engine", *(f"turn {mark}" for mark in MARKS)], rows)
    for index, mark in enumerate(MARKS):
        best = min(times[name][index] for name in PEERS)
        report.target(
            f"times faster than the best peer at turn {mark}",
            best / times["Lingloom"][index],
            at_least=speedup,
        )


def main() -> None:
    direct = in_rounds(lambda name: on_sqlite(turn_times, name, None))
    report_turn_times("ms a turn, model in process", direct, 3)
    with model_server() as model_url:
        over_http = in_rounds(lambda name: on_sqlite(turn_times, name, model_url))
    report_turn_times("ms a turn, model over HTTP", over_http, 2)

    rates = {name: rate for name, (rate, _) in in_rounds(partial(on_sqlite, turns_per_second)).items()}
    disk = {
        name: (size - on_sqlite(_open_only, name)[0]) / (TURNS * TEXT_BYTES)
        for name, (*_, size) in direct.items()
    }
    header = ["Engine", f"turns/s, {CONVERSATIONS} conversations", f"disk growth ÷ text, {TURNS} turns"]
    report.table("Throughput and disk", header, [[name, rates[name], disk[name]] for name in ENGINES])
    report.target(
        "times the best peer's throughput", rates["Lingloom"] / max(rates[n] for n in PEERS), at_least=10
    )
    report.target("disk ÷ text", disk["Lingloom"], at_most=1.5)
