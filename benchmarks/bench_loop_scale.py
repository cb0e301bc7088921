"""Time and peak memory of `lll` commands on one chain of 10,000 and of 100,000 dependent tasks."""

import json
import tempfile
from pathlib import Path

from benchmarks import report
from benchmarks.commands import ms_and_mb

# Exit code 1 is a verdict here: `closeout` finds the chain unfinished.
COMMAND = "import sys; from lll.cli import main; sys.exit(main() > ('closeout' in sys.argv))"
LINES = (
    *(
        "init W --objective 整理",
        "task import W FILE",
        "status W",
        "status W --json",
        "task list W",
        "resume W",
    ),
    *("validate W", "task add W --title 新 --goal 任务", "run once W", "task show W t0", "run reaper W"),
    *("task claim W --owner agent", "task set-status W t1 cancelled", "task retry W t1"),
    *("event W --event note --message 好", "checkpoint W", "handoff W", "doctor W", "closeout W"),
)


def measure(work: Path, size: int) -> dict[str, tuple[float, float]]:
    places = {"W": work / str(size), "FILE": work / f"{size}.jsonl"}
    with places["FILE"].open("w") as file:
        for number in range(size):
            row = {"id": f"t{number}", "title": f"第 {number} 步", "goal": "接着上一步做", "command": "true"}
            print(json.dumps(row | {"depends_on": [f"t{number - 1}"] if number else []}), file=file)
    return {line: ms_and_mb(work, COMMAND, *(str(places.get(w, w)) for w in line.split())) for line in LINES}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _, small, large = (measure(Path(folder), size) for size in (10, 10_000, 100_000))
    header = ["command", "ms at 10,000", "MB", "ms at 100,000", "MB"]
    report.growth("Whole commands as the queue grows tenfold", header, small, large)
