"""Kills, full disks, read-only folders and many writers, in real processes."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lingmessage import Mailbox
from lingmessage.seed import seed_all
from tests.lingmessage import faults

PRELUDE = "import os, resource, sys\nfrom lingmessage import Mailbox\nfrom lingmessage.cli import main\n"


def start(code, *arguments):
    command = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def run(code, *arguments):
    out, err = start(code, *arguments).communicate()
    assert "Traceback" not in err, err
    return out


def contents(mailbox):
    headers = mailbox.list_threads()
    threads = [mailbox.load_thread_messages(header.thread_id) for header in headers]
    assert [header.message_count for header in headers] == [len(thread) for thread in threads]
    assert headers == tuple(mailbox.thread(header.thread_id) for header in headers)
    bodies = sorted(message.body for thread in threads for message in thread)
    return bodies, len(mailbox.members()), mailbox.inbox("lingyi").total


@pytest.mark.parametrize("fault", faults.CALLS)
@pytest.mark.parametrize("operation", faults.OPERATIONS)
def test_a_write_stopped_at_any_point_loses_and_doubles_nothing(mailbox, drop, home, fault, operation):
    drop("t", "m", timestamp="2026-01-01", source_type="inferred")
    mailbox.repair()
    source = json.dumps({"messages": [{"from_id": "lingxi", "content": text} for text in "abc"]})
    (mailbox.root / "discussions").mkdir()
    (mailbox.root / "discussions/disc_1.json").write_text(source)
    command = [sys.executable, faults.__file__, fault, operation, mailbox.root, home / "copies"]
    outcomes = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
    before = contents(mailbox)
    faults.OPERATIONS[operation](mailbox)
    after = contents(mailbox)
    assert before != after
    assert (len(outcomes) > 3, int(outcomes[-1][1])) == (True, faults.UNTOUCHED)

    for point, code in outcomes:
        copy = Mailbox(home / "copies" / point, on_warning=pytest.fail)
        found = contents(copy)
        if int(code) in (faults.ACKNOWLEDGED, faults.UNTOUCHED):
            assert found == after, point
        elif operation != "import":
            may_be_done = fault == "kill" or operation == "ack"
            assert found in ([before, after] if may_be_done else [before]), point
        faults.OPERATIONS[operation](copy)
        assert contents(copy) == after, point
        assert (copy.root / "discussions/disc_1.json").read_text() == source


WRITER = """
box, thread, name = Mailbox(), sys.argv[1], sys.argv[2]
for number in range(int(sys.argv[3])):
    if number % 8:
        message = box.reply(thread, "lingxi", "all", "", f"{name} {number}")
    else:
        message = box.open_thread("lingxi", ["lingyi"], "c", "t", "s", f"{name} {number}")[1]
    print(message.message_id, flush=True)
"""


def test_eight_writers_some_killed_lose_no_acknowledged_message(mailbox, thread, warnings):
    writers = [start(WRITER, thread, number, 10**6 if number < 3 else 60) for number in range(8)]
    acknowledged = []
    try:
        for number, victim in enumerate(writers[:3]):
            acknowledged += [victim.stdout.readline().strip() for _ in range(10 + number)]
            victim.kill()
            mailbox.inbox("lingyi")
        for writer in writers:
            acknowledged += writer.stdout.read().split()
            writer.wait()
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    assert [writer.returncode for writer in writers] == [-signal.SIGKILL] * 3 + [0] * 5
    bodies, _, unread = contents(mailbox)
    assert len(set(bodies)) == len(bodies) == unread == mailbox.get_summary()["total_messages"]
    assert set(acknowledged) <= {message.message_id for message in mailbox.inbox("lingyi")}
    assert 1 <= len(bodies) - len(acknowledged) <= 4
    assert warnings == []


def test_threads_racing_with_one_key_store_one_message(mailbox, send):
    def work(_):
        opener = send(key="k")
        reply = mailbox.reply(opener.thread_id, "lingyi", "all", "", "Hi", key="k")
        return opener, reply, mailbox.list_threads()

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(work, range(16)))) == 1
    assert len(os.listdir(mailbox.root / "threads")) == 1


def test_a_killed_lock_holder_blocks_nobody_and_descriptors_stay_flat(mailbox, thread):
    hold = """
from lingbase.locks import FileLock
with FileLock(sys.argv[1]):
    print(flush=True)
    os.read(os.pipe()[0], 1)
"""
    with start(hold, mailbox.root / "threads" / thread) as holder:
        holder.stdout.readline()
        holder.kill()
    send_many = """
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
box, counts = Mailbox(), set()
for number in range(2000):
    box.reply(sys.argv[1], "lingxi", "all", "", "Hi")
    if number % 200 == 0:
        box.inbox("lingyi", limit=1).to_dict()
        counts.add(len(os.listdir("/dev/fd")))
print(len(counts))
"""
    assert run(send_many, thread) == "1\n"
    assert mailbox.list_threads()[0].message_count == 2001


@pytest.mark.usefixtures("unmeasured")
def test_a_disk_that_takes_no_more_refuses_mail_and_still_reads(mailbox, thread):
    limited = "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\nmain(sys.argv[1:])"
    before = sorted(mailbox.root.glob("threads/*/*"))
    reply = json.loads(run(limited, "reply", thread, "--sender", "lingyi", "--body", "Hi", "--json"))
    assert reply["error"]["code"] == "io_error"
    assert sorted(mailbox.root.glob("threads/*/*")) == before
    assert json.loads(run(limited, "search", "shall", "--json"))["total"] == 1


@pytest.mark.parametrize("with_cache", [True, False])
@pytest.mark.usefixtures("unmeasured")
def test_a_read_only_mailbox_can_be_read(with_cache):
    # The first pass loads every module. Permissions do not bind root, so it then gives up its rights.
    commands = """
import contextlib, io
lines = ["list", "stats", "inbox lingyi", "search 灵", "health", f"read {sys.argv[2]}", "join auditor"]
with contextlib.redirect_stdout(io.StringIO()):
    [main(line.split()) for line in ["seed", *lines]]
if os.geteuid() == 0:
    os.setuid(65534)
for line in lines:
    main(["--mailbox", sys.argv[1], "--json", *line.split()])
"""
    with tempfile.TemporaryDirectory() as folder:
        mailbox = Mailbox(folder)
        thread = seed_all(mailbox)["ten_year_vision"]
        mailbox.reply(thread, "lingxi", "all", "", "Not in the cache yet")
        if not with_cache:
            next(mailbox.root.glob(".cache/*")).unlink()
        for path in [Path(folder), *Path(folder).rglob("*")]:
            path.chmod(0o555)
        replies = [json.loads(line) for line in run(commands, folder, thread).splitlines()]
    assert [reply["ok"] for reply in replies] == [True] * 6 + [False]
    assert (replies[1]["total_messages"], replies[5]["total"]) == (22, 6)
    assert "Permission denied" in replies[6]["error"]["message"]
