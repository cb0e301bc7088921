"""What the sender of a message demands of its turn. It is stored in the turn's options."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel, ConfigDict, ValidationError

from lingbase.errors import Refusal
from lingloom.messages import Record, ToolChoice
from lingloom.records import Turn
from lingloom.specs import ToolSpec

MAX_METADATA_CHARS = 16_000

Output = type[BaseModel] | Mapping[str, Any]
"""A pydantic model, or a JSON schema."""

_MODELS: WeakValueDictionary[str, type[BaseModel]] = WeakValueDictionary()
"""A model's own validators are not in its schema, so only the process that was given it can apply them."""


class CaseRules(Record):
    """Makes a turn part of a test run."""

    variables: dict[str, str]
    """What instructions see as the date, and perhaps as the user and the group."""
    results: dict[str, str | tuple[str, ...]]
    """By tool: what every call returns, or one result for each call."""
    sample: int
    """Cases that send the same have different numbers, and so do not share replies."""
    is_fresh: bool
    calls_coze: bool


class Demands(Record):
    model_config = ConfigDict(extra="ignore")  # a program may have options of its own

    max_output_tokens: int | None = None
    output_schema: dict[str, Any] | None = None
    output_model: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    """The client's own, which it runs itself."""
    tool_choice: ToolChoice | None = None
    stop_sequences: tuple[str, ...] = ()
    test_case: CaseRules | None = None

    def model_fault(self, text: str) -> str | None:
        try:
            if model := _MODELS.get(self.output_model or ""):
                model.model_validate_json(text)
        except ValidationError as error:
            return " ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:10])
        return None


NO_DEMANDS = Demands.model_construct()


def stored_options(
    options: Mapping[str, Any] | None, output: Output | None, metadata: Mapping[str, Any] | None
) -> dict[str, Any]:
    stored = {**(options or {}), **({} if output is None else _output_options(output))}
    if metadata:
        if len(json.dumps(dict(metadata), ensure_ascii=False)) > MAX_METADATA_CHARS:
            raise Refusal(
                "too_long", "The metadata is over the limit of {:,} characters.", MAX_METADATA_CHARS
            )
        stored["metadata"] = dict(metadata)
    return stored


def with_model(turn: Turn, output: Output | None) -> Turn:
    """The turn, with its typed answer as an instance of the model that was asked for."""
    if turn.is_typed and isinstance(output, type):
        return replace(turn, output=output.model_validate_json(turn.text))
    return turn


def _output_options(output: Output) -> dict[str, Any]:
    from lingloom.tools.arguments import schema_fault  # jsonschema is slow to import

    if isinstance(output, Mapping):
        options: dict[str, Any] = {"output_schema": dict(output)}
    elif isinstance(output, type) and issubclass(output, BaseModel):
        schema = output.model_json_schema()
        identity = json.dumps([output.__module__, output.__qualname__, schema])
        name = hashlib.sha256(identity.encode()).hexdigest()[:16]
        _MODELS[name] = output
        options = {"output_schema": schema, "output_model": name}
    else:
        raise TypeError(f"output must be a pydantic model or a JSON schema, not {output!r}")
    if not options["output_schema"]:
        raise Refusal("invalid_schema", "The answer's schema is empty. Give at least its type.")
    if fault := schema_fault(options["output_schema"]):
        raise Refusal("invalid_schema", "The answer's schema cannot be used. {}", fault)
    return options
