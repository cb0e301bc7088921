"""Making an earlier revision the live one."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection

from lingbase.phrases import Phrase
from lingloom.catalog import agents, publishing, teams
from lingloom.catalog.edit import Edit
from lingloom.errors import Invalid
from lingloom.specs import AgentSpec
from lingloom.store import revisions
from lingloom.templates.rules import with_edges


class Kept(NamedTuple):
    """Something that was not set back for editing. The next publishing would bring it live."""

    kind: Literal["agent", "draft"]
    name: str
    shared_with: str | None = None
    """The other team that is published with it. Without one, it has changes that were never published."""


class RolledBack(NamedTuple):
    team: str
    revision: int
    previous: int | None
    kept: list[Kept]


def roll_back(edit: Edit, name: str, version: int) -> RolledBack:
    """Give new conversations this revision, with its agents and their tools as it froze them.

    The draft and the agents go back too, unless that would lose work or change another team.
    """
    team = teams.get(edit.db, name)
    target = publishing.get(edit.db, name, version)
    if team.revision == version:
        return RolledBack(name, version, version, [])
    if issues := list(publishing.agent_issues(edit.db, target.blueprint)):
        raise Invalid(Phrase("Revision {} of {!r}", version, name), issues)
    teams.update(edit, name, revision_id=target.id)
    edit.audit("team.rollback", name, revision=version, previous=team.revision)
    kept = []
    if not team.has_unpublished_draft:
        teams.save_draft(edit, name, target.blueprint.team)
    elif with_edges(team.draft) != target.blueprint.team:
        kept.append(Kept("draft", name))
    present = agents.of_team(edit.db, target.blueprint.team)
    for agent, spec in target.blueprint.agents.items():
        now = present.get(agent)
        if now and now != spec and (reason := _why_kept(edit.db, agent, now)):
            kept.append(reason)
        else:
            agents.save(edit, agent, spec, None)
    return RolledBack(name, version, team.revision, kept)


def _why_kept(db: Connection, name: str, spec: AgentSpec) -> Kept | None:
    if other := revisions.team_with(db, name, spec, is_live=True):
        return Kept("agent", name, other)
    return None if revisions.team_with(db, name, spec) else Kept("agent", name)
