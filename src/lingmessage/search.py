"""Finds text anywhere in a subject or body. Chinese has no spaces, so the index is of character triples.

Words of one or two characters, as most Chinese ones are, have an index of their own. It is of the same text
with a space around each character, so that "a b" and " a " are among its triples.
"""

from __future__ import annotations

import json
import re
import sqlite3
from itertools import groupby, islice
from operator import itemgetter
from unicodedata import normalize

from lingmessage import cache
from lingmessage.drafts import check_text
from lingmessage.errors import MailError
from lingmessage.indexer import storable
from lingmessage.pages import MessagePage, window
from lingmessage.store import Store

MAX_TERMS = 100
NEWEST_FIRST = "timestamp DESC, message_id DESC"
# With this many pages of matches, walking back from the newest mail is quicker than sorting them all.
DENSE = 60
_TRIPLES = "content='', columnsize=0, tokenize='trigram case_sensitive 1'"
_TABLES = (
    "DROP TABLE IF EXISTS long_words",
    "DROP TABLE IF EXISTS short_words",
    f"CREATE VIRTUAL TABLE long_words USING fts5(text, {_TRIPLES})",
    f"CREATE VIRTUAL TABLE short_words USING fts5(text, detail=none, {_TRIPLES})",
)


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


def _catch_up(database: sqlite3.Connection, store: Store) -> None:
    """Index new mail here, so that only those who search pay for it."""
    saved = database.execute("SELECT message FROM views WHERE name = 'search'").fetchone()
    if not saved:
        _check_sqlite(database)
        for statement in _TABLES:
            database.execute(statement)
    (newest,) = database.execute("SELECT ifnull(max(id), 0) FROM messages").fetchone()
    if saved == (newest,):
        return
    rows = database.execute(
        "SELECT id, thread_id, file FROM messages WHERE id > ? ORDER BY id", saved or (0,)
    )
    for thread_id, of_thread in groupby(rows, itemgetter(1)):
        folder = store.folder(thread_id)
        for row_id, _, name in of_thread:
            if file := folder.load(name):
                # No term holds a space, so a word need be indexed only once.
                text = " ".join(_words(f"{file.fields['subject']} {file.fields['body']}"))
                database.execute("INSERT INTO long_words (rowid, text) VALUES (?, ?)", (row_id, text))
                database.execute(
                    "INSERT INTO short_words (rowid, text) VALUES (?, ?)", (row_id, _spaced(text))
                )
    database.execute("REPLACE INTO views (name, message) VALUES ('search', ?)", (newest,))


def _matches(terms: list[str]) -> tuple[str, list[str]]:
    """SQL for the ids of the messages that hold every term, and its values."""
    phrases: dict[str, list[str]] = {}
    for term in terms:
        # The middle three characters of a spaced term are the triple that stands for it.
        table, text = (
            ("long_words", term) if len(term) >= 3 else ("short_words", _spaced(term)[len(term) - 1 :][:3])
        )
        phrases.setdefault(table, []).append('"{}"'.format(text.replace('"', '""')))
    selects = " INTERSECT ".join(
        f"SELECT rowid AS id FROM {table} WHERE {table} MATCH ?" for table in phrases
    )
    # In order, two lists of ids are merged. Otherwise SQLite would build a table of each.
    order = " ORDER BY id LIMIT -1" if len(phrases) > 1 else ""
    return selects + order, [" ".join(quoted) for quoted in phrases.values()]


def _newest(database: sqlite3.Connection, ids: set[int], count: int) -> list[int]:
    rows = database.execute(f"SELECT id FROM messages ORDER BY {NEWEST_FIRST}")
    return list(islice((row_id for (row_id,) in rows if row_id in ids), count))


def search(store: Store, text: str, limit: int | None, offset: int) -> MessagePage:
    check_text(text, "search text")
    terms = _words(text)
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
