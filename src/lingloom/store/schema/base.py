"""What all tables share."""

from typing import Any

from sqlalchemy import BigInteger, Column, Integer, MetaData, Table, Text
from sqlalchemy.schema import SchemaItem

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_uq",
        "ix": "%(table_name)s_%(column_0_N_name)s_ix",
    }
)

# SQLite numbers rows only in a column that is spelled INTEGER.
RowId = BigInteger().with_variant(Integer(), "sqlite")


def required(name: str, *definition: Any, **options: Any) -> Column[Any]:
    return Column(name, *definition, nullable=False, **options)


def numbered_table(name: str, *items: SchemaItem) -> Table:
    """A table whose ids are never used twice, so that a stale id cannot reach a newer row."""
    return Table(name, metadata, Column("id", RowId, primary_key=True), *items, sqlite_autoincrement=True)


facts = Table("facts", metadata, Column("name", Text, primary_key=True), required("value", Text))
"""What is true of the whole installation, such as the proof of its master key."""
