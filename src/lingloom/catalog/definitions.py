"""A team file written in Python. Each object is one table, and takes that table's keys as keywords."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from lingbase.phrases import Phrase
from lingloom.catalog import teamfile
from lingloom.catalog.teamfile import TeamFile, Variables
from lingloom.records import Issue
from lingloom.store.vault import Secrets
from lingloom.templates import TEMPLATES
from lingloom.tools.decorator import Function, marking_of

_ROLES = {role for template in TEMPLATES.values() for role in template.roles}


class Definition:
    """Nothing is checked or stored until it is applied. The definitions that it uses are applied with it."""

    section: ClassVar[str]

    def __init__(
        self, name: str, table: dict[str, Any], uses: Iterable[object] = (), token: str | None = None
    ):
        if not isinstance(name, str):
            raise TypeError(f"The first argument of {type(self).__name__} is its name, not {name!r}.")
        self.name = name
        self.table = {key: _plain(value) for key, value in table.items() if value is not None}
        self.uses = list(uses)
        self.token = token

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class Connection(Definition):
    """Where models are reached: `Connection("main", base_url="https://api.openai.com/v1", token=key)`."""

    section = "connections"

    def __init__(self, name: str, *, kind: str = "openai", token: str | None = None, **keys: Any) -> None:
        super().__init__(name, {"kind": kind, **keys}, token=token)


class Toolset(Definition):
    """A source of tools. Its kind follows from `command` or `url` (MCP), `spec` (OpenAPI) or `module`."""

    section = "tools"

    def __init__(self, name: str, *, token: str | None = None, **keys: Any) -> None:
        kind = "openapi" if "spec" in keys else "mcp" if "command" in keys or "url" in keys else "python"
        if token is not None and not ("spec" in keys or "url" in keys):
            raise TypeError("Only a toolset with url or spec takes token. Give a command its secrets in env.")
        super().__init__(name, {"kind": kind, **keys}, token=token)


class Agent(Definition):
    """A model with instructions and tools. Applied by itself, it is published as a team of its name."""

    section = "agents"

    def __init__(
        self,
        name: str,
        connection: Connection | str,
        model: str | None = None,
        *,
        instructions: str | None = None,
        tools: Sequence[Toolset | Function | str] = (),
        **keys: Any,
    ) -> None:
        if not isinstance(tools, list | tuple):
            raise TypeError(f"tools takes a list, not {tools!r}.")
        table: dict[str, Any] = {"connection": connection, "model": model, "instructions": instructions}
        fallback = keys.get("fallback")
        listed = fallback if isinstance(fallback, list | tuple) else ()
        spares = [each.get("connection") for each in listed if isinstance(each, dict)]
        table |= {"tools": list(map(_tool_name, tools)), **keys}
        super().__init__(name, table, [connection, *spares, *tools])


class Node:
    """An agent's place in a team, for one that needs an id or a config: `Node(coder, keywords=["sql"])`."""

    def __init__(self, agent: Agent | str, *, id: str | None = None, **config: Any) -> None:
        self.agent = agent
        self.id = id
        self.config = config


class Team(Definition):
    """Each role is a keyword: `Team("desk", "supervisor", supervisor=lead, specialist=[clerk, writer])`."""

    section = "teams"

    def __init__(self, name: str, template: str = "topic_auction", /, **keys: Any) -> None:
        table: dict[str, Any] = {"template": template} | {k: v for k, v in keys.items() if k not in _ROLES}
        placed = [(role, node) for role in keys if role in _ROLES for node in _nodes(keys[role])]
        if placed and "nodes" in table:
            raise TypeError("Give a team either its roles or nodes, not both.")
        nodes = list(_node_tables(placed))
        table.setdefault("nodes", nodes)
        if placed and table["template"] == "handoff":
            table.setdefault("entry_node", nodes[0]["id"])
        super().__init__(name, table, [node.agent for _, node in placed])


def as_file(given: Sequence[Definition], variable: Variables) -> TeamFile:
    """Read them as a team file in the working directory would be read."""
    teams = [
        _alone(each) if isinstance(each, Agent) and not _is_used(each, given) else each for each in given
    ]
    found: dict[tuple[str, str], Definition] = {}
    clashes = set()
    for each in _with_uses(teams):
        if isinstance(each, Definition):
            first = found.setdefault((each.section, each.name), each)
            if (first.table, first.token) != (each.table, each.token):
                clashes.add(f"{each.section}.{each.name}")
    document: dict[str, dict[str, Any]] = {}
    for (section, name), each in found.items():
        document.setdefault(section, {})[name] = each.table
    file = teamfile.parse(document, Phrase("The definition"), Path.cwd(), variable)
    file.issues += (
        Issue(path, "duplicate_name", "Two definitions have this name.") for path in sorted(clashes)
    )
    for (section, name), each in found.items():
        if each.token is not None and section == "connections":
            file.tokens[name] = each.token
        elif each.token is not None and name in file.toolsets:
            file.toolsets[name] = file.toolsets[name]._replace(secrets=Secrets(token=each.token))
    return file


def functions(given: Iterable[object], handed: Iterable[Function] = ()) -> list[Function]:
    """What to hand to `Loom`: these functions, and those of other names that the definitions use."""
    handed = list(handed)
    taken = set(map(_tool_name, handed))
    used = dict.fromkeys(filter(callable, _with_uses(given)))
    return [*handed, *(function for function in used if _tool_name(function) not in taken)]


def _with_uses(given: Iterable[object]) -> Iterator[Any]:
    for each in given:
        if isinstance(each, Definition):
            yield from _with_uses(each.uses)
        yield each


def _is_used(agent: Agent, given: Sequence[Definition]) -> bool:
    return any(agent in each.uses or agent.name in each.uses for each in given if isinstance(each, Team))


def _alone(agent: Agent) -> Team:
    return Team(agent.name, agent=agent, description=agent.table.get("description"))


def _nodes(members: Any) -> list[Node]:
    listed = members if isinstance(members, list | tuple) else [members]
    return [member if isinstance(member, Node) else Node(member) for member in listed]


def _node_tables(placed: Sequence[tuple[str, Node]]) -> Iterator[dict[str, Any]]:
    """A node's id is its agent's name. An agent that has several places is numbered from its second."""
    places: Counter[str] = Counter()
    for role, node in placed:
        places[name := str(_plain(node.agent))] += 1
        usual = name if places[name] == 1 else f"{name}_{places[name]}"
        yield {"id": node.id or usual, "role": role, "agent": node.agent, "config": node.config}


def _tool_name(tool: object) -> str:
    if isinstance(tool, Toolset | str):
        return str(_plain(tool))
    if marking := marking_of(tool):
        return marking.name
    raise TypeError(f"{tool!r} is not a tool. Put @tool above its definition.")


def _plain(value: Any) -> Any:
    """As TOML would give it. A definition stands for its name."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Definition):
        return value.name
    return os.fspath(value) if isinstance(value, os.PathLike) else value
