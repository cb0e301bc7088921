import dataclasses
import time

import pytest

from lingmessage.types import (
    IDENTITY_MAP,
    Channel,
    LingIdentity,
    Message,
    MessageType,
    ThreadHeader,
    create_message,
    create_thread_header,
    sender_display,
)

LEAST = {
    "message_id": "m",
    "thread_id": "t",
    "sender": "lingyi",
    "subject": "s",
    "body": "b",
    "timestamp": "?",
}


def test_identities_have_display_names_and_an_alias():
    assert len(LingIdentity) == 11
    assert IDENTITY_MAP["lingterm"] is LingIdentity.LINGXI
    assert [sender_display(name) for name in (LingIdentity.ZHIBRIDGE, "all", "bob")] == [
        "智桥",
        "所有人",
        "bob",
    ]


def test_records_are_frozen_and_round_trip():
    message = create_message(
        "lingzhi", "all", "proposal", "knowledge", "题", "文", metadata={"b": "2", "a": 1}
    )
    header = create_thread_header("题", "knowledge", [LingIdentity.LINGZHI], message)
    assert message.metadata == (("a", "1"), ("b", "2"))
    assert Message.from_dict(message.to_dict()) == message
    assert ThreadHeader.from_dict(header.to_dict()) == header
    assert "题" in message.to_json()
    assert "\n" not in message.to_json()
    with pytest.raises(dataclasses.FrozenInstanceError):
        message.body = "other"


def test_a_message_needs_only_six_fields():
    message = Message.from_dict(LEAST | {"unknown": 1, "metadata": [], "reply_to": None})
    assert message.sender is LingIdentity.LINGYI
    assert (message.recipient, message.channel) == (LingIdentity.ALL, Channel.KNOWLEDGE)
    assert (message.message_type, message.source_type, message.timestamp) == ("open", "inferred", "?")


@pytest.mark.parametrize("name", LEAST)
def test_a_missing_field_is_named(name):
    with pytest.raises(ValueError, match=name):
        Message.from_dict(LEAST | {name: None})


def test_older_spellings_are_understood():
    message = Message.from_dict(LEAST | {"type": "urgent", "recipients": ["lingterm", "lingyi"]})
    assert (message.message_type, message.recipient) == (MessageType.QUESTION, LingIdentity.LINGXI)
    header = ThreadHeader.from_dict({"id": "disc_1", "title": "Old", "status": "strange"})
    assert (header.thread_id, header.topic, header.status, header.channel) == (
        "disc_1",
        "Old",
        "active",
        "ecosystem",
    )


def test_times_become_utc_and_a_bare_time_is_local():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        spellings = ("2026-03-01T09:00:00", "2026-03-01T01:00:00Z", "2026-03-01 03:00+02:00")
        read = {Message.from_dict(LEAST | {"timestamp": text}).timestamp for text in spellings}
    time.tzset()
    assert read == {"2026-03-01T01:00:00+00:00"}
