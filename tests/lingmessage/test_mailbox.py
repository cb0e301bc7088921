import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from lingmessage import Mailbox, init_mailbox
from lingmessage.errors import MailError
from lingmessage.types import create_message


def refused(code):
    return pytest.raises(MailError, check=lambda error: error.code == code)


def test_reading_creates_nothing(mailbox):
    assert mailbox.list_threads() == mailbox.load_thread_messages("t") == ()
    assert mailbox.load_thread_header("t") is None
    assert list(mailbox.load_thread_messages_iter("t")) == mailbox.get_audit_log() == []
    assert mailbox.inbox("lingyi").total == mailbox.search("a").total == len(mailbox.ack_all("lingyi")) == 0
    assert mailbox.get_summary()["total_messages"] == 0
    assert [problem.code for problem in mailbox.repair().problems] == ["no_mailbox"]
    assert not mailbox.root.exists()


def test_the_root_comes_from_the_argument_the_variable_or_the_home(home, monkeypatch):
    assert Mailbox().root == home / ".lingmessage"
    monkeypatch.setenv("LINGMESSAGE_HOME", "~/shared mail")
    assert Mailbox("~/other").root == home / "other"
    assert init_mailbox().root == home / "shared mail"
    assert (home / "shared mail").stat().st_mode & 0o777 == 0o700


def test_counts_participants_and_status_follow_from_the_messages(mailbox, thread):
    mailbox.reply(thread, "lingflow", "all", "", "Anyone?")
    assert mailbox.thread(thread).status == "open"
    answer = mailbox.reply(thread, "lingzhi", "lingclaude", "", "Here.")
    header = mailbox.thread(thread)
    assert (header.status, header.message_count, header.updated_at) == ("active", 3, answer.timestamp)
    assert header.participants == ("lingyi", "lingxi", "lingflow", "lingclaude", "lingzhi")
    assert (answer.subject, answer.channel) == ("Re: Plans", "ecosystem")
    assert mailbox.list_threads() == (header,)
    assert mailbox.get_summary() == {
        "total_threads": 1,
        "total_messages": 3,
        "by_channel": {"ecosystem": 1},
        "by_status": {"active": 1},
        "last_updated": answer.timestamp,
    }


def test_lists_filter_and_page(mailbox, send):
    ids = [send(channel=channel).thread_id for channel in ("a", "运维", "a", "a")]
    mailbox.reply(ids[0], "lingzhi", "all", "", "Hi")

    def listed(*filters, **paging):
        return [header.thread_id for header in mailbox.threads(*filters, **paging)]

    assert listed() == ids
    assert listed("运维") == [ids[1]]
    assert listed("a", "open") == ids[2:]
    assert listed(None, None, "灵知") == listed(recent=True, limit=1) == [ids[0]]
    assert mailbox.threads(limit=2, offset=1).counts() == {"total": 4, "offset": 1, "remaining": 1}
    with refused("invalid_value"):
        mailbox.threads(status="finished")
    with refused("invalid_value"):
        mailbox.threads(limit=-1)


def test_a_thread_pages_from_either_end(mailbox, thread):
    for number in range(5):
        mailbox.reply(thread, "lingyi", "all", "", str(number))
    page = mailbox.read(thread, limit=2, offset=1)
    assert ([message.body for message in page], page.remaining) == (["0", "1"], 3)
    assert [message.body for message in mailbox.read(thread, offset=-2)] == ["3", "4"]
    assert tuple(mailbox.load_thread_messages_iter(thread)) == mailbox.load_thread_messages(thread)


def test_streaming_reads_a_file_only_when_its_turn_comes(mailbox, thread, edit):
    last = mailbox.reply(thread, "lingyi", "all", "", "Before")
    stream = mailbox.load_thread_messages_iter(thread)
    next(stream)
    edit(last, body="After")
    assert next(stream).body == "After"


def test_a_repeat_with_the_same_key_returns_the_first_result(mailbox, send):
    first = send("One", key="k")
    assert send("Two", key="k") == first
    reply = mailbox.reply(first.thread_id, "lingflow", "all", "", "Three", key="k")
    mailbox.close(first.thread_id, "lingyi")
    assert mailbox.reply(first.thread_id, "lingflow", "all", "", "Four", key="k") == reply
    assert mailbox.get_summary()["total_messages"] == 3


def test_a_key_belongs_to_its_sender_and_thread(mailbox, send):
    openers = [send(key="k"), send(key="k", sender="lingyi"), send(key="k", persona=True)]
    replies = [mailbox.reply(opener.thread_id, "lingxi", "all", "", "Hi", key="k") for opener in openers]
    assert len({message.message_id for message in openers + replies}) == 6


