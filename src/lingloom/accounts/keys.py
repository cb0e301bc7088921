"""API keys. Only a digest is stored, so a key is shown once."""

import hashlib
import json
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, TypedDict, Unpack

from sqlalchemy import Connection, bindparam, select

from lingbase.errors import Refusal
from lingloom.accounts import rules, users
from lingloom.errors import NotFound, OverLimit, Unauthenticated
from lingloom.records import Caller, Flat, Page
from lingloom.store import audit
from lingloom.store.schema import accounts as tables
from lingloom.store.schema.accounts import keys
from lingloom.store.schema.catalog import teams
from lingloom.store.sql import Prepared, holding, paged
from lingloom.text import storable, to_json
from lingloom.times import now_ms, to_datetime

MAX_REQUESTS_PER_MINUTE = 1_000_000

_MINUTE_MS = 60_000
_MARK = "llk-"
_PREFIX_CHARS = len(_MARK) + 8
_WITH_USER = select(
    keys,
    tables.users.c.name.label("user_name"),
    (tables.users.c.active & tables.groups.c.active.is_not(False)).label("user_active"),
).select_from(keys.join(tables.users).outerjoin(tables.groups))
_HOLDER = Prepared(
    users.WITH_GROUP.add_columns(
        keys.c.id.label("key_id"), keys.c.expires_ms, keys.c.teams, keys.c.requests_per_minute
    )
    .join(keys, keys.c.user_id == tables.users.c.id)
    .where(keys.c.digest == bindparam("digest"), keys.c.revoked_ms.is_(None))
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Key(Flat):
    id: int
    user: str
    label: str
    prefix: str
    """The key's first characters, to recognise it by."""
    daily_tokens: int | None
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None = None
    teams: tuple[str, ...] | None = None
    requests_per_minute: int | None = None
    user_active: bool = True
    """False while its user, or their group, is disabled."""

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        if self.expires_at is not None and self.expires_at <= to_datetime(now_ms()):
            return "expired"
        return "active" if self.user_active else "user disabled"


class KeyFields(TypedDict, total=False):
    """None lifts a limit."""

    label: str
    daily_tokens: int | None
    expires_at: datetime | None
    teams: Sequence[str] | None
    """The only teams that it may ask, of those that its user may. Such a key never opens the admin API."""
    requests_per_minute: int | None


class NewKey(NamedTuple):
    key: Key
    secret: str


def digest(secret: str) -> str:
    """A plain hash is enough for what is long and random."""
    return hashlib.sha256(storable(secret).encode()).hexdigest()


def create(db: Connection, actor: str, user: str, **fields: Unpack[KeyFields]) -> NewKey:
    holder = users.existing(db, user)
    secret = _MARK + secrets.token_hex(24)
    shown = {"prefix": secret[:_PREFIX_CHARS], **_columns(db, fields)}
    added = keys.insert().values(user_id=holder.id, digest=digest(secret), created_ms=now_ms(), **shown)
    key_id = db.execute(added.returning(keys.c.id)).scalar_one()
    audit.record(db, actor, "key.create", holder.name, id=key_id, **shown)
    return NewKey(get(db, key_id), secret)


def get(db: Connection, which: int | str) -> Key:
    """By id, by prefix or by the key itself."""
    text = storable(str(which)[:_PREFIX_CHARS] if str(which).startswith(_MARK) else str(which))
    is_id = text.isdecimal() and len(text) < 19
    wanted = keys.c.id == int(text) if is_id else keys.c.prefix == text
    if row := db.execute(_WITH_USER.where(wanted)).first():
        return _describe(row)
    raise NotFound("key", text, advice="See `lingloom key list`.")


def listed(
    db: Connection, user: str | None = None, *, search: str = "", limit: int = 50, offset: int = 0
) -> Page[Key]:
    """Newest first."""
    statement = _WITH_USER.order_by(keys.c.id.desc())
    if user is not None:
        statement = statement.where(keys.c.user_id == users.existing(db, user).id)
    if search:
        statement = statement.where(holding(search, keys.c.label, keys.c.prefix, tables.users.c.name))
    return paged(db, statement, _describe, limit=limit, offset=offset)


def update(db: Connection, actor: str, which: int | str, **fields: Unpack[KeyFields]) -> Key:
    """Fields that are left out stay."""
    key = get(db, which)
    if values := _columns(db, fields):
        db.execute(keys.update().filter_by(id=key.id).values(values))
        audit.record(db, actor, "key.update", key.user, id=key.id, **values)
    return get(db, key.id)


def revoke(db: Connection, actor: str, which: int | str) -> Key:
    key = get(db, which)
    if key.revoked_at is None:
        db.execute(keys.update().filter_by(id=key.id).values(revoked_ms=now_ms()))
        audit.record(db, actor, "key.revoke", key.user, id=key.id, prefix=key.prefix)
    return get(db, key.id)


def caller(db: Connection, secret: str) -> tuple[Caller, bool]:
    """Who holds the key, and whether it has a rate limit."""
    if not (row := _HOLDER.first(db, digest=digest(secret))):
        message = "The API key is unknown or revoked. Ask an admin for a new one."
        raise Unauthenticated("invalid_api_key", message)
    if row.expires_ms is not None and row.expires_ms <= now_ms():
        when = f"{to_datetime(row.expires_ms):%Y-%m-%d %H:%M} UTC"
        raise Unauthenticated(
            "expired_api_key", "The API key expired at {}. Ask an admin to extend it.", when
        )
    holder = replace(users.describe(row).as_caller(row.key_id), teams=_teams(row))
    return holder, row.requests_per_minute is not None


def count_request(db: Connection, key_id: int) -> None:
    """In the database, so that the limit holds across servers. A minute begins with its first request."""
    row = db.execute(select(keys).filter_by(id=key_id).with_for_update()).first()
    if row is None or row.requests_per_minute is None:
        return
    now = now_ms()
    is_running = row.minute_ms is not None and 0 <= now - row.minute_ms < _MINUTE_MS
    began, made = (row.minute_ms, row.minute_requests) if is_running else (now, 0)
    if made >= row.requests_per_minute:
        seconds = math.ceil((began + _MINUTE_MS - now) / 1000)
        message = "This key may make {:,} requests a minute. Wait {} seconds."
        raise OverLimit("rate_limit_exceeded", message, row.requests_per_minute, seconds, retry_after=seconds)
    db.execute(keys.update().filter_by(id=key_id).values(minute_ms=began, minute_requests=made + 1))


def _columns(db: Connection, fields: KeyFields) -> dict[str, Any]:
    if unknown := set(fields) - KeyFields.__optional_keys__:
        raise Refusal("invalid_field", "A key has no field {!r}.", min(unknown))
    values: dict[str, Any] = {}
    if "label" in fields:
        values["label"] = rules.label(fields["label"], "label")
    if "daily_tokens" in fields:
        values["daily_tokens"] = rules.daily_tokens(fields["daily_tokens"])
    if "expires_at" in fields:
        values["expires_ms"] = _expiry(fields["expires_at"])
    if "teams" in fields:
        values["teams"] = _known_teams(db, fields["teams"])
    if "requests_per_minute" in fields:
        rate = values["requests_per_minute"] = fields["requests_per_minute"]
        if rate is not None and not 1 <= rate <= MAX_REQUESTS_PER_MINUTE:
            message = "{} requests a minute is not from 1 to {:,}."
            raise Refusal("invalid_rate", message, rate, MAX_REQUESTS_PER_MINUTE)
    return values


def _expiry(at: datetime | None) -> int | None:
    if at is None:
        return None
    if at.tzinfo is None or at.year > 9000 or at <= to_datetime(now_ms()):
        message = "A key cannot expire at {}. Give a time in the future, with its zone."
        raise Refusal("invalid_expiry", message, at.isoformat())
    return int(at.timestamp() * 1000)


def _known_teams(db: Connection, names: Sequence[str] | None) -> str | None:
    if names is None:
        return None
    if not rules.names(names, "teams"):
        raise Refusal("invalid_field", "A key needs at least one team. Name one, or lift the limit.")
    known = db.scalars(select(teams.c.name)).all()
    if unknown := set(names) - set(known):
        raise NotFound("team", min(unknown), known)
    return to_json(sorted(set(names)))


def _teams(row: Any) -> tuple[str, ...] | None:
    return None if row.teams is None else tuple(json.loads(row.teams))


def _describe(row: Any) -> Key:
    return Key(
        id=row.id,
        user=row.user_name,
        label=row.label,
        prefix=row.prefix,
        daily_tokens=row.daily_tokens,
        created_at=to_datetime(row.created_ms),
        revoked_at=to_datetime(row.revoked_ms) if row.revoked_ms else None,
        expires_at=to_datetime(row.expires_ms) if row.expires_ms else None,
        teams=_teams(row),
        requests_per_minute=row.requests_per_minute,
        user_active=bool(row.user_active),
    )
