"""Users and their groups. Everything here runs inside one transaction."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, TypedDict

from sqlalchemy import Connection, bindparam, select

from lingbase.errors import Refusal
from lingloom.accounts import rules
from lingloom.accounts.groups import Group, GroupNames, get_group
from lingloom.errors import Conflict, Forbidden, NotFound
from lingloom.records import ADMIN, Caller, Flat, Page
from lingloom.store import audit
from lingloom.store.schema.accounts import groups, sessions, users
from lingloom.store.schema.log import conversations
from lingloom.store.scope import EVERYONE, Scope
from lingloom.store.sql import Prepared, find, holding, paged
from lingloom.text import storable, to_json
from lingloom.times import now_ms, to_datetime

WITH_GROUP = select(users, groups.c.active.label("group_active")).select_from(users.outerjoin(groups))
# Prepared, because a roster runs it for every line while all other writers wait.
_BY_NAME = Prepared(WITH_GROUP.where(users.c.name == bindparam("name")))
_SUGGESTION_POOL = 2000


@dataclass(frozen=True, slots=True, kw_only=True)
class User(Flat):
    name: str
    display_name: str
    role: str
    group: str | None
    active: bool
    group_active: bool
    daily_tokens: int | None
    created_at: datetime
    manages: tuple[str, ...] = ()
    """The groups that a manager looks after. With none, it is the manager's own group."""
    is_external: bool = False
    """They sign in through the OpenID provider, and have no password here."""

    @property
    def scope(self) -> Scope | None:
        """Whose records they may see in the console. None for an ordinary user."""
        if self.role == "manager":
            return Scope(self.manages or ((self.group,) if self.group else ()))
        return EVERYONE if self.role == "admin" else None

    def as_caller(self, key_id: int | None = None) -> Caller:
        """Refuses a user who is disabled, alone or with their group."""
        if not (self.active and self.group_active):
            raise Forbidden("user_disabled", "User {!r} is disabled. Ask an admin.", self.name)
        return Caller(user=self.name, is_admin=self.role == "admin", group=self.group, key_id=key_id)


class UserFields(TypedDict, total=False):
    display_name: str
    role: str
    group: str | None
    """A group that does not exist is made."""
    active: bool
    daily_tokens: int | None
    manages: Sequence[str]


class Credentials(NamedTuple):
    user: User
    password: str | None
    """Only if it was generated. It cannot be shown again."""


def describe(row: Any) -> User:
    return User(
        name=row.name,
        display_name=row.display_name,
        role=row.role,
        group=row.group_name,
        active=bool(row.active),
        group_active=row.group_active is None or bool(row.group_active),
        daily_tokens=row.daily_tokens,
        created_at=to_datetime(row.created_ms),
        manages=tuple(json.loads(row.manages)) if row.manages else (),
        is_external=row.identity is not None,
    )


def lookup(db: Connection, name: str) -> Any:
    return _BY_NAME.first(db, name=rules.canonical(name))


def existing(db: Connection, name: str, scope: Scope = EVERYONE) -> Any:
    """A user outside the scope looks like none at all."""
    names = select(users.c.name).where(scope.has_id(users.c.id))
    row = lookup(db, name)
    if row and (scope.is_everyone or db.scalar(names.where(users.c.id == row.id))):
        return row
    raise NotFound("user", name, db.scalars(names.limit(_SUGGESTION_POOL)).all())


def listed(
    db: Connection,
    search: str = "",
    *,
    group: str | None = None,
    limit: int = 50,
    offset: int = 0,
    scope: Scope = EVERYONE,
) -> Page[User]:
    statement = WITH_GROUP.where(scope.has_id(users.c.id)).order_by(users.c.name)
    if search:
        statement = statement.where(holding(search, users.c.name, users.c.display_name, users.c.group_name))
    if group is not None:
        statement = statement.where(users.c.group_name == GroupNames(db).spelling(storable(group)))
    return paged(db, statement, describe, limit=limit, offset=offset)


def add(
    db: Connection,
    actor: str,
    name: str,
    password_hash: str | None,
    fields: UserFields,
    group_names: GroupNames | None = None,
) -> User:
    name = rules.user_name(name)
    if lookup(db, name):
        raise Conflict("user_exists", "The user {!r} exists. Choose another name.", name)
    values = {"role": "user"} | _columns(fields, "user", group_names or GroupNames(db))
    db.execute(
        users.insert(), {"name": name, "password_hash": password_hash, "created_ms": now_ms(), **values}
    )
    audit.record(db, actor, "user.create", name, **fields)
    return describe(lookup(db, name))


