"""Agents. A change reaches a team when that team is next published."""

from collections.abc import Collection, Iterator, Mapping

from sqlalchemy import ColumnElement, Connection, select

from lingbase.names import suggest
from lingbase.phrases import Phrase
from lingloom.catalog import agent_tools, changes, knowledge, teams
from lingloom.catalog.edit import Edit, existing, not_installed
from lingloom.errors import Conflict, Invalid
from lingloom.records import Issue
from lingloom.specs import AgentSpec, ConnectionSpec, TeamSpec
from lingloom.store import revisions
from lingloom.store.schema.catalog import agents, connections
from lingloom.store.sql import find
from lingloom.store.sql import save as save_row
from lingloom.text import storable
from lingloom.times import now_ms


def listed(db: Connection, *conditions: ColumnElement[bool]) -> dict[str, AgentSpec]:
    rows = db.execute(select(agents).where(*conditions).order_by(agents.c.name))
    return {row.name: AgentSpec.from_text(row.spec) for row in rows}


def unpriced(db: Connection) -> list[str]:
    return [
        name for name, spec in listed(db).items() if not any(each.prices for each in spec.on_each_model())
    ]


def of_team(db: Connection, team: TeamSpec) -> dict[str, AgentSpec]:
    return listed(db, agents.c.name.in_([storable(node.agent) for node in team.nodes]))


def get(db: Connection, name: str) -> AgentSpec:
    return AgentSpec.from_text(existing(db, agents, name).spec)


def _check_fallback(db: Connection, agent: AgentSpec) -> Iterator[Issue]:
    for index, spare in enumerate(agent.fallback):
        path = f"fallback.{index}.connection"
        if not (row := find(db, connections, name=spare.connection)):
            hint = suggest(spare.connection, db.scalars(select(connections.c.name)).all())
            yield Issue(
                path, "connection_not_found", "There is no connection {!r}.{}", spare.connection, hint
            )
        elif ConnectionSpec.from_text(row.spec).kind == "coze":
            message = "Connection {!r} is of kind coze, and a fallback must be a model."
            yield Issue(path, "agent_type_invalid", message, spare.connection)


def _check_installed(
    agent: AgentSpec, old: AgentSpec | None, local_models: Mapping[str, Collection[str]]
) -> Iterator[Issue]:
    kept = [each.served for each in old.on_each_model()] if old else []
    for index, each in enumerate(agent.on_each_model()):
        installed = local_models.get(each.connection)
        if installed is not None and each.model not in installed and each.served not in kept:
            yield not_installed(f"fallback.{index - 1}.model" if index else "model")


def save(
    edit: Edit,
    name: str,
    spec: AgentSpec,
    is_new: bool | None,
    local_models: Mapping[str, Collection[str]] | None = None,
) -> None:
    """A connection of `local_models` takes no other model than those, since any other may be a path."""
    row = edit.previous(agents, name, is_new)
    service = ConnectionSpec.from_text(existing(edit.db, connections, spec.connection).spec)
    if (service.kind == "coze") != (spec.model is None):
        needed = Phrase("bot_id or workflow_id") if service.kind == "coze" else "model"
        message = "Connection {!r} is of kind {}, so the agent needs {}."
        mismatch = Issue("connection", "agent_type_invalid", message, spec.connection, service.kind, needed)
        raise Invalid(Phrase("Agent {!r}", name), [mismatch])
    old = AgentSpec.from_text(row.spec) if row else None
    issues = [*agent_tools.check(edit.db, spec), *knowledge.check(edit.db, spec)]
    issues += (*_check_fallback(edit.db, spec), *_check_installed(spec, old, local_models or {}))
    if issues:
        raise Invalid(Phrase("Agent {!r}", name), issues)
    if old != spec:
        values = {"connection": spec.connection, "spec": spec.to_text(), "updated_ms": now_ms()}
        save_row(edit.db, agents, {"name": name}, edited_by=edit.actor if edit.is_by_hand else None, **values)
        detail = changes.for_audit(old, spec)
        edit.audit("agent.update" if row else "agent.create", name, **detail)
        # An edit that was published is kept in its revision, so replacing it loses nothing.
        if row and old and row.edited_by and not revisions.team_with(edit.db, name, old):
            edit.note_overwrite(agents, row, detail)


def delete(edit: Edit, name: str) -> None:
    existing(edit.db, agents, name)
    if team := teams.with_agent(edit.db, name):
        raise Conflict("agent_in_use", "Agent {!r} is in team {!r}. Take it out first.", name, team.name)
    edit.db.execute(agents.delete().filter_by(name=name))
    edit.audit("agent.delete", name)
