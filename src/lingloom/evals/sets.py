"""Test sets that are kept in the database, where the console edits them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.catalog import teams
from lingloom.errors import Conflict, NotFound
from lingloom.evals import runs
from lingloom.evals.cases import Case, check_count, checked_day
from lingloom.evals.from_turns import case_from, day_of
from lingloom.evals.planning import CaseSet
from lingloom.records import Page
from lingloom.store import audit
from lingloom.store.database import Database
from lingloom.store.facade import Facade, T, edits, reads
from lingloom.store.schema import evals as tables
from lingloom.store.schema.evals import cases, sets
from lingloom.store.sql import advisory_lock, find, holding, paged
from lingloom.text import storable

MAX_NAME_CHARS = 80


class SetInfo(NamedTuple):
    id: int
    name: str
    team: str
    date: str
    cases: int


class KeptCase(NamedTuple):
    id: int
    set_id: int
    version: int
    case: Case

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"case": self.case.stored(), "has_checks": self.case.has_checks}


_COUNT = select(func.count()).where(cases.c.set_id == sets.c.id).scalar_subquery()
_SETS = select(*sets.c["id", "name", "team", "date"], _COUNT).order_by(sets.c.name)


def _listed(db: Connection, team: str | None = None) -> list[SetInfo]:
    statement = _SETS if team is None else _SETS.where(sets.c.team == storable(team))
    return list(map(SetInfo._make, db.execute(statement)))


def _get(db: Connection, set_id: int) -> SetInfo:
    if 0 < set_id < 2**63 and (row := db.execute(_SETS.where(sets.c.id == set_id)).first()):
        return SetInfo._make(row)
    raise NotFound("test set", set_id)


def _load(db: Connection, set_id: int) -> CaseSet:
    found = _get(db, set_id)
    stored = db.scalars(select(cases.c.spec).filter_by(set_id=set_id).order_by(cases.c.id))
    return CaseSet(found.name, list(map(Case.from_text, stored)), found.id, found.date)


def _named(db: Connection, name: str) -> CaseSet:
    ids = {each.name: each.id for each in _listed(db)}
    if name not in ids:
        raise NotFound("test set", name, ids)
    return _load(db, ids[name])


def _cases(db: Connection, set_id: int, search: str = "", limit: int = 50, offset: int = 0) -> Page[KeptCase]:
    of_set = select(cases).filter_by(set_id=_get(db, set_id).id).order_by(cases.c.id)
    statement = of_set.where(holding(search, cases.c.spec)) if search else of_set
    return paged(db, statement, _kept, limit=limit, offset=offset)


def _case(db: Connection, case_id: int) -> KeptCase:
    if 0 < case_id < 2**63 and (row := find(db, cases, id=case_id)):
        return _kept(row)
    raise NotFound("case", case_id)


def _kept(row: Any) -> KeptCase:
    return KeptCase(row.id, row.set_id, row.version, Case.from_text(row.spec))


def _free_name(db: Connection, name: str) -> str:
    name = " ".join(name.split())
    if not (0 < len(name) <= MAX_NAME_CHARS and name.isprintable()):
        raise Refusal("invalid_value", "A test set's name has 1 to {} printable characters.", MAX_NAME_CHARS)
    if find(db, sets, name=name):
        raise Conflict("test_set_exists", "There is a test set {!r} already. Choose another name.", name)
    return name


def _create(db: Connection, actor: str, name: str, team: str, date: str | None = None) -> SetInfo:
    name, team = _free_name(db, name), teams.get(db, team).name
    added = sets.insert().values(name=name, team=team, date=checked_day(date or day_of(db)))
    audit.record(db, actor, "test_set.create", name, team=team)
    return _get(db, db.execute(added.returning(sets.c.id)).scalar_one())


def _change(
    db: Connection, actor: str, set_id: int, *, name: str | None = None, date: str | None = None
) -> SetInfo:
    old = _get(db, set_id)
    name = old.name if name is None or name.strip() == old.name else _free_name(db, name)
    date = old.date if date is None else checked_day(date)
    db.execute(sets.update().filter_by(id=set_id).values(name=name, date=date))
    db.execute(tables.runs.update().filter_by(set_id=set_id).values(set_name=name))
    audit.record(db, actor, "test_set.update", old.name, name=name, date=date)
    return _get(db, set_id)


def _delete(db: Connection, actor: str, set_id: int) -> None:
    audit.record(db, actor, "test_set.delete", _get(db, set_id).name)
    runs.delete(db, tables.runs.c.set_id == set_id)
    db.execute(sets.delete().filter_by(id=set_id))


def _add(db: Connection, actor: str, set_id: int, new: Sequence[Case]) -> int:
    """Add those that the set does not have yet, and return their number."""
    found = _get(db, set_id)
    held = set(db.scalars(select(cases.c.spec).filter_by(set_id=set_id)))
    specs = [spec for case in new if (spec := case.to_text()) not in held]
    check_count(found.cases + len(specs), Phrase("Test set {!r}", found.name))
    if specs:
        db.execute(cases.insert(), [{"set_id": set_id, "version": 1, "spec": spec} for spec in specs])
        audit.record(db, actor, "test_set.cases.add", found.name, cases=len(specs))
    return len(specs)


def _add_turn(db: Connection, actor: str, name: str, number: int, set_id: int | None = None) -> KeptCase:
    """Make a case of a turn, once. The default set is its team's oldest, or else a new one."""
    turn, case = case_from(db, name, number)
    if set_id is None:
        set_id = db.scalar(select(func.min(sets.c.id)).where(sets.c.team == turn.team))
    if set_id is None:
        unused = f"{turn.team[:60]} {turn.id}" if find(db, sets, name=turn.team) else turn.team
        set_id = _create(db, actor, unused, turn.team).id
    found = _get(db, set_id)
    about = {"user": turn.user, "turn": number, "test_set": found.name}
    audit.record(db, actor, "conversation.to_case", name, **about)
    if not find(db, cases, set_id=set_id, turn_id=turn.id):
        check_count(found.cases + 1, Phrase("Test set {!r}", found.name))
        db.execute(cases.insert().values(set_id=set_id, version=1, turn_id=turn.id, spec=case.to_text()))
    return _kept(find(db, cases, set_id=set_id, turn_id=turn.id))


