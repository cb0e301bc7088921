"""Reading and writing the TOML team file."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from lingbase.errors import Refusal
from lingbase.files import read_text
from lingbase.names import NAME_PATTERN, NAME_RULE, suggest
from lingloom.records import Issue
from lingloom.specs import AgentSpec, ConnectionSpec, Label, Node, Prices, Spec, TeamSpec

S = TypeVar("S", bound=Spec)

SECTIONS = ("connections", "agents", "teams")
_NESTED: dict[str, type[Spec]] = {"nodes": Node, "prices": Prices}


class ConnectionEntry(ConnectionSpec):
    token_env: str | None = None


class TeamEntry(TeamSpec):
    enabled: bool | None = None
    groups: tuple[Label, ...] | None = None


@dataclass(slots=True)
class TeamFile:
    path: Path
    connections: dict[str, ConnectionEntry] = field(default_factory=dict)
    agents: dict[str, AgentSpec] = field(default_factory=dict)
    teams: dict[str, TeamEntry] = field(default_factory=dict)
    tokens: dict[str, str] = field(default_factory=dict, repr=False)
    issues: list[Issue] = field(default_factory=list)
    unreadable: set[tuple[str, str]] = field(default_factory=set)
    """The section and name of each entry with an issue, so that its users are not blamed too."""


def read(path: Path, variable: Callable[[str], str | None]) -> TeamFile:
    """Read all that can be read, and collect an issue for the rest."""
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Refusal("invalid_toml", f"{path} is not valid TOML: {error}.") from None
    file = TeamFile(path)
    if not document:
        file.issues.append(
            Issue("", "empty", "The file defines nothing. `lingloom export` prints an example.")
        )
    for key in sorted(document.keys() - set(SECTIONS)):
        hint = suggest(key, SECTIONS) or f" Use {', '.join(SECTIONS)}."
        file.issues.append(Issue(key, "unknown_key", f"Unknown key.{hint}"))
    file.connections = dict(_entries(file, document, "connections", ConnectionEntry))
    file.agents = dict(_entries(file, document, "agents", AgentSpec))
    file.teams = dict(_entries(file, document, "teams", TeamEntry))
    for name, entry in file.connections.items():
        if entry.token_env is not None:
            _read_token(file, name, entry.token_env, variable)
    return file


def narrow(entry: Spec, kind: type[S]) -> S:
    """An entry without the keys that only a file has."""
    return kind(**{name: getattr(entry, name) for name in kind.model_fields})


def _entries(
    file: TeamFile, document: dict[str, Any], section: str, kind: type[S]
) -> Iterator[tuple[str, S]]:
    tables = document.get(section, {})
    if not isinstance(tables, dict):
        file.issues.append(Issue(section, "invalid_value", f"Write each one as a table: [{section}.NAME]."))
        return
    for name, table in tables.items():
        try:
            if re.fullmatch(NAME_PATTERN, name):
                yield name, kind.model_validate(table)
                continue
            file.issues.append(Issue(f"{section}.{name}", "invalid_name", f"A name is {NAME_RULE}."))
        except ValidationError as error:
            file.issues += issues_of(error, kind, f"{section}.{name}")
        file.unreadable.add((section, name))


def issues_of(error: ValidationError, kind: type[Spec], *prefix: str) -> Iterator[Issue]:
    return (issue_of(detail, kind, *prefix) for detail in error.errors())


def issue_of(detail: Mapping[str, Any], kind: type[Spec], *prefix: str) -> Issue:
    """Word one of pydantic's errors."""
    location = [str(part) for part in detail["loc"] if part != "[key]"]
    path = ".".join([*prefix, *location])
    if detail["type"] == "extra_forbidden":
        holder = _NESTED.get(location[0], kind) if len(location) > 1 else kind
        return Issue(path, "unknown_key", f"Unknown key.{_advice(location[-1], holder)}")
    if detail["type"] == "missing":
        return Issue(path, "missing_key", "This key is required.")
    rule = detail["msg"].removeprefix("Value error, ").replace("Input should", "Must")
    rule = rule.replace("Tuple", "List").replace("a valid tuple", "a list").replace(" after validation", "")
    return Issue(path, "invalid_value", f"{rule[0].upper()}{rule[1:]}.")


def _advice(key: str, kind: type[Spec]) -> str:
    if kind is ConnectionEntry and key in ("token", "api_key", "key"):
        return " Keep the token out of the file: name its variable with token_env."
    return " Did you mean 'max_rounds'?" if key == "max_turns" else suggest(key, kind.model_fields)


def _read_token(file: TeamFile, name: str, source: str, variable: Callable[[str], str | None]) -> None:
    if token := variable(source) if source.isidentifier() else None:
        file.tokens[name] = token
        return
    # Anything but a plain variable name may be the token itself, pasted in the wrong place.
    shown = source if re.fullmatch(r"[A-Z_][A-Z0-9_]{0,60}", source) else "that it names"
    message = f"The variable {shown} is not set. Set it to the token, in the shell or in the home's .env."
    file.issues.append(Issue(f"connections.{name}.token_env", "token_missing", message))
    file.unreadable.add(("connections", name))
