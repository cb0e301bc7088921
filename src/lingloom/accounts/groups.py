"""Groups of users. A group is made when it is first named, and keeps that spelling."""

from functools import cached_property
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from lingloom.accounts import rules
from lingloom.errors import NotFound
from lingloom.store.schema.accounts import groups, users
from lingloom.store.scope import EVERYONE, Scope


class Group(NamedTuple):
    name: str
    active: bool
    users: int


class GroupNames:
    """For one transaction. Letter case and full-width forms make no difference, as with users' names."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def spelling(self, typed: str) -> str:
        return self._stored.get(rules.folded(typed), typed)

    def ensure(self, typed: str | None) -> str | None:
        if not (name := rules.label(typed or "", "group")):
            return None
        if rules.folded(name) not in self._stored:
            self._db.execute(groups.insert(), {"name": name})
        return self._stored.setdefault(rules.folded(name), name)

    @cached_property
    def _stored(self) -> dict[str, str]:
        return {rules.folded(name): name for name in self._db.scalars(select(groups.c.name))}


def existing(db: Connection, typed: str, scope: Scope = EVERYONE) -> str:
    """The group's name as it is stored."""
    stored: list[str] = list(db.scalars(select(groups.c.name)))
    known = {rules.folded(name): name for name in stored if scope.groups is None or name in scope.groups}
    if (name := known.get(rules.folded(" ".join(typed.split())))) is None:
        raise NotFound("group", typed, known.values())
    return name


def get_group(db: Connection, typed: str) -> Group:
    name = existing(db, typed)
    return next(group for group in listed(db) if group.name == name)


def listed(db: Connection, scope: Scope = EVERYONE) -> list[Group]:
    members = select(func.count()).where(users.c.group_name == groups.c.name).scalar_subquery()
    statement = select(groups, members).order_by(groups.c.name)
    if scope.groups is not None:
        statement = statement.where(groups.c.name.in_(scope.groups))
    return [Group(*row) for row in db.execute(statement)]
