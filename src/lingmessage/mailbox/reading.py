"""Threads, inboxes and search."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from lingmessage import audit, export, members
from lingmessage.audit import AuditLogEntry
from lingmessage.folder import LONG_THREAD
from lingmessage.hint import Hint
from lingmessage.mailbox.base import Base
from lingmessage.pages import MessagePage, ThreadPage, Transcript, window
from lingmessage.types import (
    Message,
    ThreadHeader,
    ThreadStatus,
    check_choice,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Reading(Base):
    def thread(self, thread_id: str) -> ThreadHeader:
        """A thread as it stands now. An unknown id is refused."""
        if header := self.load_thread_header(thread_id):
            return header
        raise self._store.folder(thread_id).missing()

    def load_thread_header(self, thread_id: str) -> ThreadHeader | None:
        folder = self._store.folder(thread_id)
        if not (hint := Hint(folder)).restore(recount=True):
            if len(folder.names()) > LONG_THREAD:  # only a writer may save a hint, but the cache remembers
                from lingmessage import listing

                page = listing.transcript(self._store, thread_id, 0, 0)
                return None if page is None else page.thread
            hint.scan()
        return hint.state.header(thread_id, folder.stored_header())

    def load_thread_messages(self, thread_id: str) -> tuple[Message, ...]:
        """Every message of a thread, oldest first."""
        folder = self._store.folder(thread_id)
        return tuple(sorted(map(folder.check, folder.files()), key=lambda message: message.position))

    def load_thread_messages_iter(self, thread_id: str) -> Iterator[Message]:
        """The same, holding one message at a time."""
        from lingmessage import listing

        yield from listing.transcript(self._store, thread_id, None, 0) or ()

    def read(self, thread_id: str, *, limit: int | None = None, offset: int = 0) -> Transcript:
        """A thread and a page of its messages, oldest first. A negative offset counts from the end."""
        from lingmessage import listing

        if (transcript := listing.transcript(self._store, thread_id, limit, offset)) is None:
            raise self._store.folder(thread_id).missing()
        return transcript

    def get_message(self, message_id: str) -> Message:
        """Find a message by its id, or by "THREAD/ID" if another program has used the id in two threads."""
        from lingmessage import listing

        return listing.find_messages(self._store, [message_id])[0]

    def threads(
        self,
        channel: str | None = None,
        status: str | None = None,
        participant: str | None = None,
        *,
        recent: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> ThreadPage:
        """A page of threads: oldest first, or with `recent` by their latest mail."""
        from lingmessage import cache, listing

        wanted = {
            "channel": channel,
            "status": status and check_choice(status, ThreadStatus, "thread status"),
            "participant": participant and members.canonical(participant),
        }
        filters = {name: value for name, value in wanted.items() if value}
        page, is_exported = cache.query(
            self._store,
            lambda database: (
                listing.threads(database, filters, recent=recent, limit=limit, offset=offset),
                export.is_current(self._store, database),
            ),
        )
        if not is_exported and os.path.isdir(self._store.threads):
            self._exporter.after_listing()
        return page

    def list_threads(
        self, channel: str | None = None, status: str | None = None, participant: str | None = None
    ) -> tuple[ThreadHeader, ...]:
        return self.threads(channel, status, participant).threads

    def search(self, text: str, *, limit: int | None = None, offset: int = 0) -> MessagePage:
        """Messages whose subject or body holds every word of `text`, newest first. Nothing is an operator."""
        from lingmessage.search import search

        return search(self._store, text, limit, offset)

    def inbox(
        self,
        member: str,
        *,
        thread_id: str | None = None,
        wait: float = 0,
        cancelled: Callable[[], bool] = bool,
        limit: int | None = None,
        offset: int = 0,
    ) -> MessagePage:
        """A member's unread mail, oldest first. With none, `wait` that many seconds, unless `cancelled()`.

        A negative offset counts from the end.
        """
        from lingmessage.inbox import Inbox

        inbox = Inbox(self._store, members.resolve_member(self._store, member), thread_id)
        return inbox.wait(wait, limit, offset, cancelled)

    def ack(self, member: str, message_ids: Iterable[str]) -> list[str]:
        """Mark messages as read by one member. Return the ids that were not marked before."""
        from lingmessage import listing
        from lingmessage.inbox import Inbox

        inbox = Inbox(self._store, members.resolve_member(self._store, member), None)
        wanted = [message_ids] if isinstance(message_ids, str) else list(message_ids)
        found = listing.find_messages(self._store, wanted)
        return inbox.acknowledge(dict.fromkeys((message.thread_id, message.message_id) for message in found))

    def ack_all(self, member: str, *, thread_id: str | None = None) -> list[str]:
        from lingmessage.inbox import Inbox

        return Inbox(self._store, members.resolve_member(self._store, member), thread_id).acknowledge(None)

    def get_summary(self) -> dict[str, Any]:
        from lingmessage import cache, listing

        return cache.query(self._store, listing.summary)

    def get_audit_log(self, limit: int | None = 100) -> list[AuditLogEntry]:
        """The latest entries, newest first."""
        return list(islice(audit.newest_first(self._store), window(limit, 0)[0]))
