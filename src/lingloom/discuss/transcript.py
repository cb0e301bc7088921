"""A thread as a model is shown it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lingloom.text import estimate_tokens, storable
from lingmessage import Mailbox
from lingmessage.types import Message, MessageType, ThreadHeader

LATEST_MESSAGES = 100
MAX_ENTRY_CHARS = 100_000
CUT = " [...]"


class Entry(NamedTuple):
    id: str
    sender: str
    kind: str
    text: str
    is_persona: bool

    @classmethod
    def of(cls, message: Message) -> "Entry":
        text = storable(message.body.strip() or message.subject)
        text = text if len(text) <= MAX_ENTRY_CHARS else text[:MAX_ENTRY_CHARS] + CUT
        sender = storable(str(message.sender)[:80])
        return cls(message.message_id, sender, str(message.message_type), text, message.is_persona)

    @property
    def label(self) -> str:
        is_plain = self.kind in (MessageType.OPEN, MessageType.REPLY)
        return self.sender if is_plain else f"{self.sender} ({self.kind})"


def topic_of(header: ThreadHeader) -> str:
    return storable(" ".join(header.topic.split())) or header.thread_id


def read_ends(
    mailbox: Mailbox, thread_id: str, *, with_first: bool = True
) -> tuple[ThreadHeader, list[Message]]:
    """A thread's first message and its latest ones, however long it is."""
    latest = mailbox.read(thread_id, offset=-LATEST_MESSAGES)
    first = mailbox.read(thread_id, limit=1) if latest.offset and with_first else ()
    return latest.thread, [*first, *latest]


def fitting(entries: Sequence[Entry], tokens: int) -> list[Entry]:
    """The first entry and the latest that fit. None takes over a third, so that none crowds out the rest."""
    kept: list[Entry] = []
    most = tokens // 3
    for entry in (*entries[:1], *reversed(entries[1:])):
        text = shortened(entry.text, most)
        tokens -= estimate_tokens(text) + estimate_tokens(entry.label)
        if tokens < 0:
            break
        kept.append(entry._replace(text=text))
    return [*kept[:1], *reversed(kept[1:])]


def shortened(text: str, tokens: int) -> str:
    if (size := estimate_tokens(text)) <= tokens:
        return text
    return text[: len(text) * tokens // size] + CUT


def quoted(entries: Iterable[Entry]) -> str:
    """Later lines are indented, so that a message cannot pass for two."""
    return "\n\n".join(f"{entry.label}: " + "\n  ".join(entry.text.splitlines()) for entry in entries)