def _save_case(db: Connection, actor: str, case_id: int, case: Case, expected: int | None = None) -> KeptCase:
    old = _case(db, case_id)
    if expected not in (None, old.version):
        message = "Someone else has changed this case. Open it again, then make your change."
        raise Conflict("case_version_conflict", message, current=old.version)
    db.execute(cases.update().filter_by(id=case_id).values(spec=case.to_text(), version=old.version + 1))
    audit.record(db, actor, "test_set.cases.update", _get(db, old.set_id).name, case=case_id)
    return _case(db, case_id)


def _delete_case(db: Connection, actor: str, case_id: int) -> None:
    name = _get(db, _case(db, case_id).set_id).name
    db.execute(cases.delete().filter_by(id=case_id))
    audit.record(db, actor, "test_set.cases.delete", name, case=case_id)


class Sets(Facade):
    """Each change is one transaction, with its audit row."""

    def __init__(self, database: Database) -> None:
        self._database = database

    listed = reads(_listed)
    get = reads(_get)
    load = reads(_load)
    named = reads(_named)
    create = edits(_create)
    change = edits(_change)
    delete = edits(_delete)

    cases = reads(_cases)
    case = reads(_case)
    add = edits(_add)
    add_turn = edits(_add_turn)
    save_case = edits(_save_case)
    delete_case = edits(_delete_case)

    async def _edit(self, change: Callable[[Connection, str], T]) -> T:
        def job(db: Connection) -> T:
            advisory_lock(db, "evals")
            return change(db, self._actor)

        return await self._database.write(job)
