import io
import json
import os
import sys
from types import SimpleNamespace

import pytest

from lingmessage import Mailbox
from lingmessage.cli import main


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keep every test away from the real mailbox, key and locale."""
    for name in list(os.environ):
        if name.startswith(("LINGMESSAGE_", "LINGFLOW_", "LINGCLAUDE_", "LINGYI_", "LC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def mailbox(home, warnings):
    return Mailbox(home / ".lingmessage", on_warning=warnings.append)


@pytest.fixture
def send(mailbox):
    def send(body="Shall we?", *, sender="lingflow", to=("lingyi", "lingxi"), channel="ecosystem", **options):
        return mailbox.open_thread(sender, to, channel, "Plans", "Hello", body, **options)[1]

    return send


@pytest.fixture
def thread(send):
    return send().thread_id


@pytest.fixture
def secret(monkeypatch):
    monkeypatch.setenv("LINGMESSAGE_SECRET_KEY", "open sesame")
    return "open sesame"


@pytest.fixture
def drop(mailbox):
    """Write a message file as a program that knows only the folder would."""

    def drop(thread_id, message_id, **fields):
        folder = mailbox.root / "threads" / thread_id
        folder.mkdir(parents=True, exist_ok=True)
        data = {"message_id": message_id, "thread_id": thread_id, "sender": "lingzhi", "subject": "Dropped"}
        data |= {"body": "By hand.", "timestamp": "2999-01-01T00:00:00+00:00", **fields}
        path = folder / f"msg_{message_id}.json"
        path.write_text(json.dumps(data))
        return path

    return drop


@pytest.fixture
def edit(mailbox):
    def edit(message, **changes):
        path = mailbox.root / "threads" / message.thread_id / f"msg_{message.message_id}.json"
        path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))
        return path

    return edit


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command on the default mailbox, which is the `mailbox` fixture's."""

    def cli(*words, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        code = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(
            code=code, out=out, err=err, json=json.loads(out) if "--json" in words else None
        )

    return cli
