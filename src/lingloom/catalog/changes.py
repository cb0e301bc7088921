"""The difference between two revisions, for people to read."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain
from typing import Any, Literal

from lingloom.specs import Blueprint, Spec

CONTEXT_LINES = 2
MAX_MATCHED_LINES = 2000
"""Matching takes quadratic time, so a longer text is shown as replaced whole."""

_NOT_AUDITED = {"instructions", "description", "extra_body", "headers", "command", "env"}
"""The audit trail says only that these changed: they are long, or may hold a secret."""


@dataclass(frozen=True, slots=True)
class Line:
    sign: Literal["+", "-", " "]
    text: str


@dataclass(frozen=True, slots=True)
class Change:
    part: Literal["team", "node", "edges", "agent", "tool"]
    name: str
    """The node's id, the agent's name, or `toolset.tool`."""
    field: str
    """Empty when a whole node, agent or tool comes or goes."""
    lines: list[Line]


def for_audit(old: Spec | None, new: Spec) -> dict[str, Any]:
    """Each setting that changed, with its old and new value. Nothing for a new thing."""
    if old is None:
        return {}
    was, now = old.model_dump(mode="json"), new.model_dump(mode="json")
    return {
        key: "changed" if key in _NOT_AUDITED else {"from": _audited(was[key]), "to": _audited(now[key])}
        for key in now
        if was[key] != now[key]
    }


def _audited(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _audited(item) for key, item in value.items() if key not in _NOT_AUDITED}
    return list(map(_audited, value)) if isinstance(value, list) else value


def between(old: Blueprint | None, new: Blueprint) -> list[Change]:
    """Where nodes stand on the canvas is left out, since it changes no answer."""
    before, after = _parts(old) if old else {}, _parts(new)
    changes = []
    for part, name in {**after, **before}:
        was, now = before.get((part, name)), after.get((part, name))
        if was is None or now is None:
            compared = {"": (_whole(was or {}), _whole(now or {}))}
        else:
            compared = {key: (_lines(was.get(key)), _lines(now.get(key))) for key in {**now, **was}}
        for field, (old_lines, new_lines) in compared.items():
            if old_lines != new_lines:
                changes.append(Change(part, name, field, list(_compare(old_lines, new_lines))))
    if old and (order := _order(old, new)) != (new_order := _order(new, old)):
        changes.append(Change("team", "", "nodes", list(_compare(order, new_order))))
    return changes


def _order(blueprint: Blueprint, other: Blueprint) -> list[str]:
    """The order of the nodes that both have. It decides an auction's ties and a supervisor's fallback."""
    shared = {node.id for node in other.team.nodes}
    return [node.id for node in blueprint.team.nodes if node.id in shared]


def _parts(blueprint: Blueprint) -> dict[tuple[Any, str], dict[str, Any]]:
    team = blueprint.team
    parts = {("team", ""): team.model_dump(mode="json", exclude={"nodes", "edges"}, exclude_defaults=True)}
    for node in team.nodes:
        config = {f"config.{key}": value for key, value in node.config.items()}
        parts["node", node.id] = {"role": node.role, "agent": node.agent, **config}
    parts["edges", ""] = {"": "\n".join(sorted(" → ".join(edge) for edge in team.edges or ()))}
    parts |= {("agent", name): agent.stored() for name, agent in blueprint.agents.items()}
    for tool in chain.from_iterable(blueprint.tools.values()):
        details = tool.model_dump(exclude={"name", "toolset", "reads", "is_allowed"}, exclude_defaults=True)
        parts["tool", f"{tool.toolset}.{tool.name}"] = {"effect": tool.effect, **details}
    return parts


def _whole(fields: dict[str, Any]) -> list[str]:
    texts = ((key, "\n".join(_lines(value))) for key, value in fields.items())
    return [line for key, text in texts for line in (f"{key}: {text}" if key else text).splitlines()]


def _lines(value: Any) -> list[str]:
    if value is None:
        return []
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).splitlines()


def _compare(old: list[str], new: list[str]) -> Iterator[Line]:
    groups: list[Any] = [[("replace", 0, len(old), 0, len(new))]]
    if len(old) + len(new) <= MAX_MATCHED_LINES:
        groups = list(SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES))
    for index, group in enumerate(groups):
        if index:
            yield Line(" ", "…")
        for tag, old_start, old_end, new_start, new_end in group:
            yield from (Line(" " if tag == "equal" else "-", text) for text in old[old_start:old_end])
            if tag != "equal":
                yield from (Line("+", text) for text in new[new_start:new_end])
