"""Rosters as `Loom.accounts.rosters` offers them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from lingbase.phrases import Phrase, joined
from lingloom.accounts import groups, passwords, roster_plan, users
from lingloom.accounts.groups import GroupNames
from lingloom.accounts.roster import Roster, parse
from lingloom.accounts.roster_columns import score
from lingloom.accounts.roster_plan import Answers, Change, Preview
from lingloom.accounts.users import Credentials, User
from lingloom.documents.reader import Reader
from lingloom.documents.spreadsheets import read_tables
from lingloom.errors import Conflict
from lingloom.store.database import Database
from lingloom.store.schema import accounts as schema

HANDOUT_HEADER = ("name", Phrase("display name"), "group", "password")
_NO_ANSWERS = Answers()
_MAX_NAMED = 20

Generated = Sequence[tuple[str, str]]


class Imported(NamedTuple):
    created: list[Credentials]
    updated: list[User]
    """They existed, and their display name, group or cap has changed. Their password has not."""
    unchanged: list[User]

    def to_json(self) -> dict[str, Any]:
        return {
            "created": with_passwords(self.created),
            "updated": [user.to_json() for user in self.updated],
            "unchanged": [user.to_json() for user in self.unchanged],
        }


def with_passwords(people: Sequence[Credentials]) -> list[dict[str, Any]]:
    return [{**user.to_json(), "password": password} for user, password in people]


def handout_rows(people: Sequence[Credentials]) -> list[tuple[str, str, str, str | None]]:
    return [(user.name, user.display_name, user.group or "", password) for user, password in people]


async def read_roster(reader: Reader, data: bytes, source: str, encoding: str = "utf-8") -> Roster:
    """From CSV or .xlsx. `source` names the file in a refusal."""
    return await asyncio.to_thread(parse, await read_tables(reader, data, source, score, encoding), source)


class Rosters:
    """`edit` runs a change in one transaction, and hands it the connection and the actor."""

    def __init__(self, database: Database, edit: Callable[..., Awaitable[Any]]) -> None:
        self._database = database
        self._edit = edit

    async def preview(self, roster: Roster, answers: Answers = _NO_ANSWERS) -> Preview:
        return await self._database.read(roster_plan.preview, roster, answers)

    async def apply(
        self, roster: Roster, answers: Answers = _NO_ANSWERS, version: str | None = None
    ) -> Imported:
        """Add or update everyone, or nobody. With a preview's `version`, do only what that showed."""
        generated = await passwords.generate(len(roster.people))
        imported: Imported = await self._edit(_apply, roster, answers, version, generated)
        return imported

    async def reset_passwords(self, group: str) -> list[Credentials]:
        """New passwords for a group's members, who are signed out. Only ordinary users get one."""
        names = await self._database.read(_members, group)
        reset: list[Credentials] = await self._edit(
            _reset, group, names, await passwords.generate(len(names))
        )
        return reset


def _apply(
    db: Connection,
    actor: str,
    roster: Roster,
    answers: Answers,
    version: str | None,
    generated: Generated,
) -> Imported:
    plan = roster_plan.preview(db, roster, answers)
    if version not in (None, plan.version):
        message = "The roster or its users have changed since the preview. Preview it again."
        raise Conflict("stale_preview", message)
    if questions := [change for change in plan.changes if change.action == "ask"]:
        raise _unanswered(questions)
    result, group_names = Imported([], [], []), GroupNames(db)
    for (_, action, name, fields, was), (password, hashed) in zip(plan.changes, generated, strict=True):
        if was is None:
            added = users.add(db, actor, name, hashed, fields, group_names)
            result.created.append(Credentials(added, password))
        elif action == "keep":
            result.unchanged.append(was)
        else:
            result.updated.append(users.update(db, actor, name, None, fields, group_names))
    return result


def _unanswered(questions: list[Change]) -> Conflict:
    lines = []
    for place, _, name, fields, was in questions[:_MAX_NAMED]:
        group = (was and was.group) or Phrase("no group")
        lines.append(Phrase("\n  {}: {} is in {}, and listed in {}", place, name, group, fields.get("group")))
    return Conflict(
        "namesakes",
        "Have these users moved, or are they other people of the same name?{}\nAnswer with --namesakes move "
        "or --namesakes add (in the API, namesakes=).",
        joined("", lines),
    )


def _members(db: Connection, group: str) -> list[str]:
    name = groups.existing(db, group)
    user = schema.users.c
    members = select(user.name).where(
        user.group_name == name, user.role == "user", user.password_hash.is_not(None)
    )
    return sorted(db.scalars(members))


def _reset(
    db: Connection, actor: str, group: str, names: list[str], generated: Generated
) -> list[Credentials]:
    if _members(db, group) != names:
        raise Conflict("group_changed", "The group's members have just changed. Try again.")
    return [
        Credentials(users.update(db, actor, name, hashed, {}), password)
        for name, (password, hashed) in zip(names, generated, strict=True)
    ]
