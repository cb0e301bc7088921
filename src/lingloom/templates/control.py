"""Finding the control JSON in a model's reply."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from lingloom.text import storable

END = "__end__"

# A reply can be megabytes of braces, so the search is bounded.
_MOST_KEYS = 8
_MOST_BRACES = 32
_FENCE_BEFORE = re.compile(r"```(?:json|lingxi-control)?\s*\Z", re.IGNORECASE)
_FENCE_AFTER = re.compile(r"\s*```")
_CODE_BLOCK = re.compile(r"(?!json\b|lingxi-control)\w", re.IGNORECASE)
_OTHER_FIELD = r"""["']\w+["']\s*:\s*(?:"[^"]{0,2000}+"|'[^']{0,2000}+'|[\w.]+)\s*,\s*"""
_decoder = json.JSONDecoder(strict=False)  # models write raw line breaks inside strings


class Control(NamedTuple):
    fields: dict[str, Any] | None
    """The last object that has a control key."""
    prose: str
    """The reply without any control JSON, whole or cut off."""
    is_broken: bool = False


def split_control(reply: str, keys: tuple[str, ...]) -> Control:
    prose = reply.strip()
    whole, end = _object_at(prose, 0)
    if whole is not None and end == len(prose):
        return Control(whole, "") if any(key in whole for key in keys) else Control(None, prose)
    fields = None
    for _ in range(_MOST_KEYS):
        found = next(_control_objects(prose, keys), None)
        if found is None:
            break
        fields = fields or found[0]
        prose = _without(prose, found[1], found[2])
    if (start := _fragment_start(prose, keys)) is not None:
        return Control(fields, _without(prose, start, len(prose)), is_broken=fields is None)
    return Control(fields, prose)


def match_name(written: object, names: Iterable[str]) -> str | None:
    """The name that a model meant, through Markdown, quotes and letter case."""
    if not isinstance(written, str) or len(written) > 200:
        return None
    bare = written.replace("\\", "").strip(" \t\r\n*`'\"“”.。@")
    known = list(names)
    if bare in known:
        return bare
    return next((name for name in known if name.strip("_").casefold() == bare.strip("_").casefold()), None)


def as_text(value: object) -> str:
    """A control field as text. JSON that the user asked for arrives here as an object."""
    if value is None:
        return ""
    return storable(value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _object_at(text: str, start: int) -> tuple[dict[str, Any] | None, int]:
    if text.startswith("{", start):
        try:
            return _decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            pass
    return None, start


def _control_objects(text: str, keys: tuple[str, ...]) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Objects around a control key with their spans, last first."""
    key_at = len(text)
    for _ in range(_MOST_KEYS):
        start = key_at = max(text.rfind(f'"{key}"', 0, key_at) for key in keys)
        if key_at < 0:
            return
        for _ in range(_MOST_BRACES):
            if (start := text.rfind("{", 0, start)) < 0:
                break
            found, end = _object_at(text, start)
            if found is not None and end > key_at and any(key in found for key in keys):
                yield found, start, end


def _fragment_start(text: str, keys: tuple[str, ...]) -> int | None:
    """Where cut-off or malformed control begins. A code block in another language is part of the answer."""
    pattern = rf"""\{{\s*(?:{_OTHER_FIELD}){{0,{_MOST_KEYS}}}["']?(?:{"|".join(keys)})["']?\s*(?::|\Z)"""
    for fragment in islice(re.finditer(pattern, text), _MOST_BRACES):
        start = fragment.start()
        is_fenced = text.count("```", 0, start) % 2
        if not (is_fenced and _CODE_BLOCK.match(text, text.rfind("```", 0, start) + 3)):
            return start
    return None


def _without(text: str, start: int, end: int) -> str:
    """Cut out a span, with the code fence that held nothing else."""
    opening = _FENCE_BEFORE.search(text, max(0, start - 40), start)
    closing = _FENCE_AFTER.match(text, end)
    if opening and text.count("```", 0, opening.start()) % 2 == 0 and (closing or end == len(text)):
        start, end = opening.start(), closing.end() if closing else end
    return f"{text[:start].rstrip()}\n\n{text[end:].lstrip()}".strip()
