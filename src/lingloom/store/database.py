"""Reads and durable writes for async code. Both take a plain function of a connection."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from lingbase.errors import Refusal
from lingloom.errors import Conflict, DatabaseFault, Unavailable
from lingloom.store import sqlite
from lingloom.store.writer import GroupWriter, Job, Session

T = TypeVar("T")

log = logging.getLogger("lingloom.store")

READERS = 4
RETRY_SECONDS = 0.5
LOCK_PATIENCE_SECONDS = 300
"""How long a program that is no server keeps a write while another holds SQLite's lock."""


class Database:
    def __init__(self, url: str, *, is_open: bool = True) -> None:
        self.is_open = is_open
        """Until it is, and once it is closed, reads and writes are refused."""
        self.url = _parse_url(url)
        self.path = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        """The SQLite file; None on PostgreSQL."""
        if self.path:
            self.engine = sqlite.open_engine(self.url, READERS + 1)
            self._session: Session = sqlite.WritingSession(self.engine)
        else:
            from lingloom.store.postgres import sessions, writing  # the driver is slow to load

            self.engine = sessions.open_engine(self.url, READERS)
            self._session = writing.WritingSession(self.url)
        self._readers = ThreadPoolExecutor(READERS, "lingloom-read")
        self._writer = GroupWriter(self._session, self._worded)
        self.kept: dict[asyncio.Future[Any], DatabaseFault] = {}
        """The writes that have failed and are being tried again, each with its last fault."""
        self._is_server = False
        self._waits = True

    def write(self, job: Job[T], /, *args: Any) -> asyncio.Future[T]:
        """Run `job(db, *args)` and commit, even if the caller stops waiting.

        A job shares its transaction with others and may be run again, so it must change only the database.
        On PostgreSQL it waits out a restart of the database, and takes effect once.
        """
        self._require_open()
        return self._writer.submit(job, args)

    def keep(self, job: Job[T], /, *args: Any) -> asyncio.Future[T]:
        """`write` for what has been paid for. Cancelling the result ends the further tries.

        A server tries until the database takes it, since it would otherwise buy the same again. Any other
        program waits only for a lock, and leaves the rest to whoever runs it.
        """
        self._require_open()
        return self._writer.submit(job, args, partial(self._retry_later, time.monotonic()))

    def _retry_later(
        self, started: float, result: asyncio.Future[Any], error: Exception, submit: Callable[[], None]
    ) -> bool:
        def retry() -> None:
            if result.done():
                return
            if self._waits:
                submit()
            else:
                result.set_exception(error)

        if not (isinstance(error, DatabaseFault) and self._may_retry(error, time.monotonic() - started)):
            return False
        if not self.kept:
            log.warning("replies are held until they can be stored: %s", error)
        if result not in self.kept:
            result.add_done_callback(self.kept.pop)
        self.kept[result] = error
        result.get_loop().call_later(RETRY_SECONDS, retry)
        return True

    def read(self, job: Callable[..., T], /, *args: Any) -> asyncio.Future[T]:
        self._require_open()
        return asyncio.get_running_loop().run_in_executor(self._readers, self._read, job, args)

    def commit_off_the_loop(self) -> None:
        """From now on only the writer's thread commits, so that a disk which stalls holds up no request."""
        self._writer.may_use_loop = False
        self._is_server = True

    def stop_waiting(self) -> None:
        """From now on a write fails at once if the database is away."""
        self._waits = False
        self._session.stop_waiting()

    async def close(self) -> None:
        self.is_open = False
        self.stop_waiting()
        await self._writer.close()
        await asyncio.to_thread(self._session.close)
        await asyncio.to_thread(self._readers.shutdown)
        self.engine.dispose()

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[Connection]:
        """A blocking transaction, with errors worded for people. One that only reads sees one moment."""
        with self.worded_errors(), self.engine.connect() as db:
            if not (self.path or writes):
                db.execution_options(isolation_level="REPEATABLE READ")
            with db.begin():
                if self.path:
                    sqlite.begin(db, writes=writes)
                yield db

    @contextmanager
    def worded_errors(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            raise self._worded(error) from error

    def _may_retry(self, fault: DatabaseFault, seconds: float) -> bool:
        return self._waits and (self._is_server or (fault.is_lock and seconds < LOCK_PATIENCE_SECONDS))

    def _require_open(self) -> None:
        if not self.is_open:
            raise Unavailable("closed", "Lingloom is not open. Use it inside `async with Loom() as loom:`.")

    def _read(self, job: Callable[..., T], args: tuple[Any, ...]) -> T:
        with self.transaction(writes=False) as db:
            return job(db, *args)

    def _worded(self, error: Exception) -> Exception:
        """A refusal for the database's own errors. Others stay as they are."""
        dbapi = self.engine.dialect.loaded_dbapi
        original = error.orig if isinstance(error, DBAPIError) else error
        if not isinstance(original, dbapi.Error):
            return error
        cause = str(original).strip().partition("\n")[0]
        if isinstance(original, dbapi.IntegrityError):
            return Conflict("conflict", "Another change got in the way ({}). Try again.", cause)
        where = self.path or self.url.set(drivername="postgresql", query={}).render_as_string()
        return DatabaseFault(str(where), cause, is_lock=sqlite.is_busy(original))


def _parse_url(text: str) -> URL:
    if text.startswith("sqlite:///") and (path := text.removeprefix("sqlite:///")):
        # Not parsed as a URL, since a path may hold ? or %.
        return URL.create("sqlite", database=str(Path(path).absolute()))
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise Refusal(
            "invalid_database_url",
            "LINGLOOM_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///path.",
        )
    return url.set(drivername="postgresql+psycopg")
