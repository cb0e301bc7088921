"""From a draft to a revision, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, select

from lingbase.names import suggest
from lingbase.phrases import Phrase
from lingloom.catalog import agent_tools, agents, changes, knowledge, teams
from lingloom.catalog.edit import Edit, existing
from lingloom.errors import Conflict, Invalid, NotFound
from lingloom.records import Issue
from lingloom.specs import AgentSpec, Blueprint, ConnectionSpec, Node, TeamSpec
from lingloom.store import revisions
from lingloom.store.schema import catalog as tables
from lingloom.store.schema.log import conversations
from lingloom.store.sql import find
from lingloom.templates.rules import check_team, with_edges
from lingloom.times import to_datetime


@dataclass(frozen=True, kw_only=True)
class RevisionInfo:
    id: int
    """What `Loom.submit` takes as `revision_id`."""
    team: str
    version: int
    digest: str
    published_by: str
    published_at: datetime
    blueprint_text: str = field(repr=False)

    @cached_property
    def blueprint(self) -> Blueprint:
        return Blueprint.from_text(self.blueprint_text)


def validate(db: Connection, draft: TeamSpec) -> list[Issue]:
    return issues_in(db, blueprint_of(db, draft))


def digest(db: Connection, draft: TeamSpec) -> str:
    """It changes whenever the draft, its agents or their tools could answer differently."""
    nodes = tuple(node.model_copy(update={"position": None}) for node in draft.nodes)
    return revisions.digest(blueprint_of(db, draft.model_copy(update={"nodes": nodes})))


def freeze(db: Connection, name: str, draft: TeamSpec) -> Blueprint:
    """Validate a draft and join it with its agents, storing nothing."""
    blueprint = blueprint_of(db, draft)
    if issues := issues_in(db, blueprint):
        raise Invalid(Phrase("Team {!r}", name), issues)
    return blueprint


def blueprint_of(db: Connection, draft: TeamSpec, known: Mapping[str, AgentSpec] | None = None) -> Blueprint:
    """The draft with its edges, and with those of its agents and their tools that exist, unchecked."""
    known = agents.of_team(db, draft) if known is None else known
    members = {name: known[name] for name in sorted({node.agent for node in draft.nodes}) if name in known}
    return Blueprint(team=with_edges(draft), agents=members, tools=agent_tools.of_agents(db, members))


def issues_in(db: Connection, blueprint: Blueprint) -> list[Issue]:
    return [*check_team(blueprint.team, blueprint.agents), *agent_issues(db, blueprint)]


def agent_issues(db: Connection, blueprint: Blueprint) -> Iterator[Issue]:
    """Why its agents could not answer, with the connections, tools and knowledge that there are now."""
    services = {
        name: ConnectionSpec.from_text(existing(db, tables.connections, name).spec)
        for name in {name for agent in blueprint.agents.values() for name in agent.connections}
    }
    for index, node in enumerate(blueprint.team.nodes):
        if agent := blueprint.agents.get(node.agent):
            problem = _why_unusable(node.agent, agent, services)
            for issue in (*agent_tools.check(db, agent), *knowledge.check(db, agent)):
                yield issue._replace(path=f"nodes.{index}.agent")
        else:
            hint = suggest(node.agent, db.scalars(select(tables.agents.c.name)).all())
            unknown = Phrase("There is no agent {!r}.{}", node.agent, hint)
            problem = unknown if node.agent else Phrase("Choose an agent.")
        if problem:
            yield Issue(f"nodes.{index}.agent", "agent_unavailable", problem)


def publish(edit: Edit, name: str, expected_version: int | None = None) -> RevisionInfo:
    """Make the saved draft what new conversations get. If nothing changed, no revision is added."""
    team = teams.get(edit.db, name)
    teams.check_version(team, expected_version)
    return get(edit.db, name, activate(edit, team, freeze(edit.db, name, team.draft)))


def publish_agent(edit: Edit, name: str) -> RevisionInfo:
    """Offer one agent as a chat: a team of that agent alone, under the same name.

    In a published team only the agent changes, since its draft may be someone's unfinished work.
    """
    description = agents.get(edit.db, name).description
    nodes = (Node(id=name, role="agent", agent=name),)
    alone = TeamSpec(template="topic_auction", description=description, nodes=nodes)
    team = teams.find(edit.db, name) or teams.create(edit, name, alone)
    if [node.agent for node in team.spec.nodes] != [name]:
        raise Conflict("team_exists", "Another team is named {!r}. Make a team for this agent by hand.", name)
    if not team.published:
        if with_edges(team.draft) != with_edges(alone):
            message = "Team {!r} is a draft that was never published. Open it, and publish it there."
            raise Conflict("unpublished_draft", message, name)
        return publish(edit, name)
    live = team.published.team
    if live.description == team.published.agents[name].description:  # nobody gave the team its own
        live = live.model_copy(update={"description": description})
    if live != team.published.team and not team.has_unpublished_draft:
        teams.save_draft(edit, name, team.draft.model_copy(update={"description": description}))
    return get(edit.db, name, activate(edit, team, freeze(edit.db, name, live)))


def activate(edit: Edit, team: teams.TeamInfo, blueprint: Blueprint) -> int:
    """Make a checked blueprint the team's revision, unless it is that already, and return its version."""
    if team.revision and blueprint == team.published:
        return team.revision
    version = existing(edit.db, tables.teams, team.name).last_version + 1
    revision_id = revisions.add(edit.db, team.name, version, blueprint, edit.actor)
    teams.update(edit, team.name, revision_id=revision_id, last_version=version)
    edit.audit("team.publish", team.name, revision=version)
    return int(version)


