"""LingYi keeps each discussion in one JSON file. This converts both ways."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from lingbase.errors import Refusal
from lingbase.files import StrPath, read_json
from lingbase.phrases import Phrase
from lingmessage import times
from lingmessage.errors import MailError, as_mail_error
from lingmessage.ids import derive_id
from lingmessage.mailbox import Mailbox
from lingmessage.posting.drafts import check_content
from lingmessage.storage.disk import explain
from lingmessage.storage.members import canonical
from lingmessage.types import (
    ALL,
    IDENTITY_MAP,
    MAX_TITLE_CHARS,
    Channel,
    LingIdentity,
    Message,
    MessageType,
    ThreadHeader,
    as_status,
    as_text,
    create_message,
    create_thread_header,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Raw = Mapping[str, Any]

CHANNEL_OF_TAG = {channel.value: channel for channel in Channel} | {
    "战略": Channel.ECOSYSTEM,
    "生态": Channel.ECOSYSTEM,
    "集成": Channel.INTEGRATION,
    "基础设施": Channel.SHARED_INFRA,
    "知识": Channel.KNOWLEDGE,
    "优化": Channel.SELF_OPTIMIZE,
    "身份": Channel.IDENTITY,
}


@dataclass(frozen=True, slots=True)
class ImportResult:
    discussions: int
    """How many discussions were given, empty ones included."""
    thread_ids: list[str]
    """The thread of each that has messages."""
    changed: list[str]
    """The threads that are new or gained messages."""
    new_messages: int


def _sender(raw: Raw) -> str:
    name = as_text(raw.get("from_id")).strip()
    return IDENTITY_MAP.get(canonical(name), name) or LingIdentity.LINGYI


def _channel(discussion: Raw, first: Raw) -> Channel:
    listed = (
        tags if isinstance(tags, list) else [tags] for tags in (discussion.get("tags"), first.get("tags"))
    )
    known = (CHANNEL_OF_TAG.get(as_text(tag).strip().lower()) for tags in listed for tag in tags)
    return next(filter(None, known), Channel.ECOSYSTEM)


def _given_times(values: list[object]) -> list[datetime | None]:
    """Read one discussion's times. A date such as 25/02/2026 shows how to take 01/02/2026 beside it."""
    texts = [as_text(value).strip() for value in values]
    certain = [times.parse(text) for text in texts]
    readable = [text for text, moment in zip(texts, certain, strict=True) if moment]
    unreadable = (text for text, moment in zip(texts, certain, strict=True) if not moment)
    if not (unclear := next((text for text in unreadable if times.parse(text, day_first=True)), "")):
        return certain
    orders = [
        order for order in (True, False) if all(times.parse(text, day_first=order) for text in readable)
    ]
    if len(orders) != 1:
        message = "In {!r}, either number could be the month. Write dates as YYYY-MM-DD."
        raise MailError("ambiguous_date", message, unclear)
    return [times.parse(text, day_first=orders[0]) for text in texts]


def _timestamps(created: datetime | None, given: list[datetime | None]) -> list[str]:
    """Keep each time. One that is missing or repeated is put just after the last, which keeps the order."""
    start = created or next(filter(None, given), datetime.now(UTC))
    moments: list[datetime] = []
    last_given = None
    for moment in given:
        follows = moments and (moment is None or moment == (last_given or start))
        moments.append(moments[-1] + times.TICK if follows else moment or start)
        last_given = moment or last_given
    return [moment.isoformat() for moment in moments]


def _origin(raw: Raw, original_id: object) -> tuple[str, ...]:
    """What makes a message the same one at the next import. An id alone is not unique across stores."""
    return as_text(original_id) or as_text(raw.get("timestamp")), _sender(raw), as_text(raw.get("content"))


def _message(raw: Raw, header_topic: str, channel: Channel, *, opens: bool, dated: bool) -> Message:
    sender = _sender(raw)
    metadata = {"imported_from": "lingyi", "original_id": raw.get("id")}
    if sender not in IDENTITY_MAP and raw.get("from_name"):
        metadata["from_name"] = raw["from_name"]
    if raw.get("timestamp") and not dated:
        metadata["original_timestamp"] = raw["timestamp"]
    subject = as_text(raw.get("topic")) or (header_topic if opens else f"Re: {header_topic}")
    kind, body = MessageType.OPEN if opens else MessageType.REPLY, as_text(raw.get("content"))
    return create_message(sender, ALL, kind, channel, subject[:MAX_TITLE_CHARS], body, metadata=metadata)


def _rows(discussion: object) -> list[Raw]:
    if not isinstance(discussion, Mapping) or not isinstance(raws := discussion.get("messages"), list | None):
        raise MailError("invalid_discussion", "A discussion is an object with a 'messages' array.")
    for number, raw in enumerate(raws or (), 1):
        if not isinstance(raw, Mapping) or not raw.keys() & {"content", "from_id"}:
            raise MailError("invalid_discussion", "Message {} is not an object with 'content'.", number)
    return raws or []


