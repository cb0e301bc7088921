"""Bring a database to this release's schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from lingbase.errors import Refusal
from lingbase.files import create_file
from lingbase.locks import FileLock
from lingloom.store import time_zone
from lingloom.store.database import Database
from lingloom.store.schema import metadata
from lingloom.store.sql import advisory_lock

if TYPE_CHECKING:
    from alembic.config import Config

HEAD = "0009"
"""The newest migration. Knowing it spares an up-to-date database the import of Alembic."""

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def migrate(database: Database) -> str | None:
    """Create or upgrade the schema, and return the version found. Safe when two run at once."""
    if database.path and not database.path.exists():
        create_file(database.path, b"", mode=0o600)
    with database.transaction(writes=False) as db:
        if stored_version(db) == HEAD:
            return HEAD
    with _alone(database) as db:
        found = stored_version(db)
        if found is None:
            metadata.create_all(db, checkfirst=False)
            _version.create(db)
            db.execute(_version.insert().values(version_num=HEAD))
        elif found > HEAD:
            raise Refusal(
                "database_too_new",
                f"The database has schema {found}, and this Lingloom knows only up to {HEAD}. "
                "Upgrade Lingloom, or restore a backup made by this release.",
            )
        elif found < HEAD:
            from alembic.command import upgrade

            upgrade(alembic_config(db), HEAD)
        time_zone.take_from_machine(db)
    return found


def stored_version(db: Connection) -> str | None:
    return db.scalar(select(_version)) if inspect(db).has_table(_version.name) else None


def alembic_config(db: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def _check_encoding(db: Connection) -> None:
    encoding = db.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding not in ("UTF8", "SQL_ASCII"):  # the second stores any bytes as they come
        raise Refusal(
            "database_encoding",
            f"The database's encoding is {encoding}, which cannot hold all text. "
            "Make one with: createdb --encoding UTF8 --template template0 NAME",
        )


@contextmanager
def _alone(database: Database) -> Iterator[Connection]:
    if database.path is None:
        with database.transaction() as db:
            _check_encoding(db)
            advisory_lock(db, "migrate")
            yield db
        return
    # SQLite does not wait its turn when it changes the journal mode.
    with FileLock(database.path.parent):
        with database.engine.connect() as db:
            db.exec_driver_sql("PRAGMA page_size = 8192")  # less slack around 1 KB replies
            db.exec_driver_sql("PRAGMA journal_mode = WAL")
        with database.transaction() as db:
            yield db
