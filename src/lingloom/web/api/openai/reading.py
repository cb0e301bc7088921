"""Reading a chat request, and refusing what a team cannot do."""

import json
from collections.abc import Callable
from itertools import groupby
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from lingbase.errors import Refusal
from lingbase.limits import check_text_length

MAX_MESSAGES = 25_000
NO_MESSAGE = "[The conversation begins.]"
"""Stands before an assistant's greeting, since services expect the user to speak first."""

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_NO_TOOLS = "A team cannot call your tools"

# What makes a field harmless, and why it is refused otherwise. Null always is harmless.
_UNSUPPORTED: dict[str, tuple[Callable[[Any], bool], str]] = {
    "tools": (lambda tools: tools == [], _NO_TOOLS),
    "functions": (lambda functions: functions == [], _NO_TOOLS),
    "tool_choice": (lambda choice: choice in ("none", "auto"), _NO_TOOLS),
    "function_call": (lambda choice: choice in ("none", "auto"), _NO_TOOLS),
    "n": (lambda count: count == 1, "A team gives one answer"),
    "response_format": (lambda form: form == {"type": "text"}, "A team cannot be held to a format"),
    "stop": (lambda sequences: not sequences, "A team's answer cannot be cut at a stop sequence"),
    "logprobs": (lambda wanted: not wanted, "A team has no token probabilities"),
    "top_logprobs": (lambda count: not count, "A team has no token probabilities"),
    "modalities": (lambda kinds: kinds == ["text"], "A team answers in text"),
    "audio": (lambda _: False, "A team answers in text"),
    "web_search_options": (lambda _: False, "A team cannot search the web"),
}

_Tokens = Annotated[int, Field(ge=1)]


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Body(BaseModel):
    """Other fields, such as `temperature`, are passed over: each agent has its own."""

    model: str
    messages: Annotated[list[Any], Field(min_length=1, max_length=MAX_MESSAGES)]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    max_tokens: _Tokens | None = None
    max_completion_tokens: _Tokens | None = None


class Chat(NamedTuple):
    team: str
    text: str
    system: str
    history: list[tuple[str, str]]
    max_output_tokens: int | None
    is_streamed: bool
    with_usage: bool


def read_chat(raw: bytes, *, last_only: bool) -> Chat:
    body = _body(raw)
    first = len(body.messages) - 1 if last_only else 0
    messages = [_message(message, index) for index, message in enumerate(body.messages[first:], first)]
    system = "\n\n".join(text for role, text in messages if role == "system" and text)
    check_text_length(system, "system message")
    spoken = [(role, text) for role, text in messages if role != "system"]
    if not spoken or spoken[-1][0] != "user":
        raise _invalid("messages", "must end with a message from the user.")
    # Empty messages go, and neighbours of one role become one, so that the two sides alternate.
    kept = [message for message in spoken[:-1] if message[1].strip()] + spoken[-1:]
    runs = groupby(kept, lambda message: message[0])
    texts = [NO_MESSAGE] * (kept[0][0] != "user") + ["\n\n".join(text for _, text in run) for _, run in runs]
    return Chat(
        body.model,
        texts[-1],
        system,
        list(zip(texts[:-1:2], texts[1::2], strict=True)),
        body.max_completion_tokens or body.max_tokens,
        bool(body.stream),
        bool(body.stream_options and body.stream_options.include_usage),
    )


def _body(raw: bytes) -> _Body:
    try:
        fields = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise Refusal("invalid_json", f"The request body is not JSON in UTF-8: {error}.") from None
    if not isinstance(fields, dict):
        raise Refusal("invalid_json", "The request body must be a JSON object with `model` and `messages`.")
    if fields.get("tool_choice") == "none":
        fields.pop("tools", None)
    for name, (is_harmless, reason) in _UNSUPPORTED.items():
        if fields.get(name) is not None and not is_harmless(fields[name]):
            raise Refusal("unsupported_parameter", f"{reason}. Leave out `{name}`.", param=name)
    try:
        return _Body.model_validate(fields)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        raise _invalid(".".join(map(str, problem["loc"])), f"is not valid: {problem['msg']}.") from None


def _message(message: Any, index: int) -> tuple[str, str]:
    where = f"messages[{index}]"
    if not isinstance(message, dict) or not isinstance(role := message.get("role"), str):
        raise _invalid(where, "must be an object with `role` and `content`.")
    if role in ("tool", "function") or message.get("tool_calls") or message.get("function_call"):
        raise Refusal("unsupported_message", f"{_NO_TOOLS}. Leave out {where}.", param=where)
    if role not in _ROLES:
        raise _invalid(f"{where}.role", f"is {role[:100]!r}. Choose: {', '.join(_ROLES)}.")
    content = message.get("content")
    if content is None and role == "assistant":
        content = ""
    elif isinstance(content, list):
        content = "\n".join(_part(part, f"{where}.content[{i}]") for i, part in enumerate(content))
    elif not isinstance(content, str):
        raise _invalid(f"{where}.content", "must be text or a list of text parts.")
    check_text_length(content, f"content of {where}")
    return _ROLES[role], content


def _part(part: Any, where: str) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in ("text", "refusal") and isinstance(text := part.get(kind), str):
        return text
    if isinstance(kind, str) and kind not in ("text", "refusal"):
        message = f"A team reads only text, and {where} is {kind[:100]!r}. Leave it out."
        raise Refusal("unsupported_content", message, param=where)
    raise _invalid(where, 'must be like {"type": "text", "text": "Hello"}.')


def _invalid(param: str, complaint: str) -> Refusal:
    return Refusal("invalid_request", f"`{param}` {complaint}", param=param)
