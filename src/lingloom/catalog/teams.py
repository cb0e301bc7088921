"""Teams: their drafts, and who may use them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, or_, select

from lingloom.catalog.edit import Edit, existing, missing
from lingloom.errors import Conflict
from lingloom.specs import AgentSpec, Blueprint, PublishedTool, TeamSpec
from lingloom.store.schema.catalog import revisions, teams
from lingloom.store.schema.log import conversations
from lingloom.templates.rules import with_edges
from lingloom.text import storable, to_json
from lingloom.times import now_ms, to_datetime

_WITH_REVISION = select(teams, revisions.c.version, revisions.c.blueprint).outerjoin(
    revisions, revisions.c.id == teams.c.revision_id
)


@dataclass(frozen=True, kw_only=True)
class TeamInfo:
    """Its two specs are parsed on first use: a list of teams seldom needs both, and often neither."""

    name: str
    draft_text: str = field(repr=False)
    draft_version: int
    revision: int | None
    published_text: str | None = field(repr=False)
    enabled: bool
    groups: tuple[str, ...] | None
    """The groups that may use it besides admins. None is everyone."""
    updated_at: datetime
    is_default: bool = False
    """A new chat opens on it, for those who may use it."""

    @cached_property
    def draft(self) -> TeamSpec:
        return TeamSpec.from_text(self.draft_text)

    @cached_property
    def published(self) -> Blueprint | None:
        return Blueprint.from_text(self.published_text) if self.published_text else None

    @property
    def spec(self) -> TeamSpec:
        """What users get, or the draft if nothing is published."""
        return self.published.team if self.published else self.draft

    @property
    def has_unpublished_draft(self) -> bool:
        return self.published is None or with_edges(self.draft) != self.published.team

    def has_changes(
        self, agents: Mapping[str, AgentSpec], tools: Mapping[str, tuple[PublishedTool, ...]]
    ) -> bool:
        """Whether publishing would make a revision, given the agents and their tools as they stand now."""
        if self.published is None or self.has_unpublished_draft:
            return True
        return any(
            (agents.get(name), tools.get(name)) != (agent, self.published.tools.get(name))
            for name, agent in self.published.agents.items()
        )

    def summary(self) -> dict[str, Any]:
        return {
            "team": self.name,
            "revision": self.revision,
            "template": self.spec.template,
            "name": self.spec.name or self.name,
            "description": self.spec.description,
            "enabled": self.enabled,
            "groups": self.groups,
        }


def each(db: Connection) -> Iterator[TeamInfo]:
    """One at a time, since hundreds of parsed revisions take much memory."""
    return map(_describe, db.execute(_WITH_REVISION.order_by(teams.c.name)))


def with_agent(db: Connection, agent: str) -> TeamInfo | None:
    """A team that has this agent in its draft or its published revision."""
    mentions = (
        text.contains(f'"{agent}"', autoescape=True) for text in (teams.c.draft, revisions.c.blueprint)
    )
    for team in map(_describe, db.execute(_WITH_REVISION.where(or_(*mentions))).all()):
        if any(node.agent == agent for node in (*team.draft.nodes, *team.spec.nodes)):
            return team
    return None


def find(db: Connection, name: str) -> TeamInfo | None:
    row = db.execute(_WITH_REVISION.where(teams.c.name == storable(name))).first()
    return _describe(row) if row else None


def get(db: Connection, name: str) -> TeamInfo:
    if team := find(db, name):
        return team
    raise missing(db, teams, name)


def create(edit: Edit, name: str, draft: TeamSpec) -> TeamInfo:
    edit.previous(teams, name, is_new=True)
    values = {"draft": draft.to_text(), "draft_version": 1, "last_version": 0, "updated_ms": now_ms()}
    edit.db.execute(teams.insert().values(name=name, enabled=True, **values))
    edit.audit("team.create", name)
    return get(edit.db, name)


def check_version(team: TeamInfo, expected: int | None) -> None:
    if expected not in (None, team.draft_version):
        message = "Someone else has changed the draft of {!r}. Reload it, then make your change again."
        raise Conflict("draft_version_conflict", message, team.name, current=team.draft_version)


def save_draft(edit: Edit, name: str, draft: TeamSpec, expected_version: int | None = None) -> TeamInfo:
    team = get(edit.db, name)
    check_version(team, expected_version)
    if draft != team.draft:
        update(edit, name, draft=draft.to_text(), draft_version=team.draft_version + 1)
        edit.audit("team.draft.update", name)
    return get(edit.db, name)


def set_enabled(edit: Edit, name: str, enabled: bool) -> TeamInfo:
    if get(edit.db, name).enabled != enabled:
        update(edit, name, enabled=enabled)
        edit.audit("team.toggle", name, enabled=enabled)
    return get(edit.db, name)


def set_groups(edit: Edit, name: str, groups: Sequence[str] | None) -> TeamInfo:
    """Limit a team to admins and these groups. None opens it to everyone."""
    wanted = None if groups is None else tuple(sorted(set(groups)))
    if get(edit.db, name).groups != wanted:
        update(edit, name, audience=None if wanted is None else to_json(wanted))
        edit.audit("team.groups", name, groups=wanted)
    return get(edit.db, name)


def delete(edit: Edit, name: str) -> None:
    existing(edit.db, teams, name)
    published = (revisions.c.team == name) & revisions.c.version.is_not(None)
    if edit.db.scalar(select(conversations.c.id).join(revisions).where(published).limit(1)):
        raise Conflict("team_in_use", "Team {!r} has conversations. Disable it, or delete them first.", name)
    edit.db.execute(teams.delete().filter_by(name=name))
    edit.db.execute(revisions.delete().where(published))
    edit.audit("team.delete", name)


def update(edit: Edit, name: str, **values: Any) -> None:
    edit.db.execute(teams.update().filter_by(name=name).values(updated_ms=now_ms(), **values))


def _describe(row: Any) -> TeamInfo:
    return TeamInfo(
        name=row.name,
        draft_text=row.draft,
        draft_version=row.draft_version,
        revision=row.version,
        published_text=row.blueprint,
        enabled=row.enabled,
        groups=None if row.audience is None else tuple(json.loads(row.audience)),
        updated_at=to_datetime(row.updated_ms),
        is_default=row.is_default,
    )
