"""Who is alive to run turns."""

import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection

from lingbase.locks import FileLock, is_locked
from lingloom.store.database import Database


class Liveness(Protocol):
    me: str
    """This process's name as an owner of turns."""

    async def start(self) -> None: ...

    def is_alive(self, db: Connection, owner: str) -> bool: ...

    async def close(self) -> None:
        """Give up all turns at once."""


class LockLiveness:
    """On SQLite each owner holds a lock on a file, which the system frees when the process dies."""

    def __init__(self, database_path: Path) -> None:
        self.me = secrets.token_hex(6)
        self._folder = owners_folder(database_path)
        self._lock = FileLock(self._folder / self.me)

    async def start(self) -> None:
        self._folder.mkdir(exist_ok=True)
        self._lock.acquire()
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                # A young file may belong to a process that is about to lock it.
                if path.stat().st_mtime < time.time() - 60 and not is_locked(path):
                    path.unlink()

    def is_alive(self, db: Connection, owner: str) -> bool:
        return is_locked(self._folder / owner)

    async def close(self) -> None:
        self._lock.release()
        (self._folder / self.me).unlink(missing_ok=True)


def owners_folder(database_path: Path) -> Path:
    return Path(f"{database_path.resolve()}-owners")


def liveness_for(database: Database) -> Liveness:
    if database.path is None:
        from lingloom.store.heartbeat import Heartbeat  # loads the driver

        return Heartbeat(database)
    return LockLiveness(database.path)
