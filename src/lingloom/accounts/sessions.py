"""Signing in and out. Sessions and failed logins are in the database, so they hold for every machine."""

import asyncio
import math
import secrets
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from sqlalchemy import Connection, bindparam, func, select

from lingloom.accounts import passwords, rules, users
from lingloom.accounts.keys import digest
from lingloom.accounts.users import User
from lingloom.errors import OverLimit, Unauthenticated
from lingloom.records import now_ms
from lingloom.store.database import Database
from lingloom.store.schema import accounts as tables
from lingloom.store.schema.accounts import login_attempts, sessions
from lingloom.store.sql import Prepared, take_turns

SESSION_SECONDS = 15 * 86_400
MAX_FAILED_LOGINS = 10
THROTTLE_MS = 60_000

_HOLDER = Prepared(
    users.WITH_GROUP.join(sessions, sessions.c.user_id == tables.users.c.id).where(
        sessions.c.digest == bindparam("digest"), sessions.c.expires_ms > bindparam("now")
    )
)
# One check at a time for a name and address, so that right passwords sent together are not throttled.
_checking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class Session(NamedTuple):
    user: User
    token: str


async def check_password(database: Database, name: str, password: str, address: str) -> Any:
    """The user's row. An attempt counts as failed until it has succeeded, so racing gains no guesses."""
    origin = digest(f"{address} {rules.canonical(name)}")
    async with _checking.setdefault(origin, asyncio.Lock()):
        row = await database.write(_attempt, origin, name)
        if not await passwords.matches(row.password_hash if row else None, password):
            raise _wrong_password()
        await database.write(_forgive, origin)
    return row


def start(connection: Connection, name: str, checked_hash: str) -> Session:
    row = users.lookup(connection, name)
    if row is None or row.password_hash != checked_hash:  # changed while it was being checked
        raise _wrong_password()
    user, token, now = users.describe(row), secrets.token_urlsafe(32), now_ms()
    user.as_caller()
    connection.execute(sessions.delete().where(sessions.c.expires_ms <= now))
    expires_ms = now + SESSION_SECONDS * 1000
    connection.execute(
        sessions.insert(), {"digest": digest(token), "user_id": row.id, "expires_ms": expires_ms}
    )
    return Session(user, token)


def holder(connection: Connection, token: str) -> User:
    row = _HOLDER.first(connection, digest=digest(token), now=now_ms())
    if row is None or not (user := users.describe(row)).active or not user.group_active:
        raise ended()
    return user


def end(connection: Connection, token: str) -> None:
    connection.execute(sessions.delete().filter_by(digest=digest(token)))


def ended() -> Unauthenticated:
    return Unauthenticated("invalid_session", "Your session has ended. Sign in again.")


def _attempt(connection: Connection, origin: str, name: str) -> Any:
    take_turns(connection, "login")
    now = now_ms()
    connection.execute(login_attempts.delete().where(login_attempts.c.at_ms <= now - THROTTLE_MS))
    recent = select(func.count(), func.min(login_attempts.c.at_ms)).filter_by(origin=origin)
    failures, first_ms = connection.execute(recent).one()
    if failures >= MAX_FAILED_LOGINS:
        seconds = math.ceil((first_ms + THROTTLE_MS - now) / 1000)
        message = f"{MAX_FAILED_LOGINS} wrong passwords in a minute. Try again in {seconds} seconds."
        raise OverLimit("too_many_logins", message, retry_after=seconds)
    connection.execute(login_attempts.insert(), {"origin": origin, "at_ms": now})
    return users.lookup(connection, name)


def _forgive(connection: Connection, origin: str) -> None:
    connection.execute(login_attempts.delete().filter_by(origin=origin))


def _wrong_password() -> Unauthenticated:
    return Unauthenticated("wrong_password", "The name or the password is wrong.")
