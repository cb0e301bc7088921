"""The Responses API. A request is put into the form of a chat completion, and served as one."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel
from starlette.types import ASGIApp

from lingbase.errors import Refusal
from lingloom.engine.turns import commands
from lingloom.engine.turns.questions import is_question_or_answer
from lingloom.errors import Conflict, TurnFailed
from lingloom.loom import Loom
from lingloom.records import Caller, Status, Turn
from lingloom.steps import CLIENT, ClientCallStep, PersonStep, ToolStep
from lingloom.web.api.openai import wire
from lingloom.web.api.openai.completions import as_tool_call
from lingloom.web.api.openai.reading import read_fields, validated
from lingloom.web.api.openai.response_events import ResponseEvents
from lingloom.web.api.openai.serving import serve
from lingloom.web.api.openai.turns import own_turn
from lingloom.web.auth import key_caller, open_loom

_SHARED = ("model", "stream", "user", "metadata")


class _Text(BaseModel):
    format: dict[str, Any] | None = None


class _Body(BaseModel):
    input: str | list[dict[str, Any]]
    instructions: str | None = None
    previous_response_id: str | None = None
    max_output_tokens: Any = None
    text: _Text | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None


async def create_response(request: Request) -> ASGIApp:
    caller, loom = await key_caller(request), await open_loom(request)
    fields = read_fields(await request.body())
    body = validated(_Body, fields)
    messages = [{"role": "system", "content": body.instructions}] if body.instructions else []
    if body.previous_response_id:
        messages += await _messages_up_to(
            loom, caller, await _turn_at_response(loom, caller, body.previous_response_id)
        )
    items = [{"role": "user", "content": body.input}] if isinstance(body.input, str) else body.input
    messages += (_as_message(item, n) for n, item in enumerate(items) if item.get("type") != "reasoning")
    form, choice = body.text and body.text.format, body.tool_choice
    chat = {name: fields[name] for name in _SHARED if name in fields} | {
        "messages": messages,
        "max_tokens": body.max_output_tokens,
        "response_format": form
        and {"type": form.get("type"), "json_schema": form if "schema" in form else None},
        "tools": [_as_tool(tool) for tool in body.tools or ()],
        "tool_choice": _as_tool(choice) if isinstance(choice, dict) else choice,
    }
    echoed = {"instructions": body.instructions, "previous_response_id": body.previous_response_id}
    echoed |= {
        name: fields[name] for name in ("metadata", "text", "tools", "tool_choice") if fields.get(name)
    }
    return await serve(request, caller, chat, lambda turn, _: ResponseEvents(turn, echoed))


async def get_response(request: Request) -> Response:
    caller, loom = await key_caller(request), await open_loom(request)
    turn = await _turn_at_response(loom, caller, request.path_params["response"])
    return wire.json_response(ResponseEvents(turn, {}).whole(turn, turn.text + wire.notice(turn)))


async def _turn_at_response(loom: Loom, caller: Caller, given: str) -> Turn:
    """The turn as it stood at this response. With a client's results it may have gone on since."""
    turn = await own_turn(loom, caller, given)
    named = re.fullmatch(r"resp_[0-9]+_([0-9]{1,9})", given)
    results = wire.client_results(turn)
    if not (named and (later := [step.position for step in results if step.position > int(named[1])])):
        return turn
    steps = tuple(step for step in turn.steps if step.position < later[0])
    return replace(turn, status=Status.WAITING, steps=steps, text="", limit=None, error=None, citations=())


def _as_tool(tool: dict[str, Any]) -> dict[str, Any]:
    return {"type": tool.get("type"), "function": tool}


def _as_message(item: dict[str, Any], index: int) -> dict[str, Any]:
    match item.get("type", "message"):
        case "message":
            return {"role": item.get("role"), "content": _as_content(item.get("content"))}
        case "function_call":
            return {"role": "assistant", "tool_calls": [{"id": item.get("call_id"), "function": item}]}
        case "function_call_output":
            output = _as_content(item.get("output"))
            return {"role": "tool", "tool_call_id": item.get("call_id"), "content": output}
    where = f"input[{index}]"
    message = (
        f"{where} is of type {str(item['type'])[:100]!r}. Send messages, function calls and their output."
    )
    raise Refusal("unsupported_message", message, param=where)


def _as_content(content: Any) -> Any:
    return list(map(_as_part, content)) if isinstance(content, list) else content


def _as_part(part: Any) -> Any:
    match part:
        case {"type": "input_text" | "output_text"}:
            return {**part, "type": "text"}
        case {"type": "input_image"}:
            return {**part, "type": "image_url"}
        case {"type": "input_file"}:
            return {"type": "file", "file": part}
    return part


async def _messages_up_to(loom: Loom, caller: Caller, turn: Turn) -> list[dict[str, Any]]:
    """The messages up to the end of a response. Any response can be continued, any number of times."""
    if turn.status is Status.FAILED:
        raise Conflict("turn_failed", f"The previous response failed: {TurnFailed(turn).message}")
    if turn.status.is_active or turn.approvals:
        raise Conflict("turn_open", f"The previous response has not ended. {wire.notice(turn)}".strip())
    place = (turn.conversation, turn.turn)
    history = (await loom.database.read(commands.as_it_ran, *place, caller)).history
    content: list[dict[str, Any]] = [{"type": "text", "text": turn.input}]
    for index in range(len(turn.attachments)):
        name, data, _ = await loom.attachment(*place, index, caller=caller)
        content.append(
            {"type": "file", "file": {"filename": name, "file_data": base64.b64encode(data).decode()}}
        )
    sides = (side for each in history for side in (("user", each.message), ("assistant", each.answer)))
    messages = [{"role": role, "content": text} for role, text in sides]
    return [*messages, {"role": "user", "content": content}, *_messages_of(turn)]


def _messages_of(turn: Turn) -> Iterator[dict[str, Any]]:
    ids = {}
    for step in turn.steps:
        if isinstance(step, ClientCallStep):
            ids[step.key] = wire.call_id(turn, step)
            yield {"role": "assistant", "tool_calls": [as_tool_call(turn, step)]}
        elif isinstance(step, ToolStep) and step.toolset == CLIENT:
            yield {"role": "tool", "tool_call_id": ids[step.key], "content": step.text}
        elif is_question_or_answer(step):
            yield {"role": "user" if isinstance(step, PersonStep) else "assistant", "content": step.text}
    if not turn.status.is_open:
        yield {"role": "assistant", "content": turn.text}
