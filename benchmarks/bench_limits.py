"""Each limit through the `lingloom` command: at a tenth of it, just under it and just over it.

Every command runs under a cap on time and memory. LINGLOOM_BENCH_LIMITS picks the limits with a word in
their name. It needs Linux.
"""

import json
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import report
from benchmarks.bench_knowledge import Language
from benchmarks.commands import LINGLOOM, own_variables, python, warm_up
from tests.support import files
from tests.support.openai_service import OpenAIService, Tool

MB = 2**20
CAP_MB, CAP_SECONDS = 2048, 300
QUICK_SECONDS = 5
# A parent of its own measures the command along with the processes that it starts.
CAPPED = f"""
import json, resource, subprocess, sys, time
resource.setrlimit(resource.RLIMIT_DATA, ({CAP_MB * MB},) * 2)
started = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True, timeout={CAP_SECONDS})
seconds, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
figures = seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
json.dump([done.stdout + done.stderr, *figures], sys.stderr)
"""
TEAM = """
[connections.main]
kind = "openai"
base_url = "{url}"

[tools.shop]
kind = "python"
module = "shop"

[agents.clerk]
connection = "main"
model = "clerk"
tools = ["shop"]

[teams.desk]
template = "topic_auction"
uploads = true
nodes = [{{ id = "clerk", role = "agent", agent = "clerk" }}]
"""
SHOP = """
import asyncio
from lingloom import tool

@tool(read_only=True)
async def work(seconds: float = 0, size: int = 0) -> str:
    await asyncio.sleep(seconds)
    return "x" * size + "whole"
"""
MORE = "\n@tool\ndef tool{}(order: str) -> str: ...\n"


def script(request):
    """A message like `{"calls": 2}` has the tool called. The answer ends as its result does."""
    asked = next(str(message["content"]) for message in request.messages if message["role"] == "user")
    arguments = json.loads(asked) if asked.startswith("{") else {"calls": 0}
    if len(request.results) < arguments.pop("calls", 1):
        return Tool("work", **arguments)
    return f"Done. {request.results[-1][-300:] if request.results else ''}"


