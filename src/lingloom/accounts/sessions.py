"""Signing in and out. Sessions and failed logins are in the database, so they hold for every machine."""

import asyncio
import ipaddress
import math
import secrets
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from sqlalchemy import Connection, bindparam, func, select

from lingloom.accounts import passwords, rules, users
from lingloom.accounts.keys import digest
from lingloom.accounts.users import User
from lingloom.errors import OverLimit, Unauthenticated
from lingloom.store.database import Database
from lingloom.store.schema import accounts as tables
from lingloom.store.schema.accounts import login_attempts, sessions
from lingloom.store.sql import Prepared, advisory_lock
from lingloom.times import now_ms

SESSION_SECONDS = 15 * 86_400
MAX_FAILED_LOGINS = 10
MAX_FAILED_NAMES = 100
"""For one address. A name stops counting once it has signed in."""
NAMES_FOR_EACH_SUCCESS = 10
"""How many more may fail for each user who signed in from there, since many people make more typos."""
THROTTLE_MS = 60_000
_CHECKS_AT_ONCE = 8
_SUCCESS = "+"
"""Marks the origin of an attempt that succeeded."""

_HOLDER = Prepared(
    users.WITH_GROUP.join(sessions, sessions.c.user_id == tables.users.c.id).where(
        sessions.c.digest == bindparam("digest"), sessions.c.expires_ms > bindparam("now")
    )
)
# One check at a time for a name and address, so that right passwords sent together are not throttled.
_checking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
# And few at a time for an address, since a check counts as failed while it runs.
_checking_from: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


class Session(NamedTuple):
    user: User
    token: str


async def check_password(database: Database, name: str, password: str, address: str) -> Any:
    """The user's row. An attempt counts as failed until it has succeeded, so racing gains no guesses."""
    place = digest(_network(address))
    origin = place + digest(rules.canonical(name))
    async with (
        _checking.setdefault(origin, asyncio.Lock()),
        _checking_from.setdefault(place, asyncio.Semaphore(_CHECKS_AT_ONCE)),
    ):
        row = await database.write(_record_attempt, place, origin, name)
        if not await passwords.matches(row.password_hash if row else None, password):
            raise _wrong_password()
        await database.write(_mark_successful, origin)
    return row


def start(db: Connection, name: str, checked_hash: str) -> Session:
    row = users.lookup(db, name)
    if row is None or row.password_hash != checked_hash:  # changed while it was being checked
        raise _wrong_password()
    return start_for(db, row, SESSION_SECONDS)


def start_for(db: Connection, row: Any, seconds: int) -> Session:
    user, token, now = users.describe(row), secrets.token_urlsafe(32), now_ms()
    user.as_caller()
    db.execute(sessions.delete().where(sessions.c.expires_ms <= now))
    expires_ms = now + seconds * 1000
    db.execute(sessions.insert(), {"digest": digest(token), "user_id": row.id, "expires_ms": expires_ms})
    return Session(user, token)


def holder(db: Connection, token: str) -> User:
    """The current user of a session. Refused once the session has ended or they are disabled."""
    row = _HOLDER.first(db, digest=digest(token), now=now_ms())
    if row is None or not (user := users.describe(row)).active or not user.group_active:
        raise ended()
    return user


def end(db: Connection, token: str) -> None:
    db.execute(sessions.delete().filter_by(digest=digest(token)))


def ended() -> Unauthenticated:
    return Unauthenticated("invalid_session", "Your session has ended. Sign in again.")


def _network(address: str) -> str:
    """One IPv6 client can use every address of a /64."""
    with suppress(ValueError):
        parsed = ipaddress.IPv6Address(address)
        return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
    return address


def _record_attempt(db: Connection, place: str, origin: str, name: str) -> Any:
    advisory_lock(db, "login")
    now = now_ms()
    db.execute(login_attempts.delete().where(login_attempts.c.at_ms <= now - THROTTLE_MS))
    origins, first = login_attempts.c.origin, func.min(login_attempts.c.at_ms)
    names = select(func.count(origins.distinct()), first)
    successes, _ = db.execute(names.where(origins.startswith(_SUCCESS + place))).one()
    for counted, most in (
        (select(func.count(), first).where(origins == origin), MAX_FAILED_LOGINS),
        (names.where(origins.startswith(place)), MAX_FAILED_NAMES + NAMES_FOR_EACH_SUCCESS * successes),
    ):
        failures, first_ms = db.execute(counted).one()
        if failures >= most:
            seconds = math.ceil((first_ms + THROTTLE_MS - now) / 1000)
            message = "{} wrong passwords in a minute. Try again in {} seconds."
            raise OverLimit("too_many_logins", message, most, seconds, retry_after=seconds)
    db.execute(login_attempts.insert(), {"origin": origin, "at_ms": now})
    return users.lookup(db, name)


def _mark_successful(db: Connection, origin: str) -> None:
    db.execute(login_attempts.update().filter_by(origin=origin).values(origin=_SUCCESS + origin))


def _wrong_password() -> Unauthenticated:
    return Unauthenticated("wrong_password", "The name or the password is wrong.")
