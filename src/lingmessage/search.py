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

from lingmessage import cache
from lingmessage.drafts import check_text
from lingmessage.errors import MailError
from lingmessage.indexer import storable
from lingmessage.pages import LARGEST, MessagePage, window
from lingmessage.store import Store

MAX_TERMS = 100
NEWEST_FIRST = "timestamp DESC, message_id DESC"
# With this many pages of matches, walking back from the newest mail is quicker than sorting them all.
DENSE = 60
LONG, SHORT = "long_words", "short_words"
# Messages indexed in one hold of the cache's lock, and a pause long enough for those who poll it.
STEP = 2_000
PAUSE_SECONDS = 0.01
_NEW_MAIL = "FROM messages WHERE id > ? ORDER BY id LIMIT ?"


def fold(text: str) -> str:
    """Letter case and full-width forms do not matter. SQLite ends a text at NUL and rewrites the last two."""
    return re.sub("[\0\ufffe\uffff]", "\ufffd", normalize("NFKC", storable(text)).casefold())


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(fold(text).split()))


def _spaced(text: str) -> str:
    return f" {' '.join(text)} "


def _check_sqlite(database: sqlite3.Connection) -> None:
    (has_fts5,) = database.execute("SELECT sqlite_compileoption_used('ENABLE_FTS5')").fetchone()
    if not has_fts5 or sqlite3.sqlite_version_info < (3, 34):
        found = f"This Python's ({sqlite3.sqlite_version}) will not do: use another Python."
        raise MailError("old_sqlite", f"Search needs SQLite 3.34 or later, with FTS5. {found}")


def _start_index(database: sqlite3.Connection, table: str) -> None:
    _check_sqlite(database)
    detail = "full" if table == LONG else "none"  # only a word of several triples needs their positions
    database.execute(f"DROP TABLE IF EXISTS {table}")
    database.execute(
        f"CREATE VIRTUAL TABLE {table} USING fts5"
        f"(text, content='', columnsize=0, detail={detail}, tokenize='trigram case_sensitive 1')"
    )
    # Merging less often saves a quarter of the time to index Chinese, which has so many different triples.
    database.execute(f"INSERT INTO {table} ({table}, rank) VALUES ('automerge', 16), ('crisismerge', 64)")


def _indexed_up_to(database: sqlite3.Connection, table: str) -> int:
    if saved := database.execute("SELECT message FROM views WHERE name = ?", (table,)).fetchone():
        return int(saved[0])
    _start_index(database, table)
    database.execute("INSERT INTO views (name, message) VALUES (?, 0)", (table,))
    return 0


def _catch_up(database: sqlite3.Connection, store: Store, table: str, most: int = LARGEST) -> None:
    """Index new mail here, so that only those who search pay for it, and only for the index they use."""
    bounds = (_indexed_up_to(database, table), most)
    (last,) = database.execute(f"SELECT max(id) FROM (SELECT id {_NEW_MAIL})", bounds).fetchone()
    if last is None:
        return

    def texts() -> Iterator[tuple[int, str]]:
        rows = database.execute(f"SELECT thread_id, id, file {_NEW_MAIL}", bounds)
        for thread_id, of_thread in groupby(rows, itemgetter(0)):
            folder = store.folder(thread_id)
            for _, row_id, name in of_thread:
                if file := folder.load(name):
                    # No term holds a space, so a word need be indexed only once.
                    text = " ".join(_words(f"{file.fields['subject']} {file.fields['body']}"))
                    yield row_id, text if table == LONG else _spaced(text)

    database.executemany(f"INSERT INTO {table} (rowid, text) VALUES (?, ?)", texts())
    database.execute("UPDATE views SET message = ? WHERE name = ?", (last, table))