def _message_ids(thread_id: str, raws: list[Raw]) -> list[str]:
    message_ids, repeats = [], Counter[tuple[str, ...]]()
    for origin in (_origin(raw, raw.get("id")) for raw in raws):
        repeats[origin] += 1
        message_ids.append(derive_id(thread_id, *origin, repeats[origin]))
    return message_ids


def _convert(discussion: Any) -> tuple[ThreadHeader, list[Message]] | None:
    if not (raws := _rows(discussion)):
        return None
    title = as_text(discussion.get("topic")) or as_text(raws[0].get("topic")) or "Untitled"
    topic, channel, their_id = title[:MAX_TITLE_CHARS], _channel(discussion, raws[0]), discussion.get("id")
    thread_id = derive_id("lingyi", "" if their_id else topic, *_origin(raws[0], their_id))
    message_ids = _message_ids(thread_id, raws)
    renamed = {as_text(raw.get("id")): new for raw, new in zip(raws, message_ids, strict=True)} | {"": ""}
    created, *given = _given_times([discussion.get("created_at"), *(raw.get("timestamp") for raw in raws)])
    timestamps = _timestamps(created, given)
    messages: list[Message] = []
    for raw, message_id, moment, timestamp in zip(raws, message_ids, given, timestamps, strict=True):
        link = as_text(raw.get("reply_to"))
        message = replace(
            _message(raw, topic, channel, opens=not messages, dated=bool(moment)),
            thread_id=thread_id,
            message_id=message_id,
            timestamp=timestamp,
            reply_to=renamed.get(link, link),
        )
        check_content(message)
        messages.append(message)
    opener = messages[0].sender
    others = [message.sender for message in messages if message.sender != opener] or [ALL]
    header = create_thread_header(topic, channel, [*others, opener], messages[0])
    return replace(header, status=as_status(as_text(discussion.get("status")))), messages


def import_lingyi_discussions(mailbox: Mailbox, discussions: Iterable[object]) -> ImportResult:
    """Import discussions, or none if one is malformed. A repeat adds only the messages that are new."""
    converted = []
    for number, discussion in enumerate(discussions, 1):
        try:
            converted.append(_convert(discussion))
        except MailError as error:
            raise MailError(error.code, "Discussion {} cannot be imported. {}", number, error) from None
    thread_ids, added = [], Counter[str]()
    for header, messages in filter(None, converted):
        thread_ids.append(header.thread_id)
        added.update(message.thread_id for message in mailbox.ingest(header, messages))
        if unread := [message for message in messages if "original_timestamp" in dict(message.metadata)]:
            example = dict(unread[0].metadata)["original_timestamp"][:100]
            warning = (
                "{} time(s) in {!r}, as {!r}, cannot be read. "
                "They keep their order, and the text is in their metadata."
            )
            mailbox.warn(Phrase(warning, len(unread), header.topic, example))
    return ImportResult(len(converted), thread_ids, list(added), added.total())


def import_lingyi_discussion(mailbox: Mailbox, discussion: Raw) -> tuple[ThreadHeader] | None:
    """Import one discussion and return `(header,)`, or None if it has no messages."""
    thread_ids = import_lingyi_discussions(mailbox, [discussion]).thread_ids
    return (mailbox.thread(thread_ids[0]),) if thread_ids else None


def _read_discussions(path: StrPath) -> list[object]:
    with as_mail_error():
        data = read_json(os.path.expanduser(path))
    discussions = data if isinstance(data, list) else [data]
    if not all(isinstance(discussion, dict) and "messages" in discussion for discussion in discussions):
        message = "{} is not a LingYi discussion. Expected an object with 'messages', or an array of them."
        raise MailError("invalid_discussion", message, os.fspath(path))
    return discussions


def import_lingyi_file(mailbox: Mailbox, path: StrPath) -> ImportResult:
    """Import a JSON file of one discussion or an array of them."""
    return import_lingyi_discussions(mailbox, _read_discussions(path))


def import_lingyi_store(mailbox: Mailbox, lingyi_root: StrPath | None = None) -> list[str]:
    """Import `discussions/disc_*.json`, and return the threads that are new or gained messages."""
    changed = []
    for path in sorted(
        Path(os.path.expanduser(lingyi_root or "~/.lingmessage")).glob("discussions/disc_*.json")
    ):
        try:
            discussions = _read_discussions(path)
        except (Refusal, OSError) as error:
            mailbox.warn(f"Skipped: {explain(error)}")
            continue
        try:
            changed += import_lingyi_discussions(mailbox, discussions).changed
        except Refusal as error:
            mailbox.warn(Phrase("Skipped {}: {}", path, error))
    return changed


def export_to_lingyi_format(messages: Iterable[Message]) -> dict[str, Any]:
    if not (thread := list(messages)):
        return {"topic": "", "messages": [], "status": "empty"}
    rows = [
        {
            "id": message.message_id,
            "from_id": str(message.sender),
            "topic": message.subject,
            "content": message.body,
            "timestamp": message.timestamp,
            "reply_to": message.reply_to or None,
        }
        for message in thread
    ]
    return {
        "topic": thread[0].subject,
        "status": "active",
        "tags": [str(thread[0].channel)],
        "messages": rows,
        "created_at": thread[0].timestamp,
    }
