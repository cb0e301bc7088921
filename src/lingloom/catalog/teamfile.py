"""Reading and writing the TOML team file."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from lingbase.errors import Refusal, cause_of
from lingbase.files import read_text
from lingbase.limits import MAX_TEXT_CHARS
from lingbase.names import NAME_PATTERN, NAME_RULE, suggest
from lingbase.phrases import Phrase
from lingloom.catalog.field_errors import broken_rule
from lingloom.catalog.services import unset_variable
from lingloom.errors import Invalid, Unavailable
from lingloom.records import Issue
from lingloom.specs import (
    AgentSpec,
    ConnectionSpec,
    EmbedderSpec,
    Fallback,
    KnowledgeSpec,
    Label,
    Node,
    Prices,
    Spec,
    TeamSpec,
    Text,
    ToolsetSpec,
)
from lingloom.store.vault import Secrets

S = TypeVar("S", bound=Spec)

Variables = Callable[[str], str | None]

SECTIONS = ("connections", "tools", "knowledge", "agents", "teams")
_NESTED: dict[str, type[Spec]] = {
    "nodes": Node,
    "prices": Prices,
    "embedder": EmbedderSpec,
    "fallback": Fallback,
}


class ConnectionEntry(ConnectionSpec):
    token_env: str | None = None


class ToolsetEntry(ToolsetSpec):
    token_env: str | None = None


class KnowledgeEntry(KnowledgeSpec):
    documents: tuple[Text, ...] = ()


class AgentEntry(AgentSpec):
    instructions_file: Text | None = None


class TeamEntry(TeamSpec):
    enabled: bool | None = None
    groups: tuple[Label, ...] | None = None


class WantedToolset(NamedTuple):
    spec: ToolsetSpec
    secrets: Secrets


@dataclass(slots=True)
class TeamFile:
    title: str
    """What a refusal calls it."""
    connections: dict[str, ConnectionSpec] = field(default_factory=dict)
    toolsets: dict[str, WantedToolset] = field(default_factory=dict)
    knowledge: dict[str, KnowledgeSpec] = field(default_factory=dict)
    documents: dict[str, list[Path]] = field(default_factory=dict)
    """The files and folders to add to each knowledge base."""
    agents: dict[str, AgentSpec] = field(default_factory=dict)
    teams: dict[str, TeamEntry] = field(default_factory=dict)
    tokens: dict[str, str] = field(default_factory=dict, repr=False)
    """Of the connections."""
    issues: list[Issue] = field(default_factory=list)
    unreadable: set[tuple[str, str]] = field(default_factory=set)
    """The section and name of each entry with an issue, so that entries which use it are not reported too."""

    @contextmanager
    def collecting_issues(self, section: str, name: str, key: str = "") -> Iterator[None]:
        """Turn a refusal into issues of this entry."""
        try:
            yield
        except Unavailable:
            raise
        except Refusal as error:
            found = error.issues if isinstance(error, Invalid) else [Issue(key, error.code, error.message)]
            self.issues += (i._replace(path=f"{section}.{name}.{i.path}".rstrip(".")) for i in found)
            self.unreadable.add((section, name))


def read(path: Path, variable: Variables) -> TeamFile:
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Refusal("invalid_toml", "{} is not valid TOML: {}.", path, error) from None
    return parse(document, str(path), path.absolute().parent, variable)


def parse(document: Mapping[str, Any], title: str, folder: Path, variable: Variables) -> TeamFile:
    """Read all that can be read, and collect an issue for the rest. Paths are relative to `folder`."""
    file = TeamFile(title)
    if not document:
        file.issues.append(
            Issue("", "empty", "The file defines nothing. `lingloom export` prints an example.")
        )
    for key in sorted(document.keys() - set(SECTIONS)):
        hint = suggest(key, SECTIONS) or Phrase(" Use {}.", ", ".join(SECTIONS))
        file.issues.append(Issue(key, "unknown_key", "Unknown key.{}", hint))
    for name, connection in _entries(file, document, "connections", ConnectionEntry):
        with file.collecting_issues("connections", name):
            if connection.token_env is not None:
                file.tokens[name] = _token(connection.token_env, variable)
            file.connections[name] = narrow(connection, ConnectionSpec)
    for name, toolset in _entries(file, document, "tools", ToolsetEntry):
        with file.collecting_issues("tools", name):
            file.toolsets[name] = _toolset(toolset, folder, variable)
    for name, base in _entries(file, document, "knowledge", KnowledgeEntry):
        with file.collecting_issues("knowledge", name, "documents"):
            if base.documents:
                file.documents[name] = [_existing(path, folder) for path in base.documents]
            file.knowledge[name] = narrow(base, KnowledgeSpec)
    for name, agent in _entries(file, document, "agents", AgentEntry):
        with file.collecting_issues("agents", name, "instructions_file"):
            file.agents[name] = _agent(agent, folder)
    file.teams = dict(_entries(file, document, "teams", TeamEntry))
    return file


def narrow(entry: Spec, kind: type[S]) -> S:
    """An entry without the keys that only a file has."""
    return kind(**{name: getattr(entry, name) for name in entry.model_fields_set & set(kind.model_fields)})


def _entries(
    file: TeamFile, document: Mapping[str, Any], section: str, kind: type[S]
) -> Iterator[tuple[str, S]]:
    tables = document.get(section, {})
    if not isinstance(tables, dict):
        file.issues.append(Issue(section, "invalid_value", "Write each one as a table: [{}.NAME].", section))
        return
    for name, table in tables.items():
        try:
            if re.fullmatch(NAME_PATTERN, name):
                yield name, kind.model_validate(table)
                continue
            file.issues.append(Issue(f"{section}.{name}", "invalid_name", "A name is {}.", NAME_RULE))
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
        holder = next((_NESTED[part] for part in reversed(location[:-1]) if part in _NESTED), kind)
        return Issue(path, "unknown_key", "Unknown key.{}", _advice(location[-1], holder))
    if detail["type"] == "missing":
        return Issue(path, "missing_key", "This key is required.")
    return Issue(path, "invalid_value", "{!c}.", broken_rule(detail))


def _advice(key: str, kind: type[Spec]) -> str:
    if kind in (ConnectionEntry, ToolsetEntry) and key in ("token", "api_key", "key"):
        return Phrase(" Keep the token out of the file: name its variable with token_env.")
    return (
        Phrase(" Did you mean {!r}?", "max_rounds") if key == "max_turns" else suggest(key, kind.model_fields)
    )


def _token(source: str, variable: Variables) -> str:
    if token := variable(source) if source.isidentifier() else None:
        return token
    raise Invalid("The token", [unset_variable("token_env", source)])


def _toolset(entry: ToolsetEntry, folder: Path, variable: Variables) -> WantedToolset:
    """A command's variable that is not set is left out of the secrets, so that the stored value is kept."""
    source, changes = entry.token_env, dict[str, Any]()
    if entry.token_variable:
        raise Invalid("The toolset", [Issue("token_variable", "unknown_key", "Unknown key. Use token_env.")])
    if source is None:
        token = None
    elif entry.kind == "python":
        raise Refusal("invalid_value", "A python toolset takes no token_env.")
    elif entry.command and source.isascii() and source.isidentifier():
        token, changes["token_variable"] = variable(source) or None, source
    else:
        token = _token(source, variable)
    if entry.is_remote or not (entry.command or entry.spec or entry.module):
        changes["folder"] = ""
    else:
        changes["folder"] = str((folder / os.path.expanduser(entry.folder)).resolve())
    named = {key: value for key, source in entry.env_references.items() if (value := variable(source))}
    changes["env"] = entry.env | {key: f"${{{key}}}" for key in entry.plain_secrets}
    spec = narrow(entry, ToolsetSpec).model_copy(update=changes)
    return WantedToolset(spec, Secrets(token=token, env=named | entry.plain_secrets))


def _existing(given: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(given)
    if not (given and os.path.exists(path)):
        raise Refusal("path_not_found", "There is no file or folder {!r}, as seen from {}.", given, folder)
    return path


def _agent(entry: AgentEntry, folder: Path) -> AgentSpec:
    agent = narrow(entry, AgentSpec)
    if entry.instructions_file is None:
        return agent
    if agent.instructions:
        raise Refusal("invalid_value", "Give either instructions or instructions_file.")
    path = folder / os.path.expanduser(entry.instructions_file)
    try:
        text = read_text(path).replace("\r\n", "\n").replace("\r", "\n").strip()
    except OSError as error:
        raise Refusal("unreadable_file", "{} cannot be read: {}.", path, cause_of(error)) from None
    if not 0 < len(text) <= MAX_TEXT_CHARS:
        message = "{} must hold 1 to {:,} characters, and holds {:,}."
        raise Refusal("invalid_value", message, path, MAX_TEXT_CHARS, len(text))
    return agent.model_copy(update={"instructions": text})
