"""Asking a team file's toolsets for their tools. That may take long, so it is done before the transaction."""

import asyncio

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingloom.catalog import toolsets
from lingloom.catalog.teamfile import TeamFile, WantedToolset
from lingloom.specs import ToolsetSpec, ToolSpec
from lingloom.store.database import Database
from lingloom.store.vault import Secrets, Vault
from lingloom.tools.toolbox import Toolbox


class Discovery:
    def __init__(self, database: Database, vault: Vault, toolbox: Toolbox) -> None:
        self._database = database
        self._vault = vault
        self.toolbox = toolbox

    async def tools(self, name: str, spec: ToolsetSpec, given: Secrets) -> list[ToolSpec]:
        secrets = await self._database.read(toolsets.with_stored_secrets, self._vault, name, spec, given)
        return await self.toolbox.discover(secrets.toolset(name, spec))

    async def of_file(self, file: TeamFile) -> dict[str, list[ToolSpec]]:
        """A toolset that fails becomes an issue of the file."""
        found: dict[str, list[ToolSpec]] = {}

        async def ask(name: str, wanted: WantedToolset) -> None:
            with file.collecting_issues("tools", name):
                found[name] = await self.tools(name, *wanted)

        if self.toolbox.handed:
            await self._database.read(self._add_handed, file)
        await asyncio.gather(*(ask(name, wanted) for name, wanted in file.toolsets.items()))
        return found

    def _add_handed(self, db: Connection, file: TeamFile) -> None:
        """A function that an agent names needs no table. If it has one, those keys overrule `@tool`'s."""
        stored = toolsets.of_agents(db, *file.agents.values())
        named = {*file.toolsets, *(name for agent in file.agents.values() for name in agent.toolsets)}
        for name, handed in self.toolbox.handed.items():
            if name not in named or ("tools", name) in file.unreadable:
                continue
            table = file.toolsets.pop(name, None)
            with file.collecting_issues("tools", name):
                if (other := table or stored.get(name)) and other.spec.destination != handed.destination:
                    message = "A function that was handed to Loom is named {!r} too. Rename one."
                    raise Refusal("duplicate_tool", message, name)
                given = table.spec.model_dump(exclude_unset=True) if table else {}
                file.toolsets[name] = WantedToolset(handed.model_copy(update=given), Secrets())
