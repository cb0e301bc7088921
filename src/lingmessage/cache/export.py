"""`index.json` and its backup: an export for other programs. The mailbox itself never relies on them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import lru_cache
from itertools import islice

from lingbase.errors import Refusal
from lingbase.files import read_json, replace_file
from lingbase.locks import FileLock
from lingbase.phrases import Phrase
from lingmessage.storage.disk import encode_entry, explain, read_regular_file, stamp_at
from lingmessage.storage.store import CACHE_FOLDER, Store
from lingmessage.types import ThreadHeader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Connection

INDEX_FILE = "index.json"
BACKUP_FILE = "index.json.backup"
# What was last exported. A row in the database would cost a list a second synced commit.
EXPORTED_FILE = os.path.join(CACHE_FOLDER, "exported")
REFRESHED_BY_WRITES = 50
LOCK_SECONDS = 5
# One thread a line. No other writer uses this layout, so it marks the file as ours without parsing.
HEAD = b'{\n  "threads": [\n    '
BETWEEN = b",\n    "
TAIL = b'\n  ],\n  "last_updated": '
OUR_START = HEAD + b'{"thread_id": '


class IndexKind(StrEnum):
    MISSING = "missing"
    OURS = "ours"
    DAMAGED = "damaged"
    FOREIGN = "foreign"


def _render(entries: bytes, last_updated: str) -> bytes:
    return b"".join((HEAD, entries, TAIL, json.dumps(last_updated).encode(), b"\n}"))


@lru_cache(2 * REFRESHED_BY_WRITES)
def _sort_key(entry: bytes) -> tuple[str, str, str, bytes]:
    """An entry's sort fields, then the entry. A process that writes often parses each only once."""
    fields = json.loads(entry)
    return fields["created_at"], fields["thread_id"], fields["updated_at"], entry


def _is_json(data: bytes) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return False
    return True


def index_kind(store: Store, name: str = INDEX_FILE, *, thorough: bool = False) -> IndexKind:
    try:
        with open(store.path(name), "rb") as file:
            if file.read(len(OUR_START)) == OUR_START:
                is_whole = not thorough or _is_json(OUR_START + file.read())
                return IndexKind.OURS if is_whole else IndexKind.DAMAGED
        index = read_json(store.path(name))
    except FileNotFoundError:
        return IndexKind.MISSING
    except Refusal as error:
        # Beside LingYi's discussions, an unreadable index may be one that LingYi is writing.
        is_theirs = error.code == "too_large" or os.path.isdir(store.path("discussions"))
        return IndexKind.FOREIGN if is_theirs else IndexKind.DAMAGED
    if not isinstance(index, dict) or index.keys() - {"last_updated"} != {"threads"}:
        return IndexKind.FOREIGN
    threads, folders = index["threads"], set(store.thread_ids())
    is_ours = isinstance(threads, list) and all(
        isinstance(entry, dict) and ("thread_id" in entry or str(entry.get("id")) in folders)
        for entry in threads
    )
    return IndexKind.OURS if is_ours else IndexKind.FOREIGN


def _version(store: Store, db: Connection) -> bytes:
    (token,) = db.execute("SELECT ifnull(max(token), 0) FROM revision").fetchone()
    return b"%d %d" % (token, stamp_at(store.path(INDEX_FILE)))


def is_current(store: Store, db: Connection) -> bool:
    """Whether the index is the one last exported from the cache, and no thread has changed since."""
    with suppress(OSError), open(store.path(EXPORTED_FILE), "rb") as file:
        return file.read() == _version(store, db)
    return False


class Exporter:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._is_large = False

    def after_write(self, changed: Callable[[], ThreadHeader | None]) -> None:
        """Bring a small mailbox's index up to date with one thread, whose lock the caller holds."""
        if (thread_ids := self._few_threads()) is None:
            return
        try:
            with self._locked() as is_held:
                if is_held and not self._patch(changed(), thread_ids):
                    self._export(rescan=True)
        except OSError as error:
            self.store.warn(Phrase("Stored, but {} is out of date: {}", INDEX_FILE, explain(error)))

    def after_listing(self) -> None:
        """Export the cache, which the caller has just refreshed. A read-only mailbox stays as it is."""
        with suppress(OSError), self._locked() as is_held:
            if is_held:
                # In a small mailbox a writer may have patched the index since, and must not be undone.
                self._export(rescan=self._few_threads() is not None)

    def _few_threads(self) -> set[str] | None:
        if not self._is_large:
            thread_ids = set(islice(self.store.thread_ids(), REFRESHED_BY_WRITES + 1))
            self._is_large = len(thread_ids) > REFRESHED_BY_WRITES
        return None if self._is_large else thread_ids

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        lock = FileLock(self.store.path(f"{INDEX_FILE}.lock"))
        try:
            yield lock.acquire(LOCK_SECONDS)
        finally:
            lock.release()

    def _patch(self, header: ThreadHeader | None, thread_ids: set[str]) -> bool:
        """Change one entry, if the index is our own and lists the other threads."""
        try:
            data = read_regular_file(self.store.path(INDEX_FILE))[0]
            if not header or not data.startswith(OUR_START):
                return False
            entries = {
                row[1]: row for row in map(_sort_key, data[len(HEAD) : data.rindex(TAIL)].split(BETWEEN))
            }
            entries[header.thread_id] = _sort_key(encode_entry(header))
            rows = sorted(entries.values())
        except (FileNotFoundError, Refusal, ValueError, LookupError, TypeError, RecursionError):
            return False
        if entries.keys() != thread_ids:
            return False
        self._write(_render(BETWEEN.join(row[3] for row in rows), max(row[2] for row in rows)))
        return True

    def _export(self, *, rescan: bool) -> None:
        from lingmessage.cache import database, listing

        if index_kind(self.store) is IndexKind.FOREIGN:
            return

        def export(db: Connection) -> None:
            data = _render(*listing.index_entries(db, BETWEEN))
            if index_kind(self.store) is IndexKind.DAMAGED:
                self.store.set_aside(self.store.path(INDEX_FILE))
            if not self._index_equals(data):
                self._write(data)
            with suppress(OSError):
                replace_file(self.store.path(EXPORTED_FILE), _version(self.store, db), sync=False)

        database.query(self.store, export, only=None if rescan else {})

    def _index_equals(self, data: bytes) -> bool:
        with suppress(FileNotFoundError), open(self.store.path(INDEX_FILE), "rb") as file:
            # A change nearly always shows in the size or in `last_updated`, at the end.
            tail = data[-64:]
            file.seek(len(data) - len(tail))
            if file.read(len(tail) + 1) == tail:
                file.seek(0)
                return file.read() == data
        return False

    def _write(self, data: bytes) -> None:
        index, backup = self.store.path(INDEX_FILE), self.store.path(BACKUP_FILE)
        if os.path.exists(index):
            with suppress(FileNotFoundError):
                os.unlink(backup)
            os.link(index, backup)
        replace_file(index, data, sync=False)
