"""The shapes of OpenAI's replies and errors."""

import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from lingbase.errors import Refusal
from lingloom.calls import describe_wait
from lingloom.errors import CAP_CODES, NotFound, own_fault
from lingloom.records import Status, Turn
from lingloom.steps import CLIENT, ClientCallStep, ReplyStep, ToolStep
from lingloom.text import to_json
from lingloom.web.errors import BodyTooLarge, headers_of, status_of

log = logging.getLogger("lingloom.api")

ID_PREFIX = "chatcmpl-"
DONE = b"data: [DONE]\n\n"
KEEP_ALIVE = b": keep-alive\n\n"

_CODES = {"team_not_found": "model_not_found"}
_STATUSES = {"method_not_allowed": 405, "internal_error": 500}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Endpoint:
    """One path, whose every failure has OpenAI's shape."""

    def __init__(self, handlers: Mapping[str, Callable[[Request], Awaitable[ASGIApp]]]) -> None:
        self._handlers = handlers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive))
        except ClientDisconnect:
            return
        except Exception as error:
            response = error_response(error)
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> ASGIApp:
        if handler := self._handlers.get(request.method):
            return await handler(request)
        allowed, path = ", ".join(self._handlers), request.scope["path"]
        if not allowed:
            raise NotFound(
                "path", path, advice="Lingloom has /v1/models, /v1/chat/completions and /v1/responses."
            )
        wrong = Refusal("method_not_allowed", f"Use {allowed} for {path[:200]}, not {request.method}.")
        return error_response(wrong, {"Allow": allowed})


def json_response(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(body), status, headers, "application/json")


def error_response(error: Exception, headers: Mapping[str, str] | None = None) -> Response:
    refusal = _as_refusal(error)
    status = _status(refusal)
    # SDKs would repeat a 409, a 429 and any 5xx. A failed turn has had its retries, and a repeat costs.
    may_pass = status in (429, 503) and refusal.code not in CAP_CODES.values()
    advice = {"X-Should-Retry": "true" if may_pass or refusal.code == "conflict" else "false"}
    return json_response(error_body(refusal), status, {**headers_of(refusal), **advice, **(headers or {})})


def error_body(error: Exception) -> dict[str, Any]:
    refusal = _as_refusal(error)
    status = _status(refusal)
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {
        "error": {
            "message": refusal.message,
            "type": "insufficient_quota" if refusal.code in CAP_CODES.values() else kind,
            "param": "model" if refusal.code == "team_not_found" else refusal.details.get("param"),
            "code": _CODES.get(refusal.code, refusal.code),
        }
    }


def event(data: object, name: str = "") -> bytes:
    return (f"event: {name}\n" * bool(name) + f"data: {to_json(data)}\n\n").encode()


def notice(turn: Turn) -> str:
    """What an ordinary client shows after the text, which would otherwise pass for the whole answer."""
    if not (approvals := turn.approvals):
        return ""
    rest = f"A message cannot answer that. The team's answer will be at /v1/turns/{ID_PREFIX}{turn.id}."
    return "\n\n" * bool(turn.text) + f"{describe_wait(approvals)} {rest}"


def extensions(turn: Turn) -> dict[str, Any]:
    """Our own fields. `finish_reason` cannot say that a turn waits, since clients refuse a new value."""
    fields: dict[str, Any] = (
        {"citations": [each.to_json() for each in turn.citations]} if turn.citations else {}
    )
    if turn.status is Status.WAITING and not turn.client_calls:
        approvals = [approval.to_json() for approval in turn.approvals]
        fields["waiting"] = {"for": "approval" if approvals else "answer", "approvals": approvals}
    return fields


def is_cut_short(turn: Turn) -> bool:
    """A typed answer is whole, whatever limit its turn reached."""
    return bool(turn.limit) and not turn.is_typed


def call_id(turn: Turn, call: ClientCallStep) -> str:
    """The id names the turn, so that a request with the result can find it."""
    return f"call_{turn.id}_{call.position}"


def parse_call_id(given: str) -> tuple[int, int] | None:
    found = re.fullmatch(r"call_([0-9]{1,18})_([0-9]{1,9})", given)
    return (int(found[1]), int(found[2])) if found else None


def client_results(turn: Turn) -> list[ToolStep]:
    return [step for step in turn.steps if isinstance(step, ToolStep) and step.toolset == CLIENT]


def last_result_position(turn: Turn) -> int:
    return max((step.position for step in client_results(turn)), default=0)


def usage_of(turn: Turn, input_name: str, output_name: str) -> dict[str, Any]:
    """Clients add up their requests, so what an earlier reply of this turn reported is left out."""
    start = last_result_position(turn)
    steps = [step for step in turn.steps if step.position >= start]
    cached = sum(step.cached_tokens for step in steps if isinstance(step, ReplyStep))
    return {
        input_name: sum(step.usage.input_tokens for step in steps),
        output_name: sum(step.usage.output_tokens for step in steps),
        "total_tokens": sum(step.usage.total for step in steps),
        f"{input_name}_details": {"cached_tokens": cached},
    }


def _status(refusal: Refusal) -> int:
    status = _STATUSES.get(refusal.code) or status_of(refusal)
    return 400 if status == 422 else status


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, BodyTooLarge):
        return error.refusal
    if isinstance(error, Refusal):
        return error
    log.error("request crashed", exc_info=error)
    return own_fault(error)
