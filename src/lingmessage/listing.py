"""Questions about threads that the cache answers."""

from __future__ import annotations

import json
from collections import Counter
from sqlite3 import Connection

from lingmessage import cache, indexer
from lingmessage.errors import MailError
from lingmessage.ids import check_id
from lingmessage.indexer import storable
from lingmessage.pages import ThreadPage, Transcript, load, start_at, window
from lingmessage.store import Store
from lingmessage.types import Message, ThreadHeader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FILTERS = {
    "channel": "channel = ? COLLATE NOCASE",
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


def index_entries(database: Connection, separator: bytes) -> tuple[bytes, str]:
    # Each page is read once, and filling the default cache with them doubles the time.
    database.execute("PRAGMA cache_size = 16")
    (entries,) = database.execute(
        "SELECT CAST(group_concat(entry, ?) AS BLOB) "
        "FROM (SELECT entry FROM threads ORDER BY created_at, thread_id)",
        (separator,),
    ).fetchone()
    return entries or b"", _last_updated(database)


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
    """Every file is checked against the cache, which then gives the order without their being read.

    An edit in place to any one of them can change the page, the count or the status.
    """
    folder = store.folder(thread_id)

    def ask(database: Connection) -> Transcript | None:
        indexer.refresh(database, folder, thorough=True)
        row = database.execute("SELECT entry FROM threads WHERE thread_id = ?", (thread_id,)).fetchone()
        if not row:
            return None
        header = _header(row[0])
        start = start_at(offset, header.message_count)
        files = database.execute(
            "SELECT file FROM messages WHERE thread_id = ? ORDER BY timestamp, message_id LIMIT ? OFFSET ?",
            (thread_id, *window(limit, start)),
        )
        return Transcript(store, header, [(thread_id, file) for (file,) in files], start)

    return cache.query(store, ask, only={})


def find_messages(store: Store, addresses: list[str]) -> list[Message]:
    """Find messages by "ID" or "THREAD/ID". The folders are swept only if the cache does not lead to all."""
    found: dict[str, Message] = {}

    def look(database: Connection) -> list[str]:
        for address in addresses:
            if address not in found and (message := _find(database, store, address)):
                found[address] = message
        return [address for address in addresses if address not in found]

    if cache.query(store, look, only={}) and (unknown := cache.query(store, look)):
        advice = "Copy its id from 'inbox' or 'read'."
        raise MailError("unknown_message", f"There is no message {unknown[0]!r} in this mailbox. {advice}")
    return [found[address] for address in addresses]


def _find(database: Connection, store: Store, address: str) -> Message | None:
    *thread, message_id = (check_id(part, "message") for part in address.split("/", 1))
    places = database.execute("SELECT thread_id, file FROM messages WHERE message_id = ?", (message_id,))
    loaded = load(store, [place for place in places if not thread or place[0] == thread[0]])
    by_thread = {message.thread_id: message for message in loaded if message.message_id == message_id}
    if len(by_thread) > 1:
        advice = f"Put the thread first, as in '{min(by_thread)}/{message_id}'."
        raise MailError("ambiguous_id", f"{len(by_thread)} threads have a message {message_id!r}. {advice}")
    return next(iter(by_thread.values()), None)
