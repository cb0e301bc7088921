"""The mailbox against its physical floors: a synced write, a `stat` of each thread, a bare start-up."""

import os
import random
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import report
from benchmarks.commands import FLOOR_IMPORTS, WITH_PEAK, python
from lingmessage import Mailbox
from lingmessage.cache.scan import SETTLING_NS
from lingmessage.types import create_message, create_thread_header

MEMBERS = ["lingflow", "lingclaude", "lingyi", "lingzhi", "lingxi"]
WORDS = """the build failed after a deploy and we should retry it before the nightly backup window so that
queue latency stays low 我们 需要 检查 缓存 索引 的 发布 流程 以及 日志 保留 时间 测试 已经 通过""".split()  # noqa: SIM905
COMMAND = "import sys; from lingmessage.cli import main; sys.exit(main())"
PAGE = 50


def prose(chance: random.Random) -> str:
    return " ".join([*chance.choices(WORDS, k=40), f"ticket-{chance.randrange(1000):03}"])


def fill(root: Path, threads: int, length: int) -> list[str]:
    """Drop the files in as another program would, which is far quicker than syncing each."""
    chance, thread_ids = random.Random(1), []
    for _ in range(threads):
        names, thread_id = chance.sample(MEMBERS, 3), os.urandom(16).hex()
        folder = root / "threads" / thread_id
        folder.mkdir(parents=True)
        for number in range(length):
            sender, body = names[number % 3], prose(chance)
            message = create_message(sender, "all", "reply", "ecosystem", body[:20], body, thread_id)
            (folder / f"msg_{message.message_id}.json").write_text(message.to_json(2), "utf-8")
            if not number:
                header = create_thread_header(message.subject, "ecosystem", names, message)
                (folder / "thread.json").write_text(header.to_json(2), "utf-8")
        thread_ids.append(thread_id)
    return thread_ids


def settle() -> None:
    os.sync()
    time.sleep(SETTLING_NS / 1e9)


