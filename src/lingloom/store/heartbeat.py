"""Liveness on PostgreSQL.

An owner holds a lock in its session, so a killed process is seen to be dead at once. It also beats, so a
frozen process or a lost machine is seen to be dead soon. A wrong verdict costs only the calls in flight:
the epoch keeps the old owner from writing, and its next beat makes it an owner again.
"""

import asyncio
import logging
import secrets
import threading
import time
from contextlib import suppress
from typing import Any

import psycopg
from sqlalchemy import Connection

from lingloom.store.database import Database
from lingloom.store.postgres.sessions import NOW_MS, RETRY_SECONDS, connect, first_line

log = logging.getLogger("lingloom.store")

BEAT_SECONDS = 1.0
DEAD_AFTER_SECONDS = 8
_FORGET_AFTER_MS = 7 * 86_400_000

_KEY = "hashtextextended(%(name)s, 0)"
_BEAT = f"""
    INSERT INTO owners (name, seen_ms) VALUES (%(name)s, {NOW_MS})
    ON CONFLICT (name) DO UPDATE SET seen_ms = excluded.seen_ms
"""
# A restart of the database ends every session, so whoever was there before it gets time to come back.
_IS_ALIVE = f"""
    SELECT CASE
        WHEN greatest(seen_ms, started_ms) < {NOW_MS} - {DEAD_AFTER_SECONDS * 1000} THEN false
        WHEN seen_ms < started_ms THEN true
        WHEN pg_try_advisory_lock_shared({_KEY}) THEN NOT pg_advisory_unlock_shared({_KEY})
        ELSE true
    END
    FROM owners, (SELECT extract(epoch FROM pg_postmaster_start_time()) * 1000 AS started_ms) AS server
    WHERE name = %(name)s
"""


class Heartbeat:
    """Beats from a thread, so that a busy event loop does not look dead."""

    def __init__(self, database: Database) -> None:
        self.me = secrets.token_hex(6)
        self._database = database
        self._session: psycopg.Connection[Any] | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, name="lingloom-heartbeat", daemon=True)
        self._last_beat = time.monotonic()
        self._doubts_until = 0.0

    async def start(self) -> None:
        with self._database.worded_errors():
            await asyncio.to_thread(self._beat)
        self._thread.start()

    def is_alive(self, db: Connection, owner: str) -> bool:
        driver: Any = db.connection.dbapi_connection
        verdict = driver.execute(_IS_ALIVE, {"name": owner}).fetchone()
        if verdict is None:
            return False
        # What has just kept this process from the database may still keep the others from it.
        return bool(verdict[0]) or self._has_missed_beats() or time.monotonic() < self._doubts_until

    async def close(self) -> None:
        self._closing.set()
        await asyncio.to_thread(self._thread.join, 2 * BEAT_SECONDS)

    def _has_missed_beats(self) -> bool:
        return time.monotonic() - self._last_beat > DEAD_AFTER_SECONDS / 2

    def _keep_beating(self) -> None:
        while not self._closing.wait(BEAT_SECONDS if self._session else RETRY_SECONDS):
            try:
                self._beat()
            except psycopg.Error as error:
                self._doubts_until = time.monotonic() + DEAD_AFTER_SECONDS
                if self._session:
                    log.warning("the heartbeat lost the database: %s", first_line(error))
                    self._session.close()
                    self._session = None
        if self._session:
            with suppress(psycopg.Error), self._session as session:
                session.execute("DELETE FROM owners WHERE name = %s", [self.me])

    def _beat(self) -> None:
        if self._session is None:
            self._session = connect(self._database.url, "heartbeat", {"synchronous_commit": "off"})
            self._session.execute(f"SELECT pg_advisory_lock({_KEY})", {"name": self.me})
            for table in ("owners", "commits"):
                self._session.execute(f"DELETE FROM {table} WHERE seen_ms < {NOW_MS} - {_FORGET_AFTER_MS}")
        self._session.execute(_BEAT, {"name": self.me})
        if self._has_missed_beats():
            self._doubts_until = time.monotonic() + DEAD_AFTER_SECONDS
        self._last_beat = time.monotonic()
