"""The catalog as `Loom.catalog` offers it. Each call is one transaction, with its audit rows."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Concatenate

from sqlalchemy import Connection

from lingloom.catalog import (
    agent_tools,
    agents,
    connections,
    publishing,
    rollback,
    starters,
    teamfile,
    teams,
    toolsets,
    transfer,
)
from lingloom.catalog.connections import ConnectionInfo
from lingloom.catalog.definitions import Definition, as_file
from lingloom.catalog.discovery import Discovery
from lingloom.catalog.edit import Edit
from lingloom.catalog.teams import TeamInfo
from lingloom.catalog.toolsets import ToolsetInfo
from lingloom.providers import TRIAL_MODEL
from lingloom.providers.gateway import Gateway
from lingloom.records import OPERATOR, Caller
from lingloom.settings import Settings
from lingloom.specs import AgentSpec, ConnectionSpec, ToolRules, ToolsetSpec
from lingloom.store import versions
from lingloom.store.database import Database
from lingloom.store.facade import Facade, Method, P, T, reads
from lingloom.store.vault import Secrets, Vault
from lingloom.tools.toolbox import Toolbox


def _edits(change: Callable[Concatenate[Edit, P], T]) -> Method[P, T]:
    """Like `reads`, for a function that takes an `Edit`."""

    async def method(self: "Catalog", /, *args: P.args, **keywords: P.kwargs) -> T:
        return await self._edit(lambda edit: change(edit, *args, **keywords))

    return method


class Catalog(Facade):
    def __init__(
        self,
        settings: Settings,
        database: Database,
        vault: Vault,
        gateway: Gateway,
        toolbox: Toolbox,
    ) -> None:
        self._settings = settings
        self._database = database
        self._vault = vault
        self._gateway = gateway
        self.environment = gateway.environment
        self._discovery = Discovery(database, vault, toolbox)

    own_counts = reads(starters.count_own)
    delete_connection = _edits(connections.delete)

    toolset = reads(toolsets.get)
    delete_toolset = _edits(toolsets.delete)
    toolsets = reads(toolsets.listed)

    agent = reads(agents.get)
    delete_agent = _edits(agents.delete)
    publish_agent = _edits(publishing.publish_agent)
    agent_tools = reads(agent_tools.of_agents)
    unpriced_agents = reads(agents.unpriced)
    agents = reads(agents.listed)

    team = reads(teams.get)
    create_team = _edits(teams.create)
    save_draft = _edits(teams.save_draft)
    set_enabled = _edits(teams.set_enabled)
    set_groups = _edits(teams.set_groups)
    delete_team = _edits(teams.delete)

    validate = reads(publishing.validate)
    digest = reads(publishing.digest)
    freeze = reads(publishing.freeze)
    publish = _edits(publishing.publish)
    pin = _edits(publishing.pin)
    pin_trial = _edits(publishing.pin_trial)

    revisions = reads(publishing.history)
    revision = reads(publishing.get)
    changes = reads(publishing.compare)
    restore = _edits(publishing.restore)
    rollback = _edits(rollback.roll_back)
    delete_revision = _edits(publishing.delete)

    async def apply(
        self, path: str | Path | Definition, *more: Definition, force: bool = False
    ) -> list[transfer.Applied]:
        """Publish the teams that changed, of a team file or of definitions, or change nothing.

        Only with `force` does it overwrite unpublished drafts, and changes that were made by hand.
        """
        return await self.apply_file(self.team_file(path, more), force=force)

    async def apply_file(self, file: teamfile.TeamFile, *, force: bool = False) -> list[transfer.Applied]:
        return await self._edit(transfer.apply, file, await self._discovery.of_file(file), force)

    async def preview(
        self, path: str | Path | Definition, *more: Definition, force: bool = False
    ) -> transfer.Preview:
        """What `apply` would do, or its refusal. Toolsets are asked for their tools; nothing is stored."""
        file = self.team_file(path, more)
        try:
            return await self._edit(transfer.apply_and_undo, file, await self._discovery.of_file(file), force)
        except transfer.Undo as undone:
            return undone.preview

    async def export(self, team: str | None = None) -> dict[str, Any]:
        """A team file as data. `transfer.to_toml` makes it text."""
        return await self._database.read(transfer.export, self._vault, team)

    def is_on_trial_model(self, agent: AgentSpec) -> bool:
        is_starter = agent.connection == starters.CONNECTION and self.environment.is_local
        return (self.environment.model if is_starter else agent.model) == TRIAL_MODEL

    async def connections(self) -> list[ConnectionInfo]:
        return await self._database.read(connections.listed, self._vault)

    async def connection(self, name: str) -> ConnectionInfo:
        return connections.describe(await self._database.read(connections.endpoint, self._vault, name))

    async def save_connection(
        self, name: str, spec: ConnectionSpec, token: str | None = None, *, is_new: bool | None = None
    ) -> ConnectionInfo:
        """A token of None is kept unless `base_url` changes, and "" removes it."""
        return await self._edit(connections.save, name, spec, token, is_new, is_by_hand=True)

    async def models(self, connection: str) -> list[str]:
        """Ask the service for its models, which also tests the address and token."""
        endpoint = await self._database.read(connections.endpoint, self._vault, connection)
        return await self._gateway.models(endpoint)

    async def toolset_tokens(self) -> dict[str, str]:
        """The masked token of each toolset that has one."""
        return await self._database.read(toolsets.masked_tokens, self._vault)

    async def save_toolset(
        self, name: str, spec: ToolsetSpec, token: str | None = None, *, is_new: bool | None = None
    ) -> ToolsetInfo:
        """Add or change a toolset that is only an address. Any other needs `apply`.

        A token of None is kept unless the address changes, and "" removes it.
        """
        await self._edit(toolsets.require_remote, name, spec, is_new)  # before anything is started or read
        given = Secrets(token=token)
        tools = await self._discovery.tools(name, spec, given)
        return await self._edit(toolsets.save_remote, name, spec, given, tools, is_new, is_by_hand=True)

    async def set_tool_rules(self, name: str, rules: ToolRules) -> ToolsetInfo:
        return await self._edit(toolsets.set_rules, name, rules, is_by_hand=True)

    async def refresh_toolset(self, name: str) -> ToolsetInfo:
        """Ask for its tools again, which also tests it. Teams get them when they are next published."""
        asked = await self._database.read(toolsets.unsealed, self._vault, name)
        return await self._edit(toolsets.set_tools, asked, await self._discovery.toolbox.discover(asked))

    async def save_agent(
        self, name: str, spec: AgentSpec, *, is_new: bool | None = None, may_name_files: bool = True
    ) -> None:
        """Without `may_name_files`, as for a remote caller, a local model must be an installed one."""
        local_models = {
            found.name: await self.models(found.name)
            for found in ([] if may_name_files else await self.connections())
            if found.spec.kind == "local" and found.name in spec.connections
        }
        await self._edit(agents.save, name, spec, is_new, local_models, is_by_hand=True)

    async def teams(self) -> list[TeamInfo]:
        return await self._database.read(lambda db: list(teams.each(db)))

    async def team_summaries(self) -> list[dict[str, Any]]:
        return await self._database.read(lambda db: [t.summary() for t in teams.each(db)])

    async def offered(self, caller: Caller = OPERATOR) -> list[TeamInfo]:
        """The teams that this caller can start a conversation with."""
        published = (team for team in await self.teams() if team.enabled and team.revision)
        return [team for team in published if caller.may_ask(team.name, team.groups)]

    def team_file(self, path: str | Path | Definition, more: Sequence[Definition]) -> teamfile.TeamFile:
        if all(isinstance(each, Definition) for each in more) and isinstance(path, Definition):
            return as_file([path, *more], self._settings.variable)
        if more or isinstance(path, Definition):
            raise TypeError("apply takes one team file, or definitions such as Team and Agent.")
        return teamfile.read(Path(path), self._settings.variable)

    async def _edit(self, change: Callable[..., T], *args: Any, is_by_hand: bool = False) -> T:
        def job(db: Connection) -> T:
            return change(Edit(db, self._vault, self._actor, is_by_hand), *args)

        return await versions.edit(self._database, "catalog", job)
