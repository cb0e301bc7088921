"""Time and peak memory of the `lingloom` commands and calls that use mail, as a thread grows tenfold."""

import asyncio
import tempfile
from pathlib import Path

from benchmarks import calls
from benchmarks.bench_mail import fill
from benchmarks.commands import lingloom_ms_and_mb, own_variables, report_sizes, warm_up
from lingloom import Loom
from tests.support.openai_service import OpenAIService
from tests.support.roundtable import table

SIZES = (10, 1000, 10_000)
TOPIC = "备份应该改到凌晨三点吗？"
COMMANDS = (
    "mail-hook --as lingxi",  # the first to read the mailbox, so it fills the cache
    "mail-hook --as lingyi",
    f"discuss {TOPIC}",
    "continue {thread}",
    "plan {thread} --workdir {work}/plan",
)
CALLS = {
    "discuss": lambda loom, thread, work: loom.discuss(TOPIC),
    "continue_discussion": lambda loom, thread, work: loom.continue_discussion(thread),
    "plan": lambda loom, thread, work: loom.plan(thread, workdir=work),
}


async def time_calls(thread: str, work: Path) -> dict[str, tuple[float, float]]:
    async with Loom() as loom:
        return {
            f"Loom.{name}": await calls.ms_and_mb(lambda n, call=call: call(loom, thread, work / f"plan{n}"))
            for name, call in CALLS.items()
        }


def measure(work: Path, messages: int, model_url: str) -> dict[str, tuple[float, float]]:
    with own_variables(folder := work / str(messages), OPENAI_BASE_URL=model_url):
        (thread,) = fill(folder / "mail", 1, messages)
        found = {line: lingloom_ms_and_mb(work, line, thread=thread, work=folder) for line in COMMANDS}
        return found | asyncio.run(time_calls(thread, folder))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, OpenAIService(table(), record=False) as model:
        warm_up(work := Path(folder))
        found = [measure(work, messages, model.url) for messages in SIZES]
    report_sizes("With an instant model over HTTP, by the thread's messages", SIZES, *found)
