"""Identities, labels and the two immutable records: a message and a thread's header."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from lingbase.phrases import English, Phrase
from lingmessage import times
from lingmessage.errors import MailError
from lingmessage.ids import new_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeAlias

Json: TypeAlias = "dict[str, Any]"
"""In quotes, since importing `typing` would slow the start of every command."""


class LingIdentity(StrEnum):
    """The members that every mailbox starts with, and the broadcast address."""

    LINGFLOW = "lingflow"
    LINGCLAUDE = "lingclaude"
    LINGYI = "lingyi"
    LINGZHI = "lingzhi"
    LINGTONGASK = "lingtongask"
    LINGXI = "lingxi"
    LINGMINOPT = "lingminopt"
    LINGRESEARCH = "lingresearch"
    LINGYANG = "lingyang"
    ZHIBRIDGE = "zhibridge"
    ALL = "all"


class Channel(StrEnum):
    """The customary channels. Any other name is a channel too."""

    ECOSYSTEM = "ecosystem"
    INTEGRATION = "integration"
    SHARED_INFRA = "shared-infra"
    KNOWLEDGE = "knowledge"
    SELF_OPTIMIZE = "self-optimize"
    IDENTITY = "identity"


class MessageType(StrEnum):
    OPEN = "open"
    REPLY = "reply"
    SUMMARY = "summary"
    DECISION = "decision"
    QUESTION = "question"
    PROPOSAL = "proposal"
    VOTE = "vote"
    CLOSING = "closing"


class ThreadStatus(StrEnum):
    OPEN = "open"
    ACTIVE = "active"
    FROZEN = "frozen"
    DECIDED = "decided"
    CLOSED = "closed"


class SourceType(StrEnum):
    VERIFIED = "verified"
    INFERRED = "inferred"
    GENERATED = "generated"


class SignatureStatus(StrEnum):
    VALID = "valid"
    INVALID = "invalid"
    UNSIGNED = "unsigned"
    NO_KEY = "no_key"


ALL = LingIdentity.ALL
IDENTITY_MAP: dict[str, LingIdentity] = {name.value: name for name in LingIdentity if name is not ALL}
IDENTITY_MAP["lingterm"] = LingIdentity.LINGXI
DISPLAY_NAMES: dict[str, str] = {
    "lingflow": "灵通",
    "lingclaude": "灵克",
    "lingyi": "灵依",
    "lingzhi": "灵知",
    "lingtongask": "灵通问道",
    "lingxi": "灵犀",
    "lingminopt": "灵极优",
    "lingresearch": "灵研",
    "lingyang": "灵扬",
    "zhibridge": "智桥",
    "all": "所有人",
}
MAX_TITLE_CHARS = 1_000
PERSONA_MARK = ("persona", "true")

_IDENTITIES: dict[str, str] = {**IDENTITY_MAP, "all": ALL}
_CHANNELS: dict[str, str] = {channel.value: channel for channel in Channel}
_STATUSES = {status.value: status for status in ThreadStatus}
_SOURCES = {source.value: source for source in SourceType}
_TYPES = {kind.value: kind for kind in MessageType} | {
    "info": MessageType.REPLY,
    "reminder": MessageType.REPLY,
    "requirement": MessageType.QUESTION,
    "urgent": MessageType.QUESTION,
}
_REQUIRED = ("message_id", "thread_id", "sender", "subject", "body", "timestamp")


def sender_display(identity: str) -> str:
    return DISPLAY_NAMES.get(identity, str(identity))


def as_identity(name: str) -> str:
    """The `LingIdentity` with this value or alias; any other name as it is."""
    return _IDENTITIES.get(name, name)


def as_channel(name: str) -> str:
    return _CHANNELS.get(name, name)


def as_status(name: str) -> ThreadStatus:
    return _STATUSES.get(name.strip().lower(), ThreadStatus.ACTIVE)


def as_text(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _pairs(metadata: object) -> tuple[tuple[str, str], ...]:
    if not metadata or not isinstance(metadata, Mapping):
        return ()
    return tuple(sorted((str(name), as_text(value)) for name, value in metadata.items()))


def _label(data: Mapping[str, Any], name: str) -> str:
    value = data.get(name)
    return value if isinstance(value, str) else ""


def _names(value: object) -> tuple[str, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    return tuple(str(as_identity(name)) for name in listed if name and isinstance(name, str))


def check_fields(data: Mapping[str, Any]) -> None:
    """Refuse stored JSON that lacks a message's fields."""
    for name in _REQUIRED:
        if not isinstance(data.get(name), str):
            raise MailError("invalid_message", "A message needs text in {!r}.", name)


class Record:
    __slots__ = ()

    def to_dict(self) -> Json:
        return asdict(self)  # type: ignore[call-overload,no-any-return]

    def to_json(self, indent: int = 0) -> str:
        return json.dumps(self.to_dict(), ensure_ascii=False, indent=indent or None)


