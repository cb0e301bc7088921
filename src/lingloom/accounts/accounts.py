"""Accounts as `Loom.accounts` offers them. Each change is one transaction, with its audit rows."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, Unpack
from zoneinfo import ZoneInfo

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
from lingloom.accounts.caps import CapStanding
from lingloom.accounts.groups import Group
from lingloom.accounts.keys import Key, KeyFields, NewKey
from lingloom.accounts.rosters import Imported, Rosters, read_csv_roster
from lingloom.accounts.sessions import Session
from lingloom.accounts.users import Credentials, User, UserFields
from lingloom.records import ADMIN, Caller, Page
from lingloom.settings import Settings
from lingloom.store import audit, time_zone, versions
from lingloom.store.audit import AuditEntry
from lingloom.store.caps import Holder, Per, Unit
from lingloom.store.database import Database
from lingloom.store.scope import EVERYONE, Scope
from lingloom.store.vault import Vault

T = TypeVar("T")


class Accounts:
    """`around_edits` wraps each change in its transaction, so that the engine can react to it."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        vault: Vault,
        around_edits: Callable[[Connection], AbstractContextManager[None]],
        actor: str = ADMIN,
    ) -> None:
        self._around_edits = around_edits
        self._settings = settings
        self._database = database
        self._vault = vault
        self._actor = actor

    def acting_as(self, actor: str) -> "Accounts":
        """The same accounts, with changes recorded under this user in the audit trail."""
        return Accounts(self._settings, self._database, self._vault, self._around_edits, actor)

    async def users(
        self,
        search: str = "",
        *,
        group: str | None = None,
        limit: int = 50,
        offset: int = 0,
        scope: Scope = EVERYONE,
    ) -> Page[User]:
        return await self._database.read(users.search, search, group, limit, offset, scope)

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

    async def delete_user(self, name: str) -> None:
        await self._edit(users.delete, name)

    @property
    def rosters(self) -> Rosters:
        return Rosters(self._database, self._edit)

    async def import_roster(self, text: str, source: str = Phrase("The roster")) -> Imported:
        """Add or update everyone in a CSV text, or change nothing. `source` names it in a refusal."""
        return await self.rosters.apply(await asyncio.to_thread(read_csv_roster, text, source))

    async def groups(self, *, scope: Scope = EVERYONE) -> list[Group]:
        return await self._database.read(groups.listed, scope)

    async def group(self, name: str) -> Group:
        return await self._database.read(groups.get_group, name)

    async def set_group_active(self, name: str, active: bool) -> Group:
        return await self._edit(users.set_group_active, name, active)

    async def keys(
        self, user: str | None = None, *, search: str = "", limit: int = 50, offset: int = 0
    ) -> Page[Key]:
        return await self._database.read(keys.search, user, search, limit, offset)

    async def key(self, key: int | str) -> Key:
        return await self._database.read(keys.get, key)

    async def create_key(self, user: str, **fields: Unpack[KeyFields]) -> NewKey:
        return await self._edit(keys.create, user, fields)

    async def update_key(self, key: int | str, **fields: Unpack[KeyFields]) -> Key:
        """Fields that are left out stay."""
        return await self._edit(keys.update, key, fields)

    async def set_key_cap(self, key: int | str, daily_tokens: int | None) -> Key:
        return await self.update_key(key, daily_tokens=daily_tokens)

    async def caps(self) -> list[CapStanding]:
        return await self._database.read(caps.listed)

    async def set_cap(
        self,
        holder: Holder,
        name: str = "",
        *,
        tokens: int | None = None,
        money: float | None = None,
        per: Per = "day",
    ) -> CapStanding:
        """It replaces the cap with the same holder, unit and period."""
        return await self._edit(caps.put, caps.wanted(holder, name, tokens, money, per))

    async def remove_caps(
        self, holder: Holder, name: str = "", *, unit: Unit | None = None, per: Per | None = None
    ) -> list[CapStanding]:
        return await self._edit(caps.remove, holder, name, unit, per)

    async def time_zone(self) -> ZoneInfo:
        return await self._database.read(time_zone.get)

    async def set_time_zone(self, name: str) -> ZoneInfo:
        return await self._edit(time_zone.change, name)

    async def revoke_key(self, key: int | str) -> Key:
        """By id, by prefix or by the key itself."""
        return await self._edit(keys.revoke, key)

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

    async def session_user(self, token: str) -> User:
        """The current user of a session. Refused once the session has ended or they are disabled."""
        return await self._database.read(sessions.holder, token)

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
