"""The work loop: a task beside huey's, start-up beside bare imports, and commands on a long queue."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from huey import SqliteHuey

import lll
from benchmarks import report
from benchmarks.commands import FLOOR_IMPORTS

BATCH = 100
LONG_QUEUE = 10_000
ROUNDS = 9
TASK = {"title": "Do nothing", "goal": "Exit with 0", "command": "true"}


def targets() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tasks(Path(scratch))
        commands(Path(scratch))


def make_workdir(path: Path, size: int) -> lll.Workdir:
    workdir = lll.create_workdir(path, objective="Measure the loop")
    lll.add_tasks(workdir, [TASK] * size)
    return workdir


def ms_a_task(work: Callable[[], int]) -> float:
    os.sync()  # neither side pays for what the set-up wrote
    started = time.perf_counter()
    done = work()
    return (time.perf_counter() - started) * 1000 / done


def loop_batch(workdir: lll.Workdir, size: int) -> float:
    """Time a whole runner: its start, its guardian, every file of each attempt, and the last fold."""
    return ms_a_task(lambda: lll.Runner(workdir).serve(max_iterations=size).counts["succeeded"])


def huey_batch(path: Path) -> float:
    huey = SqliteHuey(filename=str(path), fsync=True)
    job = huey.task(name="true")(lambda: subprocess.run("true", shell=True).returncode)
    for _ in range(BATCH):
        job()
    return ms_a_task(lambda: [huey.execute(huey.dequeue()) for _ in range(BATCH)].count(0))


def tasks(scratch: Path) -> None:
    long_queue = make_workdir(scratch / "long", LONG_QUEUE)
    rounds = [
        (
            huey_batch(scratch / f"huey-{number}.db"),
            loop_batch(make_workdir(scratch / f"short-{number}", BATCH), BATCH),
            loop_batch(long_queue, LONG_QUEUE // 10),
        )
        for number in range(ROUNDS)
    ]
    huey, short, long = map(statistics.median, zip(*rounds, strict=True))
    rows = [
        ["huey (SQLite, synced)", huey],
        [f"lll, {BATCH} tasks", short],
        [f"lll, {LONG_QUEUE:,} tasks", long],
    ]
    report.table("A `true` task", ["Queue", "ms a task"], rows)
    report.target(f"a task at {BATCH} ÷ huey", short / huey, at_most=2)
    report.target(f"a task at {LONG_QUEUE:,} ÷ huey", long / huey, at_most=2)
    report.figure(f"a task at {LONG_QUEUE:,} ÷ at {BATCH}", long / short)


def commands(scratch: Path) -> None:
    # Both sides get cached bytecode, as an installation has.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")

    def python(code: str, *words: str) -> Callable[[], object]:
        command = [sys.executable, "-c", code, *words]
        return lambda: subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)

    def command(*words: str) -> Callable[[], object]:
        return python("import sys; from lll.cli import main; sys.exit(main())", *words)

    short, long = make_workdir(scratch / "ten", 10), make_workdir(scratch / "many", LONG_QUEUE)
    add = ("--title", "One more", "--goal", "Be added")
    starts = {
        "--version": command("--version"),
        "status, 10 tasks": command("status", short.root, "--json"),
        "task add, 10 tasks": command("task", "add", short.root, *add),
    }
    on_long_queue = {
        "status": command("status", long.root),
        "status --json": command("status", long.root, "--json"),
        "status --json --compact": command("status", long.root, "--json", "--compact"),
        "task add": command("task", "add", long.root, *add),
    }
    read = f"{FLOOR_IMPORTS}; rows = [json.loads(line) for line in open({json.dumps(long.layout.queue)})]"
    jobs = {
        "imports alone": python(FLOOR_IMPORTS),
        **starts,
        "read the long queue": python(read),
        **on_long_queue,
    }
    report.interleaved_ms(jobs, 1)
    ms = report.interleaved_ms(jobs, 15)
    report.table(
        f"Whole commands (the long queue has {LONG_QUEUE:,} tasks)", ["Command", "ms"], list(ms.items())
    )
    for name in starts:
        report.target(f"lll {name} ÷ imports", ms[name] / ms["imports alone"], at_most=1.5)
    for name in on_long_queue:
        report.figure(f"lll {name} ÷ one read", ms[name] / ms["read the long queue"])
