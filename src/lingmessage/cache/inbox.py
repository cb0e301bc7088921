"""Each member's unread mail, the receipts that mark it read, and waiting for more."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from sqlite3 import Connection

from lingbase.files import make_folder, sync_folder
from lingbase.jsonl import append_lines, encode_line
from lingmessage import times
from lingmessage.cache import database
from lingmessage.cache.indexer import INBOX_VIEW
from lingmessage.errors import MailError
from lingmessage.ids import is_id
from lingmessage.storage import audit
from lingmessage.storage.folder import ThreadFolder, message_file
from lingmessage.storage.pages import MessagePage, sql_bounds, start_at
from lingmessage.storage.store import Store

POLL_SECONDS = 0.03
SCAN_SECONDS = 2.0
SLOWEST_SCAN_SECONDS = 10.0
LARGEST_BURST = 1_000
TAIL_BYTES = 200

_ADD_UNREAD = """
INSERT OR IGNORE INTO unread SELECT :member, timestamp, message_id, m.id FROM {source}
AND (recipient = :member OR recipient = 'all' AND author != :member AND EXISTS (
    SELECT 1 FROM participants WHERE thread_id = m.thread_id AND name IN (:member, 'all')))
AND NOT EXISTS (
    SELECT 1 FROM receipts WHERE member = :member AND thread_id = m.thread_id AND message_id = m.message_id)
