"""A workflow's input node wants a JSON object. The person is asked in words, and answers in words."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypedDict

from lingloom.providers.coze import wire
from lingloom.text import storable

_FORM = "form_schema"
_NAMED = re.compile(r"\s*(?:- )?([^:：=]+?)\s*[:：=]\s*(.+)")
_COMMA = re.compile(r"[,，、;；]")
_BOOLEANS = dict.fromkeys(("yes", "y", "true", "是"), True) | dict.fromkeys(("no", "n", "false", "否"), False)
_HINTS = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "yes or no",
    "array": "a list, with commas",
    "object": "a JSON object",
}
_SYNONYMS = {"float": "number", "list": "array"}


class Field(TypedDict):
    name: str
    type: str
    description: str
    required: bool


def in_message(message: dict[str, Any]) -> list[Field]:
    """The fields, if this message is a form. Its content may be a second message that holds them."""
    if wire.text(message, "content_type") != _FORM:
        inner = wire.parsed(message.get("content")) if _FORM in wire.text(message, "content") else None
        return in_message(inner) if isinstance(inner, dict) else []
    listed = wire.parsed(message.get("content"))
    if isinstance(listed, dict):
        return in_message(listed)
    entries = listed if isinstance(listed, list) else []
    return [
        _field(entry["name"], entry) for entry in entries if isinstance(entry, dict) and entry.get("name")
    ]


def in_interrupt(data: dict[str, Any]) -> list[Field]:
    wanted = wire.part(data, "required_parameters")
    return [_field(name, wire.part(wanted, name)) for name in wanted] or in_message(
        {"content": data.get("data")}
    )


def question(fields: Sequence[Field]) -> str:
    if len(fields) == 1:
        return f"Please enter {_described(fields[0])}."
    return "\n".join(["Please enter these, one on each line:", *(f"- {_described(f)}" for f in fields)])


def missing(fields: Sequence[Field], values: Mapping[str, Any]) -> list[Field]:
    return [field for field in fields if field["required"] and field["name"] not in values]


def filled(fields: Sequence[Field], before: Mapping[str, Any], said: str) -> dict[str, Any]:
    """The values so far. One that does not suit its field is left out, to be asked for again."""
    by_name = {field["name"]: field for field in fields}
    if isinstance(given := wire.parsed(said), dict) and given and given.keys() <= by_name.keys():
        return {**before, **given}
    values = dict(before)
    for name, words in _assigned(fields, missing(fields, before) if before else fields, said.strip()).items():
        with suppress(KeyError, ValueError):
            values[name] = _converted(words.strip(), by_name[name]["type"])
    return values


def _assigned(fields: Sequence[Field], asked: Sequence[Field], said: str) -> dict[str, str]:
    """Lines of `name: value`, or else values in the order in which they were asked for."""
    lines = [line for line in said.splitlines() if line.strip()]
    names = {field["name"].casefold(): field["name"] for field in fields}
    parts = _COMMA.split(said) if len(lines) == 1 else lines
    for pieces in (parts, lines):
        pairs = [found for found in map(_NAMED.fullmatch, pieces) if found and found[1].casefold() in names]
        if pairs and len(pairs) == len(pieces):
            return {names[found[1].casefold()]: found[2] for found in pairs}
    if len(parts) != len(asked):
        parts = lines if len(lines) <= len(asked) else [said]
    return {field["name"]: part for field, part in zip(asked, parts, strict=False)}


def _converted(words: str, kind: str) -> Any:
    match kind:
        case "integer":
            return int(words)
        case "number" if math.isfinite(number := float(words)):
            return number
        case "boolean":
            return _BOOLEANS[words.casefold().rstrip(".。")]
        case "array":
            items = wire.parsed(words)
            return items if isinstance(items, list) else [*map(str.strip, _COMMA.split(words))]
        case "object" if isinstance(value := wire.parsed(words), dict):
            return value
    if not words or kind in _HINTS:
        raise ValueError(words)
    return words


def _field(name: object, entry: dict[str, Any]) -> Field:
    kind = wire.text(entry, "type")
    return Field(
        name=storable(str(name)),
        type=storable(_SYNONYMS.get(kind, kind)),
        description=storable(wire.text(entry, "description")),
        required=bool(entry.get("required")),
    )


def _described(field: Field) -> str:
    notes = (field["description"], _HINTS.get(field["type"]), "" if field["required"] else "optional")
    return f"{field['name']} ({'; '.join(filter(None, notes))})" if any(notes) else field["name"]
