"""Time and peak memory of each mail command at 10,000 and 100,000 messages, half of them in one thread."""

import sys
import tempfile
from pathlib import Path

from benchmarks import report
from benchmarks.bench_mail import COMMAND, fill, settle
from benchmarks.commands import ms_and_mb
from lingmessage import Mailbox


def measure(work: Path, messages: int) -> dict[str, tuple[float, float]]:
    root = work / str(messages)
    fill(root, messages // 10, 5)
    (thread,) = fill(root, 1, messages // 2)
    (root / ".secret_key").write_text("benchmark")
    proposal = Mailbox(root).propose(thread, "lingflow", "Ship it").message_id
    commands = {
        "list, filling the cache": "list",
        "list": "list",
        "stats": "stats",
        "inbox": "inbox lingyi",
        "search, filling the index": "search 缓存",
        "search": "search 缓存 ticket-417",
        "read": f"read {thread}",
        "read --all": f"read {thread} --all",
        "tally": f"tally {proposal}",
        "ack --all": "ack lingyi --all",
        "reply": f"reply {thread} --sender lingyi --body Yes",
        "inbox, just after": "inbox lingyi",
        "vote": f"vote {proposal} yes --sender lingyi",
        "verify": "verify",
        "health": "health",
        "repair": "repair",
    }
    settle()
    return {
        name: ms_and_mb(work, COMMAND, "--mailbox", str(root), *line.split())
        for name, line in commands.items()
    }


def main() -> None:
    if sys.platform != "linux":
        report.console.print("Skipped: peak memory is read from /proc.")
        return
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), 10)  # compiles the bytecode
        small, large = measure(Path(folder), 10_000), measure(Path(folder), 100_000)
    header = ["command", "ms at 10,000", "MB", "ms at 100,000", "MB"]
    report.growth("Whole commands as the mailbox grows tenfold", header, small, large)
