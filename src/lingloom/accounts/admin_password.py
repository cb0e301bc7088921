"""The password of the user `admin`."""

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingloom.accounts import passwords, users
from lingloom.records import ADMIN
from lingloom.settings import Settings, is_placeholder
from lingloom.store.database import Database
from lingloom.store.schema.base import facts
from lingloom.store.sql import advisory_lock, find, save

VARIABLE = "LINGLOOM_ADMIN_PASSWORD"
_APPLIED = "admin_password_applied"
"""The hash of the variable as last applied. A restart must not undo a change made in the browser."""


async def ensure(database: Database, settings: Settings) -> str | None:
    """Apply the variable if it is new or has changed. Without it, generate a first password and return it."""
    if settings.admin_password is None:
        [(generated, password_hash)] = await passwords.generate()
        return generated if await database.write(_set_first, password_hash) else None
    wanted = settings.admin_password.get_secret_value()
    if is_placeholder(wanted):
        raise Refusal("weak_secret", "{} is a placeholder. Choose a password, or unset it.", VARIABLE)
    applied = await database.read(_last_applied)
    if not (applied and await passwords.matches(applied, wanted)):
        await database.write(_apply, await passwords.hash_chosen(wanted, VARIABLE), applied)
    return None


def _set_first(db: Connection, password_hash: str) -> bool:
    advisory_lock(db, "accounts")
    if is_first := users.existing(db, ADMIN).password_hash is None:
        users.update(db, ADMIN, ADMIN, password_hash, {})
    return is_first


def _last_applied(db: Connection) -> str | None:
    row = find(db, facts, name=_APPLIED)
    return row.value if row else None


def _apply(db: Connection, password_hash: str, replacing: str | None) -> None:
    advisory_lock(db, "accounts")
    if _last_applied(db) == replacing:  # else another server, starting with us, just did it
        users.update(db, ADMIN, ADMIN, password_hash, {})
        save(db, facts, {"name": _APPLIED}, value=password_hash)
