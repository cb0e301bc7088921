"""What only SQLite needs: its settings, and the writer's connection."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from lingloom.store.writer import TryAgain

PATIENCE_MS = 30_000
"""How long a write waits for another process's lock."""

_PRAGMAS = (
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",  # or the text of a removed document would stay in the file's free pages
    "journal_size_limit = 16777216",
    "wal_autocheckpoint = 100",  # a sync costs more while the log still grows, so it is reused early
)


def open_engine(url: URL, connections: int) -> Engine:
    engine = create_engine(
        url,
        paramstyle="named",
        connect_args={"isolation_level": None, "timeout": PATIENCE_MS / 1000},
        pool_size=connections,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(driver: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            driver.execute(f"PRAGMA {pragma}")

    return engine


def begin(db: Connection, *, writes: bool) -> None:
    """Taking the write lock first makes writers queue, where upgrading later would fail."""
    driver: Any = db.connection.dbapi_connection
    driver.execute("BEGIN IMMEDIATE" if writes else "BEGIN")


def is_busy(error: BaseException) -> bool:
    """Whether another connection's lock was in the way."""
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


class WritingSession:
    """Used by one thread at a time. It keeps its connection, and so the pages that it has cached."""

    is_local = True

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._db: Connection | None = None
        self._driver: Any = None
        self._waits = True

    @contextmanager
    def transaction(self, *, waits: bool, is_repeatable: bool) -> Iterator[Connection]:
        """Unless it `waits`, it raises `TryAgain` when another connection's lock is in the way."""
        if self._db is None:
            self._db = self._engine.connect()
            self._driver = self._db.connection.dbapi_connection
        if waits != self._waits:
            self._driver.execute(f"PRAGMA busy_timeout = {PATIENCE_MS if waits else 0}")
            self._waits = waits
        try:
            begin(self._db, writes=True)
            yield self._db
            self._driver.commit()
        except BaseException as error:
            self._driver.rollback()
            # A copy made by VACUUM INTO has no write-ahead log, and there readers hold up the commit too.
            if not waits and is_busy(error):
                raise TryAgain from error
            raise

    def stop_waiting(self) -> None:
        """A file is never away, and a lock is worth its wait."""

    def close(self) -> None:
        if self._db:
            self._db.close()
