"""Applying a team file to the catalog, previewing that, and exporting one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, NoReturn

import tomli_w
from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingbase.phrases import joined
from lingloom.catalog import agents, changes, connections, knowledge, publishing, starters, teams, toolsets
from lingloom.catalog.edit import Edit, Entry
from lingloom.catalog.teamfile import TeamEntry, TeamFile, narrow
from lingloom.errors import Conflict, Invalid
from lingloom.specs import Blueprint, TeamSpec, ToolsetSpec, ToolSpec
from lingloom.store.vault import Vault
from lingloom.templates.rules import with_edges


class Applied(NamedTuple):
    team: str
    revision: int
    changed: bool


def apply(edit: Edit, file: TeamFile, tools: Mapping[str, Sequence[ToolSpec]], force: bool) -> list[Applied]:
    """Save each entry by the same rules as the console. Any issue rolls the whole transaction back."""
    # A copy, since a transaction may be run again.
    file = replace(file, issues=list(file.issues), unreadable=set(file.unreadable))
    issues, broken = file.issues, file.unreadable
    for name, service in file.connections.items():
        with file.collecting_issues("connections", name):
            connections.save(edit, name, service, file.tokens.get(name), None)
    for name, offered in tools.items():
        with file.collecting_issues("tools", name):
            toolsets.save(edit, name, *file.toolsets[name], offered, None)
    for name, base in file.knowledge.items():
        if base.embedder and ("connections", base.embedder.connection) in broken:
            broken.add(("knowledge", name))
        else:
            with file.collecting_issues("knowledge", name, "embedder.connection"):
                knowledge.save(edit, name, base, None)
    for name, agent in file.agents.items():
        needs = [*(("tools", used) for used in agent.toolsets), *(("knowledge", k) for k in agent.knowledge)]
        if broken & {*(("connections", used) for used in agent.connections), *needs}:
            broken.add(("agents", name))
        else:
            with file.collecting_issues("agents", name, "connection"):
                agents.save(edit, name, agent, None)
    members, blueprints = agents.listed(edit.db), {}
    for name, team in file.teams.items():
        blueprints[name] = publishing.blueprint_of(edit.db, narrow(team, TeamSpec), members)
        already_reported = {
            f"nodes.{i}.agent" for i, node in enumerate(team.nodes) if ("agents", node.agent) in broken
        }
        for issue in publishing.issues_in(edit.db, blueprints[name]):
            if issue.path not in already_reported:
                issues.append(issue._replace(path=f"teams.{name}.{issue.path}"))
    if issues:
        raise Invalid(file.title, issues)
    if edit.overwritten and not force:
        raise Conflict(
            "unpublished_edit",
            "This would overwrite edits that the file lacks: {}. Nothing was changed. Copy them from "
            "`lingloom export`, or discard them with `apply --force`.",
            joined("; ", edit.overwritten),
        )
    return [_apply_team(edit, name, team, blueprints[name], force) for name, team in file.teams.items()]


def _apply_team(edit: Edit, name: str, entry: TeamEntry, blueprint: Blueprint, force: bool) -> Applied:
    draft = narrow(entry, TeamSpec)
    before = teams.find(edit.db, name) or teams.create(edit, name, draft)
    differs = before.draft != draft and with_edges(before.draft) != blueprint.team
    if differs and before.has_unpublished_draft and not force:
        raise Conflict(
            "unpublished_draft",
            "Team {!r} has an unpublished draft, which this file would overwrite. Nothing was changed. "
            "Publish the draft in the console and apply again, or discard it with `apply --force`.",
            name,
        )
    if entry.groups is not None or starters.is_untouched(before):
        teams.set_groups(edit, name, entry.groups)
    if entry.enabled is not None:
        teams.set_enabled(edit, name, entry.enabled)
    if before.draft != draft:
        teams.save_draft(edit, name, draft)
    version = publishing.activate(edit, before, blueprint)
    return Applied(name, version, changed=version != before.revision)


def export(db: Connection, vault: Vault, only: str | None) -> dict[str, Any]:
    """Published teams with all that they use as it stands now, without secrets or documents."""
    one = teams.get(db, only) if only else None
    chosen = [one] if one else (team for team in teams.each(db) if team.revision)
    members = agents.of_team(db, one.spec) if one else agents.listed(db)
    known = {name for agent in members.values() for name in agent.knowledge}
    bases = {name: base for name, base in knowledge.listed(db).items() if not only or name in known}
    used = {name for agent in members.values() for name in agent.connections}
    used |= {base.embedder.connection for base in bases.values() if base.embedder}
    services = [found for found in connections.listed(db, vault) if not only or found.name in used]
    sources = toolsets.of_agents(db, *members.values()) if only else toolsets.listed(db)
    tools = {name: _toolset_table(found.spec) for name, found in sources.items()}
    return {
        "connections": {found.name: found.spec.stored() for found in services},
        **({"tools": tools} if tools else {}),
        **({"knowledge": {name: base.stored() for name, base in bases.items()}} if bases else {}),
        "agents": {name: agent.stored() for name, agent in members.items()},
        "teams": {team.name: _team_table(team) for team in chosen},
    }


def to_toml(document: dict[str, Any]) -> str:
    try:
        return tomli_w.dumps(document)
    except TypeError:
        message = "TOML has no null, and an extra_body or config holds one. Remove it, or export with --json."
        raise Refusal("not_toml", message) from None


def _toolset_table(spec: ToolsetSpec) -> dict[str, Any]:
    table = {"kind": spec.kind} | spec.stored()
    if variable := table.pop("token_variable", None):
        table["token_env"] = variable
    return table


def _team_table(team: teams.TeamInfo) -> dict[str, Any]:
    table = team.spec.stored()
    if team.groups is not None:
        table["groups"] = list(team.groups)
    return table if team.enabled else {**table, "enabled": False}


class Preview(NamedTuple):
    teams: list[Applied]
    saved: list[Entry]
    """The audit entries of all that would be added or changed."""
    changes: dict[str, list[changes.Change]]
    """For each published team that would get a new revision, how that differs from the live one."""

    def to_json(self) -> dict[str, Any]:
        return {
            "teams": [each._asdict() for each in self.teams],
            "saved": [entry._asdict() for entry in self.saved],
            "changes": {team: list(map(asdict, found)) for team, found in self.changes.items()},
        }


class Undo(Exception):
    """Rolls the transaction back, and carries out of it what was found."""

    def __init__(self, preview: Preview) -> None:
        self.preview = preview


def apply_and_undo(
    edit: Edit, file: TeamFile, tools: Mapping[str, Sequence[ToolSpec]], force: bool
) -> NoReturn:
    """The real `apply` runs, so that a preview cannot differ from it."""
    before = {name: team.published for name in file.teams if (team := teams.find(edit.db, name))}
    applied = apply(edit, file, tools, force)
    differences = {
        each.team: changes.between(old, new)
        for each in applied
        if each.changed and (old := before.get(each.team))
        if (new := teams.get(edit.db, each.team).published)
    }
    raise Undo(Preview(applied, edit.entries, differences))
