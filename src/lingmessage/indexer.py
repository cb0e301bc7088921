"""Finds what has changed among the thread folders, and copies it into the cache."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from sqlite3 import Connection
from stat import S_ISDIR

from lingmessage.export import encode_entry
from lingmessage.ids import is_id
from lingmessage.members import canonical
from lingmessage.state import ThreadState
from lingmessage.store import Store, ThreadFolder, stamp_at, stamp_of
from lingmessage.types import ThreadHeader

# File systems round their times, by up to two seconds. A younger stamp may yet stand for more files.
SETTLING_NS = 3_000_000_000
UNPACKED_STAMPS = 200
# Past this many messages, a `stat` of each would be most of what an inbox costs after every reply.
LONG_THREAD = 500


def storable(text: str) -> str:
    """SQLite takes no lone surrogates."""
    return str(text) if text.isascii() else text.encode("utf-8", "replace").decode()


def sweep(store: Store) -> dict[str, int]:
    """The stamp of everything under `threads/`. This is most of what a list costs."""
    try:
        names = os.listdir(store.threads)
    except FileNotFoundError:
        return {}
    if os.stat not in os.supports_dir_fd:
        return {name: stamp_at(os.path.join(store.threads, name)) for name in names}
    stamps, parent = {}, os.open(store.threads, os.O_RDONLY)
    try:
        for name in names:
            try:  # noqa: SIM105 (`suppress` would cost a quarter of the loop)
                stamps[name] = stamp_of(os.stat(name, dir_fd=parent))
            except OSError:
                pass
    finally:
        os.close(parent)
    return stamps


def stale(database: Connection, stamps: dict[str, int]) -> dict[str, None]:
    """The threads whose folders are new, changed, unsettled or gone.

    Loading a row for each folder would add a fifth to a list. So `folders` holds only the latest stamps,
    and the rest are packed into one row.
    """
    packed = database.execute("SELECT names, stamps FROM packed_folders").fetchone()
    cached = dict(zip(packed[0].split("/"), memoryview(packed[1]).cast("q"), strict=False)) if packed else {}
    latest = database.execute("SELECT thread_id, stamp FROM folders").fetchall()
    cached.update(latest)
    changed = {name for name, _ in stamps.items() ^ cached.items()}
    if sum(stamp is not None for _, stamp in latest) > UNPACKED_STAMPS or not stamps.keys() >= changed:
        _pack(database, {name: stamp for name, stamp in stamps.items() if name not in changed})
    return dict.fromkeys(sorted(filter(is_id, changed)))


def _pack(database: Connection, stamps: dict[str, int]) -> None:
    """Every folder that is left out here is about to be refreshed, which gives it a row again."""
    from array import array

    database.execute("DELETE FROM folders")
    row = ("/".join(stamps), array("q", stamps.values()).tobytes())
    database.execute("REPLACE INTO packed_folders VALUES (1, ?, ?)", row)


def refresh(
    database: Connection, store: Store, thread_id: str, files: Sequence[str] | None, *, thorough: bool
) -> None:
    """Follow a whole folder, or only add the named files."""
    folder = store.folder(thread_id)
    stamp = _settled_stamp(folder) if files is None else None
    saved = database.execute("SELECT state FROM states WHERE thread_id = ?", (thread_id,)).fetchone()
    state = ThreadState(json.loads(saved[0]) if saved else None)
    if files is None or not saved:
        by_inode = not thorough and state.count > LONG_THREAD
        if (fresh := _new_files(database, folder, by_inode=by_inode)) is None:
            _forget(database, thread_id)
            fresh, state = [entry.name for entry in folder.entries()], ThreadState()
    else:
        lookup = "SELECT 1 FROM messages WHERE thread_id = ? AND file = ?"
        fresh = [name for name in set(files) if not database.execute(lookup, (thread_id, name)).fetchone()]

    for name in sorted(fresh):
        _add_message(database, folder, name, state)
    header = state.header(thread_id, folder.stored_header())
    if not header and not os.path.exists(folder.path):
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


def _settled_stamp(folder: ThreadFolder) -> int | None:
    with suppress(OSError):
        status = os.stat(folder.path)
        age = min(abs(time.time_ns() - changed) for changed in (status.st_mtime_ns, status.st_ctime_ns))
        if age > SETTLING_NS or not S_ISDIR(status.st_mode):
            return stamp_of(status)
    return None


def _new_files(database: Connection, folder: ThreadFolder, *, by_inode: bool) -> list[str] | None:
    """The message files that the cache lacks, or None if one that it has is changed or gone.

    A folder's listing gives the inodes for nothing, and they show a file that was replaced.
    """
    column = "inode" if by_inode else "stamp"
    rows = database.execute(f"SELECT file, {column} FROM messages WHERE thread_id = ?", (folder.thread_id,))
    known, fresh = dict(rows), []
    for entry in folder.entries():
        if (mark := known.pop(entry.name, None)) is None:
            fresh.append(entry.name)
        elif not (by_inode and mark == hash(entry.inode())) and mark != _marks(entry.path)[by_inode]:
            return None
    return None if known else fresh


def _marks(path: str) -> tuple[int, int]:
    """A file's stamp and inode. Not its ctime, which changes when a link to it is added or removed."""
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0
    return hash((status.st_mtime_ns, status.st_size)), hash(status.st_ino)


def _add_message(database: Connection, folder: ThreadFolder, name: str, state: ThreadState) -> None:
    stamp, inode = _marks(folder.file(name))
    if message := folder.claimed(name):
        state.add(message)
        author = "" if message.is_persona else canonical(message.sender)
        texts = map(storable, (message.timestamp, author, canonical(message.recipient)))
        database.execute(
            "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (folder.thread_id, name, stamp, message.message_id, *texts, inode),
        )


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
