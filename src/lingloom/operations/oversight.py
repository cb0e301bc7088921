"""An admin's or a manager's view of others' conversations. Reading or changing one is audited."""

from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from sqlalchemy import Connection

from lingloom.accounts import groups
from lingloom.engine.turns import commands
from lingloom.errors import NotFound
from lingloom.loom import Loom
from lingloom.operations.periods import Days
from lingloom.records import OPERATOR, Conversation, Page, Turn
from lingloom.store import conversations, time_zone, turns
from lingloom.store.conversations import ConversationFilter
from lingloom.store.scope import EVERYONE, Scope
from lingloom.times import to_datetime

TURNS_A_READ = 200

Exported = list[tuple[Conversation, Turn]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Listed(Conversation):
    status: str | None
    """Of its last turn."""


class Oversight:
    def __init__(self, loom: Loom, actor: str, scope: Scope = EVERYONE) -> None:
        self._loom = loom
        self._actor = actor
        self._scope = scope

    async def require(self, name: str) -> None:
        """Call this before any use of a conversation's id. One outside the scope looks like none at all."""
        if not (await self.search(ConversationFilter(id=name), 0, 0)).total:
            raise NotFound("conversation", name)

    async def narrowed(
        self, wanted: ConversationFilter, group: str | None, since: str | None, until: str | None
    ) -> ConversationFilter:
        """The filter with a group and days, as they were typed."""

        def read(db: Connection) -> ConversationFilter:
            days = Days.parse(since, until, time_zone.get(db))
            name = None if group is None else groups.existing(db, group, self._scope)
            return replace(wanted, group=name, asked_ms=days.ms if days.first or days.last else None)

        return wanted if (group, since, until) == (None, None, None) else await self._loom.database.read(read)

    async def search(self, wanted: ConversationFilter, limit: int, offset: int) -> Page[Listed]:
        def read(db: Connection) -> Page[Listed]:
            page = conversations.search(db, replace(wanted, scope=self._scope), limit, offset)
            statuses = conversations.last_statuses(db, [each.id for each in page.items])
            return Page([Listed(**asdict(c), status=statuses.get(c.id)) for c in page.items], page.total)

        return await self._loom.database.read(read)

    async def note(self, action: str, name: str, **detail: Any) -> Conversation:
        """Audit a reading. Call this before showing anything, so that no reading goes unrecorded."""
        return conversations.describe(
            await self._loom.database.write(commands.note, name, self._actor, action, detail)
        )

    async def stop(self, name: str, turn: int | None = None) -> list[Turn]:
        return await self._loom.stop(name, turn, audited_as=self._actor)

    async def resume(self, name: str, turn: int | None = None) -> list[Turn]:
        return [live.turn for live in await self._loom.restart(name, turn=turn, audited_as=self._actor)]

    async def delete(self, name: str) -> None:
        await self._loom.database.write(
            commands.audited(commands.delete, "delete", self._actor), name, OPERATOR
        )

    async def export(self, wanted: ConversationFilter) -> AsyncIterator[Exported]:
        """Every turn of the matching conversations, a batch at a time, so that memory stays flat."""
        filters = {name: value for name, value in asdict(wanted).items() if isinstance(value, str) and value}
        if asked := wanted.asked_ms:
            filters["since"] = to_datetime(asked.start).isoformat()
            filters["before"] = to_datetime(asked.stop).isoformat()
        wanted, subject = replace(wanted, scope=self._scope), wanted.id or "*"
        if wanted.id:
            await self.require(wanted.id)
            filters.setdefault("user", (await self._loom.conversation(wanted.id)).user)
        await self._loom.accounts.acting_as(self._actor).record("conversation.export", subject, **filters)

        async def batches() -> AsyncIterator[Exported]:
            place = (0, 0)
            while True:
                batch, place = await self._loom.database.read(_turns_after, wanted, place)
                if not batch:
                    return
                if asked:
                    batch = [pair for pair in batch if round(pair[1].created_at.timestamp() * 1000) in asked]
                if batch:
                    yield batch

        return batches()


def _turns_after(
    db: Connection, wanted: ConversationFilter, place: tuple[int, int]
) -> tuple[Exported, tuple[int, int]]:
    """A place is the row id of a conversation, and how many of its turns have been read."""
    batch: Exported = []
    for row in conversations.starting_at(db, wanted, place[0], TURNS_A_READ):
        done = place[1] if row.id == place[0] else 0
        last = min(row.turn_count, done + TURNS_A_READ - len(batch))
        described = conversations.describe(row)
        batch += ((described, turn) for turn in turns.load(db, row, done + 1, last))
        place = (row.id, last)
        if len(batch) == TURNS_A_READ:
            break
    return batch, place
