"""Recording and loading steps."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from lingloom.records import Step, StepKey, Usage
from lingloom.store.schema.log import conversations, steps, turns
from lingloom.store.sql import Prepared, binds, to_json


class Fence(NamedTuple):
    """The right to write to a turn. It ends when the turn's epoch moves on."""

    turn_id: int
    epoch: int


class Entry(NamedTuple):
    """A step to record, with the conversation's memory if the step changed it."""

    position: int
    step: Step
    memory: Mapping[str, Any] | None = None
    ends_act: bool = False


HOLDS_FENCE = (turns.c.id == bindparam("turn_id"), turns.c.epoch == bindparam("held_epoch"))

_COLUMNS = list(steps.c.keys())
_INSERT = Prepared(
    steps.insert().from_select(
        _COLUMNS,
        select(*binds(steps, *_COLUMNS).values())
        .select_from(turns)
        .where(turns.c.id == binds(steps, "turn_id")["turn_id"], HOLDS_FENCE[1])
        .with_for_update(read=True),
    )
)
_HAS_TURN = conversations.c.id == select(turns.c.conversation_id).where(HOLDS_FENCE[0]).scalar_subquery()
_LOCK_CONVERSATION = Prepared(select(conversations.c.id).where(_HAS_TURN).with_for_update(key_share=True))
_REMEMBER = Prepared(conversations.update().where(_HAS_TURN).values(binds(conversations, "memory")))
_SET_ACTING = Prepared(turns.update().where(*HOLDS_FENCE).values(binds(turns, "acting")))
_SELECT = Prepared(
    select(steps)
    .where(steps.c.turn_id == bindparam("turn_id"), steps.c.position >= bindparam("start"))
    .order_by(steps.c.position)
)


def record(connection: Connection, fence: Fence, entry: Entry) -> bool:
    """Store a step, unless the fence has fallen."""
    step = entry.step
    if entry.memory is not None:
        _LOCK_CONVERSATION.first(connection, turn_id=fence.turn_id)  # before the turn, as everyone does
    inserted = _INSERT.run(
        connection,
        turn_id=fence.turn_id,
        held_epoch=fence.epoch,
        position=entry.position,
        round=step.key.round,
        node=step.key.node,
        attempt=step.key.attempt,
        kind=step.kind,
        input_tokens=step.usage.input_tokens,
        output_tokens=step.usage.output_tokens,
        cost=step.cost,
        started_ms=step.started_ms,
        duration_ms=step.duration_ms,
        elapsed_ms=step.elapsed_ms,
        data=to_json(step.data) if step.data else None,
        text=step.text,
        reasoning=step.reasoning,
    ).rowcount
    if inserted and entry.memory is not None:
        _REMEMBER.run(connection, turn_id=fence.turn_id, memory=to_json(entry.memory))
    if inserted and entry.ends_act:
        set_acting(connection, fence, None)
    return bool(inserted)


def set_acting(connection: Connection, fence: Fence, node: str | None) -> bool:
    return bool(
        _SET_ACTING.run(connection, turn_id=fence.turn_id, held_epoch=fence.epoch, acting=node).rowcount
    )


def load(connection: Connection, turn_id: int, start: int = 0) -> dict[int, Step]:
    """A turn's steps by position, in stored order."""
    return {
        row.position: Step(
            StepKey(row.round, row.node, row.attempt),
            row.kind,
            row.text,
            json.loads(row.data) if row.data else {},
            row.reasoning,
            Usage(row.input_tokens, row.output_tokens),
            row.cost,
            row.started_ms,
            row.duration_ms,
            row.elapsed_ms,
        )
        for row in _SELECT.rows(connection, turn_id=turn_id, start=start)
    }
