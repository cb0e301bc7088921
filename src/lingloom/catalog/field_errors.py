"""The rule that a field broke, as a phrase made from one of pydantic's errors."""

from collections.abc import Mapping
from typing import Any

from lingbase.phrases import English, Phrase

_RULES: dict[str, English] = {
    "greater_than": "Must be greater than {}",
    "greater_than_equal": "Must be greater than or equal to {}",
    "less_than": "Must be less than {}",
    "less_than_equal": "Must be less than or equal to {}",
    "literal_error": "Must be {}",
    "enum": "Must be {}",
    "string_pattern_mismatch": "String should match pattern '{}'",
    "string_too_short": "String should have at least {} characters",
    "string_too_long": "String should have at most {} characters",
    "too_short": "{} should have at least {} items, not {}",
    "too_long": "{} should have at most {} items, not {}",
    "string_type": "Must be a valid string",
    "int_type": "Must be a valid integer",
    "int_parsing": "Must be a valid integer, unable to parse string as an integer",
    "int_from_float": "Must be a valid integer, got a number with a fractional part",
    "float_type": "Must be a valid number",
    "float_parsing": "Must be a valid number, unable to parse string as a number",
    "finite_number": "Must be a finite number",
    "bool_type": "Must be a valid boolean",
    "bool_parsing": "Must be a valid boolean, unable to interpret input",
    "dict_type": "Must be a valid dictionary",
    "list_type": "Must be a valid list",
    "tuple_type": "Must be a list",
}
_EMPTY: dict[str, English] = {
    "string_too_short": "String should have at least {} character",
    "too_short": "{} should have at least {} item, not {}",
}
_CONTAINERS: dict[str, English] = {"Tuple": "List", "List": "List", "Dictionary": "Dictionary"}


def broken_rule(error: Mapping[str, Any]) -> str:
    kind, facts = error["type"], error.get("ctx", {})
    if kind == "value_error":
        return str(facts["error"])
    if kind not in _RULES:
        return str(error["msg"]).replace("Input should", "Must")
    template = _EMPTY[kind] if facts.get("min_length") == 1 else _RULES[kind]
    return Phrase(template, *(_shown(name, fact) for name, fact in facts.items()))


def _shown(name: str, fact: Any) -> object:
    if name == "field_type":
        return Phrase(_CONTAINERS.get(fact, fact))
    return int(fact) if isinstance(fact, float) and fact.is_integer() else fact
