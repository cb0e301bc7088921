"""The manual's examples run in order, on one mailbox, as a reader would run them."""

import json
from hashlib import sha256

from tests.support.docs import blocks, run_examples


def test_the_manuals_examples_work(mailbox, home):
    printed = run_examples("docs/mailbox.md", home)
    assert all(shown in printed for shown in ("1 unread.", "1 found.", "no: 1  auditor", "is healthy"))
    assert [header.topic for header in mailbox.list_threads(status="closed")] == ["发布日"]


def test_the_formats_example_is_read_as_written(mailbox, drop):
    example = json.loads(blocks("docs/formats/mailbox.md", "json"))
    drop(**example)
    assert [message.to_dict() for message in mailbox.inbox("lingyi")] == [example]


def test_keyed_ids_follow_the_documented_recipe(mailbox, send):
    def derived(*parts):
        return sha256(json.dumps([*parts, "lingflow", False, "键"]).encode()).hexdigest()[:32]

    opener, thread = send(key="键"), derived("thread")
    assert (opener.thread_id, opener.message_id) == (thread, derived("opener", thread))
    assert mailbox.reply(thread, "lingflow", "all", "", "Hi", key="键").message_id == derived("reply", thread)
