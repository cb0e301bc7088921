"""Saving the database as it is at one moment, in a form that either kind of database can take back."""

import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from sqlalchemy import Connection, MetaData, Table, func, select, text

from lingbase import __version__
from lingbase.errors import Refusal
from lingbase.files import make_folder, sync_file, sync_folder
from lingloom.errors import Conflict
from lingloom.operations.archive import FORMAT, SUFFIX, VERSION, ArchiveWriter, Header, Section
from lingloom.operations.database import opened, schema_of
from lingloom.settings import Settings
from lingloom.store import migrate
from lingloom.store.schema import metadata
from lingloom.store.vault import stored_proof

_ROWS_AT_ONCE = 100


def save_backup(settings: Settings, path: Path | None, *, overwrite: bool) -> tuple[Path, dict[str, int]]:
    """Return the file and the rows of each table. The file appears only when it is whole and on disk."""
    if path is None:
        make_folder(path := settings.home / "backups", mode=0o700)
    if path.is_dir():
        path /= f"lingloom-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + SUFFIX
    _check_target(settings, path, overwrite)
    descriptor, temp = tempfile.mkstemp(".partial", f".{path.name[:50]}.", path.parent)
    try:
        with open(descriptor, "wb") as target:
            rows = write_backup(settings, target)
            target.flush()
            sync_file(descriptor)
        os.replace(temp, path)
    finally:
        Path(temp).unlink(missing_ok=True)
    sync_folder(path.absolute().parent)
    return path, rows


def write_backup(settings: Settings, target: IO[bytes]) -> dict[str, int]:
    """The database is not migrated first, so that a backup can guard an upgrade."""
    with opened(settings) as database:
        if (schema := schema_of(database)) is None:
            message = "There is no database to back up yet. Check LINGLOOM_HOME and LINGLOOM_DATABASE_URL."
            raise Refusal("no_database", message)
        with database.transaction(writes=False) as db:
            header = Header(
                format=FORMAT,
                version=VERSION,
                lingloom=__version__,
                created_at=datetime.now(UTC).isoformat(timespec="seconds"),
                database_schema=migrate.stored_version(db) or schema,
                master_key_proof=stored_proof(db),
            )
            with ArchiveWriter(target, header) as writer:
                for table in lasting_tables(db, header.database_schema):
                    _save_table(db, table, writer)
    return writer.rows


def key_notice(settings: Settings) -> str:
    place = "LINGLOOM_MASTER_KEY" if settings.master_key or not settings.is_sqlite else settings.key_file
    return (
        f"The master key is not in the backup. Keep a copy of {place} in another place: a restore needs it."
    )


def lasting_tables(db: Connection, schema: str) -> list[Table]:
    """The tables that a backup holds, parents first. An older schema's are read from the database."""
    described = metadata
    if schema != migrate.HEAD:
        described = MetaData()
        described.reflect(db)
    transient = {table.name for table in metadata.sorted_tables if table.info.get("transient")}
    return [table for table in described.sorted_tables if table.name not in {*transient, "alembic_version"}]


def sequence_of(db: Connection, table: Table) -> str | None:
    """On PostgreSQL, the quoted name of the sequence for the table's ids."""
    return db.scalar(select(func.pg_get_serial_sequence(table.name, "id"))) if "id" in table.c else None


def _save_table(db: Connection, table: Table, writer: ArchiveWriter) -> None:
    section = Section(table=table.name, columns=table.columns.keys(), last_id=_last_id(db, table))
    with db.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE)) as rows:
        writer.add(section, rows.partitions())


def _last_id(db: Connection, table: Table) -> Any:
    if db.dialect.name == "sqlite":
        statement = text("SELECT seq FROM sqlite_sequence WHERE name = :name")
        return db.scalar(statement, {"name": table.name})
    if sequence := sequence_of(db, table):
        # After a restore, and until its next use, a sequence holds the id that it will give out next.
        return db.scalar(text(f"SELECT last_value - (NOT is_called)::int FROM {sequence}")) or None
    return None


def _check_target(settings: Settings, path: Path, overwrite: bool) -> None:
    if not path.parent.is_dir():
        raise Refusal("no_folder", f"There is no folder {path.parent}. Make it, or choose another place.")
    if not path.exists():
        return
    own = filter(None, (settings.sqlite_file, settings.key_file, settings.auth_file, settings.env_file))
    if not path.is_file() or any(path.resolve() == file.resolve() for file in own):
        raise Conflict("file_exists", f"A backup cannot take the place of {path}. Choose another name.")
    if not overwrite:
        raise Conflict("file_exists", f"{path} exists. Choose another name, or add --force to write over it.")
