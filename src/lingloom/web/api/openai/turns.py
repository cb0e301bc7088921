"""Following a turn after its completion, rating it, and answering the approvals that it waits for."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, ValidationError

from lingbase.errors import Refusal
from lingloom.errors import NotFound
from lingloom.evals.feedback import Rating, Thumb
from lingloom.loom import Loom
from lingloom.records import Approval, Caller, Turn
from lingloom.store import turns
from lingloom.web.api.openai.wire import ID_PREFIX, json_response
from lingloom.web.auth import key_caller, open_loom

MAX_WAIT_SECONDS = 50
"""Below the minute after which proxies commonly give up on a silent request."""


class _Decision(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str = ""


class _Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    thumb: Thumb
    comment: str | None = None


async def get_turn(request: Request) -> Response:
    turn = await _own_turn(request)
    if (seconds := _wait_seconds(request)) and turn.status.is_open:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await _until_ended_or_waiting(await open_loom(request), turn)
        turn = await _own_turn(request)  # which also checks the key again
    return json_response({"id": f"{ID_PREFIX}{turn.id}", "object": "turn", **turn.to_json()})


async def get_feedback(request: Request) -> Response:
    turn, loom = await _own_turn(request), await open_loom(request)
    return _feedback(turn, (await loom.feedback.of(turn.conversation)).get(turn.turn))


async def give_feedback(request: Request) -> Response:
    turn, loom = await _own_turn(request), await open_loom(request)
    try:
        given = _Feedback.model_validate_json(await request.body())
    except ValidationError:
        message = 'Send a body like {"thumb": "down", "comment": "Wrong year"}. The thumb is up or down.'
        raise Refusal("invalid_request", message) from None
    return _feedback(turn, await loom.feedback.give(turn.conversation, turn.turn, given.thumb, given.comment))


async def withdraw_feedback(request: Request) -> Response:
    turn, loom = await _own_turn(request), await open_loom(request)
    await loom.feedback.withdraw(turn.conversation, turn.turn)
    return _feedback(turn, None)


def _feedback(turn: Turn, rating: Rating | None) -> Response:
    given = rating.to_json() if rating else {"thumb": None, "comment": "", "updated_at": None}
    return json_response({"id": f"{ID_PREFIX}{turn.id}", "object": "feedback", **given})


async def list_approvals(request: Request) -> Response:
    caller, loom = await key_caller(request), await open_loom(request)
    found = await loom.approvals(caller=caller)
    return json_response({"object": "list", "data": [_approval(each, caller) for each in found]})


async def decide(request: Request, *, approved: bool) -> Response:
    """The reply holds nothing of the turn, which may be another user's."""
    caller, loom, given = await key_caller(request), await open_loom(request), request.path_params["approval"]
    try:
        reason = _Decision.model_validate_json(await request.body() or b"{}").reason
    except ValidationError:
        raise Refusal("invalid_request", 'Send no body, or one like {"reason": "Too late"}.') from None
    await loom.decide(given, approved=approved, reason=reason, caller=caller)
    return json_response({"id": given, "object": "approval", "approved": approved})


def _approval(approval: Approval, caller: Caller) -> dict[str, Any]:
    """An approver sees the call, and nothing of another user's conversation."""
    private = {} if approval.user == caller.user else {"conversation": None, "turn": None}
    return {"object": "approval", **approval.to_json(), **private}


async def own_turn(loom: Loom, caller: Caller, given: str) -> Turn:
    """The turn of a completion's or a response's id."""
    digits = re.fullmatch(rf"(?:{ID_PREFIX}|resp_)?([0-9]{{1,18}})(?:_[0-9]+)?", given)
    if digits and (place := await loom.database.read(turns.place_of, int(digits[1]))):
        with suppress(NotFound):  # its own message would name another user's conversation
            return await loom.turn(*place, caller=caller)
    raise NotFound("turn", given, advice="Give the id of one of your completions or responses.")


async def _own_turn(request: Request) -> Turn:
    caller = await key_caller(request)
    return await own_turn(await open_loom(request), caller, request.path_params["turn"])


def _wait_seconds(request: Request) -> float:
    given = request.query_params.get("wait", "0")
    with suppress(ValueError):
        if 0 <= float(given) <= MAX_WAIT_SECONDS:
            return float(given)
    message = f"`wait` is {given[:100]!r}. Give seconds, from 0 to {MAX_WAIT_SECONDS}."
    raise Refusal("invalid_request", message, param="wait")


async def _until_ended_or_waiting(loom: Loom, turn: Turn) -> None:
    """Return once the turn has ended, or is waiting again."""
    if not turn.status.is_active:
        await loom.until_changed(turn)
    with suppress(NotFound):
        await (await loom.follow(turn.conversation, turn.turn)).result()
