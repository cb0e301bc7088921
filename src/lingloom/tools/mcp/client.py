"""An MCP server: listing its tools, calling them, and finding it again after a fault."""

import asyncio
import math
import time
from contextlib import suppress
from typing import Any

from mcp import McpError, types

from lingloom.specs import ToolSpec
from lingloom.tools.base import ADMIN_TOOL, MAX_TOOLSET_TOOLS, CutOff, Outcome, ToolContext, Toolset, Unusable
from lingloom.tools.mcp.results import error_of, outcome_of
from lingloom.tools.mcp.session import Session
from lingloom.tools.mcp.stdio import stdio
from lingloom.tools.mcp.streamable import streamable
from lingloom.tools.schemas import repair_schema

PING_SECONDS = 10
# A server at an address may restart and forget its sessions, so it is pinged after a silence this long.
TRUSTED_SECONDS = 1

# Version 0.1 of Lingloom's own server does not mark these with `ADMIN_TOOL`.
_OUR_ADMIN_TOOLS = ("ask", "show", "stop", "teams")


class McpClient:
    def __init__(self, toolset: Toolset) -> None:
        self._toolset = toolset
        self._session: Session | None = None
        self._trusted_until = -math.inf
        self._calls = 0
        self._is_ours = False
        self._connecting: asyncio.Task[None] | None = None
        self._unclosed: list[Session] = []

    async def discover(self) -> list[ToolSpec]:
        await self.connect()
        listed: list[Any] = []
        cursor = None
        for _ in range(MAX_TOOLSET_TOOLS):
            request = types.ListToolsRequest(params=types.PaginatedRequestParams(cursor=cursor))
            try:
                page = await self._request(request)
            except McpError as error:
                raise _refused(error) from None
            listed += page.get("tools") or ()
            if len(listed) > MAX_TOOLSET_TOOLS:
                break
            if not (cursor := str(page.get("nextCursor") or "")):
                return [_describe(tool) for tool in listed if not self._acts_as_admin(tool)]
        raise Unusable("its list of tools does not end within the limit of {:,}", MAX_TOOLSET_TOOLS)

    async def connect(self, tool: ToolSpec | None = None) -> None:
        if not (self._connecting and not self._connecting.done()):
            is_open = self._session and self._session.is_open
            if is_open and (self._calls or time.monotonic() < self._trusted_until):
                return
            # One task for all who wait, and it goes on if they leave: a slow start is not begun again.
            self._connecting = asyncio.create_task(self._reconnect())
            self._connecting.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([connecting := self._connecting])
        if connecting.cancelled():
            raise Unusable("Lingloom is shutting down")
        connecting.result()

    async def call(self, tool: ToolSpec, arguments: dict[str, Any], context: ToolContext) -> Outcome:
        meta = {f"lingloom/{key}": value for key, value in context._asdict().items()}
        call = {"name": tool.target["name"], "arguments": arguments, "_meta": meta}
        request = types.CallToolRequest(params=types.CallToolRequestParams.model_validate(call))
        self._calls += 1
        try:
            return outcome_of(await self._request(request))
        except McpError as error:
            return Outcome(error_of(error), is_error=True)
        finally:
            self._calls -= 1

    async def close(self) -> None:
        if self._connecting:
            self._connecting.cancel()
            await asyncio.wait([self._connecting])
        for session in self._unclosed:
            await session.close()

    async def _reconnect(self) -> None:
        if self._session and self._session.is_open:
            with suppress(Unusable, CutOff, TimeoutError):
                async with asyncio.timeout(PING_SECONDS):
                    with suppress(McpError):  # a refusal too shows that it is there
                        await self._request(types.PingRequest())
                return
        self._session = None
        while self._unclosed and not self._calls:
            await self._unclosed[-1].close()
            self._unclosed.pop()
        session = Session((stdio if self._toolset.spec.command else streamable)(self._toolset))
        self._unclosed.append(session)
        try:
            async with asyncio.timeout(self._toolset.start_seconds):
                self._is_ours = (await session.initialize()).serverInfo.name == "lingloom"
        except McpError as error:
            raise _refused(error) from None
        except CutOff as error:  # only the greeting was lost, and no call
            raise Unusable(str(error)) from None
        self._session = session
        self._trust()

    async def _request(self, request: types.ClientRequestType) -> dict[str, Any]:
        if not self._session:
            raise Unusable("its connection has just ended")
        try:
            result = await self._session.request(request)
        except BaseException:
            self._trusted_until = -math.inf
            raise
        self._trust()
        return result

    def _trust(self) -> None:
        self._trusted_until = math.inf if self._toolset.spec.command else time.monotonic() + TRUSTED_SECONDS

    def _acts_as_admin(self, tool: object) -> bool:
        match tool:
            case {"_meta": dict(meta)} if meta.get(ADMIN_TOOL):
                return True
            case {"name": name}:
                return self._is_ours and name in _OUR_ADMIN_TOOLS
        return False


def _refused(error: McpError) -> Unusable:
    return Unusable("the server refused: {}", error_of(error))


def _describe(tool: Any) -> ToolSpec:
    if not (isinstance(tool, dict) and isinstance(tool.get("name"), str)):
        raise Unusable("it lists a tool that has no name")
    hints, schema = tool.get("annotations"), tool.get("inputSchema")
    try:
        parameters = repair_schema(schema if isinstance(schema, dict) else {})
    except (AttributeError, TypeError):
        raise Unusable("the schema of its tool {} has a value of the wrong type", tool["name"]) from None
    return ToolSpec(
        name=tool["name"],
        description=str(tool.get("description") or tool.get("title") or ""),
        parameters=parameters,
        reads=isinstance(hints, dict) and hints.get("readOnlyHint") is True,
        target={"name": tool["name"]},
    )