"""
_NEW_MESSAGES = "messages m WHERE m.id > :message"
# A member who joins a thread later gets its earlier broadcasts too.
_NEW_THREADS = """participants p NOT INDEXED CROSS JOIN messages m USING (thread_id)
WHERE :message AND p.id > :participant AND p.name IN (:member, 'all') AND m.id <= :message"""
_UNREAD = """unread u CROSS JOIN messages m ON m.id = u.message
WHERE member = ?1 AND (?2 IS NULL OR thread_id = ?2)"""


def _receipts_file(store: Store, member: str) -> str:
    return os.path.join(store.path("receipts"), f"{member}.jsonl")


def _read_receipts(
    store: Store, member: str, position: int, tail: bytes
) -> tuple[list[tuple[str, str]], int, bytes] | None:
    """The (thread, message) pairs after byte `position`, with the new position and tail.

    `tail` is the last bytes read before. If they are gone, the file was rewritten, and this returns None.
    """
    path, pairs = _receipts_file(store, member), []
    try:
        with open(path, "rb") as file:
            file.seek(position - len(tail))
            if file.read(len(tail)) != tail:
                return None
            for line in file:
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    row = json.loads(line)
                    if all(map(is_id, pair := (str(row["thread_id"]), str(row["message_id"])))):
                        pairs.append(pair)
                if line.endswith(b"\n"):  # an unfinished line is read again next time
                    position, tail = position + len(line), line[-TAIL_BYTES:]
    except FileNotFoundError:
        return None if position else ([], 0, b"")
    return pairs, position, tail


def _catch_up(db: Connection, store: Store, member: str) -> None:
    view = INBOX_VIEW + member
    saved = db.execute("SELECT * FROM views WHERE name = ?", (view,)).fetchone()
    receipts = _read_receipts(store, member, *saved[3:]) if saved else None
    if receipts is None:
        saved = (view, 0, 0, -1, b"")
        for table in ("unread", "receipts"):
            db.execute(f"DELETE FROM {table} WHERE member = ?", (member,))
        receipts = _read_receipts(store, member, 0, b"") or ([], 0, b"")
    newest = db.execute(
        "SELECT ifnull((SELECT max(id) FROM messages), 0), ifnull((SELECT max(id) FROM participants), 0)"
    ).fetchone()
    read = [(member, *pair) for pair in receipts[0]]
    if not read and saved == (view, *newest, *receipts[1:]):
        return
    db.executemany("INSERT OR IGNORE INTO receipts VALUES (?, ?, ?)", read)
    db.executemany(
        "DELETE FROM unread WHERE member = ?1 AND (timestamp, message_id, message) IN "
        "(SELECT timestamp, message_id, id FROM messages WHERE +thread_id = ?2 AND message_id = ?3)",
        read,
    )
    for source in (_NEW_MESSAGES, _NEW_THREADS):
        marks = {"member": member, "message": saved[1], "participant": saved[2]}
        db.execute(_ADD_UNREAD.format(source=source), marks)
    db.execute("REPLACE INTO views VALUES (?, ?, ?, ?, ?)", (view, *newest, *receipts[1:]))


class Inbox:
    """One member's mail, in the whole mailbox or in one thread."""

    def __init__(self, store: Store, member: str, thread_id: str | None) -> None:
        self.store = store
        self.member = str(member)
        self.thread_id = thread_id
        self._scope = (
            None if thread_id is None else {ThreadFolder(store, thread_id).require().thread_id: None}
        )

    def page(
        self, limit: int | None, offset: int, only: Mapping[str, Sequence[str]] | None = None
    ) -> MessagePage:
        def ask(db: Connection) -> MessagePage:
            _catch_up(db, self.store, self.member)
            source = "unread WHERE member = ?1 AND ?2 IS NULL" if self.thread_id is None else _UNREAD
            count = db.execute(f"SELECT count(*) FROM {source}", (self.member, self.thread_id))
            start = start_at(offset, total := count.fetchone()[0])
            return MessagePage(self.store, self._unread(db, "thread_id, file", limit, start), total, start)

        return database.query(self.store, ask, only=self._scope if only is None else only)

    def wait(
        self, seconds: float, limit: int | None, offset: int, cancelled: Callable[[], bool]
    ) -> MessagePage:
        """Watch the audit log for mail that we write, and scan now and then for files that others drop."""
        if not seconds >= 0:
            raise MailError("invalid_value", "Cannot wait for {} seconds. Give zero or more.", seconds)
        deadline = time.monotonic() + seconds
        logged: dict[str, list[str]] | None = None
        size = audit.log_size(self.store)
        while True:
            started = time.thread_time()
            page = self.page(limit, offset, logged)
            if page.total > page.offset or time.monotonic() >= deadline or cancelled():
                return page
            if logged is None:
                # A large mailbox is scanned less often, to keep under a hundredth of one core.
                pause = min(max(SCAN_SECONDS, 200 * (time.thread_time() - started)), SLOWEST_SCAN_SECONDS)
                next_scan = min(time.monotonic() + pause, deadline)
            seen = size
            while (size := audit.log_size(self.store)) == seen and time.monotonic() < next_scan:
                if cancelled():
                    return page
                time.sleep(POLL_SECONDS)
            logged = self._logged_since(seen) if size > seen and time.monotonic() < next_scan else None

    def acknowledge(self, wanted: Iterable[tuple[str, str]] | None) -> list[str]:
        """Mark (thread, message) pairs as read, or all unread mail. Return the ids that had no receipt."""

        def ask(db: Connection) -> list[tuple[str, str]]:
            _catch_up(db, self.store, self.member)
            if wanted is None:
                return self._unread(db, "thread_id, m.message_id", None, 0)
            lookup = "SELECT 1 FROM receipts WHERE member = ? AND thread_id = ? AND message_id = ?"
            return [pair for pair in wanted if not db.execute(lookup, (self.member, *pair)).fetchone()]

        unread = database.query(self.store, ask, only=self._scope if wanted is None else {})
        if unread:
            path, now = _receipts_file(self.store, self.member), times.now()
            make_folder(os.path.dirname(path))
            rows = ({"message_id": pair[1], "thread_id": pair[0], "read_at": now} for pair in unread)
            append_lines(path, map(encode_line, rows))
            sync_folder(os.path.dirname(path))
            about = unread[0] if len(unread) == 1 else ("", "")
            audit.record(self.store, [audit.line("ack_message", *about, self.member, f"count={len(unread)}")])
        return [message_id for _, message_id in unread]

    def _unread(self, db: Connection, columns: str, limit: int | None, offset: int) -> list[tuple[str, str]]:
        return db.execute(
            f"SELECT {columns} FROM {_UNREAD} ORDER BY u.timestamp, u.message_id LIMIT ?3 OFFSET ?4",
            (self.member, self.thread_id, *sql_bounds(limit, offset)),
        ).fetchall()

    def _logged_since(self, start: int) -> dict[str, list[str]] | None:
        """The files that the audit log names after byte `start`, or None if all folders must be scanned."""
        entries = list(islice(audit.newest_first(self.store, start), LARGEST_BURST))
        files: dict[str, list[str]] = {}
        for entry in entries:
            if is_id(entry.thread_id) and is_id(entry.message_id):
                files.setdefault(entry.thread_id, []).append(message_file(entry.message_id))
        return files if 0 < len(entries) < LARGEST_BURST else None
