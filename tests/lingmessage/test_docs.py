"""The manual's examples run in order, on one mailbox, as a reader would run them."""

import json
import os
import re
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M)
    assert found
    return "\n".join(found)


def test_the_manuals_examples_work(mailbox, home):
    (home / "examples.py").write_text(blocks("mailbox.md", "python"), "utf-8")
    script = f"{blocks('mailbox.md', 'sh')}\npython3 examples.py"
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=home, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert all(shown in done.stdout for shown in ("1 unread.", "1 found.", "no: 1  auditor", "is healthy"))
    assert [header.topic for header in mailbox.list_threads(status="closed")] == ["发布日"]


def test_the_formats_example_is_read_as_written(mailbox, drop):
    example = json.loads(blocks("formats/mailbox.md", "json"))
    drop(**example)
    assert [message.to_dict() for message in mailbox.inbox("lingyi")] == [example]


def test_keyed_ids_follow_the_documented_recipe(mailbox, send):
    def derived(*parts):
        return sha256(json.dumps([*parts, "lingflow", False, "键"]).encode()).hexdigest()[:32]

    opener, thread = send(key="键"), derived("thread")
    assert (opener.thread_id, opener.message_id) == (thread, derived("opener", thread))
    assert mailbox.reply(thread, "lingflow", "all", "", "Hi", key="键").message_id == derived("reply", thread)
