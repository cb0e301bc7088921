"""Finds each name's agent: the catalog's of that name, or else a built-in persona on the chosen model."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypedDict, TypeVar

from pydantic import ValidationError

from lingbase.errors import Refusal
from lingbase.names import suggest
from lingbase.phrases import Phrase
from lingloom.catalog.starters import CONNECTION, LOCAL_CONNECTION
from lingloom.discuss.jobs import Host
from lingloom.errors import Conflict
from lingloom.providers import TRIAL_MODEL
from lingloom.providers.environment import DEFAULT_MODEL
from lingloom.specs import AgentSpec, Blueprint, ConnectionSpec, Node, TeamSpec
from lingmessage.personas import MEMBERS
from lingmessage.storage.members import canonical

Model = TypeVar("Model", AgentSpec, TeamSpec)

DEFAULT_SECONDS = 3600
LOCAL_CONTEXT_TOKENS = 3000
"""With the task and the reply, this fits the context that a local model has by default."""

NO_MODEL = Phrase(
    "No model is set. Set OPENAI_API_KEY (with OPENAI_BASE_URL and LINGLOOM_MODEL for another service) "
    "or DASHSCOPE_API_KEY, or give --connection and --model. To try the small built-in model, give --trial."
)


class ModelOptions(TypedDict, total=False):
    connection: str | None
    """A connection of the catalog, in place of the starter teams' own."""
    model: str | None
    trial: bool
    """Use the built-in trial model."""
    max_tokens: int | None
    max_seconds: float | None


class BuiltInAgent(NamedTuple):
    """The agent to use when the catalog has no agent of that name."""

    description: str
    instructions: str
    trial_tokens: int
    """Where the trial model, which seldom stops by itself, is cut off."""


PERSONAS = {
    name: BuiltInAgent(
        f"{persona.perspective}; cares about {persona.core_concern}", persona.instructions, 120
    )
    for name, persona in MEMBERS.items()
}


class Participants:
    def __init__(
        self, host: Host, how: ModelOptions, catalog: dict[str, AgentSpec], built_in: dict[str, BuiltInAgent]
    ) -> None:
        self._host = host
        self._how = how
        self._catalog = catalog
        self._built_in = built_in

    def find(self, typed: str) -> str | None:
        """The known name that was typed, in any letter case or as a display name."""
        name = str(canonical(typed))
        return name if name in self._catalog or name in self._built_in else None

    def require(self, typed: str) -> str:
        if name := self.find(typed):
            return name
        hint = suggest(typed, [*self._built_in, *self._catalog]) or Phrase(
            " Built in are: {}.", ", ".join(self._built_in)
        )
        raise Refusal(
            "unknown_member", "{!r} is neither built in nor an agent of the catalog.{}", typed[:100], hint
        )

    def is_built_in(self, name: str) -> bool:
        return name not in self._catalog

    async def blueprint(self, template: str, places: Iterable[Node]) -> Blueprint:
        nodes = list(places)
        names = sorted({node.agent for node in nodes})
        base = await self._chosen_model() if any(map(self.is_built_in, names)) else None
        agents = {name: self._catalog[name] for name in names if name in self._catalog}
        if disabled := [name for name, agent in agents.items() if not agent.enabled]:
            raise Conflict("agent_unavailable", "Agent {!r} is disabled. Enable it.", disabled[0])
        if base:
            agents |= {name: _agent_for(base, self._built_in[name]) for name in names if name not in agents}
        for index, node in enumerate(nodes):
            if self._host.catalog.is_on_trial_model(agents[node.agent]):
                nodes[index] = node.model_copy(update={"config": node.config | {"trial": True}})
        limits = {"max_tokens": self._how.get("max_tokens"), "max_seconds": self._how.get("max_seconds")}
        given = {"max_seconds": DEFAULT_SECONDS} | {k: v for k, v in limits.items() if v is not None}
        team = _validated(TeamSpec, {"template": template, "nodes": nodes, **given})
        return Blueprint(team=team, agents=agents)

    async def _chosen_model(self) -> AgentSpec:
        connection, model = await self._connection_and_model()
        kind = (await self._host.catalog.connection(connection)).spec.kind
        if not model:
            what = Phrase("a bot's id") if kind == "coze" else Phrase("one of its models")
            raise Refusal("no_model", "With connection {!r}, give {} as --model.", connection, what)
        fields: dict[str, object] = {"connection": connection, "bot_id" if kind == "coze" else "model": model}
        if kind == "local":
            fields["context_tokens"] = LOCAL_CONTEXT_TOKENS
        return _validated(AgentSpec, fields)

    async def _connection_and_model(self) -> tuple[str, str | None]:
        catalog, connection, model = self._host.catalog, self._how.get("connection"), self._how.get("model")
        if self._how.get("trial"):
            if connection or model:
                raise Refusal(
                    "invalid_option", "--trial chooses the model. Leave out --connection and --model."
                )
            return await self._ensured(LOCAL_CONNECTION, "local"), TRIAL_MODEL
        if connection:
            return connection, model
        environment = catalog.environment
        if environment.model == TRIAL_MODEL and environment.is_local:
            raise Refusal("no_model", NO_MODEL)
        if environment.is_local:
            return await self._ensured(LOCAL_CONNECTION, "local"), model or environment.model
        return await self._ensured(CONNECTION, "environment"), model or environment.model or DEFAULT_MODEL

    async def _ensured(self, name: str, kind: Literal["local", "environment"]) -> str:
        catalog = self._host.catalog
        if all(found.name != name for found in await catalog.connections()):
            await catalog.save_connection(name, ConnectionSpec(kind=kind))
        return name


def _agent_for(base: AgentSpec, built_in: BuiltInAgent) -> AgentSpec:
    limit = built_in.trial_tokens if base.model == TRIAL_MODEL else None
    persona = {"description": built_in.description, "instructions": built_in.instructions}
    return base.model_copy(update={**persona, "max_output_tokens": limit})


def _validated(kind: type[Model], fields: Mapping[str, object]) -> Model:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        faults = "; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors())
        raise Refusal("invalid_option", faults + ".") from None
