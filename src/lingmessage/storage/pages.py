"""One page of a long list."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lingmessage.errors import MailError
from lingmessage.storage.folder import ThreadFolder
from lingmessage.storage.store import Store
from lingmessage.types import Json, Message, ThreadHeader

LARGEST = 2**62


def sql_bounds(limit: int | None, offset: int) -> tuple[int, int]:
    """`limit` and `offset` as SQL takes them."""
    if offset < 0 or (limit is not None and limit < 0):
        raise MailError("invalid_value", "A limit ({}) or offset ({}) cannot be negative.", limit, offset)
    return LARGEST if limit is None else min(limit, LARGEST), min(offset, LARGEST)


def start_at(offset: int, total: int) -> int:
    """A negative offset counts from the end."""
    return offset if offset >= 0 else max(total + offset, 0)


def load(store: Store, locations: Iterable[tuple[str, str]]) -> Iterator[Message]:
    """Read messages by thread and file name. The cache only says where: the text comes from the files."""
    folder: ThreadFolder | None = None
    for thread_id, name in locations:
        if not folder or folder.thread_id != thread_id:
            folder = ThreadFolder(store, thread_id)
        if message := folder.message(name):
            yield message


class Page:
    """`total` counts the whole list; `remaining`, what comes after this page."""

    def __init__(self, total: int, offset: int, length: int) -> None:
        self.total = total
        self.offset = offset
        self.remaining = max(total - offset - length, 0)

    def counts(self) -> Json:
        return {"total": self.total, "offset": self.offset, "remaining": self.remaining}


class ThreadPage(Page):
    def __init__(self, threads: tuple[ThreadHeader, ...], total: int, offset: int) -> None:
        super().__init__(total, offset, len(threads))
        self.threads = threads

    def __iter__(self) -> Iterator[ThreadHeader]:
        return iter(self.threads)

    def __len__(self) -> int:
        return len(self.threads)

    def to_dict(self) -> Json:
        return {"threads": [header.to_dict() for header in self], **self.counts()}


class MessagePage(Page):
    """Iterating reads one file at a time, so a page of any length fits in memory. `messages` reads all."""

    def __init__(self, store: Store, locations: list[tuple[str, str]], total: int, offset: int) -> None:
        super().__init__(total, offset, len(locations))
        self._store = store
        self._locations = locations
        self._messages: tuple[Message, ...] | None = None

    def __iter__(self) -> Iterator[Message]:
        return load(self._store, self._locations) if self._messages is None else iter(self._messages)

    def __len__(self) -> int:
        return len(self._locations)

    @property
    def messages(self) -> tuple[Message, ...]:
        if self._messages is None:
            self._messages = tuple(self)
        return self._messages

    def to_dict(self) -> Json:
        return {**self.counts(), "messages": [message.to_reply() for message in self]}


class Transcript(MessagePage):
    """A page of one thread's messages, with the thread's header."""

    def __init__(
        self, store: Store, thread: ThreadHeader, locations: list[tuple[str, str]], offset: int
    ) -> None:
        super().__init__(store, locations, thread.message_count, offset)
        self.thread = thread

    def counts(self) -> Json:
        return {"thread": self.thread.to_dict(), **super().counts()}
