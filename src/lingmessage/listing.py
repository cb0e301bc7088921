"""Questions about threads that the cache answers."""

from __future__ import annotations

import json
from collections import Counter
from sqlite3 import Connection

from lingmessage import cache
from lingmessage.errors import MailError
from lingmessage.ids import check_id
from lingmessage.indexer import storable
from lingmessage.pages import ThreadPage, Transcript, window
from lingmessage.store import Store
from lingmessage.types import Message, ThreadHeader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FILTERS = {
    "channel": "channel = ?",
    "status": "status = ?",
    "participant": "+thread_id IN (SELECT thread_id FROM participants WHERE name = ?)",
}


def _header(entry: bytes) -> ThreadHeader:
    return ThreadHeader.from_dict(json.loads(entry.decode()))


def threads(
    database: Connection, filters: dict[str, str], *, recent: bool, limit: int | None, offset: int
) -> ThreadPage:
    where = " AND ".join(FILTERS[name] for name in filters) or "1"
    values = [storable(value) for value in filters.values()]
    order = "updated_at DESC, thread_id DESC" if recent else "created_at, thread_id"
    (total,) = database.execute(f"SELECT count(*) FROM threads WHERE {where}", values).fetchone()
    rows = database.execute(
        f"SELECT entry FROM threads WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?",
        (*values, *window(limit, offset)),
    )
    return ThreadPage(tuple(_header(entry) for (entry,) in rows), total, offset)


def _last_updated(database: Connection) -> str:
    return database.execute("SELECT max(updated_at) FROM threads").fetchone()[0] or ""


def index_entries(database: Connection) -> tuple[list[bytes], str]:
    rows = database.execute("SELECT entry FROM threads ORDER BY created_at, thread_id")
    return [entry for (entry,) in rows], _last_updated(database)


def summary(database: Connection) -> dict[str, Any]:
    by_channel: Counter[str] = Counter()
    by_status: Counter[str] = Counter()
    for channel, status, count in database.execute(
        "SELECT channel, status, count(*) FROM threads GROUP BY channel, status"
    ):
        by_channel[channel] += count
        by_status[status] += count
    return {
        "total_threads": by_status.total(),
        "total_messages": database.execute("SELECT count(*) FROM messages").fetchone()[0],
        "by_channel": dict(by_channel),
        "by_status": dict(by_status),
        "last_updated": _last_updated(database),
    }


def transcript(store: Store, thread_id: str, limit: int | None, offset: int) -> Transcript | None:
    """Every file is checked against the cache, which then gives the order without their being read."""

    def ask(database: Connection) -> Transcript | None:
        row = database.execute("SELECT entry FROM threads WHERE thread_id = ?", (thread_id,)).fetchone()
        if not row:
            return None
        header = _header(row[0])
        start = offset if offset >= 0 else max(header.message_count + offset, 0)
        files = database.execute(
            "SELECT file FROM messages WHERE thread_id = ? ORDER BY timestamp, message_id LIMIT ? OFFSET ?",
            (thread_id, *window(limit, start)),
        )
        return Transcript(store, header, [(thread_id, file) for (file,) in files], start)

    return cache.query(store, ask, only={check_id(thread_id, "thread"): None})


def find_messages(store: Store, message_ids: list[str]) -> list[Message]:
    """Find messages by id alone. The folders are swept only if the cache does not lead to them all."""
    found: dict[str, Message] = {}

    def look(database: Connection) -> list[str]:
        lookup = "SELECT thread_id, file FROM messages WHERE message_id = ? ORDER BY thread_id"
        for message_id in message_ids:
            for thread_id, file in database.execute(lookup, (message_id,)).fetchall():
                message = store.folder(thread_id).message(file)
                if message and message.message_id == message_id:
                    found.setdefault(message_id, message)
        return [message_id for message_id in message_ids if message_id not in found]

    for message_id in message_ids:
        check_id(message_id, "message")
    if cache.query(store, look, only={}) and (unknown := cache.query(store, look)):
        advice = "Copy its id from 'inbox' or 'read'."
        raise MailError("unknown_message", f"There is no message {unknown[0]!r} in this mailbox. {advice}")
    return [found[message_id] for message_id in message_ids]
