"""Checking what a model wrote against a schema: a tool's arguments, or a typed answer."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import SchemaError as UnsoundSchema
from jsonschema.exceptions import best_match
from pydantic_core import SchemaError, SchemaValidator, core_schema, from_json, to_json
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from lingbase.phrases import Phrase
from lingloom.specs import ToolSpec
from lingloom.tools.schemas import MAX_SCHEMA_CHARS

MAX_FAULTS = 10
MAX_FAULT_CHARS = 300


def check(tool: ToolSpec, arguments: dict[str, Any]) -> str | None:
    try:
        faults = find_faults(tool.parameters, arguments)
    except Exception:  # the schema itself is unsound, which is no fault of the model's: the tool judges
        return None
    names = tool.parameters.get("properties")
    takes = ", ".join(names) if isinstance(names, dict) and names else "nothing"
    return faults and f"{faults} {tool.name} takes: {takes}."


def find_faults(schema: Mapping[str, Any], value: object) -> str | None:
    try:
        faults = list(islice(_validator(to_json(schema)).iter_errors(value), MAX_FAULTS))
    except RecursionError:
        return Phrase("It is nested too deeply.")
    return " ".join(_describe(best_match([fault]) or fault) for fault in faults) or None


def schema_fault(schema: Mapping[str, Any]) -> str | None:
    """Why answers could not be checked against this schema."""
    try:
        if len(to_json(schema)) > MAX_SCHEMA_CHARS:
            return Phrase("It is over the limit of {:,} characters.", MAX_SCHEMA_CHARS)
        Draft202012Validator.check_schema(schema)
        parts = list(_subschemas(schema))
        if any("patternProperties" in part for part in parts):  # `re` matches these, and can take hours
            return Phrase("patternProperties is not supported. Use propertyNames with a pattern.")
        if any("$id" in part for part in parts[1:]):  # it would change where a $ref leads
            return Phrase("$id is supported only at the top.")
        if (ref := next(_broken_refs(parts), None)) is not None:
            return Phrase(
                "The $ref {!r} leads to no schema within this one. Put its target under $defs.", ref[:100]
            )
    except UnsoundSchema as fault:
        return Phrase("It is not a JSON schema: {}", _describe(fault))
    except (RecursionError, ValueError):
        return Phrase("It is nested too deeply, or holds what is not JSON.")
    return None


def _broken_refs(parts: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """`parts` begin with the whole schema. A target that is none of them has not been checked."""
    root = Registry().resolver_with_root(DRAFT202012.create_resource(parts[0]))
    sound = set(map(id, (*parts, True, False)))
    for ref in (part[key] for part in parts for key in ("$ref", "$dynamicRef") if key in part):
        try:
            if id(root.lookup(ref).contents) not in sound:
                yield ref
        except (Unresolvable, TypeError):
            yield ref


def _subschemas(schema: Any) -> Iterator[Any]:
    if isinstance(schema, Mapping):
        yield schema
        for part in DRAFT202012.subresources_of(schema):
            yield from _subschemas(part)


def _describe(fault: ValidationError | UnsoundSchema) -> str:
    value = repr(fault.instance)
    message = fault.message.replace(value, f"{value[:60]}…") if len(value) > 60 else fault.message
    place = ".".join(map(str, fault.absolute_path))
    return f"{place}: {message}".removeprefix(": ")[:MAX_FAULT_CHARS] + "."


def _pattern(_: object, pattern: str, value: object, __: object) -> Iterator[ValidationError]:
    if isinstance(value, str) and (compiled := matcher(pattern)) and not compiled.isinstance_python(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(maxsize=1024)
def matcher(pattern: str) -> SchemaValidator | None:
    """Pydantic's engine takes linear time, where `re` could stall the server. It has no look-around."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return None


_Validator = validators.extend(Draft202012Validator, {"pattern": _pattern})  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1024)
def _validator(schema: bytes) -> Any:
    parsed = from_json(schema)
    for part in _subschemas(parsed):
        part.pop("$schema", None)  # or jsonschema would go back to its own validator there, and so to `re`
    # Without a registry of our own, jsonschema would download a `$ref` that is an address.
    return _Validator(parsed, registry=Registry())