def _steps(database: sqlite3.Connection, tables: Iterable[str]) -> list[str]:
    """An index's name for each full step that it is behind. Nobody waits for a cache in memory."""
    steps = []
    for table in tables if cache.is_on_disk(database) else ():
        bounds = (_indexed_up_to(database, table), LARGEST)
        (behind,) = database.execute(f"SELECT count(*) FROM (SELECT id {_NEW_MAIL})", bounds).fetchone()
        steps += [table] * (behind // STEP)
    return steps


def _take_steps(store: Store, steps: list[str]) -> None:
    """Index a backlog, and let inboxes and lists use the cache in between."""

    def step(database: sqlite3.Connection, table: str) -> bool:
        if is_kept := cache.is_on_disk(database):
            _catch_up(database, store, table, STEP)
        return is_kept

    for table in steps:
        time.sleep(PAUSE_SECONDS)
        if not cache.query(store, partial(step, table=table), only={}):
            return


def _count(database: sqlite3.Connection, table: str) -> int:
    return int(database.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def _drop_outworn_indexes(database: sqlite3.Connection) -> None:
    """Nothing can be taken out of an index. It is started afresh once half of it is of mail that is gone."""
    if (removed := _count(database, "removed")) and removed > _count(database, "messages"):
        database.execute("DELETE FROM views WHERE name IN (?, ?)", (LONG, SHORT))
        database.execute("DELETE FROM removed")


def _queries(terms: list[str]) -> dict[str, str]:
    """What to ask of each index that is needed."""
    queries: dict[str, str] = {}
    for term in terms:
        table, text = (
            (LONG, term) if len(term) > 2 else (SHORT, f" {term} " if len(term) == 1 else " ".join(term))
        )
        queries[table] = '{} "{}"'.format(queries.get(table, ""), text.replace('"', '""'))
    return queries


def _matches(database: sqlite3.Connection, store: Store, queries: dict[str, str]) -> tuple[int, str]:
    """How many messages hold every term, and their ids as a JSON array."""
    some_are_gone = _count(database, "removed") > 0
    for table in queries:
        _catch_up(database, store, table)
    sql = " INTERSECT ".join(f"SELECT rowid AS id FROM {table} WHERE {table} MATCH ?" for table in queries)
    if some_are_gone:
        sql += " EXCEPT SELECT id FROM removed"
    if some_are_gone or len(queries) > 1:
        sql += " ORDER BY id LIMIT -1"  # in order, lists are merged; otherwise SQLite builds a table of each
    found = database.execute(f"SELECT count(*), json_group_array(id) FROM ({sql})", [*queries.values()])
    total, ids = found.fetchone()
    return total, ids


def _newest(database: sqlite3.Connection, ids: set[int], count: int) -> list[int]:
    rows = database.execute(f"SELECT id FROM messages ORDER BY {NEWEST_FIRST}")
    return list(islice((row_id for (row_id,) in rows if row_id in ids), count))


def search(store: Store, text: str, limit: int | None, offset: int) -> MessagePage:
    check_text(text, "search text")
    terms = _words(text)
    if not 0 < len(terms) <= MAX_TERMS:
        raise MailError("invalid_value", f"The search text has {len(terms)} words. Give 1 to {MAX_TERMS}.")
    queries, (size, start) = _queries(terms), window(limit, offset)

    def ask(database: sqlite3.Connection) -> MessagePage:
        total, ids = _matches(database, store, queries)
        if total > DENSE * (start + size):
            ids = json.dumps(_newest(database, set(json.loads(ids)), start + size))
        places = database.execute(
            "SELECT thread_id, file FROM json_each(?) AS hit CROSS JOIN messages m ON m.id = hit.value "
            f"ORDER BY {NEWEST_FIRST} LIMIT ? OFFSET ?",
            (ids, size, start),
        )
        return MessagePage(store, places.fetchall(), total, offset)

    def ask_unless_far_behind(database: sqlite3.Connection) -> MessagePage | list[str]:
        _drop_outworn_indexes(database)
        return _steps(database, queries) or ask(database)

    if isinstance(found := cache.query(store, ask_unless_far_behind), MessagePage):
        return found
    _take_steps(store, found)
    return cache.query(store, ask)
