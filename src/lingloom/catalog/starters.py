"""The teams of a first run. They follow the model service that the settings name."""

import hashlib
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import ValidationError
from sqlalchemy import Connection, select

from lingbase.errors import Refusal
from lingloom.catalog import agents, connections, publishing, teams
from lingloom.catalog.edit import Edit
from lingloom.providers import TRIAL_MODEL
from lingloom.settings import Settings
from lingloom.specs import AgentSpec, Blueprint, ConnectionSpec, TeamSpec
from lingloom.store.schema import catalog as tables
from lingloom.store.schema.base import facts
from lingloom.store.sql import find, save

OPENAI_URL = "https://api.openai.com/v1"
DASHSCOPE_URL = "https://dashscope.aliyuncs.com/compatible-mode/v1"
TRIAL_NOTICE = (
    "This answer comes from the built-in trial model, which is small and speaks only English. "
    "For a real one, set OPENAI_API_KEY (with OPENAI_BASE_URL and LINGLOOM_MODEL for another service)."
)

TEAMS = ("auction", "handoff", "plan", "review", "supervisor")

_PREFIX = "starter-"
_FACT = "starter_service"
_MODEL_FACT = "starter_model"


class Service(NamedTuple):
    """Each kind has a connection of its own, so that earlier conversations keep theirs."""

    connection: str
    spec: ConnectionSpec
    model: str
    token: str = ""

    @property
    def is_trial(self) -> bool:
        return self.model == TRIAL_MODEL and self.spec.kind == "local"

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(
            repr((self.connection, self.spec.url, self.model, self.token)).encode()
        ).hexdigest()


def service_of(settings: Settings) -> Service:
    url, openai_key, dashscope_key = (
        settings.openai_base_url,
        settings.openai_api_key,
        settings.dashscope_api_key,
    )
    try:
        host = urlsplit(url or DASHSCOPE_URL).hostname or ""
        if dashscope_key and not openai_key and host.endswith(".aliyuncs.com"):
            spec = ConnectionSpec(kind="openai", base_url=url or DASHSCOPE_URL)
            return Service(
                "starter-dashscope", spec, settings.model or "qwen-plus", dashscope_key.get_secret_value()
            )
        if openai_key or url:
            spec = ConnectionSpec(kind="openai", base_url=url or OPENAI_URL)
            token = openai_key.get_secret_value() if openai_key else ""
            return Service("starter-openai", spec, settings.model or "gpt-4.1-mini", token)
    except (ValueError, ValidationError):
        message = f"OPENAI_BASE_URL must be an address with no login or query, such as {OPENAI_URL}."
        raise Refusal("invalid_setting", message) from None
    return Service("starter-local", ConnectionSpec(kind="local"), settings.model or TRIAL_MODEL)


@cache
def definitions() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("starters.toml").read_text(encoding="utf-8"))


def is_untouched(team: teams.TeamInfo) -> bool:
    """Whether this is still a starter, so that a team which takes its name does not inherit its audience."""
    original = definitions()["teams"].get(team.name)
    return original is not None and team.groups == () and team.draft.nodes == TeamSpec(**original).nodes


def count_own(connection: Connection) -> dict[str, int]:
    """How many connections, agents, teams and published teams there are besides the starters."""
    own_teams = [team for team in teams.listed(connection) if not is_untouched(team)]
    services = connection.scalars(select(tables.connections.c.name))
    return {
        "connections": sum(not name.startswith(_PREFIX) for name in services),
        "agents": len(agents.listed(connection).keys() - definitions()["agents"].keys()),
        "teams": len(own_teams),
        "published": sum(team.published is not None for team in own_teams),
    }


def followed(connection: Connection) -> str | None:
    """The fingerprint of the service that the starters use. None before the first run."""
    fact = find(connection, facts, name=_FACT)
    return fact.value if fact else None


def follow(edit: Edit, service: Service) -> None:
    """Create the starters, or move them to this service. What an admin changed or deleted stays so."""
    before = followed(edit.sql)
    if before == service.fingerprint:
        return
    known = {found.name: found.spec for found in connections.listed(edit.sql, edit.vault)}
    spec = known.get(service.connection, service.spec).model_copy(update={"base_url": service.spec.base_url})
    connections.save(edit, service.connection, spec, service.token, None)
    if before is None:
        _create(edit, service)
    else:
        _move(edit, service)
    save(edit.sql, facts, {"name": _FACT}, value=service.fingerprint)
    save(edit.sql, facts, {"name": _MODEL_FACT}, value=service.model)


def _create(edit: Edit, service: Service) -> None:
    for name, table in definitions()["agents"].items():
        agents.save(edit, name, AgentSpec(connection=service.connection, model=service.model, **table), True)
    for name, table in definitions()["teams"].items():
        teams.create(edit, name, TeamSpec(**table))
        teams.set_groups(edit, name, ())
        publishing.publish(edit, name, None)


def _move(edit: Edit, service: Service) -> None:
    last_model = edit.sql.scalar(select(facts.c.value).filter_by(name=_MODEL_FACT))

    def moved(members: dict[str, AgentSpec]) -> dict[str, AgentSpec]:
        return {
            name: agent.model_copy(update={"connection": service.connection, "model": service.model})
            for name, agent in members.items()
            if name in definitions()["agents"]
            and agent.connection.startswith(_PREFIX)
            and agent.model == last_model
        }

    for name, agent in moved(agents.listed(edit.sql)).items():
        agents.save(edit, name, agent, False)
    for team in teams.listed(edit.sql):
        if team.published and team.name in TEAMS:
            members = team.published.agents | moved(team.published.agents)
            publishing.activate(edit, team, Blueprint(team=team.published.team, agents=members))