@dataclass(frozen=True, slots=True)
class Message(Record):
    """One piece of mail. Built-in names and channels are enum members; others are plain strings."""

    message_id: str
    thread_id: str
    sender: str
    recipient: str
    message_type: MessageType
    channel: str
    subject: str
    body: str
    timestamp: str
    reply_to: str = ""
    metadata: tuple[tuple[str, str], ...] = ()
    source_type: SourceType = SourceType.INFERRED
    source_trace: str = ""
    signature: str = field(default="", compare=False)
    signature_status: SignatureStatus = field(default=SignatureStatus.UNSIGNED, compare=False)
    """What the mailbox found when it read the message. Never stored."""

    @property
    def position(self) -> tuple[str, str]:
        """What the messages of a thread are sorted by."""
        return self.timestamp, self.message_id

    @property
    def precedence(self) -> tuple[str, str]:
        """Of two votes, or a freeze and a thaw, the higher one counts. An unreadable time is the lowest."""
        return self.timestamp if times.is_normal(self.timestamp) else "", self.message_id

    @property
    def is_persona(self) -> bool:
        """Whether a model wrote this in the sender's name. The mark is not signed, so a signature wins."""
        marked = PERSONA_MARK in self.metadata or ("source", "discuss_engine") in self.metadata
        return marked and self.signature_status is not SignatureStatus.VALID

    def to_dict(self) -> Json:
        """The stored fields."""
        optional = {
            "reply_to": self.reply_to,
            "metadata": dict(self.metadata),
            "source_trace": self.source_trace,
            "signature": self.signature,
        }
        return {
            "message_id": self.message_id,
            "thread_id": self.thread_id,
            "sender": str(self.sender),
            "recipient": str(self.recipient),
            "message_type": str(self.message_type),
            "channel": str(self.channel),
            "subject": self.subject,
            "body": self.body,
            "timestamp": self.timestamp,
            "source_type": str(self.source_type),
            **{name: value for name, value in optional.items() if value},
        }

    def to_reply(self) -> Json:
        """The message as every interface shows it."""
        return {**self.to_dict(), "signature_status": str(self.signature_status)}

    def to_confirmation(self) -> Json:
        """What every interface tells the sender."""
        return {"thread_id": self.thread_id, "message_id": self.message_id, "signed": bool(self.signature)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Message:
        """Read a message as any program may have stored it. This checks no signature: a `Mailbox` does."""
        check_fields(data)
        recipient = _label(data, "recipient") or next(iter(_names(data.get("recipients"))), ALL)
        kind = _label(data, "message_type") or _label(data, "type")
        return cls(
            data["message_id"],
            data["thread_id"],
            as_identity(data["sender"]),
            as_identity(recipient),
            _TYPES.get(kind.lower(), MessageType.OPEN),
            as_channel(_label(data, "channel") or Channel.KNOWLEDGE),
            data["subject"],
            data["body"],
            times.normalise(data["timestamp"]),
            _label(data, "reply_to"),
            _pairs(data.get("metadata")),
            _SOURCES.get(_label(data, "source_type"), SourceType.INFERRED),
            _label(data, "source_trace"),
            _label(data, "signature"),
        )


@dataclass(frozen=True, slots=True)
class ThreadHeader(Record):
    thread_id: str
    topic: str
    channel: str
    status: ThreadStatus
    participants: tuple[str, ...]
    created_at: str
    updated_at: str
    message_count: int = 0
    summary: str = ""

    def to_dict(self) -> Json:
        return {
            "thread_id": self.thread_id,
            "topic": self.topic,
            "channel": str(self.channel),
            "status": str(self.status),
            "participants": list(self.participants),
            "created_at": self.created_at,
            "updated_at": self.updated_at,
            "message_count": self.message_count,
            **({"summary": self.summary} if self.summary else {}),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> ThreadHeader:
        count = data.get("message_count")
        return cls(
            _label(data, "thread_id") or _label(data, "id"),
            _label(data, "topic") or _label(data, "title"),
            as_channel(_label(data, "channel") or Channel.ECOSYSTEM),
            as_status(_label(data, "status")),
            _names(data.get("participants")),
            _label(data, "created_at"),
            _label(data, "updated_at"),
            count if isinstance(count, int) else 0,
            _label(data, "summary"),
        )


def check_text(text: object, what: English, limit: int = MAX_TITLE_CHARS) -> None:
    if not isinstance(text, str):
        raise MailError("invalid_value", "The {} must be text, not {}.", Phrase(what), type(text).__name__)
    if len(text) > limit:
        raise MailError(
            "too_long", "The {} is over the limit of {:,} characters. Shorten it.", Phrase(what), limit
        )


def check_choice(value: str, choices: Iterable[str], what: English) -> str:
    """Return the choice that `value` names, in any letter case."""
    known = [str(choice) for choice in choices]
    if (chosen := str(value).strip().lower()) not in known:
        raise MailError(
            "invalid_value", "{!r} is not a {}. Use one of {}.", chosen[:100], Phrase(what), ", ".join(known)
        )
    return chosen


def create_message(
    sender: str,
    recipient: str,
    message_type: str,
    channel: str,
    subject: str,
    body: str,
    thread_id: str = "",
    reply_to: str = "",
    metadata: Mapping[str, object] | None = None,
    source_type: str = SourceType.INFERRED,
    source_trace: str = "",
) -> Message:
    """Make a message with a new id and the time now. Without `thread_id` it starts a thread."""
    if not isinstance(message_type, MessageType):
        message_type = MessageType(check_choice(message_type, MessageType, "message type"))
    if not isinstance(source_type, SourceType):
        source_type = SourceType(check_choice(source_type, SourceType, "source type"))
    return Message(
        new_id(),
        thread_id or new_id(),
        as_identity(sender),
        as_identity(recipient),
        message_type,
        as_channel(channel),
        subject,
        body,
        times.now(),
        reply_to,
        _pairs(metadata),
        source_type,
        source_trace,
    )


def create_thread_header(
    topic: str, channel: str, participants: Iterable[str], first_message: Message
) -> ThreadHeader:
    names, started = tuple(dict.fromkeys(map(str, participants))), first_message.timestamp
    return ThreadHeader(
        first_message.thread_id, topic, as_channel(channel), ThreadStatus.ACTIVE, names, started, started, 1
    )
