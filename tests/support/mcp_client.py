"""The MCP server, reached through the official client: as `lingloom mcp`, or in this process."""

import json
import os
import sys
from contextlib import asynccontextmanager

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.shared.memory import create_connected_server_and_client_session

from lingloom.mcp.access import Access
from lingloom.mcp.server import build_server

MAX_RESULT_BYTES = 24_000


class Agent:
    def __init__(self, session):
        self.session = session

    async def result(self, tool, /, **arguments):
        result = await self.session.call_tool(tool, arguments)
        (content,) = result.content
        assert len(content.text.encode()) <= MAX_RESULT_BYTES
        assert content.text.startswith("{"), content.text
        reply = json.loads(content.text)
        assert reply["ok"] != result.isError
        return reply

    async def __call__(self, tool, /, **arguments):
        reply = await self.result(tool, **arguments)
        assert reply["ok"], reply
        return reply

    async def refusal(self, tool, /, **arguments):
        return (await self.result(tool, **arguments))["error"]

    async def tools(self):
        return {tool.name: tool for tool in (await self.session.list_tools()).tools}


@asynccontextmanager
async def connected(*options, command=(sys.executable, "-m", "lingloom", "mcp"), errors=sys.__stderr__):
    words = [*command[1:], *map(str, options)]
    server = StdioServerParameters(command=command[0], args=words, env=dict(os.environ))
    async with stdio_client(server, errors) as streams, ClientSession(*streams) as session:
        await session.initialize()
        yield Agent(session)


@asynccontextmanager
async def in_process(**options):
    """Without the cost of starting a process. The options are those of `Access`."""
    access = Access(**options)
    async with access.opened, create_connected_server_and_client_session(build_server(access)) as session:
        yield Agent(session)
