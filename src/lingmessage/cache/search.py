"""Finds text anywhere in a subject or body. Chinese has no spaces, so the index is of character triples.

Words of one or two characters, as most Chinese ones are, have an index of their own. It is of the same text
with a space around each character, so that "a b" and " a " are among its triples.
"""

from __future__ import annotations

import json
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from unicodedata import normalize

from lingbase.phrases import Phrase
from lingmessage.cache import database
from lingmessage.cache.indexer import storable
from lingmessage.errors import MailError
from lingmessage.storage.folder import ThreadFolder
from lingmessage.storage.pages import LARGEST, MessagePage, sql_bounds
from lingmessage.storage.store import Store
from lingmessage.types import check_text

MAX_TERMS = 100
NEWEST_FIRST = "timestamp DESC, message_id DESC"
# With this many pages of matches, walking back from the newest mail is quicker than sorting them all.
DENSE = 60
LONG, SHORT = "long_words", "short_words"
# How many messages are indexed before the cache's lock is released, and for how long, so others can get it.
STEP = 2_000
PAUSE_SECONDS = 0.01
_NEW_MAIL = "FROM messages WHERE id > ? ORDER BY id LIMIT ?"


def fold(text: str) -> str:
    """Letter case and full-width forms do not matter. SQLite cannot index the three characters replaced."""
    return re.sub("[\0\ufffe\uffff]", "\ufffd", normalize("NFKC", storable(text)).casefold())


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(fold(text).split()))


def _spaced(text: str) -> str:
    return f" {' '.join(text)} "


def _check_sqlite(db: sqlite3.Connection) -> None:
    (has_fts5,) = db.execute("SELECT sqlite_compileoption_used('ENABLE_FTS5')").fetchone()
    if not has_fts5 or sqlite3.sqlite_version_info < (3, 34):
        found = Phrase("This Python's ({}) will not do: use another Python.", sqlite3.sqlite_version)
        raise MailError("old_sqlite", "Search needs SQLite 3.34 or later, with FTS5. {}", found)


def _start_index(db: sqlite3.Connection, table: str) -> None:
    _check_sqlite(db)
    detail = "full" if table == LONG else "none"  # only a word of several triples needs their positions
    db.execute(f"DROP TABLE IF EXISTS {table}")
    db.execute(
        f"CREATE VIRTUAL TABLE {table} USING fts5"
        f"(text, content='', columnsize=0, detail={detail}, tokenize='trigram case_sensitive 1')"
    )
    # Merging less often saves a quarter of the time to index Chinese, which has so many different triples.
    db.execute(f"INSERT INTO {table} ({table}, rank) VALUES ('automerge', 16), ('crisismerge', 64)")


def _indexed_up_to(db: sqlite3.Connection, table: str) -> int:
    if saved := db.execute("SELECT message FROM views WHERE name = ?", (table,)).fetchone():
        return int(saved[0])
    _start_index(db, table)
    db.execute("INSERT INTO views (name, message) VALUES (?, 0)", (table,))
    return 0


def _catch_up(db: sqlite3.Connection, store: Store, table: str, most: int = LARGEST) -> None:
    """Index new mail here, so that only those who search pay for it, and only for the index they use."""
    bounds = (_indexed_up_to(db, table), most)
    (last,) = db.execute(f"SELECT max(id) FROM (SELECT id {_NEW_MAIL})", bounds).fetchone()
    if last is None:
        return

    def texts() -> Iterator[tuple[int, str]]:
        rows = db.execute(f"SELECT thread_id, id, file {_NEW_MAIL}", bounds)
        for thread_id, of_thread in groupby(rows, itemgetter(0)):
            folder = ThreadFolder(store, thread_id)
            for _, row_id, name in of_thread:
                if file := folder.load(name):
                    # No term holds a space, so a word need be indexed only once.
                    text = " ".join(_words(f"{file.fields['subject']} {file.fields['body']}"))
                    yield row_id, text if table == LONG else _spaced(text)

    db.executemany(f"INSERT INTO {table} (rowid, text) VALUES (?, ?)", texts())
    db.execute("UPDATE views SET message = ? WHERE name = ?", (last, table))


