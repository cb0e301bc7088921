"""The teams' tools. A turn outlasts the call that began it, since clients give a tool about a minute."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import anyio

from lingbase.errors import Refusal
from lingloom.calls import describe_wait
from lingloom.mcp.access import Call
from lingloom.mcp.results import Result, page_of, part_of
from lingloom.mcp.tool import Function, Offset, Start, Wait, about
from lingloom.records import ADMIN, Caller, Turn

if TYPE_CHECKING:
    from lingloom.engine.live import LiveTurn
    from lingloom.loom import Loom

# Not the operator, who can read every user's conversations.
_CALLER = Caller(user=ADMIN, is_admin=True)
_WAIT_SECONDS = 50


async def teams(call: Call, offset: Offset = 0) -> Result:
    """List the teams of AI agents that you can ask."""
    summaries = await (await call.access.loom()).catalog.team_summaries()
    found = [
        {name: team[name] for name in ("team", "template", "description")}
        for team in summaries
        if team["revision"] and team["enabled"]
    ]
    return page_of("teams", found[offset:], len(found), offset, len(found[offset:]))


async def ask(
    call: Call,
    team: str,
    text: str,
    conversation: Annotated[str, about("Continue this one. A new id starts one")] = "",
    message_id: Annotated[str, about("With conversation: a repeat joins the first one's turn")] = "",
    wait: Wait = _WAIT_SECONDS,
) -> Result:
    """Put a message to a team, which spends tokens and sees none of your files. If the status is running or
    queued, get the answer later with show. If it is waiting, text is a question: answer it in the same
    conversation. If it is needs_approval, only a person can let it go on. If limit is set, the answer may be
    incomplete."""
    if message_id and not conversation:
        raise Refusal("invalid_arguments", "A message_id holds within its conversation. Give that too.")
    loom = await call.access.loom()
    submit = partial(loom.submit, team, text, caller=_CALLER, source="mcp")
    with anyio.CancelScope(shield=True):  # or a cancelled call could leave a turn that nobody knows of
        live = await submit(conversation=conversation or None, message_id=message_id or None)
    try:
        return await _outcome(loom, live, wait)
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True), suppress(Refusal):
            await loom.stop(live.turn.conversation, live.turn.turn, caller=_CALLER)
        raise


async def show(
    call: Call,
    conversation: str,
    turn: Annotated[int | None, about("Default: the last")] = None,
    wait: Wait = _WAIT_SECONDS,
    start: Start = 0,
) -> Result:
    """Get the answer of a team's turn, or the next part of a long one. An interrupted turn is finished."""
    loom = await call.access.loom()
    number = turn or (await loom.conversation(conversation, caller=_CALLER)).turns
    return await _outcome(loom, await loom.follow(conversation, number, caller=_CALLER), wait, start)


async def stop(call: Call, conversation: str) -> Result:
    """Stop a team's turns in a conversation, so that they spend no more."""
    stopped = await (await call.access.loom()).stop(conversation, caller=_CALLER)
    return {"stopped": [turn.turn for turn in stopped]}


async def _outcome(loom: "Loom", live: "LiveTurn", wait: float, start: int = 0) -> Result:
    from lingloom.catalog.starters import TRIAL_NOTICE

    turn: Turn | None = None
    with anyio.move_on_after(wait):
        turn = await live.result()
    turn = turn or await loom.turn(live.turn.conversation, live.turn.turn, caller=_CALLER)
    fields: Result = {
        "conversation": turn.conversation,
        "turn": turn.turn,
        "status": turn.status.value,
        "limit": turn.limit,
        "usage": turn.usage._asdict(),
        **part_of("text", turn.text, start),
    }
    if approvals := turn.approvals:
        advice = "You cannot answer that. Tell your user, and get the answer later with show."
        return fields | {"status": "needs_approval", "note": f"{describe_wait(approvals)} {advice}"}
    if turn.error:
        raise Refusal(turn.error.code, turn.error.message, **fields)
    return fields | ({"note": TRIAL_NOTICE} if await loom.is_on_trial_model(turn.conversation) else {})


READING: tuple[Function, ...] = (teams,)
WRITING: tuple[Function, ...] = (ask, show, stop)
