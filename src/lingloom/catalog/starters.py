"""The teams of a first run. Their connection reads the environment of the process that runs a turn."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from lingbase.phrases import English
from lingloom.catalog import agents, connections, knowledge, publishing, teams
from lingloom.catalog.edit import Edit
from lingloom.providers.environment import DEFAULT_MODEL, Environment
from lingloom.specs import AgentSpec, ConnectionSpec, TeamSpec
from lingloom.store.schema import catalog as tables
from lingloom.store.schema.base import facts
from lingloom.store.sql import find, save

TRIAL_NOTICE: English = (
    "This answer comes from the built-in trial model, which is small and speaks only English. "
    "For a real one, set OPENAI_API_KEY (with OPENAI_BASE_URL and LINGLOOM_MODEL for another service)."
)

TEAMS = ("auction", "handoff", "plan", "review", "supervisor")

CONNECTION = "starter-environment"
LOCAL_CONNECTION = "starter-local"

_PREFIX = "starter-"
_MODEL_FACT = "starter_model"
"""The model that the starters were made with. Version 0.1 stored a service's own, on a connection to it."""


@cache
def definitions() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("starters.toml").read_text(encoding="utf-8"))


def is_untouched(team: teams.TeamInfo) -> bool:
    """Whether this is still a starter, so that a team which takes its name does not inherit its audience."""
    original = definitions()["teams"].get(team.name)
    return original is not None and team.groups == () and team.draft.nodes == TeamSpec(**original).nodes


def count_own(db: Connection) -> dict[str, int]:
    """How many connections, agents, teams and published teams there are besides the starters."""
    own_revisions = [team.revision for team in teams.each(db) if not is_untouched(team)]
    services = db.scalars(select(tables.connections.c.name))
    return {
        "connections": sum(not name.startswith(_PREFIX) for name in services),
        "agents": len({*db.scalars(select(tables.agents.c.name))} - definitions()["agents"].keys()),
        "teams": len(own_revisions),
        "published": sum(revision is not None for revision in own_revisions),
    }


def changed_by_people(db: Connection) -> list[str]:
    """Which of "connections", "toolsets", "knowledge", "agents" and "teams" go beyond a first run's."""

    def is_starter(name: str, agent: AgentSpec) -> bool:
        table = definitions()["agents"].get(name)
        return bool(table) and agent == AgentSpec(connection=agent.connection, model=agent.model, **table)

    services = db.scalars(select(tables.connections.c.name)).all()
    drafts = db.execute(select(*tables.teams.c["name", "draft_version"])).all()
    is_as_made = {
        "connections": all(name.startswith(_PREFIX) for name in services),
        "toolsets": not db.scalar(select(select(tables.toolsets).exists())),
        "knowledge": not knowledge.listed(db),
        "agents": all(is_starter(*named) for named in agents.listed(db).items()),
        "teams": all(name in TEAMS and version == 1 for name, version in drafts),
    }
    return [kind for kind, is_so in is_as_made.items() if not is_so]


def are_set_up(db: Connection, environment: Environment) -> bool:
    """Starters on a stored service stay there until a process names one of its own."""
    made = find(db, facts, name=_MODEL_FACT)
    return made is not None and (made.value == DEFAULT_MODEL or not environment.is_named)


def set_up(edit: Edit, environment: Environment) -> None:
    if are_set_up(edit.db, environment):  # by another process, meanwhile
        return
    if made := find(edit.db, facts, name=_MODEL_FACT):
        _move(edit, made.value)
    else:
        _create(edit)
    save(edit.db, facts, {"name": _MODEL_FACT}, value=DEFAULT_MODEL)


def _create(edit: Edit) -> None:
    connections.save(edit, CONNECTION, ConnectionSpec(kind="environment"), None, None)
    for name, table in definitions()["agents"].items():
        agents.save(edit, name, AgentSpec(connection=CONNECTION, model=DEFAULT_MODEL, **table), True)
    for name, table in definitions()["teams"].items():
        teams.create(edit, name, TeamSpec(**table))
        teams.set_groups(edit, name, ())
        publishing.publish(edit, name)


def _move(edit: Edit, last_model: str) -> None:
    """What an admin changed or deleted stays so, and earlier conversations keep their connection."""

    def moved(members: dict[str, AgentSpec]) -> dict[str, AgentSpec]:
        return {
            name: agent.model_copy(update={"connection": CONNECTION, "model": DEFAULT_MODEL})
            for name, agent in members.items()
            if name in definitions()["agents"]
            and agent.connection.startswith(_PREFIX)
            and agent.model == last_model
        }

    members = agents.listed(edit.db)
    used = {members[name].connection for name in moved(members)} - {LOCAL_CONNECTION}
    specs = (found.spec for found in connections.listed(edit.db, edit.vault) if found.name in used)
    spec = next(specs, ConnectionSpec(kind="environment"))  # with the limits and headers that an admin set
    spec = spec.model_copy(update={"kind": "environment", "base_url": ""})
    connections.save(edit, CONNECTION, spec, None, None)
    for name, agent in moved(members).items():
        agents.save(edit, name, agent, False)
    for name in TEAMS:
        if (team := teams.find(edit.db, name)) and team.published:
            members = team.published.agents | moved(team.published.agents)
            publishing.activate(edit, team, team.published.model_copy(update={"agents": members}))
