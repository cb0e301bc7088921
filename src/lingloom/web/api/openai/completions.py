"""Chat completions."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request
from starlette.types import ASGIApp

from lingloom.records import Turn
from lingloom.steps import ClientCallStep
from lingloom.text import to_json
from lingloom.web.api.openai import wire
from lingloom.web.api.openai.reading import Chat, read_fields
from lingloom.web.api.openai.serving import serve
from lingloom.web.auth import key_caller


async def create_completion(request: Request) -> ASGIApp:
    caller = await key_caller(request)
    return await serve(request, caller, read_fields(await request.body()), Completion)


def as_tool_call(turn: Turn, call: ClientCallStep) -> dict[str, Any]:
    function = {"name": call.tool, "arguments": to_json(call.arguments)}
    return {"id": wire.call_id(turn, call), "type": "function", "function": function}


class Completion:
    """Implements `serving.Format`."""

    def __init__(self, turn: Turn, chat: Chat) -> None:
        self._head = {
            "id": f"{wire.ID_PREFIX}{turn.id}",
            "object": "chat.completion.chunk",
            "created": int(turn.created_at.timestamp()),
            "model": turn.team,
        }
        self._usage = {"usage": None} if chat.with_usage else {}

    def whole(self, turn: Turn, text: str) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": text, "refusal": None}
        if calls := [as_tool_call(turn, call) for call in turn.client_calls]:
            message |= {"content": text or None, "tool_calls": calls}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(turn)}
        reply = {"object": "chat.completion", "choices": [choice], "usage": _usage(turn)}
        return self._head | reply | wire.extensions(turn)

    def opening(self) -> bytes:
        return wire.event(self._chunk({"role": "assistant", "content": ""}))

    def piece(self, text: str) -> bytes:
        return wire.event(self._chunk({"content": text}))

    def ending(self, turn: Turn, text: str) -> bytes:
        calls = [{"index": n, **as_tool_call(turn, call)} for n, call in enumerate(turn.client_calls)]
        chunks = [self._chunk({"tool_calls": calls})] if calls else []
        chunks.append(self._chunk({}, _finish_reason(turn)) | wire.extensions(turn))
        if self._usage:
            chunks.append({**self._head, "choices": [], "usage": _usage(turn)})
        return b"".join(map(wire.event, chunks)) + wire.DONE

    def failure(self, error: Exception) -> bytes:
        return wire.event(wire.error_body(error))

    def _chunk(self, delta: Mapping[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {**self._head, **self._usage, "choices": [choice]}


def _usage(turn: Turn) -> dict[str, Any]:
    return wire.usage_of(turn, "prompt_tokens", "completion_tokens")


def _finish_reason(turn: Turn) -> str:
    return "tool_calls" if turn.client_calls else "length" if wire.is_cut_short(turn) else "stop"
