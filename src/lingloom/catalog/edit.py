"""One admin's change to the catalog, inside one transaction."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, select

from lingbase.names import check_name
from lingbase.phrases import Phrase
from lingloom.errors import Conflict, NotFound
from lingloom.records import Issue
from lingloom.store import audit
from lingloom.store.sql import find
from lingloom.store.vault import Vault
from lingloom.text import storable


class Entry(NamedTuple):
    action: str
    subject: str
    detail: dict[str, Any]


@dataclass(frozen=True)
class Edit:
    db: Connection
    vault: Vault
    actor: str
    is_by_hand: bool = False
    """Whether a person makes it in the console or through an API, so that no team file can repeat it."""
    entries: list[Entry] = field(default_factory=list)
    """What it has added to the audit trail."""
    overwritten: list[str] = field(default_factory=list)
    """In words, each change by hand that it has replaced."""

    def note_overwrite(self, table: Table, row: Row[Any], keys: Iterable[str]) -> None:
        kind, listed = Phrase(kind_of(table)), ", ".join(keys)
        self.overwritten.append(Phrase("{} has edited {} {!r} ({})", row.edited_by, kind, row.name, listed))

    def audit(self, action: str, subject: str, **detail: Any) -> None:
        audit.record(self.db, self.actor, action, subject, **detail)
        self.entries.append(Entry(action, subject, detail))

    def previous(self, table: Table, name: str, is_new: bool | None) -> Row[Any] | None:
        """The row that a save would replace. `is_new` demands that there is none, or that there is one."""
        if is_new is False:
            return existing(self.db, table, name)
        row = find(self.db, table, name=check_name(name, kind_of(table)))
        if row and is_new:
            kind = Phrase(kind_of(table))
            raise Conflict(f"{kind}_exists", "The {} {!r} exists. Choose another name.", kind, name)
        return row


def existing(db: Connection, table: Table, name: str) -> Row[Any]:
    if row := find(db, table, name=storable(name)):
        return row
    raise missing(db, table, name)


def missing(db: Connection, table: Table, name: str) -> NotFound:
    return NotFound(kind_of(table), name, db.scalars(select(table.c.name)).all())


def kind_of(table: Table) -> str:
    return table.name.removesuffix("s")


def not_installed(path: str) -> Issue:
    message = "Choose an installed model. Another is added on the server, with `lingloom apply`."
    return Issue(path, "model_not_installed", message)
