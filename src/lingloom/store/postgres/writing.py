"""The writer's session, which outlasts a restart of the database and never lets locks pile up."""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus
from sqlalchemy import URL, Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from lingloom.store.postgres.sessions import NOW_MS, RETRY_SECONDS, connect, first_line
from lingloom.store.writer import TryAgain

log = logging.getLogger("lingloom.store")

PATIENCE_SECONDS = 120
"""How long writes wait for a database that is away, or for a lock."""
MAX_LOSSES = 5
"""A write that ends its session this often in a row is the cause, not the victim."""

_SETTINGS = {
    "default_transaction_isolation": "read committed",
    # A batch locks rows in no fixed order. One that has to wait lets go of all, so no deadlock lasts.
    "lock_timeout": "100ms",
    # A frozen process loses its locks: between statements, and in the middle of a long result.
    "idle_in_transaction_session_timeout": "5s",
    "tcp_user_timeout": "5s",
    # Every turn runs the same few statements by key. Plan them once, and for the size that tables will have.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
}
_COUNT_COMMIT = f"""
    INSERT INTO commits (writer, serial, seen_ms) VALUES (%s, 1, {NOW_MS})
    ON CONFLICT (writer) DO UPDATE SET serial = commits.serial + 1, seen_ms = excluded.seen_ms
    RETURNING serial
"""
# No time-out runs in the middle of a pipeline, which `executemany` opens. Whoever meets a lock applies one.
# The name can come from an address that other programs share, so a writer is also known by its tables.
_END_FROZEN_WRITERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND application_name = current_setting('application_name')
        AND pid IN (SELECT pid FROM pg_locks WHERE relation IN ('commits'::regclass, 'steps'::regclass))
        AND state = 'active' AND wait_event = 'ClientRead'
        AND state_change < now() - current_setting('idle_in_transaction_session_timeout')::interval
"""
# After a failover, the old address may lead to a standby for a while.
_MAY_PASS = (errors.LockNotAvailable, errors.DeadlockDetected, errors.ReadOnlySqlTransaction)
_DRIVER_ERRORS = (DBAPIError, psycopg.Error)


class WritingSession:
    """Used by one thread. Each transaction counts itself in `commits`, and so can be asked after later."""

    is_local = False

    def __init__(self, url: URL) -> None:
        self._engine = create_engine(
            url, creator=lambda: connect(url, "writer", _SETTINGS), poolclass=NullPool, hide_parameters=True
        )
        self._name = secrets.token_hex(8)
        self._db: Connection | None = None
        self._driver: Any = None
        self._trouble_since: float | None = None
        self._losses = 0
        self._patience: float = PATIENCE_SECONDS

    @contextmanager
    def transaction(self, *, waits: bool, is_repeatable: bool) -> Iterator[Connection]:
        """Raises `TryAgain` only if another try may do better, and cannot make a write take effect twice.

        A statement that `is_repeatable` commits by itself, which saves three round trips of four.
        """
        # After trouble, it is `_begin` that waits until the database takes writes again.
        is_bare = is_repeatable and self._trouble_since is None
        db, serial = (self._db, 0) if is_bare and self._db else self._begin()
        try:
            yield db
            if self._driver.info.transaction_status == TransactionStatus.INERROR:
                # COMMIT would undo all, silently.
                raise errors.InFailedSqlTransaction("a write hid its error")
        except Exception as error:
            if self._roll_back(error):
                raise TryAgain from error
            raise
        try:
            self._driver.commit()
        except psycopg.Error as error:
            if not self._driver.closed:
                raise
            self._drop(error)
            if not self._has_committed(serial):
                raise TryAgain from error
        self._trouble_since, self._losses = None, 0

    def stop_waiting(self) -> None:
        self._patience = 0

    def close(self) -> None:
        if self._db:
            with suppress(psycopg.Error):
                self._driver.execute("DELETE FROM commits WHERE writer = %s", [self._name])
            self._db.invalidate()

    def _begin(self) -> tuple[Connection, int]:
        while True:
            try:
                if self._db is None:
                    self._db = self._engine.connect()
                    self._driver = self._db.connection.dbapi_connection
                self._driver.execute("BEGIN")
                return self._db, self._driver.execute(_COUNT_COMMIT, [self._name]).fetchone()[0]
            except _DRIVER_ERRORS as error:
                was_open = self._db is not None
                is_away = not was_open or self._driver.closed or isinstance(error, _MAY_PASS)
                self._drop(error)
                if not (is_away and self._is_patient()):
                    raise
            time.sleep(RETRY_SECONDS)

    def _has_committed(self, serial: int) -> bool:
        """The row's lock makes this wait until the lost transaction has ended, one way or the other."""
        _, next_serial = self._begin()
        with suppress(psycopg.Error):  # the next transaction will notice
            self._driver.rollback()
        return next_serial > serial

    def _roll_back(self, error: Exception) -> bool:
        """Return whether the same writes are worth another try."""
        cause = error.orig if isinstance(error, DBAPIError) else error
        try:
            self._driver.rollback()
        except psycopg.Error:  # a session that is ended in the middle of a pipeline can still look open
            self._driver.close()
        if isinstance(cause, errors.LockNotAvailable):
            with suppress(psycopg.Error):
                self._driver.execute(_END_FROZEN_WRITERS)
        if self._driver.closed:
            self._drop(error)
            self._losses = (self._losses + 1) % MAX_LOSSES
            return self._losses > 0
        if isinstance(cause, _MAY_PASS) and self._is_patient():
            return True
        self._trouble_since = None
        return False

    def _is_patient(self) -> bool:
        self._trouble_since = self._trouble_since or time.monotonic()
        return time.monotonic() - self._trouble_since < self._patience

    def _drop(self, error: Exception) -> None:
        if self._db:
            if self._trouble_since is None:
                log.warning("writes wait for the database: %s", first_line(error))
            self._db.invalidate()
            self._db = None
