"""Revisions: immutable copies of a team and its agents."""

import hashlib
import json
from typing import Any

from sqlalchemy import Connection, bindparam, literal, select, union_all

from lingloom.specs import AgentSpec, Blueprint
from lingloom.store.schema import catalog
from lingloom.store.schema.catalog import revision_connections, revision_toolsets, revisions, teams
from lingloom.store.sql import Prepared
from lingloom.times import now_ms

_TEAM = Prepared(
    select(teams.c.revision_id, teams.c.enabled, teams.c.audience).filter_by(name=bindparam("name"))
)
_uses = ((catalog.connections, revision_connections), (catalog.toolsets, revision_toolsets))
_SERVICES = Prepared(
    union_all(
        *(
            select(literal(kind), *table.c["name", "spec", "sealed_token"])
            .join(used)
            .where(used.c.revision_id == bindparam("id"))
            for kind, (table, used) in enumerate(_uses)
        )
    )
)

Sealed = tuple[str, str, str | None]
"""The name, spec and sealed token of a connection or a toolset."""


def digest(blueprint: Blueprint) -> str:
    canonical = json.dumps(blueprint.stored(), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def add(db: Connection, team: str, version: int | None, blueprint: Blueprint, actor: str) -> int:
    agents = blueprint.agents.values()
    revision_id: int = db.execute(
        revisions.insert()
        .values(team=team, version=version, digest=digest(blueprint), published_by=actor)
        .values(published_ms=now_ms(), blueprint=blueprint.to_text())
        .values(context_tokens=max((agent.context_tokens for agent in agents), default=0))
        .returning(revisions.c.id)
    ).scalar_one()
    for name in {name for agent in agents for name in agent.connections}:
        db.execute(revision_connections.insert().values(revision_id=revision_id, connection=name))
    for name in {tool.toolset for tools in blueprint.tools.values() for tool in tools}:
        db.execute(revision_toolsets.insert().values(revision_id=revision_id, toolset=name))
    return revision_id


def load(db: Connection, revision_id: int) -> Blueprint:
    stored = db.execute(select(revisions.c.blueprint).filter_by(id=revision_id)).scalar_one()
    return Blueprint.from_text(stored)


def id_of(db: Connection, team: str, version: int) -> int | None:
    found: int | None = db.scalar(select(revisions.c.id).filter_by(team=team, version=version))
    return found


def team_with(db: Connection, agent: str, spec: AgentSpec, *, is_live: bool = False) -> str | None:
    """A team that has published this agent exactly so: in any revision, or in its live one."""
    statement = select(revisions.c.id, revisions.c.team).where(
        revisions.c.id.in_(select(teams.c.revision_id)) if is_live else revisions.c.version.is_not(None),
        revisions.c.blueprint.contains(f'"{agent}"', autoescape=True),
    )
    rows = db.execute(statement.order_by(revisions.c.id.desc())).all()
    return next((row.team for row in rows if load(db, row.id).agents.get(agent) == spec), None)


def find_team(db: Connection, name: str) -> Any:
    return _TEAM.first(db, name=name)


def offered_teams(db: Connection) -> list[Any]:
    """The name and audience of each team that takes new conversations."""
    statement = select(teams.c.name, teams.c.audience).where(
        teams.c.enabled, teams.c.revision_id.is_not(None)
    )
    return list(db.execute(statement.order_by(teams.c.name)))


def services_of(db: Connection, revision_id: int) -> tuple[list[Sealed], list[Sealed]]:
    """Its connections and its toolsets, as they stand now."""
    found: tuple[list[Sealed], list[Sealed]] = ([], [])
    for row in _SERVICES.run(db, id=revision_id):
        found[row[0]].append(row[1:])
    return found