def update(
    db: Connection,
    actor: str,
    name: str,
    password_hash: str | None,
    fields: UserFields,
    group_names: GroupNames | None = None,
) -> User:
    row = existing(db, name)
    wanted = _columns(fields, row.role, group_names or GroupNames(db))
    changed = {key: new for key, new in wanted.items() if getattr(row, key) != new}
    if changed:
        db.execute(users.update().filter_by(id=row.id).values(changed))
        _require_active_admin(db, "demote" if "role" in changed else "disable")
        audit.record(db, actor, "user.update", row.name, **changed)
    if password_hash:
        if row.identity is not None:  # it would still work after the provider had shut them out
            message = "{!r} signs in through your organisation, and has no password here."
            raise Conflict("external_user", message, row.name)
        db.execute(users.update().filter_by(id=row.id).values(password_hash=password_hash))
        audit.record(db, actor, "user.password", row.name)
    if password_hash or changed.get("active") is False:
        db.execute(sessions.delete().filter_by(user_id=row.id))
    return describe(lookup(db, name))


def set_password(db: Connection, actor: str, name: str, password_hash: str, scope: Scope) -> User:
    return update(db, actor, existing(db, name, scope).name, password_hash, {})


def delete(db: Connection, actor: str, name: str) -> None:
    row = existing(db, name)
    if row.name == actor:
        raise Conflict("cannot_delete_current_user", "You are {!r}. Ask another admin to delete you.", actor)
    if row.name == ADMIN:
        message = "{!r} owns the conversations of the command line. Disable that user instead."
        raise Conflict("user_in_use", message, ADMIN)
    if find(db, conversations, user_id=row.id):
        message = "User {!r} has conversations. Disable the user, or delete those first."
        raise Conflict("user_in_use", message, row.name)
    db.execute(users.delete().filter_by(id=row.id))
    _require_active_admin(db, "delete")
    audit.record(db, actor, "user.delete", row.name)


def set_group_active(db: Connection, actor: str, name: str, active: bool) -> Group:
    group = get_group(db, name)
    name = group.name
    if group.active != active:
        db.execute(groups.update().filter_by(name=name).values(active=active))
        _require_active_admin(db, "disable")
        audit.record(db, actor, "group.update", name, active=active)
    if not active:
        members = select(users.c.id).filter_by(group_name=name)
        db.execute(sessions.delete().where(sessions.c.user_id.in_(members)))
    return group._replace(active=active)


def _columns(fields: UserFields, role: str, group_names: GroupNames) -> dict[str, Any]:
    if unknown := set(fields) - UserFields.__optional_keys__:
        raise Refusal("invalid_field", "A user has no field {!r}.", min(unknown))
    values: dict[str, Any] = {}
    if "display_name" in fields:
        values["display_name"] = rules.label(fields["display_name"], "display name")
    if "role" in fields:
        values["role"] = rules.role(fields["role"])
    if "group" in fields:
        values["group_name"] = group_names.ensure(fields["group"])
    if "active" in fields:
        values["active"] = bool(fields["active"])
    if "daily_tokens" in fields:
        values["daily_tokens"] = rules.daily_tokens(fields["daily_tokens"])
    is_manager = values.get("role", role) == "manager"
    if fields.get("manages") and not is_manager:
        raise Refusal("not_a_manager", "Only a manager looks after groups. Give the role `manager` too.")
    if "manages" in fields or not is_manager:
        managed = rules.names(fields.get("manages", ()), "groups")
        spelled = sorted({name for typed in managed if (name := group_names.ensure(typed))})
        values["manages"] = to_json(spelled) if spelled else None
    return values


def _require_active_admin(db: Connection, verb: str) -> None:
    """Called after a change, which a refusal here rolls back."""
    able = WITH_GROUP.where(users.c.role == "admin", users.c.active, groups.c.active.is_not(False))
    if not db.execute(able.limit(1)).first():
        raise Conflict(
            f"cannot_{verb}_last_admin", "That would leave no active admin. Make another user an admin first."
        )
