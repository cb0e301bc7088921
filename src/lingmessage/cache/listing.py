"""Queries about threads, which the cache answers."""

from __future__ import annotations

import json
from collections import Counter
from sqlite3 import Connection

from lingmessage.cache import database, indexer
from lingmessage.cache.indexer import storable
from lingmessage.errors import MailError
from lingmessage.ids import check_id
from lingmessage.storage.folder import ThreadFolder
from lingmessage.storage.pages import ThreadPage, Transcript, load, sql_bounds, start_at
from lingmessage.storage.store import Store
from lingmessage.types import Json, Message, ThreadHeader

FILTERS = {
    "channel": "channel = ? COLLATE NOCASE",
    "status": "status = ?",
    "participant": "+thread_id IN (SELECT thread_id FROM participants WHERE name = ?)",
}


def _header(entry: bytes) -> ThreadHeader:
    return ThreadHeader.from_dict(json.loads(entry.decode()))


def threads(
    db: Connection, filters: dict[str, str], *, recent: bool, limit: int | None, offset: int
) -> ThreadPage:
    where = " AND ".join(FILTERS[name] for name in filters) or "1"
    values = [storable(value) for value in filters.values()]
    order = "updated_at DESC, thread_id DESC" if recent else "created_at, thread_id"
    (total,) = db.execute(f"SELECT count(*) FROM threads WHERE {where}", values).fetchone()
    rows = db.execute(
        f"SELECT entry FROM threads WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?",
        (*values, *sql_bounds(limit, offset)),
    )
    return ThreadPage(tuple(_header(entry) for (entry,) in rows), total, offset)


def _last_updated(db: Connection) -> str:
    return db.execute("SELECT max(updated_at) FROM threads").fetchone()[0] or ""


def index_entries(db: Connection, separator: bytes) -> tuple[bytes, str]:
    # Each database page is read once here, and keeping them in SQLite's page cache doubles the time.
    db.execute("PRAGMA cache_size = 16")
    (entries,) = db.execute(
        "SELECT CAST(group_concat(entry, ?) AS BLOB) "
        "FROM (SELECT entry FROM threads ORDER BY created_at, thread_id)",
        (separator,),
    ).fetchone()
    return entries or b"", _last_updated(db)


def summary(db: Connection) -> Json:
    by_channel: Counter[str] = Counter()
    by_status: Counter[str] = Counter()
    for channel, status, count in db.execute(
        "SELECT channel, status, count(*) FROM threads GROUP BY channel, status"
    ):
        by_channel[channel] += count
        by_status[status] += count
    return {
        "total_threads": by_status.total(),
        "total_messages": db.execute("SELECT count(*) FROM messages").fetchone()[0],
        "by_channel": dict(by_channel),
        "by_status": dict(by_status),
        "last_updated": _last_updated(db),
    }


def transcript(store: Store, thread_id: str, limit: int | None, offset: int) -> Transcript | None:
    """A page of a thread. The cache gives the order, so only the page's own files are read.

    Every file's stamp is checked first, since an edit to any of them can change the page, count or status.
    """
    folder = ThreadFolder(store, thread_id)

    def ask(db: Connection) -> Transcript | None:
        indexer.refresh(db, folder, thorough=True)
        row = db.execute("SELECT entry FROM threads WHERE thread_id = ?", (thread_id,)).fetchone()
        if not row:
            return None
        header = _header(row[0])
        start = start_at(offset, header.message_count)
        files = db.execute(
            "SELECT file FROM messages WHERE thread_id = ? ORDER BY timestamp, message_id LIMIT ? OFFSET ?",
            (thread_id, *sql_bounds(limit, start)),
        )
        return Transcript(store, header, [(thread_id, file) for (file,) in files], start)

    return database.query(store, ask, only={})


def find_messages(store: Store, addresses: list[str]) -> list[Message]:
    """Find messages by "ID" or "THREAD/ID". The folders are scanned only if the cache lacks one."""
    found: dict[str, Message] = {}

    def look(db: Connection) -> list[str]:
        for address in addresses:
            if address not in found and (message := _find(db, store, address)):
                found[address] = message
        return [address for address in addresses if address not in found]

    if database.query(store, look, only={}) and (unknown := database.query(store, look)):
        message = "There is no message {!r} in this mailbox. Copy its id from 'inbox' or 'read'."
        raise MailError("unknown_message", message, unknown[0])
    return [found[address] for address in addresses]


def _find(db: Connection, store: Store, address: str) -> Message | None:
    *thread, message_id = (check_id(part, "message") for part in address.split("/", 1))
    locations = db.execute("SELECT thread_id, file FROM messages WHERE message_id = ?", (message_id,))
    loaded = load(store, [place for place in locations if not thread or place[0] == thread[0]])
    by_thread = {message.thread_id: message for message in loaded if message.message_id == message_id}
    if len(by_thread) > 1:
        message = "{} threads have a message {!r}. Put the thread first, as in '{}/{}'."
        raise MailError("ambiguous_id", message, len(by_thread), message_id, min(by_thread), message_id)
    return next(iter(by_thread.values()), None)