def pin(edit: Edit, name: str, blueprint: Blueprint) -> int:
    """Store a revision that no user is offered, such as a draft on trial. `Loom.submit` takes its id."""
    same = find(edit.db, tables.revisions, team=name, version=None, digest=revisions.digest(blueprint))
    return same.id if same else revisions.add(edit.db, name, None, blueprint, edit.actor)


def pin_trial(edit: Edit, name: str, draft: TeamSpec) -> int:
    """`freeze` and `pin` for an admin who tries a team's draft."""
    existing(edit.db, tables.teams, name)
    edit.audit("team.try", name)
    return pin(edit, name, freeze(edit.db, name, draft))


def compare(db: Connection, name: str, old: int | None, new: int | None) -> list[changes.Change]:
    """From one revision (None: from nothing) to another (None: to what publishing now would make)."""
    draft = teams.get(db, name).draft
    return changes.between(
        None if old is None else get(db, name, old).blueprint,
        blueprint_of(db, draft) if new is None else get(db, name, new).blueprint,
    )


def history(db: Connection, name: str) -> list[RevisionInfo]:
    """Newest first."""
    existing(db, tables.teams, name)
    version = tables.revisions.c.version
    statement = select(tables.revisions).filter_by(team=name).where(version.is_not(None))
    return [_describe(row) for row in db.execute(statement.order_by(version.desc()))]


def get(db: Connection, name: str, version: int) -> RevisionInfo:
    existing(db, tables.teams, name)
    if 0 < version < 2**31 and (row := find(db, tables.revisions, team=name, version=version)):
        return _describe(row)
    raise NotFound("revision", f"{name} {version}")


def restore(edit: Edit, name: str, version: int, expected_version: int | None = None) -> teams.TeamInfo:
    """Copy a revision's team into the draft. Agents stay as they are now, since other teams share them."""
    draft = get(edit.db, name, version).blueprint.team
    edit.audit("team.draft.restore", name, revision=version)
    return teams.save_draft(edit, name, draft, expected_version)


def delete(edit: Edit, name: str, version: int) -> None:
    row = get(edit.db, name, version)
    if find(edit.db, tables.teams, revision_id=row.id) or find(edit.db, conversations, revision_id=row.id):
        message = "Revision {} of {!r} is the published one or has conversations, so it must stay."
        raise Conflict("revision_in_use", message, version, name)
    edit.db.execute(tables.revisions.delete().filter_by(id=row.id))
    edit.audit("team.revision.delete", name, revision=version)


def _why_unusable(name: str, agent: AgentSpec, services: Mapping[str, ConnectionSpec]) -> str | None:
    """An agent can be used while one of its models can."""
    if not agent.enabled:
        return Phrase("Agent {!r} is disabled. Enable it.", name)
    reasons = [_why_disabled(used, services[used]) for used in agent.connections]
    return reasons[0] if all(reasons) else None


def _why_disabled(name: str, service: ConnectionSpec) -> str | None:
    if not service.enabled:
        return Phrase("Connection {!r} is disabled. Enable it.", name)
    if service.token_expires_at and service.token_expires_at <= datetime.now(UTC):
        return Phrase(
            "The token of connection {!r} has expired. Replace it, or correct its token_expires_at.", name
        )
    return None


def _describe(row: Any) -> RevisionInfo:
    return RevisionInfo(
        id=row.id,
        team=row.team,
        version=row.version,
        digest=row.digest,
        published_by=row.published_by,
        published_at=to_datetime(row.published_ms),
        blueprint_text=row.blueprint,
    )
