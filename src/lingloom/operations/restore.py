"""Filling a database from a backup, in one transaction."""

import shutil
from base64 import b64decode
from collections.abc import Iterable
from typing import IO, Any

from sqlalchemy import Connection, LargeBinary, Table, func, select, text

from lingbase.errors import Refusal
from lingloom.catalog import starters
from lingloom.errors import Conflict
from lingloom.operations.archive import ArchiveReader, Header, Section, damaged, too_new
from lingloom.operations.backup import lasting_tables, sequence_of
from lingloom.operations.database import count_processes, opened
from lingloom.records import ADMIN
from lingloom.settings import Settings
from lingloom.store import migrate, time_zone
from lingloom.store.schema import metadata
from lingloom.store.schema.accounts import keys, users
from lingloom.store.schema.log import IS_OPEN, conversations, turns, usage
from lingloom.store.sql import advisory_lock
from lingloom.store.vault import Vault, drop_sealed


def restore_backup(
    settings: Settings, source: IO[bytes], *, replace: bool = False, drop_tokens: bool = False
) -> dict[str, int]:
    """Return the rows of each table. After a refusal or a crash, the database holds what it held before."""
    archive = ArchiveReader(source)
    schema = archive.header.database_schema
    if schema > migrate.HEAD:
        raise too_new(archive.header.lingloom)
    if not drop_tokens:
        _check_key(settings, archive.header)
    settings.make_home()
    with opened(settings) as database:
        migrate.migrate(database)
        with database.transaction() as db:
            advisory_lock(db, "migrate")
            _check_target(db, count_processes(database, db), replace)
            _empty(db, schema)
            _load(db, archive)
            if schema != migrate.HEAD:
                _migrate_to(db, migrate.HEAD)
                time_zone.take_from_machine(db)
            # A backup holds no owners and no queue, so the next server must resume these turns.
            db.execute(turns.update().where(IS_OPEN).values(owner=None))
            if drop_tokens:
                drop_sealed(db)
            if not database.path:
                db.execute(text(f"ANALYZE {', '.join(metadata.tables)}"))
    shutil.rmtree(settings.index_folder, ignore_errors=True)  # it is of the documents that were replaced
    return archive.rows


def _check_key(settings: Settings, header: Header) -> None:
    if header.master_key_proof is None:
        return
    key_file = settings.key_file
    problem = "There is no master key here"
    if settings.master_key or (settings.is_sqlite and key_file.exists()):  # none must be generated now
        vault = Vault.of(settings)
        try:
            vault.unseal(header.master_key_proof)
            return
        except Refusal:
            problem = "The master key here is not the backup's"
    places = f"LINGLOOM_MASTER_KEY or {key_file}" if settings.is_sqlite else "LINGLOOM_MASTER_KEY"
    raise Refusal(
        "wrong_master_key",
        f"{problem}, so nothing was restored. Put the key of the installation that made the backup in "
        f"{places}. If it is lost, --drop-tokens restores all but the tokens of connections and toolsets.",
    )


def _check_target(db: Connection, processes: int, replace: bool) -> None:
    if processes:
        message = f"The database is in use by {processes} Lingloom process(es). Stop them before a restore."
        raise Conflict("database_in_use", message)
    made_by_people = {
        "conversations": select(conversations),
        "users": select(users).where(users.c.name != ADMIN),
        "keys": select(keys),
        "usage": select(usage),
    }
    held = [name for name, rows in made_by_people.items() if db.scalar(select(rows.exists()))]
    held += starters.changed_by_people(db)
    if held and not replace:
        raise Conflict(
            "database_not_empty",
            f"The database already holds {', '.join(held)}. "
            "Restore into a new one, or add --force to replace all that it holds.",
        )


def _empty(db: Connection, schema: str) -> None:
    """Leave empty tables of the backup's schema, so that migrations can bring its rows up to date."""
    if schema == migrate.HEAD:
        tables = metadata.sorted_tables
    else:
        metadata.drop_all(db)
        db.execute(text("DROP TABLE alembic_version"))
        _migrate_to(db, schema)
        tables = lasting_tables(db, schema)
    for table in reversed(tables):
        db.execute(table.delete())


def _migrate_to(db: Connection, schema: str) -> None:
    from alembic.command import upgrade
    from alembic.util import CommandError

    try:
        upgrade(migrate.alembic_config(db), schema)
    except CommandError:
        raise damaged(f"no release has had its schema {schema}") from None


def _load(db: Connection, archive: ArchiveReader) -> None:
    tables = {table.name: table for table in lasting_tables(db, archive.header.database_schema)}
    for section, batches in archive.sections():
        table = tables.get(section.table)
        if table is None or not set(section.columns) <= set(table.columns.keys()):
            raise damaged(f"its table {section.table[:100]!r} does not fit its schema")
        _insert(db, table, section.columns, batches)
        _continue_ids(db, table, section)


def _insert(db: Connection, table: Table, names: list[str], batches: Iterable[list[Any]]) -> None:
    quote = db.dialect.identifier_preparer.quote
    target = f"{quote(table.name)} ({', '.join(map(quote, names))})"
    driver: Any = db.connection.dbapi_connection
    binary = [index for index, name in enumerate(names) if isinstance(table.c[name].type, LargeBinary)]
    for batch in batches:
        _decode(batch, binary)
        if db.dialect.name == "sqlite":
            driver.executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * len(names))})", batch)
            continue
        with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in batch:
                copy.write_row(row)


def _decode(batch: list[Any], columns: list[int]) -> None:
    try:
        for column in columns:
            for row in batch:
                row[column] = b64decode(row[column], validate=True)
    except (TypeError, ValueError):
        raise damaged("a file or a vector is not in base64") from None


def _continue_ids(db: Connection, table: Table, section: Section) -> None:
    """No id is given out again, not even a deleted row's: the ledger and clients still hold those."""
    if section.last_id is None:
        return
    last_id = max(section.last_id, db.scalar(select(func.max(table.c.id))) or 0)
    if db.dialect.name == "sqlite":
        values = {"name": table.name, "id": last_id}
        db.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
        db.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :id)"), values)
    elif sequence := sequence_of(db, table):
        db.execute(text(f"ALTER SEQUENCE {sequence} RESTART WITH {last_id + 1}"))  # undone on failure
