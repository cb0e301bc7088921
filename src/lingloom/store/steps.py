"""Recording and loading steps."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

from sqlalchemy import JSON, Connection, Integer, Text, bindparam, cast, column, exists, func, select

from lingloom.steps import ApprovalStep, ClientCallStep, RequestStep, Step, StepRow
from lingloom.store.schema.accounts import users
from lingloom.store.schema.catalog import revisions
from lingloom.store.schema.log import IS_OPEN, conversations, steps, turns
from lingloom.store.sql import Prepared, binds
from lingloom.store.writer import Batched
from lingloom.text import to_json


class Fence(NamedTuple):
    """The right to write to a turn. It ends when the turn's epoch moves on."""

    turn_id: int
    epoch: int


class Entries(NamedTuple):
    """Steps to record together, with the conversation's memory if they changed it."""

    steps: Sequence[Step]
    memory: Mapping[str, Any] | None = None


HOLDS_FENCE = (turns.c.id == bindparam("turn_id"), turns.c.epoch == bindparam("held_epoch"))
HAS_CLIENT_CALL = exists().where(steps.c.turn_id == turns.c.id, steps.c.kind == ClientCallStep.kind)

_COLUMNS = list(steps.c.keys())
_PARAMETERS = ("turn_id", "held_epoch", *StepRow._fields)
_INSERT = Prepared(
    steps.insert().from_select(
        _COLUMNS,
        select(*binds(steps, *_COLUMNS).values())
        .select_from(turns)
        .where(turns.c.id == binds(steps, "turn_id")["turn_id"], HOLDS_FENCE[1])
        .with_for_update(read=True),
    )
)
_given = (
    func.json_to_recordset(cast(bindparam("rows", type_=Text), JSON))
    .table_valued(column("held_epoch", Integer), *(column(c.name, c.type) for c in steps.c))
    .render_derived(with_types=True)
)
_fenced = (
    select(_given)
    .join(turns, (turns.c.id == _given.c.turn_id) & (turns.c.epoch == _given.c.held_epoch))
    .with_for_update(read=True, of=turns)
    .cte("fenced")
)
# Under a fence that holds, a step can conflict only with itself, from a try whose reply was lost.
_new = select(*(_fenced.c[name] for name in _COLUMNS)).suffix_with("ON CONFLICT DO NOTHING")
_INSERT_MANY = Prepared(
    select(_fenced.c.turn_id, _fenced.c.held_epoch).add_cte(
        steps.insert().from_select(_COLUMNS, _new).cte("inserted")
    )
)
_HAS_TURN = conversations.c.id == select(turns.c.conversation_id).where(HOLDS_FENCE[0]).scalar_subquery()
_LOCK_CONVERSATION = Prepared(select(conversations.c.id).where(_HAS_TURN).with_for_update(key_share=True))
_REMEMBER = Prepared(conversations.update().where(_HAS_TURN).values(binds(conversations, "memory")))
_HOLDS = Prepared(select(turns.c.id).where(*HOLDS_FENCE))
_SELECT = Prepared(
    select(*steps.c[StepRow._fields]).filter_by(turn_id=bindparam("turn_id")).order_by(steps.c.position)
)
_COUNT = Prepared(select(func.count().label("steps")).where(steps.c.turn_id == bindparam("turn_id")))
_TURN_COLUMNS = (turns.c.id, turns.c.number, conversations.c.name, revisions.c.team, users.c.name)
_OF_APPROVALS = Prepared(
    select(*_TURN_COLUMNS, *steps.c[StepRow._fields])
    .select_from(turns.join(steps).join(conversations).join(users).join(revisions))
    .where(IS_OPEN, (steps.c.kind == RequestStep.kind) | (steps.c.kind == ApprovalStep.kind))
    .order_by(turns.c.conversation_id, turns.c.number, steps.c.position)
)


@Batched
def record(db: Connection, items: Sequence[tuple[Fence, Entries]]) -> list[bool]:
    """Store the entries of each turn, unless its writer has lost that turn."""
    remembering = [(fence, entries.memory) for fence, entries in items if entries.memory is not None]
    for fence, _ in remembering:  # a conversation is always locked before its turn
        _LOCK_CONVERSATION.first(db, turn_id=fence.turn_id)
    held = _insert(db, [(fence, step) for fence, entries in items for step in entries.steps])
    for fence, memory in remembering:
        if fence in held:
            _REMEMBER.run(db, turn_id=fence.turn_id, memory=to_json(memory))
    return [fence in held for fence, _ in items]


record_only_steps = replace(record, is_repeatable=True)
"""For entries without a memory."""


def add(db: Connection, fence: Fence, step: Step) -> bool:
    return bool(_INSERT.run(db, **_values(fence, step)).rowcount)


def holds(db: Connection, fence: Fence) -> bool:
    return _HOLDS.first(db, turn_id=fence.turn_id, held_epoch=fence.epoch) is not None


def load(db: Connection, turn_id: int) -> list[Step]:
    return [Step.from_row(row) for row in _SELECT.run(db, turn_id=turn_id)]


def count(db: Connection, turn_id: int) -> int:
    return int(_COUNT.first(db, turn_id=turn_id).steps)


def of_approvals(db: Connection) -> list[tuple[tuple[int, int, str, str, str], Step]]:
    """The requests and answers of open turns, each after its turn's `_TURN_COLUMNS`."""
    split = len(_TURN_COLUMNS)
    return [(row[:split], Step.from_row(row[split:])) for row in _OF_APPROVALS.run(db)]


def waiting_for_clients(db: Connection, since_ms: int) -> list[tuple[str, int]]:
    """The conversation and number of each turn that called a client's tool, and has waited since then."""
    found = select(conversations.c.name, turns.c.number).join(turns).order_by(conversations.c.name)
    is_due = (IS_OPEN, turns.c.status == "waiting", turns.c.ended_ms < since_ms, HAS_CLIENT_CALL)
    return [(name, number) for name, number in db.execute(found.where(*is_due))]


def _insert(db: Connection, new: Sequence[tuple[Fence, Step]]) -> set[tuple[int, int]]:
    """Return the fences that held. On PostgreSQL all the steps share one round trip."""
    if not new:
        return set()
    if db.dialect.name != "postgresql":
        added = _INSERT.run_many(db, starmap(_values, new)).rowcount
        return {fence for fence, _ in new if added == len(new) or holds(db, fence)}
    # Not escaped: a database made without a locale (SQL_ASCII) cannot read the escapes of other scripts.
    rows = json.dumps([_values(fence, step) for fence, step in new], ensure_ascii=False)
    return set(_INSERT_MANY.run(db, rows=rows))


def _values(fence: Fence, step: Step) -> dict[str, Any]:
    return dict(zip(_PARAMETERS, fence + step.to_row(), strict=True))