def prose(size: int, seed: int = 0) -> str:
    language = Language()
    parts = (f"## Part {seed}.{n}\n\n{language.sentence(220)}.\n\n" for n in range(size // 1400 + 1))
    return "".join(parts)[:size]


def written(path: Path, content: str | bytes) -> str:
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def added(path: object) -> list[str]:
    return ["knowledge", "add", "notes", str(path)]


def with_tools(folder: Path, count: int) -> list[str]:
    written(folder / "shop.py", SHOP + "".join(map(MORE.format, range(1, count))))
    return ["apply", str(folder / "team.toml")]


def unpacking_to(folder: Path, size: int) -> list[str]:
    path = written(folder / "report.docx", files.docx("Report", prose(100_000), [["a", "b"]]))
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        rest = size - sum(member.file_size for member in archive.infolist())
        archive.writestr("word/media/image1.bmp", bytes(rest))
    return added(path)


def with_pages(folder: Path, count: int) -> list[str]:
    language = Language()
    pages = ([(10, language.sentence(10)) for _ in range(40)] for _ in range(count))
    return added(written(folder / "book.pdf", files.pdf(*pages)))


def attaching(folder: Path, count: int, size: int) -> list[str]:
    paths = (written(folder / f"{number}.md", prose(size, number)) for number in range(count))
    return ["ask", "desk", "What is in part 3?", *(word for path in paths for word in ("--attach", path))]


def with_documents(folder: Path, count: int) -> list[str]:
    Language().write(folder / "notes", count * 10)
    return added(folder / "notes")


def with_cases(folder: Path, count: int) -> list[str]:
    cases = (json.dumps({"input": f"Question {number}", "contains": "Done"}) for number in range(count))
    return ["eval", "desk", written(folder / "cases.jsonl", "\n".join(cases))]


def asking(name: str) -> Callable[[Path, int], list[str]]:
    return lambda _, amount: ["ask", "desk", json.dumps({name: amount})]


class Limit(NamedTuple):
    command: Callable[[Path, int], list[str]]
    under: int
    done: str
    """A pattern for the reply under the limit."""
    over: int | None = None
    refused: str = ""
    """One for the reply over it."""


WHOLE, DONE, ADDED = r'"text": "Done\. [^"]*whole"', r'"text": "Done', r'"added": \[\s*"'
LIMITS = {
    "tool calls in a turn": Limit(asking("calls"), 25, WHOLE, 26, '"limit": "max_tool_calls"'),
    "seconds of a call": Limit(asking("seconds"), 59, WHOLE, 90, r'Done\. [^"]*60 s'),
    "tools of an agent": Limit(with_tools, 128, '"ok": true', 129, '"ok": false.*128'),
    "bytes of a result": Limit(asking("size"), 16 * MB - 100, WHOLE, 16 * MB + 1, r'Done\. [^"]*16 MB'),
    "bytes of a document": Limit(
        lambda folder, size: added(written(folder / "book.md", prose(size))),
        *(100 * MB, ADDED, 100 * MB + 1, "limit of 100 MB"),
    ),
    "bytes unpacked": Limit(unpacking_to, 500 * MB, ADDED, 500 * MB + 1, "limit of 500 MB"),
    "pages": Limit(with_pages, 5000, ADDED, 5001, "limit of 5,000"),
    "bytes of an attachment": Limit(
        lambda folder, size: attaching(folder, 1, size), 20 * MB, DONE, 20 * MB + 1, "limit of 20 MB"
    ),
    "attachments of 20 MB": Limit(
        lambda folder, count: attaching(folder, count, 20 * MB), 10, DONE, 11, "10 attachments"
    ),
    "documents (a tested size)": Limit(with_documents, 10_000, ADDED),
    "cases (tested at 1,000)": Limit(with_cases, 1000, '"failed": 0', 10_001, '"ok": false.*10,000'),
}


def attempt(work: Path, model_url: str, limit: Limit, amount: int, expected: str) -> list[float]:
    """Seconds, seconds of CPU and the peak MB of the largest process, on a new home."""
    with tempfile.TemporaryDirectory() as name, own_variables(folder := Path(name)):
        written(folder / "team.toml", TEAM.format(url=model_url))
        python(work, LINGLOOM, *with_tools(folder, 1))
        command = [sys.executable, "-c", LINGLOOM, *limit.command(folder, amount), "--json"]
        reply, *figures = json.loads(python(work, CAPPED, *command))
    if not re.search(expected, reply, re.S):
        report.check(f"replies without {expected} at {amount:,}: {reply[:600]}", 1, at_most=0)
    return figures


def main() -> None:
    rows, growths, refusals = [], [], []
    with tempfile.TemporaryDirectory() as folder, OpenAIService(script, record=False) as model:
        warm_up(work := Path(folder))
        for name, limit in LIMITS.items():
            if os.environ.get("LINGLOOM_BENCH_LIMITS", "") not in name:
                continue
            tries = [(limit.under // 10, limit.done), (limit.under, limit.done), (limit.over, limit.refused)]
            found = {n: attempt(work, model.url, limit, n, expected) for n, expected in tries if n}
            rows += ((name, f"{amount:,}", *figures) for amount, figures in found.items())
            tenth, full, *over = found.values()
            growths += (after / before for before, after in zip(tenth[1:], full[1:], strict=True))
            refusals += (cpu for _, cpu, _ in over)
    title = f"Under a cap of {CAP_MB:,} MB for each process and {CAP_SECONDS} s"
    report.table(title, ["Limit", "At", "s", "s of CPU", "Peak MB"], rows)
    report.check("worst growth of CPU time or memory at ten times the size", max(growths), at_most=20)
    report.check("seconds of CPU of the slowest refusal", max(refusals, default=0), at_most=QUICK_SECONDS)