def _backlog(db: sqlite3.Connection, tables: Iterable[str]) -> list[str]:
    """Each index's name, once for every `STEP` messages that it lacks. A cache in memory needs no steps."""
    steps = []
    for table in tables if database.is_on_disk(db) else ():
        bounds = (_indexed_up_to(db, table), LARGEST)
        (behind,) = db.execute(f"SELECT count(*) FROM (SELECT id {_NEW_MAIL})", bounds).fetchone()
        steps += [table] * (behind // STEP)
    return steps


def _index_backlog(store: Store, steps: list[str]) -> None:
    """Index a backlog, and let inboxes and lists use the cache in between."""

    def step(db: sqlite3.Connection, table: str) -> bool:
        if is_kept := database.is_on_disk(db):
            _catch_up(db, store, table, STEP)
        return is_kept

    for table in steps:
        time.sleep(PAUSE_SECONDS)
        if not database.query(store, partial(step, table=table), only={}):
            return


def _count(db: sqlite3.Connection, table: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def _drop_stale_indexes(db: sqlite3.Connection) -> None:
    """Rows cannot be deleted from an index, so it is rebuilt once half of its mail is gone."""
    if (removed := _count(db, "removed")) and removed > _count(db, "messages"):
        db.execute("DELETE FROM views WHERE name IN (?, ?)", (LONG, SHORT))
        db.execute("DELETE FROM removed")


def _queries(terms: list[str]) -> dict[str, str]:
    """What to ask of each index that is needed."""
    queries: dict[str, str] = {}
    for term in terms:
        table, text = (
            (LONG, term) if len(term) > 2 else (SHORT, f" {term} " if len(term) == 1 else " ".join(term))
        )
        queries[table] = '{} "{}"'.format(queries.get(table, ""), text.replace('"', '""'))
    return queries


def _matches(db: sqlite3.Connection, store: Store, queries: dict[str, str]) -> tuple[int, str]:
    """How many messages hold every term, and their ids as a JSON array."""
    some_are_gone = _count(db, "removed") > 0
    for table in queries:
        _catch_up(db, store, table)
    sql = " INTERSECT ".join(f"SELECT rowid AS id FROM {table} WHERE {table} MATCH ?" for table in queries)
    if some_are_gone:
        sql += " EXCEPT SELECT id FROM removed"
    if some_are_gone or len(queries) > 1:
        sql += " ORDER BY id LIMIT -1"  # in order, lists are merged; otherwise SQLite builds a table of each
    found = db.execute(f"SELECT count(*), json_group_array(id) FROM ({sql})", [*queries.values()])
    total, ids = found.fetchone()
    return total, ids


def _newest(db: sqlite3.Connection, ids: set[int], count: int) -> list[int]:
    rows = db.execute(f"SELECT id FROM messages ORDER BY {NEWEST_FIRST}")
    return list(islice((row_id for (row_id,) in rows if row_id in ids), count))


def search(store: Store, text: str, limit: int | None, offset: int) -> MessagePage:
    check_text(text, "search text")
    terms = _words(text)
    if not 0 < len(terms) <= MAX_TERMS:
        raise MailError("invalid_value", "The search text has {} words. Give 1 to {}.", len(terms), MAX_TERMS)
    queries, (size, start) = _queries(terms), sql_bounds(limit, offset)

    def ask(db: sqlite3.Connection) -> MessagePage:
        total, ids = _matches(db, store, queries)
        if total > DENSE * (start + size):
            ids = json.dumps(_newest(db, set(json.loads(ids)), start + size))
        locations = db.execute(
            "SELECT thread_id, file FROM json_each(?) AS hit CROSS JOIN messages m ON m.id = hit.value "
            f"ORDER BY {NEWEST_FIRST} LIMIT ? OFFSET ?",
            (ids, size, start),
        )
        return MessagePage(store, locations.fetchall(), total, offset)

    def ask_unless_far_behind(db: sqlite3.Connection) -> MessagePage | list[str]:
        _drop_stale_indexes(db)
        return _backlog(db, queries) or ask(db)

    if isinstance(found := database.query(store, ask_unless_far_behind), MessagePage):
        return found
    _index_backlog(store, found)
    return database.query(store, ask)
