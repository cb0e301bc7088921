"""The catalog as `Loom.catalog` offers it. Each call is one transaction, with its audit rows."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection

from lingloom.catalog import (
    agent_tools,
    agents,
    connections,
    preview,
    publishing,
    rollback,
    starters,
    teamfile,
    teams,
    toolsets,
    transfer,
)
from lingloom.catalog.agent_tools import ByAgent
from lingloom.catalog.changes import Change
from lingloom.catalog.connections import ConnectionInfo
from lingloom.catalog.definitions import Definition, as_file
from lingloom.catalog.discovery import Discovery
from lingloom.catalog.edit import Edit
from lingloom.catalog.publishing import RevisionInfo
from lingloom.catalog.teams import TeamInfo
from lingloom.catalog.toolsets import ToolsetInfo
from lingloom.providers import TRIAL_MODEL
from lingloom.providers.gateway import Gateway
from lingloom.records import ADMIN, OPERATOR, Caller, Issue
from lingloom.settings import Settings
from lingloom.specs import AgentSpec, Blueprint, ConnectionSpec, TeamSpec, ToolRules, ToolsetSpec
from lingloom.store import versions
from lingloom.store.database import Database
from lingloom.store.vault import Secrets, Vault
from lingloom.tools.toolbox import Toolbox

T = TypeVar("T")


class Catalog:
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
        self._actor = ADMIN

    def acting_as(self, actor: str) -> "Catalog":
        """The same catalog, with changes recorded under this user in the audit trail."""
        acting = copy(self)
        acting._actor = actor
        return acting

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
    ) -> preview.Preview:
        """What `apply` would do, or its refusal. Toolsets are asked for their tools; nothing is stored."""
        file = self.team_file(path, more)
        try:
            return await self._edit(preview.apply_and_undo, file, await self._discovery.of_file(file), force)
        except preview.Undo as undone:
            return undone.preview

    async def export(self, team: str | None = None) -> dict[str, Any]:
        """A team file as data. `transfer.to_toml` makes it text."""
        return await self._database.read(transfer.export, self._vault, team)

    def is_on_trial_model(self, agent: AgentSpec) -> bool:
        is_starter = agent.connection == starters.CONNECTION and self.environment.is_local
        return (self.environment.model if is_starter else agent.model) == TRIAL_MODEL

    async def own_counts(self) -> dict[str, int]:
        """How many connections, agents and teams there are besides the starters."""
        return await self._database.read(starters.count_own)

    async def connections(self) -> list[ConnectionInfo]:
        return await self._database.read(connections.listed, self._vault)

    async def connection(self, name: str) -> ConnectionInfo:
        return connections.describe(await self._database.read(connections.endpoint, self._vault, name))

    async def save_connection(
        self, name: str, spec: ConnectionSpec, token: str | None = None, *, is_new: bool | None = None
    ) -> ConnectionInfo:
        """A token of None is kept unless `base_url` changes, and "" removes it."""
        return await self._edit(connections.save, name, spec, token, is_new, is_by_hand=True)

    async def delete_connection(self, name: str) -> None:
        await self._edit(connections.delete, name)

    async def models(self, connection: str) -> list[str]:
        """Ask the service for its models, which also tests the address and token."""
        return await self._gateway.models(
            await self._database.read(connections.endpoint, self._vault, connection)
        )

    async def toolsets(self) -> dict[str, ToolsetInfo]:
        return await self._database.read(toolsets.listed)

    async def toolset(self, name: str) -> ToolsetInfo:
        return await self._database.read(toolsets.get, name)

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

    async def delete_toolset(self, name: str) -> None:
        await self._edit(toolsets.delete, name)

    async def agent_tools(self, members: Mapping[str, AgentSpec]) -> ByAgent:
        """The tools that publishing would give these agents."""
        return await self._database.read(agent_tools.of_agents, members)

    async def agents(self) -> dict[str, AgentSpec]:
        return await self._database.read(agents.listed)

    async def agent(self, name: str) -> AgentSpec:
        return await self._database.read(agents.get, name)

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

    async def delete_agent(self, name: str) -> None:
        await self._edit(agents.delete, name)

    async def publish_agent(self, name: str) -> RevisionInfo:
        """Offer one agent as a chat: a team of that agent alone, under the same name."""
        return await self._edit(publishing.publish_agent, name)

    async def teams(self) -> list[TeamInfo]:
        return await self._database.read(lambda db: list(teams.each(db)))

    async def team_summaries(self) -> list[dict[str, Any]]:
        return await self._database.read(lambda db: [t.summary() for t in teams.each(db)])

    async def offered(self, caller: Caller = OPERATOR) -> list[TeamInfo]:
        """The teams that this caller can start a conversation with."""
        published = (team for team in await self.teams() if team.enabled and team.revision)
        return [team for team in published if caller.may_ask(team.name, team.groups)]

    async def team(self, name: str) -> TeamInfo:
        return await self._database.read(teams.get, name)

    async def create_team(self, name: str, draft: TeamSpec) -> TeamInfo:
        return await self._edit(teams.create, name, draft)

    async def save_draft(self, name: str, draft: TeamSpec, expected_version: int | None = None) -> TeamInfo:
        return await self._edit(teams.save_draft, name, draft, expected_version)

    async def set_enabled(self, name: str, enabled: bool) -> TeamInfo:
        return await self._edit(teams.set_enabled, name, enabled)

    async def set_groups(self, name: str, groups: Sequence[str] | None) -> TeamInfo:
        """Limit a team to admins and these groups. None opens it to everyone."""
        return await self._edit(teams.set_groups, name, groups)

    async def delete_team(self, name: str) -> None:
        await self._edit(teams.delete, name)

    async def validate(self, draft: TeamSpec) -> list[Issue]:
        return await self._database.read(publishing.validate, draft)

    async def digest(self, draft: TeamSpec) -> str:
        """It changes whenever the draft, its agents or their tools could answer differently."""
        return await self._database.read(publishing.digest, draft)

    async def publish(self, name: str, expected_version: int | None = None) -> RevisionInfo:
        return await self._edit(publishing.publish, name, expected_version)

    async def freeze(self, name: str, draft: TeamSpec) -> Blueprint:
        """Validate a draft and join it with its agents, storing nothing."""
        return await self._database.read(publishing.freeze, name, draft)

    async def pin(self, name: str, blueprint: Blueprint) -> int:
        """Store an unpublished revision, and return the `revision_id` for `Loom.submit`."""
        return await self._edit(publishing.pin, name, blueprint)

    async def pin_trial(self, name: str, draft: TeamSpec) -> int:
        """`freeze` and `pin` for an admin who tries a team's draft."""
        return await self._edit(publishing.pin_trial, name, draft)

    async def changes(self, team: str, old: int | None, new: int | None) -> list[Change]:
        """From one revision (None: from nothing) to another (None: to what publishing now would make)."""
        return await self._database.read(publishing.compare, team, old, new)

    async def revisions(self, team: str) -> list[RevisionInfo]:
        return await self._database.read(publishing.history, team)

    async def revision(self, team: str, version: int) -> RevisionInfo:
        return await self._database.read(publishing.get, team, version)

    async def restore(self, team: str, version: int, expected_version: int | None = None) -> TeamInfo:
        return await self._edit(publishing.restore, team, version, expected_version)

    async def rollback(self, team: str, version: int) -> rollback.RolledBack:
        """Give new conversations this revision, with its agents and their tools as it froze them."""
        return await self._edit(rollback.roll_back, team, version)

    async def delete_revision(self, team: str, version: int) -> None:
        await self._edit(publishing.delete, team, version)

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
