"""Keeping a tool's result small enough for an agent's context."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any

Result = dict[str, Any]

MAX_BYTES = 24_000  # in bytes, since a Chinese character costs about as many tokens as three letters
_CONTENT_BYTES = 20_000
_LONGEST_LIST = 200


def encode(value: object) -> bytes:
    # Half of a surrogate pair, which a stored file may hold, would end the SDK's writer.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")


def page_of(name: str, entries: Iterable[Result], total: int, offset: int, length: int) -> Result:
    """As many of a page's `length` entries as fit, and where the next page starts."""
    taken: list[Result] = []
    room = _CONTENT_BYTES
    for entry in entries:
        room -= len(encode(entry))
        if taken and room < 0:
            length = len(taken)
            break
        taken.append(entry)
    remaining = max(0, total - offset - length)
    onward = {"next_offset": offset + length} if remaining else {}
    return {name: taken, "total": total, "remaining": remaining, **onward}


def part_of(name: str, text: str, start: int = 0, size: int = _CONTENT_BYTES) -> Result:
    """As much of a text as fits, and the `start` of its next part."""
    part = text[start : start + size]
    while (length := len(encode(part))) > size:
        part = part[: len(part) * size // length]
    end = start + len(part)
    return {name: part} | ({"next_start": end, "length": len(text)} if end < len(text) else {})


def fitted(result: Result) -> str:
    """The result as JSON. If it is too long, its longest texts and lists are cut, and say so."""
    chars, items = MAX_BYTES, _LONGEST_LIST
    data = encode(result)
    while len(data) > MAX_BYTES:
        data = encode({name: _cut(value, chars, items) for name, value in result.items()} | {"is_cut": True})
        chars, items = chars * 2 // 3, items * 2 // 3
    return data.decode()


def _cut(value: Any, chars: int, items: int) -> Any:
    if isinstance(value, str) and len(value) > chars:
        half = chars // 2  # a brief or a log matters at both ends
        return f"{value[:half]}[{len(value) - 2 * half:,} characters left out]{value[len(value) - half :]}"
    if isinstance(value, list | tuple):
        rest = [f"[{len(value) - items:,} more]"] if len(value) > items else []
        return [*(_cut(item, chars, items) for item in value[:items]), *rest]
    if isinstance(value, dict):
        kept = {key[: max(chars, 80)]: _cut(x, chars, items) for key, x in islice(value.items(), items)}
        return kept | ({"[more]": len(value) - items} if len(value) > items else {})
    return value
