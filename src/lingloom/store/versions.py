"""The version of anything that an admin edits, so that a stale form cannot undo another's change.

A version is a digest of the thing's stored settings. No code that changes them can forget to raise it, and a
new thing with a deleted one's name does not inherit it.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Connection

from lingbase.phrases import Phrase
from lingloom.errors import Conflict, NotFound
from lingloom.store import embedders
from lingloom.store.database import Database
from lingloom.store.schema import accounts, catalog, knowledge
from lingloom.store.sql import advisory_lock, find
from lingloom.text import storable, to_json

T = TypeVar("T")

_TABLES = {
    "connection": catalog.connections,
    "toolset": catalog.toolsets,
    "agent": catalog.agents,
    "team": catalog.teams,
    "knowledge base": knowledge.knowledge_bases,
    "user": accounts.users,
    "group": accounts.groups,
    "key": accounts.keys,
}
_NOT_SETTINGS = {"updated_ms", "tools", "version", "password_hash", "minute_ms", "minute_requests"}
"""Columns that change with use, and that no form shows."""


@dataclass
class Expected:
    kind: str
    name: str | int
    """A key has its id here."""
    version: str | None

    def check(self, db: Connection) -> None:
        found = current(db, self.kind, self.name)
        if found is None:
            raise NotFound(self.kind, self.name)
        if found != self.version:
            message = "Someone else has changed the {} {!r}. Load it again, then change it."
            raise Conflict("version_conflict", message, Phrase(self.kind), self.name, current=found)


_EXPECTED: ContextVar[Expected | None] = ContextVar("expected", default=None)


def current(db: Connection, kind: str, name: str | int) -> str | None:
    """None if there is no such thing."""
    where = {"id": name} if isinstance(name, int) else {"name": storable(name)}
    if not (row := find(db, _TABLES[kind], **where)):
        return None
    settings = [value for column, value in row._asdict().items() if column not in _NOT_SETTINGS]
    if kind == "knowledge base" and (embedder := embedders.chosen(db, row.id)):
        settings.append(embedder.spec.to_text())
    return hashlib.sha256(to_json(settings).encode()).hexdigest()[:32]


@contextmanager
def expecting(expected: Expected) -> Iterator[None]:
    """Refuse each `edit` in this block unless the thing has that version. Its own edits move that on."""
    token = _EXPECTED.set(expected)
    try:
        yield
    finally:
        _EXPECTED.reset(token)
        expected.version = None  # a task that was started in the block must not go on checking


async def edit(database: Database, topic: str, change: Callable[[Connection], T]) -> T:
    """One transaction, after all others on this topic. The version is checked inside it."""
    expected = _EXPECTED.get()
    if expected and expected.version is None:
        expected = None

    def job(db: Connection) -> tuple[T, str | None]:
        advisory_lock(db, topic)
        if not expected:
            return change(db), None
        expected.check(db)
        return change(db), current(db, expected.kind, expected.name)

    result, version = await database.write(job)
    if expected:
        expected.version = version
    return result
