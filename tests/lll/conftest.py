import asyncio
import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from lingmessage import Mailbox
from lll.cli import main
from tests.support.waiting import eventually


class Loop:
    """Drives `lll` on one workdir: in this process, or in processes that end with the test."""

    def __init__(self, root):
        self.root = root
        self.processes = []

    @property
    def state(self):
        return self.root / "internal"

    @property
    def queue(self):
        return self.state / "tasks.jsonl"

    def __call__(self, command, *options, code=0):
        exit_code, output = self.run(*command.split(), self.root, *options, "--json")
        reply = json.loads(output)
        assert (exit_code, reply["ok"]) == (code, code == 0), reply
        return reply

    def run(self, *words):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            return main([str(word) for word in words]), output.getvalue()

    def refusal(self, command, *options):
        return self(command, *options, code=1)["error"]

    def add(self, command=None, *options):
        options = [*(["--command", command] if command else []), "--retry-delay", "0", *options]
        return self("task add", "--title", "A task", "--goal", "Do it", *options)["task"]["id"]

    def add_many(self, rows):
        source = self.root.parent / "import.jsonl"
        source.write_text(
            "".join(json.dumps({"title": "A task", "goal": "Do it", **row}) + "\n" for row in rows)
        )
        return self("task import", source)["imported"]

    def tasks(self):
        return {row["id"]: row for row in self("status")["tasks"]}

    def statuses(self):
        return [row["status"] for row in self.tasks().values()]

    def rows(self, name):
        return [json.loads(line) for line in (self.state / name).read_bytes().splitlines()]

    def events(self, name):
        return [row for row in self.rows("runs.jsonl") if row["event"] == name]

    def edit(self, change):
        """Edit the queue as a person would: `change` gets the list of rows."""
        rows = self.rows("tasks.jsonl")
        change(rows)
        self.queue.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def folder(self, task_id="T001"):
        return self.state / "agents" / task_id

    def start(self, command, *options):
        words = [sys.executable, "-m", "lll", *command.split(), self.root, *options, "--json"]
        pipes = {"stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        self.processes.append(subprocess.Popen(list(map(str, words)), **pipes))
        return self.processes[-1]

    def reply_of(self, process):
        return json.loads(process.communicate(timeout=200)[0])

    def wait_for(self, condition):
        return asyncio.run(eventually(condition))

    def pid_in(self, path):
        return int(self.wait_for(lambda: path.exists() and path.read_text().strip()))

    def is_running(self, pid):
        state = subprocess.run(
            ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
        ).stdout.strip()
        return bool(state) and not state.startswith("Z")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "home").mkdir()
    for name in list(os.environ):
        if name.startswith(("GIT_", "XDG_", "LLL_", "LINGLOOM_", "LINGMESSAGE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or a check would add files to its worktree
    return folder


@pytest.fixture
def bare(tmp_path):
    """A loop whose workdir has not been made yet. Its path is an awkward one."""
    loop = Loop(tmp_path.resolve() / "it's 工作 & more" / "20260608-150000_demo")
    yield loop
    for process in loop.processes:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def loop(bare):
    bare("init", "--objective", "Count the books")
    return bare


@pytest.fixture
def checkout():
    return Path(__file__).resolve().parents[2]


class Thread:
    """A mail thread that Ada has opened."""

    def __init__(self, root):
        self.mailbox = Mailbox(root)
        self.mailbox.join("ada")
        header, _ = self.mailbox.open_thread("ada", ["all"], "library", "Books", "Books", "Shall we count?")
        self.id = header.thread_id

    def say(self, body, to="all", **options):
        return self.mailbox.reply(self.id, "ada", to, "", body, **options)

    def posts(self):
        return [message for message in self.mailbox.read(self.id) if ("source", "lll") in message.metadata]

    def subjects(self):
        return [message.subject for message in self.posts()]

    def questions(self):
        return [message for message in self.posts() if message.message_type == "question"]


@pytest.fixture
def thread(loop, tmp_path):
    """A thread that the loop is linked to."""
    thread = Thread(tmp_path / "mail")
    loop("link", thread.id, "--mailbox", thread.mailbox.root)
    return thread
