"""Measures and repairs of plain text."""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

from lingbase.phrases import unless_changed

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""Fillers and variation selectors, which count as printable and show as nothing."""

to_json: Callable[[Any], str] = json.JSONEncoder(separators=(",", ":")).encode


def storable(text: str) -> str:
    """Replace what a database cannot hold: NUL and lone surrogates."""
    if text.isascii() and "\x00" not in text:
        return text
    return unless_changed(text, _UNSTORABLE.sub("\ufffd", text))


def parse_json(text: str) -> Any:
    """Raises `ValueError` also for what Python's own parser lets through, such as NaN."""
    value = from_json(text, allow_inf_nan=False)
    json.dumps(value, allow_nan=False)  # a number such as 1e999 parses as infinity
    return value


def exact_json(value: object, indent: int | None = None) -> str:
    """JSON for a person who must know exactly what it holds. Invisible characters are spelled as escapes."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    text = "".join([c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text])
    return _BLANK.sub(lambda blank: json.dumps(blank[0])[1:-1], text)


def estimate_tokens(text: str) -> int:
    """About four ASCII characters a token, and a token for each other character."""
    if text.isascii():
        return (len(text) + 3) // 4
    plain = len(text.encode("ascii", "ignore"))
    return (plain + 3) // 4 + len(text) - plain
