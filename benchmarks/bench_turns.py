"""Turn time, throughput and disk use on SQLite, beside the peers."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks import report, rounds
from benchmarks.peers import ENGINES, ON_V1, OURS, PEERS
from benchmarks.rounds import Engine, NewDatabase
from benchmarks.workload import TEXT_BYTES, model_server

MARKS = (10, 50, 200)
CONVERSATIONS = 50
TURNS_EACH = 10
BEST = "the best peer"
IN_PROCESS = {name: engine for name, engine in ENGINES.items() if name != ON_V1}


@contextmanager
def sqlite_file() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        yield f"sqlite:///{folder}/bench.db"


def turn_times(
    setting: str,
    engines: Mapping[str, Engine],
    database: NewDatabase,
    model_url: str | None = None,
    *,
    marks: Sequence[int] = MARKS,
    at_least: float | None = None,
) -> None:
    with rounds.on_databases(engines, database, model_url) as started:
        columns = rounds.times_at(started, marks)
    ratios = rounds.compare(f"ms a turn. {setting}", columns, {BEST: PEERS})
    for column in columns if at_least else ():
        report.target(f"{setting}, {column}: times {BEST}", ratios[OURS, BEST, column], at_least=at_least)


def throughput(
    setting: str,
    engines: Mapping[str, Engine],
    database: NewDatabase,
    model_url: str | None = None,
    *,
    turns: int = TURNS_EACH,
    at_least: float | None = None,
) -> None:
    with rounds.on_databases(engines, database, model_url) as started:
        columns = {"turns/s": rounds.rates(started, CONVERSATIONS, turns)}
    title = f"{CONVERSATIONS} conversations of {turns} turns. {setting}"
    ratios = rounds.compare(title, columns, {BEST: PEERS}, are_rates=True)
    if at_least:
        report.target(f"{setting}, turns/s: times {BEST}", ratios[OURS, BEST, "turns/s"], at_least=at_least)


def bytes_after(turns: int) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as folder:
        engines = {n: partial(ENGINES[n], f"sqlite:///{folder}/{n}.db", None) for n in (OURS, *PEERS)}
        with rounds.started(engines) as started:
            rounds.untimed(started, ["long"] * turns)
        return {n: sum(path.stat().st_size for path in Path(folder).glob(f"{n}.db*")) for n in engines}


def disk() -> None:
    before, after = bytes_after(1), bytes_after(1 + MARKS[-1])
    growth = {name: (after[name] - before[name]) / (MARKS[-1] * TEXT_BYTES) for name in after}
    report.table(f"Disk in {MARKS[-1]} turns", ["Engine", "growth ÷ text"], list(growth.items()))
    report.target("disk ÷ text", growth[OURS], at_most=1.5)


def targets() -> None:
    with model_server() as model_url:
        turn_times("SQLite, model over HTTP", ENGINES, sqlite_file, model_url, at_least=2)
    turn_times("SQLite, model in process", IN_PROCESS, sqlite_file, at_least=3)
    throughput("SQLite, model in process", IN_PROCESS, sqlite_file, at_least=10)
    disk()


def main() -> None:
    with model_server() as model_url:
        throughput("SQLite, model over HTTP", ENGINES, sqlite_file, model_url)