def synced_write(folder: Path, data: bytes) -> None:
    """The least that makes a new file survive a power cut."""
    temp = f"{folder}/temp"
    descriptor = os.open(temp, os.O_WRONLY | os.O_CREAT)
    os.write(descriptor, data)
    os.fsync(descriptor)
    os.close(descriptor)
    os.rename(temp, f"{folder}/{os.urandom(16).hex()}")
    descriptor = os.open(folder, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def stat_every_folder(root: Path) -> None:
    with os.scandir(root / "threads") as entries:
        for entry in entries:
            entry.stat()


def replies(work: Path, large: Path, large_ids: list[str]) -> None:
    body, (long_id,) = prose(random.Random(2)), fill(work / "long", 1, 10_000)
    fill(work / "long", 99, 1)
    cases = {
        "100 threads": (work / "hundred", fill(work / "hundred", 100, 3)[:20]),
        "10,000 threads": (large, large_ids[:20]),
        "a thread of 10,000": (work / "long", [long_id]),
        "20 threads, rewriting index.json": (work / "few", fill(work / "few", 20, 3)),
    }
    (work / "floor").mkdir()
    jobs: dict[str, Callable[[], object]] = {"floor": lambda: synced_write(work / "floor", body.encode() * 2)}
    for name, (root, thread_ids) in cases.items():

        def reply(mailbox: Mailbox = Mailbox(root), thread_ids: list[str] = thread_ids) -> None:  # noqa: B008
            mailbox.reply(random.choice(thread_ids), "lingflow", "all", "Re", body)

        for thread_id in thread_ids:  # the first reply to dropped files reads them all
            reply(thread_ids=[thread_id])
        jobs[name] = reply
    os.sync()

    def twenty_times(job: Callable[[], object]) -> Callable[[], object]:
        return lambda: [job() for _ in range(20)]

    rounds = [
        report.interleaved_ms({name: twenty_times(job) for name, job in jobs.items()}, 1) for _ in range(50)
    ]
    mean = {name: statistics.mean(times[name] for times in rounds) / 20 for name in jobs}
    rows = [(name, ms, ms / mean["floor"]) for name, ms in mean.items()]
    report.table("Mail reply (mean), against a synced write and rename", ["case", "ms", "÷ floor"], rows)
    for name in list(cases)[:3]:
        report.target(f"reply ÷ synced write, {name}", mean[name] / mean["floor"], at_most=2)


def pages(root: Path, thread_ids: list[str]) -> None:
    mailbox = Mailbox(root)
    lookups: dict[str, Callable[[], object]] = {
        "list": lambda: mailbox.threads(limit=PAGE).to_dict(),
        "inbox": lambda: mailbox.inbox("lingyi", limit=PAGE).to_dict(),
        "search, a rare word": lambda: mailbox.search("ticket-417", limit=PAGE).to_dict(),
        "search, a word in most mail": lambda: mailbox.search("latency", limit=PAGE).to_dict(),
        "search, a Chinese word in most mail": lambda: mailbox.search("缓存", limit=PAGE).to_dict(),
        "search, both of those": lambda: mailbox.search("latency 缓存", limit=PAGE).to_dict(),
    }
    settle()
    cold = report.interleaved_ms(lookups, 1)
    warm = report.interleaved_ms({"floor": lambda: stat_every_folder(root), **lookups}, 21)
    changed = {}
    for name, job in lookups.items():
        jobs = {
            "reply": lambda: mailbox.reply(thread_ids[0], "lingflow", "all", "Re", "More."),
            "page": job,
            "floor": lambda: stat_every_folder(root),
        }
        times = report.interleaved_ms(jobs, 15)
        changed[name] = times["page"] / times["floor"]
    report.table(
        f"A page of {PAGE} at 10,000 threads of 3 messages; the floor is {warm['floor']:.1f} ms",
        ["page", "ms", "÷ floor", "÷ floor, just after a reply", "ms, filling the cache"],
        [(name, warm[name], warm[name] / warm["floor"], changed[name], cold[name]) for name in lookups],
    )
    for name in lookups:
        report.target(f"{name} ÷ stat of every folder", warm[name] / warm["floor"], at_most=1.5)
        report.target(f"{name}, just after a reply ÷ the same", changed[name], at_most=1.5)


def waiting(root: Path, thread_ids: list[str]) -> None:
    mailbox, delays = Mailbox(root), []
    mailbox.join("watcher")
    settle()
    mailbox.inbox("watcher")
    started = time.process_time()
    mailbox.inbox("watcher", wait=10)
    share = (time.process_time() - started) / 10
    for thread_id in thread_ids[:10]:
        sent: list[float] = []

        def send(thread_id: str = thread_id, sent: list[float] = sent) -> None:
            sent.append(time.perf_counter())
            Mailbox(root).reply(thread_id, "lingflow", "watcher", "Wake up", "Now.")

        timer = threading.Timer(0.3 + random.random() / 10, send)
        timer.start()
        mailbox.inbox("watcher", wait=30).to_dict()
        delays.append((time.perf_counter() - sent[0]) * 1000)
        timer.join()
        mailbox.ack_all("watcher")
    report.figure("ms from a send to a waiting inbox at 10,000 threads, worst of 10", max(delays))
    report.figure("% of a core used while waiting", share * 100)


def start_up(work: Path) -> None:
    thread_id, *_ = fill(work / "small", 10, 3)
    commands = {
        "--help": ["--help"],
        "list": ["list"],
        "inbox": ["inbox", "lingyi"],
        "reply": ["reply", thread_id, "--sender", "lingyi", "--body", "Yes."],
    }
    jobs: dict[str, Callable[[], object]] = {"floor": lambda: python(work, FLOOR_IMPORTS)}
    for name, words in commands.items():
        jobs[name] = lambda words=words: python(work, COMMAND, "--mailbox", str(work / "small"), *words)
    report.interleaved_ms(jobs, 1)
    times = report.interleaved_ms(jobs, 31)
    rows = [(name, ms, ms / times["floor"]) for name, ms in times.items()]
    report.table(
        "Whole commands on a small mailbox, against bare imports", ["command", "ms", "÷ floor"], rows
    )
    for name in commands:
        report.target(f"lingmessage {name} ÷ bare imports", times[name] / times["floor"], at_most=1.5)


def memory(work: Path) -> None:
    if sys.platform != "linux":
        return
    root = str(work / "huge")
    (thread_id,) = fill(work / "huge", 1, 50_000)
    load = "from lingmessage import Mailbox; Mailbox(sys.argv[1]).load_thread_messages(sys.argv[2])"
    readers = {
        "read --all --json": (COMMAND, "--mailbox", root, "read", thread_id, "--all", "--json"),
        "load_thread_messages": (load, root, thread_id),
    }
    for name, (code, *arguments) in readers.items():
        peak = int(python(work, WITH_PEAK + code, *arguments)) / 1024
        report.figure(f"MB for a thread of 50,000 through {name}", peak)


def targets() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        thread_ids = fill(work / "large", 10_000, 3)
        pages(work / "large", thread_ids)
        replies(work, work / "large", thread_ids)
        start_up(work)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        waiting(work / "large", fill(work / "large", 10_000, 3))
        memory(work)
