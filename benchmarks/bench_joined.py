"""Time and peak memory of `discuss`, `continue` and `plan`, as their thread grows tenfold."""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks import report
from benchmarks.bench_mail import fill
from benchmarks.bench_scale import COMMAND
from benchmarks.commands import ms_and_mb
from tests.support.openai_service import OpenAIService
from tests.support.roundtable import table


def measure(work: Path, messages: int) -> dict[str, tuple[float, float]]:
    (thread,) = fill(mailbox := work / f"mail{messages}", 1, messages)
    commands = {
        "discuss": ("discuss", "备份应该改到凌晨三点吗？"),
        "continue": ("continue", thread),
        "plan": ("plan", thread, "--workdir", str(work / f"plan{messages}")),
    }
    return {
        name: ms_and_mb(work, COMMAND, *words, "--mailbox", str(mailbox)) for name, words in commands.items()
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, OpenAIService(table(), record=False) as model:
        variables = {"LINGLOOM_HOME": f"{folder}/home", "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": ""}
        with patch.dict(os.environ, variables):
            _, small, large = (measure(Path(folder), messages) for messages in (10, 1000, 10_000))
    header = ["command", "ms at 1,000 messages", "MB", "ms at 10,000", "MB"]
    report.growth("Whole commands, with an instant model over HTTP", header, small, large)
