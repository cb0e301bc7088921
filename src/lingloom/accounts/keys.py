"""API keys. Only a digest is stored, so a key is shown once."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from lingloom.accounts import rules, users
from lingloom.errors import NotFound, Unauthenticated
from lingloom.records import Caller, Page, now_ms, to_datetime
from lingloom.store import audit
from lingloom.store.schema import accounts as tables
from lingloom.store.schema.accounts import keys
from lingloom.store.sql import Prepared, holding, paged
from lingloom.text import storable

_MARK = "llk-"
_PREFIX_CHARS = len(_MARK) + 8
_WITH_USER = select(keys, tables.users.c.name.label("user_name")).join(tables.users)
_HOLDER = Prepared(
    users.WITH_GROUP.add_columns(keys.c.id.label("key_id"))
    .join(keys, keys.c.user_id == tables.users.c.id)
    .where(keys.c.digest == bindparam("digest"), keys.c.revoked_ms.is_(None))
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Key:
    id: int
    user: str
    label: str
    prefix: str
    """The key's first characters, to recognise it by."""
    daily_tokens: int | None
    created_at: datetime
    revoked_at: datetime | None

    def to_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        revoked_at = self.revoked_at.isoformat() if self.revoked_at else None
        return fields | {"created_at": self.created_at.isoformat(), "revoked_at": revoked_at}


class NewKey(NamedTuple):
    key: Key
    secret: str


def digest(secret: str) -> str:
    """A plain hash is enough for what is long and random."""
    return hashlib.sha256(storable(secret).encode()).hexdigest()


def create(connection: Connection, actor: str, user: str, label: str, daily_tokens: int | None) -> NewKey:
    holder = users.existing(connection, user)
    secret = _MARK + secrets.token_hex(24)
    shown = {
        "label": rules.label(label, "label"),
        "prefix": secret[:_PREFIX_CHARS],
        "daily_tokens": rules.daily_tokens(daily_tokens),
    }
    added = keys.insert().values(user_id=holder.id, digest=digest(secret), created_ms=now_ms(), **shown)
    key_id = connection.execute(added.returning(keys.c.id)).scalar_one()
    audit.record(connection, actor, "key.create", holder.name, id=key_id, **shown)
    return NewKey(get(connection, key_id), secret)


def get(connection: Connection, which: int | str) -> Key:
    """By id, by prefix or by the key itself."""
    text = storable(str(which)[:_PREFIX_CHARS] if str(which).startswith(_MARK) else str(which))
    is_id = text.isdecimal() and len(text) < 19
    wanted = keys.c.id == int(text) if is_id else keys.c.prefix == text
    if row := connection.execute(_WITH_USER.where(wanted)).first():
        return _describe(row)
    raise NotFound("key", text, advice="See `lingloom key list`.")


def search(connection: Connection, user: str | None, text: str, limit: int, offset: int) -> Page[Key]:
    """Newest first."""
    statement = _WITH_USER.order_by(keys.c.id.desc())
    if user is not None:
        statement = statement.where(keys.c.user_id == users.existing(connection, user).id)
    if text:
        statement = statement.where(holding(text, keys.c.label, keys.c.prefix, tables.users.c.name))
    return paged(connection, statement, _describe, limit=limit, offset=offset)


def set_cap(connection: Connection, actor: str, which: int | str, daily_tokens: int | None) -> Key:
    key = get(connection, which)
    connection.execute(
        keys.update().filter_by(id=key.id).values(daily_tokens=rules.daily_tokens(daily_tokens))
    )
    audit.record(connection, actor, "key.update", key.user, id=key.id, daily_tokens=daily_tokens)
    return get(connection, key.id)


def revoke(connection: Connection, actor: str, which: int | str) -> Key:
    key = get(connection, which)
    if key.revoked_at is None:
        connection.execute(keys.update().filter_by(id=key.id).values(revoked_ms=now_ms()))
        audit.record(connection, actor, "key.revoke", key.user, id=key.id, prefix=key.prefix)
    return get(connection, key.id)


def caller(connection: Connection, secret: str) -> Caller:
    if row := _HOLDER.first(connection, digest=digest(secret)):
        return users.describe(row).as_caller(row.key_id)
    raise Unauthenticated("invalid_api_key", "The API key is unknown or revoked. Ask an admin for a new one.")


def _describe(row: Any) -> Key:
    return Key(
        id=row.id,
        user=row.user_name,
        label=row.label,
        prefix=row.prefix,
        daily_tokens=row.daily_tokens,
        created_at=to_datetime(row.created_ms),
        revoked_at=to_datetime(row.revoked_ms) if row.revoked_ms else None,
    )