def test_a_misspelt_recipient_is_refused_with_a_suggestion(mailbox, send):
    mailbox.join("auditor")
    before = sorted(mailbox.root.rglob("*"))
    with pytest.raises(ValueError, match=r"'audtor' is not a member.*Did you mean 'auditor'"):
        send(to=["lingyi", "audtor"])
    with refused("unknown_member"):
        send(sender="stranger")
    assert sorted(mailbox.root.rglob("*")) == before


def test_joining_twice_changes_nothing(mailbox):
    member = mailbox.join("auditor", description="Checks releases")
    assert mailbox.join("auditor") == mailbox.member(" Auditor ") == member
    assert mailbox.join("lingterm").name == "lingxi"
    assert len(mailbox.members()) == 11


@pytest.mark.parametrize(
    "name", ["../x", "a/b", "/etc", "..", ".", "", "a\\b", "a\0", "a\n", "x" * 300, "\udcff"]
)
def test_no_id_or_name_reaches_outside(mailbox, thread, home, name):
    before = sorted(home.rglob("*"))
    message = create_message("lingyi", "all", "open", "c", "s", "b")
    for attempt in (
        lambda: mailbox.join(name),
        lambda: mailbox.inbox(name + "/"),
        lambda: mailbox.read(name),
        lambda: mailbox.load_thread_messages(name),
        lambda: mailbox.get_message(name),
        lambda: mailbox.reply(name, "lingyi", "all", "s", "b"),
        lambda: mailbox.post(replace(message, thread_id=name)),
        lambda: mailbox.post(replace(message, message_id=name)),
        lambda: mailbox.post(replace(message, channel=name)),
    ):
        with pytest.raises(MailError):
            attempt()
    assert sorted(home.rglob("*")) == before


def test_a_posted_message_starts_a_listed_thread_and_is_never_replaced(mailbox):
    message = create_message("lingzhi", "all", "proposal", "knowledge", "Format", "...")
    assert mailbox.post(message) == mailbox.post(message) == message
    with refused("duplicate_id"):
        mailbox.post(replace(message, body="Changed"))
    assert [(header.topic, header.message_count) for header in mailbox.list_threads()] == [("Format", 1)]
    assert mailbox.inbox("lingyang").messages == (message,)


def test_a_reply_needs_its_thread_and_the_message_it_answers(mailbox, thread):
    with refused("unknown_thread"):
        mailbox.reply("nowhere", "lingyi", "all", "s", "b")
    with refused("unknown_message"):
        mailbox.reply(thread, "lingyi", "all", "s", "b", reply_to="nothing")


def test_limits_hold_just_under_and_refuse_over(mailbox, send):
    longest = send("\U0001f600" * 1_000_000)
    assert mailbox.get_message(longest.message_id) == longest
    with refused("too_long"):
        send("x" * 1_000_001)
    with refused("too_long"):
        mailbox.reply(longest.thread_id, "lingyi", "all", "s" * 1_001, "b")
    with refused("too_large"):
        send(metadata={"attachment": "x" * 17_000_000})
    assert mailbox.get_summary()["total_messages"] == 1


def test_an_answer_follows_its_question_when_the_clock_is_behind(mailbox, thread, drop):
    drop(thread, "early", timestamp=(datetime.now(UTC) + timedelta(hours=1)).isoformat())
    answer = mailbox.reply(thread, "lingyi", "all", "", "Answer")
    assert mailbox.load_thread_messages(thread)[-1] == answer


def test_the_audit_log_is_newest_first_and_survives_bad_lines(mailbox):
    header, _ = mailbox.open_thread("lingyi", ["all"], "c", "one\u2028line", "s", "private")
    with (mailbox.root / "audit.log").open("ab") as log:
        log.write(b"[]\n\xff\xfe\n" + b"x" * 200_000 + b'\n{"cut')
    mailbox.reply(header.thread_id, "lingxi", "all", "s", "private")
    assert [(entry.operation, entry.sender, entry.details) for entry in mailbox.get_audit_log()] == [
        ("post_message", "lingxi", "source_type=inferred, signed=False"),
        ("open_thread", "lingyi", "topic=one\u2028line, channel=c"),
        ("post_message", "lingyi", "source_type=inferred, signed=False"),
    ]
    assert (len(mailbox.get_audit_log(0)), len(mailbox.get_audit_log(2))) == (0, 2)
    assert b"private" not in (mailbox.root / "audit.log").read_bytes()


@pytest.mark.parametrize("metadata", [{}, {"a": "1"}])
def test_a_message_file_is_plain_readable_json(mailbox, send, metadata):
    message = send("你好", metadata=metadata)
    folder = mailbox.root / "threads" / message.thread_id
    text = (folder / f"msg_{message.message_id}.json").read_text("utf-8")
    assert text == json.dumps(message.to_dict(), ensure_ascii=False, indent=2)
    assert sorted(os.listdir(folder)) == [".status", f"msg_{message.message_id}.json", "thread.json"]
