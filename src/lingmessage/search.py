"""Finds text anywhere in a subject or body. Chinese has no spaces, so the index is of character triples."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterator
from itertools import islice
from unicodedata import normalize

from lingmessage import cache
from lingmessage.drafts import check_text
from lingmessage.errors import MailError
from lingmessage.indexer import storable
from lingmessage.pages import MessagePage, window
from lingmessage.store import Store

MAX_TERMS = 100
TRIPLE = 3
NEWEST_FIRST = "timestamp DESC, message_id DESC"
# With this many pages of matches, walking back from the newest mail is quicker than sorting them all.
DENSE = 60
LAST_CHARACTER = chr(0x10FFFF)
_TABLES = (
    "DROP TABLE IF EXISTS triples",
    "DROP TABLE IF EXISTS texts",
    "CREATE VIRTUAL TABLE texts USING fts5"
    "(text, content='', columnsize=0, tokenize='trigram case_sensitive 1')",
    "CREATE VIRTUAL TABLE triples USING fts5vocab(texts, instance)",
)


def fold(text: str) -> str:
    """Letter case and full-width forms do not matter. SQLite ends a text at NUL and rewrites the last two."""
    return re.sub("[\0\ufffe\uffff]", "\ufffd", normalize("NFKC", storable(text)).casefold())


def _check_sqlite(database: sqlite3.Connection) -> None:
    (has_fts5,) = database.execute("SELECT sqlite_compileoption_used('ENABLE_FTS5')").fetchone()
    if not has_fts5 or sqlite3.sqlite_version_info < (3, 34):
        found = f"This Python's ({sqlite3.sqlite_version}) will not do: use another Python."
        raise MailError("old_sqlite", f"Search needs SQLite 3.34 or later, with FTS5. {found}")


def _catch_up(database: sqlite3.Connection, store: Store) -> None:
    """Index new mail here, so that only those who search pay for it."""
    saved = database.execute("SELECT message FROM views WHERE name = 'search'").fetchone()
    if not saved:
        _check_sqlite(database)
        for statement in _TABLES:
            database.execute(statement)
    rows = database.execute(
        "SELECT id, thread_id, file FROM messages WHERE id > ? ORDER BY id", saved or (0,)
    ).fetchall()

    def texts() -> Iterator[tuple[int, str]]:
        for row_id, thread_id, file in rows:
            if message := store.folder(thread_id).claimed(file):
                # With the padding every character starts a triple, which is how short terms are found.
                yield row_id, fold(f"{message.subject}\n{message.body}  ")

    if rows:
        database.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", texts())
    if rows or not saved:
        database.execute(
            "REPLACE INTO views (name, message) VALUES ('search', ?)", (rows[-1][0] if rows else 0,)
        )


def _matches(terms: list[str]) -> tuple[str, list[str]]:
    """SQL for the ids of the messages that hold every term, and its values."""
    selects, values = [], []
    if phrases := ['"{}"'.format(term.replace('"', '""')) for term in terms if len(term) >= TRIPLE]:
        selects.append("SELECT rowid AS id FROM texts WHERE texts MATCH ?")
        values.append(" ".join(phrases))
    for term in terms:
        if len(term) < TRIPLE:
            selects.append("SELECT DISTINCT doc AS id FROM triples WHERE term BETWEEN ? AND ?")
            values += [term, term + LAST_CHARACTER * 2]
    return " INTERSECT ".join(selects), values


def _newest(database: sqlite3.Connection, ids: set[int], count: int) -> list[int]:
    rows = database.execute(f"SELECT id FROM messages ORDER BY {NEWEST_FIRST}")
    return list(islice((row_id for (row_id,) in rows if row_id in ids), count))


def search(store: Store, text: str, limit: int | None, offset: int) -> MessagePage:
    check_text(text, "search text")
    terms = list(dict.fromkeys(fold(text).split()))
    if not 0 < len(terms) <= MAX_TERMS:
        raise MailError("invalid_value", f"The search text has {len(terms)} words. Give 1 to {MAX_TERMS}.")
    matches, values = _matches(terms)

    def ask(database: sqlite3.Connection) -> MessagePage:
        _catch_up(database, store)
        total, ids = database.execute(
            f"SELECT count(*), json_group_array(id) FROM ({matches})", values
        ).fetchone()
        size, start = window(limit, offset)
        if total > DENSE * (start + size):
            ids = json.dumps(_newest(database, set(json.loads(ids)), start + size))
        places = database.execute(
            "SELECT thread_id, file FROM json_each(?) AS hit CROSS JOIN messages m ON m.id = hit.value "
            f"ORDER BY {NEWEST_FIRST} LIMIT ? OFFSET ?",
            (ids, size, start),
        )
        return MessagePage(store, places.fetchall(), total, offset)

    return cache.query(store, ask)
