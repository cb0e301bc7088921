"""Small tools for running statements."""

from collections import namedtuple
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, starmap
from operator import add
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, bindparam, func, or_, select
from sqlalchemy.sql import ClauseElement

from lingloom.records import Page
from lingloom.text import storable

T = TypeVar("T")

MAX_PAGE = 500


class Prepared:
    """A statement compiled once and run on the driver's own cursor, for the path that every turn takes.

    That is several times cheaper than `Connection.execute`, and converts nothing: SQLite gives 1 for true.
    """

    def __init__(self, statement: ClauseElement, suffix: str = "") -> None:
        self._statement = statement
        self._suffix = suffix
        self._compiled: dict[str, tuple[str, dict[str, Any]]] = {}
        self._make_row: Any = None

    def run(self, db: Connection, /, **values: Any) -> Any:
        """Execute, and return the driver's cursor."""
        sql, constants = self._compiled.get(db.dialect.name) or self._compile(db)
        driver: Any = db.connection.dbapi_connection
        return driver.execute(sql, constants | values if constants else values)

    def run_many(self, db: Connection, each: Iterable[dict[str, Any]], **options: bool) -> Any:
        sql, constants = self._compiled.get(db.dialect.name) or self._compile(db)
        cursor: Any = db.connection.cursor()
        cursor.executemany(sql, [constants | values for values in each], **options)
        return cursor

    def first(self, db: Connection, /, **values: Any) -> Any:
        cursor = self.run(db, **values)
        if self._make_row is None:
            self._make_row = namedtuple("Row", [column[0] for column in cursor.description])._make  # type: ignore[attr-defined]
        found = list(cursor)  # read to the end, or SQLite cannot commit
        return self._make_row(found[0]) if found else None

    def _compile(self, db: Connection) -> tuple[str, dict[str, Any]]:
        compiled = self._statement.compile(dialect=db.dialect)
        constants = {name: value for name, value in compiled.params.items() if value is not None}
        self._compiled[db.dialect.name] = entry = (f"{compiled} {self._suffix}", constants)
        return entry


class Query(Generic[T]):
    """A `Prepared` statement whose columns are the fields of `row`, in their order."""

    def __init__(self, row: Callable[..., T], statement: ClauseElement) -> None:
        self._row = row
        self._prepared = Prepared(statement)

    def all(self, db: Connection, /, **values: Any) -> list[T]:
        return list(starmap(self._row, self._prepared.run(db, **values)))

    def first(self, db: Connection, /, **values: Any) -> T | None:
        return next(iter(self.all(db, **values)), None)

    def first_of_each(self, db: Connection, each: Sequence[dict[str, Any]]) -> list[T | None]:
        """PostgreSQL is sent them all without waiting for each reply."""
        if db.dialect.name != "postgresql" or len(each) < 2:
            return [self.first(db, **values) for values in each]
        results = self._prepared.run_many(db, each, returning=True).results()
        return [next(starmap(self._row, result), None) for result in results]

    def one(self, db: Connection, /, **values: Any) -> T:
        """For a row that must be there."""
        (found,) = self.all(db, **values)
        return found


class Tally:
    """Adds amounts to the row of a key. In a group commit, each row is written once, last and in key order.

    Such a row is shared by many turns, so it must be locked only briefly, and by all processes in one order.
    """

    def __init__(self, table: Table) -> None:
        keys = table.primary_key.columns.keys()
        sums = [column.name for column in table.columns if not column.primary_key]
        self._columns = [*keys, *sums]
        added = ", ".join(f"{name} = {table.name}.{name} + excluded.{name}" for name in sums)
        self._upsert = inserting(table, f"({', '.join(keys)}) DO UPDATE SET {added}")

    def add(self, db: Connection, key: tuple[Any, ...], amounts: tuple[Any, ...]) -> None:
        """Both are in the order of the table's columns."""
        if (held := db.info.get("tallies")) is None:
            self.write(db, key, amounts)
        else:
            rows = held.setdefault(self, {})
            rows[key] = tuple(map(add, rows[key], amounts)) if key in rows else amounts

    def held(self, db: Connection) -> Mapping[tuple[Any, ...], tuple[Any, ...]]:
        """What this transaction has added and not yet written."""
        return dict(db.info.get("tallies", {}).get(self, {}))

    def write(self, db: Connection, key: tuple[Any, ...], amounts: tuple[Any, ...]) -> None:
        self._upsert.run(db, **dict(zip(self._columns, (*key, *amounts), strict=True)))


@contextmanager
def batching(db: Connection) -> Iterator[None]:
    """A group commit. What is added to any `Tally` is held back until the end of the block."""
    info = db.info
    held: dict[Tally, dict[Any, Any]] = {}
    info.update(tallies=held, answers={})
    try:
        yield
    finally:
        del info["tallies"], info["answers"]
    for tally, rows in held.items():
        for key in sorted(rows):
            tally.write(db, key, rows[key])


def batch_answers(db: Connection) -> dict[Any, Any]:
    """What has been read for all the writes of a group commit."""
    answers: dict[Any, Any] = db.info.get("answers", {})
    return answers


def once_a_batch(db: Connection, read: Callable[..., T], /, *args: Hashable) -> T:
    """Share a read among the writes of a group commit. None is acknowledged yet, so any order is fair."""
    answers: dict[Any, T] = batch_answers(db)
    if (key := (read, args)) not in answers:
        answers[key] = read(db, *args)
    return answers[key]


def binds(table: Table, *names: str) -> dict[str, Any]:
    """A parameter for each named column, of the same name and type."""
    return {name: bindparam(name, type_=table.c[name].type) for name in names}


def inserting(table: Table, on_conflict: str = "") -> Prepared:
    """A statement that takes every column."""
    statement = table.insert().values(binds(table, *table.c.keys()))
    return Prepared(statement, on_conflict and f"ON CONFLICT {on_conflict}")


def in_batches(values: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """For `IN`, since a statement takes only so many parameters."""
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch


def advisory_lock(db: Connection, topic: str) -> None:
    """Keep out other transactions on this topic until the commit. SQLite has only one writer anyway."""
    if db.dialect.name == "postgresql":
        db.execute(select(func.pg_advisory_xact_lock(func.hashtext(f"lingloom.{topic}"))))


def find(db: Connection, table: Table, /, **where: Any) -> Row[Any] | None:
    return db.execute(select(table).filter_by(**where).limit(1)).first()


def save(db: Connection, table: Table, key: Mapping[str, Any], /, **values: Any) -> None:
    """Update the row with this key, or insert it."""
    if not db.execute(table.update().filter_by(**key).values(values)).rowcount:
        db.execute(table.insert().values({**key, **values}))


def holding(text: str, *columns: ColumnElement[str]) -> ColumnElement[bool]:
    """Whether any of the columns has this text in it, in any letter case."""
    return or_(*(column.icontains(storable(text), autoescape=True) for column in columns))


def paged(
    db: Connection, statement: Select[Any], convert: Callable[[Any], T], *, limit: int, offset: int
) -> Page[T]:
    limit, offset = max(0, min(limit, MAX_PAGE)), max(0, offset)
    items = [convert(row) for row in db.execute(statement.limit(limit).offset(offset))]
    if len(items) < limit and (items or not offset):  # the last page tells the total, which saves a scan
        return Page(items, offset + len(items))
    total = db.scalar(select(func.count()).select_from(statement.order_by(None).subquery()))
    return Page(items, total or 0)
