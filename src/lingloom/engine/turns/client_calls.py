"""Turns that wait for a client to run its own tools. Everything here runs inside one transaction."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingloom.engine.caps import check_cap
from lingloom.engine.demands import Demands
from lingloom.engine.turns.admission import check_standing, exists_for
from lingloom.engine.turns.ownership import end_wait
from lingloom.messages import ToolChoice
from lingloom.records import Caller, Status, Turn
from lingloom.steps import CLIENT, ClientCallStep, ToolStep, next_position
from lingloom.store import conversations, steps, turns
from lingloom.store.rows import ConversationRow
from lingloom.text import storable
from lingloom.times import now_ms

WAIT_MS = 600_000
"""Many clients take a call for the answer, and never send its result."""


class Results(NamedTuple):
    turn_id: int
    texts: Mapping[int, str]
    """By the position of each call."""
    team: str
    system: str | None
    """The digest of the client's system message, if that counts."""
    choice: ToolChoice
    schema: Mapping[str, Any] | None


def deliver(db: Connection, results: Results, caller: Caller, owner: str) -> Turn | None:
    """Queue the turn for `owner`. A repeat joins it, or resumes it if it failed. None if it cannot go on."""
    place = turns.place_of(db, results.turn_id)
    conversation = conversations.lock(db, place.conversation) if place else None
    if not (
        place and conversation and exists_for(caller, conversation) and conversation.team == results.team
    ):
        return None
    check_standing(conversation, caller)
    row = turns.lock(db, conversation.id, place.number)
    turn = turns.load_one(db, conversation, row.number)
    if turn.status is Status.STOPPED or not _is_same_agent(results, conversation, row.options):
        return None
    texts = {position: storable(text) for position, text in results.texts.items()}
    if texts.items() <= _given(turn).items():
        if turn.status is not Status.FAILED or row.number < conversation.turn_count:
            return turn
        return _queued(db, conversation, turn, caller, owner)
    calls = {call.position: call for call in turn.client_calls}
    if not texts.keys() <= calls.keys():
        return None
    if missing := calls.keys() - texts.keys():
        raise Refusal(
            "missing_result", "The call of {} has no result. Send one for each.", calls[min(missing)].tool
        )
    for position, call in enumerate(calls.values(), next_position(turn.steps)):
        result = ToolStep(
            **call.model_dump(include={"key", "tool", "toolset", "arguments", "elapsed_ms"}),
            position=position,
            status="ok",
            text=texts[call.position],
            choice=results.choice,
        )
        steps.add(db, steps.Fence(row.id, row.epoch), result)
    return _queued(db, conversation, turn, caller, owner)


def _is_same_agent(results: Results, conversation: ConversationRow, options: str | None) -> bool:
    """A client that has changed its tools, its instructions or the answer's schema has become another."""
    first = Demands.model_validate_json(options or "{}")
    return (
        {tool.name for tool in first.tools} >= set(results.choice.names)
        and results.system in (None, conversation.client_system or "")
        and results.schema == first.output_schema
    )


def _queued(db: Connection, conversation: ConversationRow, turn: Turn, caller: Caller, owner: str) -> Turn:
    check_cap(db, conversation, caller.key_id)
    turns.reopen(db, turn.id, Status.QUEUED, owner)
    conversations.touch(db, conversation.id)
    return turns.load_one(db, conversation, turn.turn)


def expire(db: Connection) -> None:
    for name, number in steps.waiting_for_clients(db, since_ms=now_ms() - WAIT_MS):
        if conversation := conversations.lock(db, name):
            end_wait(db, conversation, number)


def _given(turn: Turn) -> dict[int, str]:
    positions = {step.key: step.position for step in turn.steps if isinstance(step, ClientCallStep)}
    results = (step for step in turn.steps if isinstance(step, ToolStep) and step.toolset == CLIENT)
    return {positions[step.key]: step.text for step in results if step.key in positions}
