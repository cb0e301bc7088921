"""Which tools an agent's `tools` names."""

from collections.abc import Iterator, Mapping

from sqlalchemy import Connection

from lingbase.names import suggest
from lingbase.phrases import Phrase
from lingloom.catalog import toolsets
from lingloom.catalog.toolsets import ToolsetInfo
from lingloom.records import Issue
from lingloom.specs import MAX_TOOLS, AgentSpec, Blueprint, PublishedTool

ByAgent = dict[str, tuple[PublishedTool, ...]]


def of_agents(db: Connection, members: Mapping[str, AgentSpec]) -> ByAgent:
    """The tools of each agent that has any. An unknown name is skipped here, and `check` reports it."""
    known = toolsets.of_agents(db, *members.values())
    return {name: tools for name, agent in members.items() if (tools := _named(agent, known))}


def check(db: Connection, agent: AgentSpec) -> Iterator[Issue]:
    if agent.tools and agent.model is None:
        message = "A Coze bot or workflow cannot take tools. Give it plugins in Coze."
        yield Issue("tools", "tools_unsupported", message)
    known = toolsets.of_agents(db, agent)
    for wanted in agent.tools:
        toolset, dot, tool = wanted.partition(".")
        if toolset not in known:
            yield _unknown_toolset(db, toolset)
        elif dot and tool not in known[toolset].tools:
            yield toolsets.unknown_tool("tools", known[toolset], tool)
    tools = _named(agent, known)
    owners: dict[str, str] = {}
    for found in tools:
        if (owner := owners.setdefault(found.name, found.toolset)) != found.toolset:
            yield Issue(
                "tools",
                "duplicate_tool",
                "Toolsets {!r} and {!r} both have a tool {!r}. Name single tools of one of them, as "
                "'{}.TOOL'.",
                owner,
                found.toolset,
                found.name,
                found.toolset,
            )
    if len(tools) > MAX_TOOLS:
        yield Issue(
            "tools",
            "too_many_tools",
            "An agent can have {} tools, and these are {}. Name the ones that it needs, as 'TOOLSET.TOOL'.",
            MAX_TOOLS,
            len(tools),
        )


def changed_since(published: Blueprint, toolset: ToolsetInfo) -> list[str]:
    """The tools of this toolset that publishing again would add, remove or change."""
    changed: set[str] = set()
    for name, agent in published.agents.items():
        was = {tool.name: tool for tool in published.tools.get(name, ()) if tool.toolset == toolset.name}
        now = {tool.name: tool for tool in _named(agent, {toolset.name: toolset})}
        changed.update(tool for tool in was | now if was.get(tool) != now.get(tool))
    return sorted(changed)


def _named(agent: AgentSpec, known: Mapping[str, ToolsetInfo]) -> tuple[PublishedTool, ...]:
    wanted = set(agent.tools)
    return tuple(
        tool
        for toolset in agent.toolsets
        if toolset in known
        for tool in known[toolset].tools.values()
        if toolset in wanted or f"{toolset}.{tool.name}" in wanted
    )


def _unknown_toolset(db: Connection, name: str) -> Issue:
    everything = toolsets.listed(db)
    # A tool's bare name is the likeliest mistake.
    exact = [f"{owner}.{name}" for owner, toolset in everything.items() if name in toolset.tools]
    hint = Phrase(" Did you mean {!r}?", exact[0]) if exact else suggest(name, everything)
    advice = hint or Phrase(" Define it under [tools], or hand the function to Loom(tools=[...]).")
    return Issue("tools", "unknown_toolset", "There is no toolset {!r}.{}", name, advice)
