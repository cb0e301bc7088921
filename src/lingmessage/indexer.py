"""Copies what has changed in a thread's folder into the cache."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from sqlite3 import Connection

from lingmessage import sweep
from lingmessage.export import encode_entry
from lingmessage.folder import LONG_THREAD, MessageFile, ThreadFolder
from lingmessage.members import canonical
from lingmessage.state import ThreadState
from lingmessage.types import ThreadHeader


def storable(text: str) -> str:
    """SQLite takes no lone surrogates."""
    return str(text) if text.isascii() else text.encode("utf-8", "replace").decode()


def refresh(
    database: Connection, folder: ThreadFolder, files: Sequence[str] | None = None, *, thorough: bool = False
) -> None:
    """Follow a whole folder, or only add the named files.

    `thorough` looks for files that were edited in place, however long the thread.
    """
    thread_id, stamp = folder.thread_id, sweep.settled_stamp(folder.path) if files is None else None
    saved = database.execute("SELECT state FROM states WHERE thread_id = ?", (thread_id,)).fetchone()
    state = ThreadState(json.loads(saved[0]) if saved else None)
    by_inode = not thorough and state.count > LONG_THREAD
    if by_inode and stamp is not None and stamp == sweep.stamps_in_cache(database)[0].get(thread_id):
        return
    if not saved:
        fresh = folder.names()
    elif files is not None:
        lookup = "SELECT 1 FROM messages WHERE thread_id = ? AND file = ?"
        fresh = [name for name in set(files) if not database.execute(lookup, (thread_id, name)).fetchone()]
    elif (added := _new_files(database, folder, by_inode=by_inode)) is not None:
        fresh = added
    else:
        _forget(database, thread_id)
        fresh, state = folder.names(), ThreadState()

    rows = (_row(file, state) for file in map(folder.load, sorted(fresh)) if file)
    database.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    header = state.header(thread_id, folder.stored_header())
    if not header and not os.path.lexists(folder.path):
        database.execute("DELETE FROM folders WHERE thread_id = ?", (thread_id,))
    else:
        _put(database, "folders", "stamp", thread_id, None if folder.damaged else stamp)
    if header:
        _put(database, "states", "state", thread_id, json.dumps(vars(state)))
    _save_header(database, thread_id, header)


def _put(database: Connection, table: str, column: str, thread_id: str, value: object) -> None:
    """Write only a real change, so that a look at an unchanged folder commits nothing."""
    database.execute(
        f"INSERT INTO {table} VALUES (?1, ?2) ON CONFLICT (thread_id) DO UPDATE SET {column} = ?2 "
        f"WHERE {column} IS NOT ?2",
        (thread_id, value),
    )


def _new_files(database: Connection, folder: ThreadFolder, *, by_inode: bool) -> list[str] | None:
    """The message files that the cache lacks, or None if one that it has is changed or gone."""
    column = "inode" if by_inode else "stamp"
    rows = database.execute(f"SELECT file, {column} FROM messages WHERE thread_id = ?", (folder.thread_id,))
    found = folder.inodes() if by_inode else dict.fromkeys(folder.names(), -1)
    for name, mark in rows:
        # Where a listing's inodes are not those that `stat` gives, as on some layered file systems, ask it.
        if name not in found or (found.pop(name) != mark and marks_at(folder.file(name))[by_inode] != mark):
            rows.close()
            return None
    return list(found)


def marks_of(status: os.stat_result) -> tuple[int, int]:
    """A message file's stamp and inode. Not its ctime, which changes when a link is added or removed."""
    return hash((status.st_mtime_ns, status.st_size)), hash(status.st_ino)


def marks_at(path: str) -> tuple[int, int]:
    try:
        return marks_of(os.lstat(path))
    except OSError:
        return 0, 0


def _row(file: MessageFile, state: ThreadState) -> tuple[object, ...]:
    """Add a message to its thread's state, and return its row of `messages`."""
    message, (stamp, inode) = file.unchecked(), marks_of(file.status)
    state.add(message)
    author = "" if message.is_persona else canonical(message.sender)
    texts = map(storable, (message.timestamp, author, canonical(message.recipient)))
    return message.thread_id, file.name, stamp, message.message_id, *texts, inode


def _forget(database: Connection, thread_id: str, tables: Sequence[str] = ("messages", "states")) -> None:
    """Mail is rarely changed or removed, so the views only follow additions and start again here."""
    for table in tables:
        database.execute(f"DELETE FROM {table} WHERE thread_id = ?", (thread_id,))
    database.execute("DELETE FROM views")


def _save_header(database: Connection, thread_id: str, header: ThreadHeader | None) -> None:
    entry = encode_entry(header) if header else None
    saved = database.execute("SELECT entry FROM threads WHERE thread_id = ?", (thread_id,)).fetchone()
    if entry == (saved[0] if saved else None):
        return
    database.execute("REPLACE INTO revision VALUES (1, random())")
    if not header:
        _forget(database, thread_id, ("threads", "states", "participants"))
        return
    if saved and not set(json.loads(saved[0])["participants"]) <= set(header.participants):
        _forget(database, thread_id, ("participants",))
    texts = map(storable, (header.channel, header.status, header.created_at, header.updated_at))
    database.execute(
        "INSERT INTO threads VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (thread_id) DO UPDATE SET "
        "(channel, status, created_at, updated_at, message_count, entry) = (?2, ?3, ?4, ?5, ?6, ?7)",
        (thread_id, *texts, header.message_count, entry),
    )
    database.executemany(
        "INSERT OR IGNORE INTO participants VALUES (NULL, ?, ?)",
        [(thread_id, storable(canonical(name))) for name in header.participants],
    )
