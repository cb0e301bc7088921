"""Accounts as `Loom.accounts` offers them. Each change is one transaction, with its audit rows."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Unpack

from sqlalchemy import Connection

from lingbase.phrases import Phrase
from lingloom.accounts import (
    admin_password,
    caps,
    groups,
    identities,
    keys,
    passwords,
    rotation,
    sessions,
    users,
)
from lingloom.accounts.rosters import Rosters
from lingloom.accounts.sessions import Session
from lingloom.accounts.users import Credentials, User, UserFields
from lingloom.records import Caller, Page
from lingloom.settings import Settings
from lingloom.store import audit, time_zone, versions
from lingloom.store.audit import AuditEntry
from lingloom.store.database import Database
from lingloom.store.facade import Facade, T, edits, reads
from lingloom.store.scope import EVERYONE, Scope
from lingloom.store.vault import Vault


class Accounts(Facade):
    """`around_edits` wraps each change in its transaction, so that the engine can react to it."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        vault: Vault,
        around_edits: Callable[[Connection], AbstractContextManager[None]],
    ) -> None:
        self._around_edits = around_edits
        self._settings = settings
        self._database = database
        self._vault = vault

    delete_user = edits(users.delete)
    set_group_active = edits(users.set_group_active)
    users = reads(users.listed)
    group = reads(groups.get_group)
    groups = reads(groups.listed)

    key = reads(keys.get)
    create_key = edits(keys.create)
    update_key = edits(keys.update)
    revoke_key = edits(keys.revoke)
    keys = reads(keys.listed)

    set_cap = edits(caps.put)
    remove_caps = edits(caps.remove)
    caps = reads(caps.listed)
    set_time_zone = edits(time_zone.change)
    time_zone = reads(time_zone.get)

    session_user = reads(sessions.holder)

    async def user(self, name: str, *, scope: Scope = EVERYONE) -> User:
        return users.describe(await self._database.read(users.existing, name, scope))

    async def add_user(
        self, name: str, password: str | None = None, **fields: Unpack[UserFields]
    ) -> Credentials:
        """Without a password, one is generated."""
        generated, password_hash = await _given_or_generated(password)
        return Credentials(await self._edit(users.add, name, password_hash, fields), generated)

    async def update_user(
        self, name: str, *, password: str | None = None, **fields: Unpack[UserFields]
    ) -> User:
        """Fields that are left out stay. A new password, or being disabled, ends the user's sessions."""
        password_hash = None if password is None else await passwords.hash_chosen(password)
        return await self._edit(users.update, name, password_hash, fields)

    async def reset_password(
        self, name: str, password: str | None = None, *, scope: Scope = EVERYONE
    ) -> Credentials:
        """Without a password, one is generated."""
        generated, password_hash = await _given_or_generated(password)
        return Credentials(await self._edit(users.set_password, name, password_hash, scope), generated)

    @property
    def rosters(self) -> Rosters:
        return Rosters(self._database, self._edit)

    async def key_caller(self, secret: str, *, counts: bool = False) -> Caller:
        """With `counts`, this is a new request, which the key's rate limit may refuse."""
        caller, has_rate = await self._database.read(keys.caller, secret)
        if counts and has_rate:
            await self._database.write(keys.count_request, caller.key_id)
        return caller

    async def sign_in(self, name: str, password: str, address: str) -> Session:
        row = await sessions.check_password(self._database, name, password, address)
        return await self._write(sessions.start, row.name, row.password_hash)

    async def sign_in_as(self, identity: identities.Identity) -> Session:
        """Sign in someone whom the OpenID provider has authenticated."""
        return await self._edit(lambda db, _: identities.sign_in(db, identity))

    async def sign_out(self, token: str) -> None:
        await self._database.write(sessions.end, token)

    async def change_password(self, name: str, current: str, new: str, address: str) -> Session:
        """A user's own change. It ends all their sessions and starts a new one."""
        new_hash = await passwords.hash_chosen(new, Phrase("The new password"))
        row = await sessions.check_password(self._database, name, current, address)

        def change(db: Connection) -> Session:
            sessions.start(db, name, row.password_hash)  # refuses if an admin has just changed the password
            users.update(db, row.name, name, new_hash, {})
            return sessions.start(db, name, new_hash)

        return await self._write(change)

    async def ensure_admin_password(self) -> str | None:
        """Give `admin` a password if that is due, and return it if it had to be generated."""
        return await admin_password.ensure(self._database, self._settings)

    async def rotate_master_key(self) -> rotation.Rotated:
        return await rotation.rotate(self._database, self._settings, self._vault, self._actor)

    async def audit(self, search: str = "", *, limit: int = 100, offset: int = 0) -> Page[AuditEntry]:
        """Newest first."""
        return await self._database.read(audit.search, search, limit, offset)

    async def record(self, action: str, subject: str, **detail: Any) -> None:
        """Audit something that changes nothing, such as reading another user's conversation."""
        await self._database.write(lambda db: audit.record(db, self._actor, action, subject, **detail))

    async def _edit(self, change: Callable[..., T], *args: Any) -> T:
        def edit(db: Connection) -> T:
            with self._around_edits(db):
                return change(db, self._actor, *args)

        return await self._write(edit)

    async def _write(self, change: Callable[..., T], *args: Any) -> T:
        return await versions.edit(self._database, "accounts", lambda db: change(db, *args))


async def _given_or_generated(password: str | None) -> tuple[str | None, str]:
    if password is None:
        return (await passwords.generate())[0]
    return None, await passwords.hash_chosen(password)
