"""Reading a client's messages: what it says now, and what came before."""

import base64
import binascii
import mimetypes
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from lingbase.errors import Refusal
from lingbase.limits import check_text_length
from lingloom.engine.turns.uploads import MAX_ATTACHMENTS
from lingloom.messages import Attachment

NO_MESSAGE = "[The conversation begins.]"
"""Stands before an assistant's greeting, since services expect the user to speak first."""

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}
_DATA_URL = re.compile(r"data:([\w.+/-]*)[^,]{0,200};base64,")


class _Message(NamedTuple):
    role: str
    text: str
    files: list[Attachment]
    calls: dict[str, str]
    """The name and arguments of each, by its id."""
    call_id: str


class Transcript(NamedTuple):
    system: str
    history: list[tuple[str, str]]
    text: str
    """The message to answer, with the results of any tools that the client ran for it."""
    attachments: list[Attachment]
    results: dict[str, str]
    """The tool results that the messages end with, by the id of their call."""


def read_transcript(given: Sequence[Any], *, last_only: bool) -> Transcript:
    first = max(0, len(given) - 1 - _results_at_end(given)) if last_only else 0
    messages = [_message(message, index) for index, message in enumerate(given[first:], first)]
    system = "\n\n".join(message.text for message in messages if message.role == "system" and message.text)
    check_text_length(system, "system message")
    spoken = [message for message in messages if message.role != "system"]
    if not spoken or spoken[-1].role == "assistant":
        raise invalid("messages", "must end with a message from the user, or with the results of tools.")
    # Empty messages go, and neighbours of one role become one, so that the two sides alternate.
    *earlier, last = _as_two_sides(spoken)
    kept = [message for message in earlier if message[1].strip()] + [last]
    runs = groupby(kept, lambda message: message[0])
    texts = [NO_MESSAGE] * (kept[0][0] != "user") + ["\n\n".join(text for _, text in run) for _, run in runs]
    results = takewhile(lambda message: message.role == "tool", reversed(spoken))
    history = list(zip(texts[:-1:2], texts[1::2], strict=True))
    return Transcript(system, history, texts[-1], _attachments(spoken), {m.call_id: m.text for m in results})


def invalid(param: str, complaint: str) -> Refusal:
    return Refusal("invalid_request", f"`{param}` {complaint}", param=param)


def _results_at_end(given: Sequence[Any]) -> int:
    return len(list(takewhile(lambda m: isinstance(m, dict) and m.get("role") == "tool", reversed(given))))


def _as_two_sides(spoken: Sequence[_Message]) -> Iterator[tuple[str, str]]:
    """A tool's result becomes a note on the request that it was called for."""
    calls: dict[str, str] = {}
    previous = ""
    for role, text, files, called, call_id in spoken:
        calls |= called
        if role == "tool":
            yield "user", f"## Result of the tool call {calls.get(call_id, call_id)}\n{text}"
        elif not called:
            if (previous, role) == ("tool", "user"):
                yield "assistant", "[Answered with those calls.]"
            yield role, text if text.strip() else ", ".join(file.name for file in files)
        previous = role


def _attachments(spoken: Sequence[_Message]) -> list[Attachment]:
    """The files of the message to answer, and as many of the latest before it as there is room for."""
    answered = [
        index for index, message in enumerate(spoken) if message.role == "assistant" and not message.calls
    ]
    start = answered[-1] if answered else 0
    new = [file for message in spoken[start:] for file in message.files]
    old = [file._replace(is_earlier=True) for message in spoken[:start] for file in message.files]
    return old[max(0, len(old) + len(new) - MAX_ATTACHMENTS) :] + new


def _message(message: Any, index: int) -> _Message:
    where = f"messages[{index}]"
    if not isinstance(message, dict) or not isinstance(role := message.get("role"), str):
        raise invalid(where, "must be an object with `role` and `content`.")
    if role == "function" or message.get("function_call"):
        raise Refusal(
            "unsupported_message", f"{where} is in the form of `functions`. Use `tools`.", param=where
        )
    if role not in _ROLES:
        raise invalid(f"{where}.role", f"is {role[:100]!r}. Choose: {', '.join(_ROLES)}.")
    content = message.get("content")
    if isinstance(content, list):
        parts = [_part(part, f"{where}.content[{i}]", role) for i, part in enumerate(content)]
    elif isinstance(content, str) or (content is None and role == "assistant"):
        parts = [content or ""]
    else:
        raise invalid(f"{where}.content", "must be text or a list of parts.")
    text = "\n".join(part for part in parts if isinstance(part, str))
    check_text_length(text, f"content of {where}")
    files = [part for part in parts if isinstance(part, Attachment)]
    call_id = message.get("tool_call_id") if role == "tool" else ""
    if not isinstance(call_id, str):
        raise invalid(f"{where}.tool_call_id", "must name the call that this is the result of.")
    return _Message(_ROLES[role], text, files, _calls(message, where) if role == "assistant" else {}, call_id)


def _calls(message: dict[str, Any], where: str) -> dict[str, str]:
    try:
        return {
            c["id"]: "{name} {arguments}".format_map(c["function"]) for c in message.get("tool_calls") or ()
        }
    except (KeyError, TypeError):
        raise invalid(
            f"{where}.tool_calls", "must each have `id`, and `function` with `name` and `arguments`."
        ) from None


def _part(part: Any, where: str, role: str) -> str | Attachment:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)} if role == "user":
            return Attachment("image.png", _decoded(url, where)[1])  # an image's type is read from its bytes
        case {"type": "file", "file": {"file_data": str(data)} as file} if role == "user":
            media_type, content = _decoded(data, where)
            suffix = mimetypes.guess_extension(media_type) or ""
            return Attachment(str(file.get("filename") or f"file{suffix}"), content)
        case {"type": str(kind)} if kind not in ("text", "refusal"):
            advice = "A team takes text, and a user's images and files with their data in base64"
            raise Refusal(
                "unsupported_content", f"{where} ({kind[:100]!r}) cannot be read. {advice}.", param=where
            )
    raise invalid(where, 'must be like {"type": "text", "text": "Hello"}.')


def _decoded(data: str, where: str) -> tuple[str, bytes]:
    head = _DATA_URL.match(data)
    try:
        return head[1] if head else "", base64.b64decode(
            "".join(data[head.end() if head else 0 :].split()), validate=True
        )
    except (binascii.Error, ValueError):
        message = f"{where} is not base64. Send the data itself, in a data: URL. Addresses are never fetched."
        raise Refusal("unsupported_content", message, param=where) from None
