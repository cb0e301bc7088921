"""Timing engines side by side. Each stays open in a process of its own, clear of the others' threads and
garbage. They take turns at short stretches of work, so that a slow moment of the machine hits them alike.
"""

import asyncio
import gc
import multiprocessing
import os
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, contextmanager
from functools import partial
from multiprocessing.connection import Connection

from benchmarks import report
from benchmarks.workload import ANSWER

Ask = Callable[[str], Awaitable[str]]
Engine = Callable[..., AbstractAsyncContextManager[Ask]]
NewDatabase = Callable[[], AbstractContextManager[str]]
Started = Mapping[str, Connection]
Figures = dict[str, list[float]]
"""Each engine's figure in each round."""

ROUNDS = int(os.environ.get("LINGLOOM_BENCH_ROUNDS", "5"))
AROUND = 7


@contextmanager
def started(engines: Mapping[str, Engine]) -> Iterator[Started]:
    spawn, pipes, processes = multiprocessing.get_context("spawn"), {}, {}
    try:
        for name, engine in engines.items():
            pipes[name], theirs = spawn.Pipe()
            processes[name] = spawn.Process(target=_serve, args=(engine, theirs), name=name)
            processes[name].start()
            theirs.close()
        for pipe in pipes.values():
            pipe.recv()
        yield pipes
    finally:
        for name, process in processes.items():
            pipes[name].close()
            process.join()
    if failed := [name for name, process in processes.items() if process.exitcode]:
        raise RuntimeError(f"{', '.join(failed)} failed")


@contextmanager
def on_databases(
    engines: Mapping[str, Engine], database: NewDatabase, model_url: str | None
) -> Iterator[Started]:
    with ExitStack() as stack:
        given = {name: partial(e, stack.enter_context(database()), model_url) for name, e in engines.items()}
        yield stack.enter_context(started(given))


def _serve(engine: Engine, pipe: Connection) -> None:
    async def serve() -> None:
        async with engine() as ask:
            # As `lingloom serve` does. Otherwise a round's figure depends on whether a walk over all the
            # imported libraries happens to fall into it.
            if not os.environ.get("LINGLOOM_BENCH_UNFROZEN"):
                gc.freeze()
            pipe.send("ready")
            while True:
                try:
                    job = await asyncio.to_thread(pipe.recv)
                except (EOFError, ConnectionError):
                    return
                pipe.send(await job(ask))

    asyncio.run(serve())


async def _median_ms(conversations: Iterable[str], ask: Ask) -> float:
    times = []
    for conversation in conversations:
        begun = time.perf_counter()
        if await ask(conversation) != ANSWER:
            raise RuntimeError("a wrong answer")
        times.append((time.perf_counter() - begun) * 1000)
    return statistics.median(times)


async def _rate(conversations: Sequence[str], turns: int, ask: Ask) -> float:
    begun = time.perf_counter()
    await asyncio.gather(*(_median_ms([name] * turns, ask) for name in conversations))
    return len(conversations) * turns / (time.perf_counter() - begun)


def untimed(engines: Started, conversations: Sequence[str]) -> None:
    """Take a turn in each of these, on all engines at once."""
    for pipe in engines.values():
        pipe.send(partial(_median_ms, conversations))
    for pipe in engines.values():
        pipe.recv()


def _in_turn(engines: Started, job: Callable, figures: Figures) -> None:
    """Add a round. Each begins with another engine."""
    names = list(engines)
    first = len(figures.setdefault(names[0], [])) % len(names)
    for name in names[first:] + names[:first]:
        engines[name].send(job)
        figures.setdefault(name, []).append(engines[name].recv())


def times_at(engines: Started, marks: Sequence[int]) -> dict[str, Figures]:
    """Median milliseconds of the 15 turns around each mark. A round is a conversation."""
    columns: dict[str, Figures] = {f"turn {mark}": {} for mark in marks}
    untimed(engines, ["warm-up"] * 10)
    for number in range(ROUNDS):
        conversation, done = [f"long{number}"], 0
        for mark, figures in zip(marks, columns.values(), strict=True):
            untimed(engines, conversation * (mark - 1 - AROUND - done))
            _in_turn(engines, partial(_median_ms, conversation * (2 * AROUND + 1)), figures)
            done = mark + AROUND
    return columns


def first_turn_times(engines: Started) -> Figures:
    """Median milliseconds of 15 turns that each start a conversation."""
    figures: Figures = {}
    untimed(engines, [f"warm-up{n}" for n in range(10)])
    for number in range(4 * ROUNDS):  # a round is too short to outlast a slow moment of the machine
        _in_turn(engines, partial(_median_ms, [f"c{number}-{n}" for n in range(2 * AROUND + 1)]), figures)
    return figures


def rates(engines: Started, conversations: int, turns: int, rounds: int = (ROUNDS + 1) // 2) -> Figures:
    """Turns a second. These rounds are long, so there are fewer."""
    figures: Figures = {}
    untimed(engines, ["warm-up"] * 3)
    for number in range(rounds):
        _in_turn(engines, partial(_rate, [f"c{number}-{n}" for n in range(conversations)], turns), figures)
    return figures


def compare(
    title: str, columns: Mapping[str, Figures], peers: Mapping[str, Iterable[str]], *, are_rates: bool = False
) -> dict[tuple[str, str, str], float]:
    """Print the figures, and how many times as fast as the best of each group of peers our engines are.

    A ratio is taken within each round. Return the median ratios by engine, group and column.
    """
    names = list(next(iter(columns.values())))
    rows = [[name, *(report.spread(figures[name]) for figures in columns.values())] for name in names]
    medians = {}
    for group, members in peers.items():
        for ours in (name for name in names if name.startswith("Lingloom")):
            rows.append([f"{ours}: times {group}"])
            for column, figures in columns.items():
                best = (max if are_rates else min)((figures[n] for n in members), key=statistics.median)
                ratios = [a / b if are_rates else b / a for a, b in zip(figures[ours], best, strict=True)]
                medians[ours, group, column] = statistics.median(ratios)
                rows[-1].append(report.spread(ratios))
    count = len(next(iter(columns.values()))[names[0]])
    report.table(f"{title}: median of {count} rounds (lowest-highest)", ["Engine", *columns], rows)
    return medians
