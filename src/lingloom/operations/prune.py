"""Deleting old conversations and test runs, a few at a time so that turns go on meanwhile."""

from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, exists, func, select

from lingloom.evals import runs
from lingloom.loom import Loom
from lingloom.records import HIDDEN_SOURCES, Status
from lingloom.store.client_history import delete_conversations
from lingloom.store.schema.log import IS_OPEN, conversations, turns
from lingloom.times import now_ms, to_datetime

_TURNS_AT_ONCE = 200


class Pruned(NamedTuple):
    conversations: int = 0
    turns: int = 0


async def prune_conversations(
    loom: Loom, older_than: timedelta, *, hidden_only: bool = False, dry_run: bool = False
) -> Pruned:
    """A conversation with a queued or running turn stays, however old. One that waits for a person goes."""
    cutoff_ms = now_ms() - int(older_than.total_seconds() * 1000)
    is_busy = exists().where(
        turns.c.conversation_id == conversations.c.id, IS_OPEN, turns.c.status != Status.WAITING.value
    )
    old = select(*conversations.c["id", "turn_count"]).where(conversations.c.updated_ms < cutoff_ms, ~is_busy)
    if hidden_only:
        old = old.where(conversations.c.source.in_(HIDDEN_SOURCES))
    if dry_run:
        return await loom.database.read(_count, old)
    await loom.database.write(runs.drop_before, cutoff_ms)
    total, after = Pruned(), 0
    while batch := await loom.database.write(_delete_some, old.where(conversations.c.id > after)):
        total = Pruned(total.conversations + len(batch), total.turns + sum(batch.values()))
        after = max(batch)
    if total.conversations:
        subject = f"before {to_datetime(max(0, cutoff_ms)).isoformat(timespec='seconds')}"
        await loom.accounts.record("conversation.prune", subject, **total._asdict())
    return total


def _count(db: Connection, old: Select[Any]) -> Pruned:
    found = old.subquery()
    count, turn_count = db.execute(select(func.count(), func.sum(found.c.turn_count))).one()
    return Pruned(count, turn_count or 0)


def _delete_some(db: Connection, old: Select[Any]) -> dict[int, int]:
    """Return the number of turns of each conversation that went, by its id."""
    next_ones = old.order_by(conversations.c.id).limit(_TURNS_AT_ONCE).with_for_update(skip_locked=True)
    batch, room = {}, _TURNS_AT_ONCE
    for row in db.execute(next_ones).all():
        if room > 0:
            batch[row.id] = row.turn_count
            room -= row.turn_count
    if batch:
        delete_conversations(db, list(batch))
    return batch
