"""The tool turn on each engine: five calls to one function, each asked for by a reply, and then the answer.

The engines are made as those of `peers` are. Each peer is set up as its own docs show, with its usual client
and no tracing. The durable ones sync every reply and every result before they go on, with Lingloom's
settings for SQLite.
"""

import asyncio
import json
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import partial

import aiohttp

from benchmarks.peers import OURS, WAYS, asking, opened, sqlite_path
from benchmarks.rounds import Ask
from benchmarks.workload import MESSAGE, TOOL_AGENT, look_up

INSTRUCTIONS = "You are the clerk of a shop."
NO_KEY = "none"
TEAM_FILE = f"""
[connections.main]
kind = "openai"
base_url = "URL"

[tools.shop]
kind = "python"
module = "shop"
allow = ["look_up"]

[agents.clerk]
connection = "main"
model = "{TOOL_AGENT}"
instructions = "{INSTRUCTIONS}"
tools = ["shop"]

[teams.bench]
template = "topic_auction"
nodes = [{{ id = "clerk", role = "agent", agent = "clerk" }}]
"""
MODULE = '''
from benchmarks.workload import RESULTS
from lingloom import tool

@tool(read_only={reads})
async def look_up(order: str) -> str:
    """Find an order."""
    return RESULTS[order]
'''


@asynccontextmanager
async def lingloom(database: str, url: str, way: str = OURS, *, reads: bool = True) -> AsyncIterator[Ask]:
    async with opened(database) as loom:
        (folder := loom.settings.home.parent).joinpath("shop.py").write_text(MODULE.format(reads=reads))
        (team_file := folder / "team.toml").write_text(TEAM_FILE.replace("URL", url))
        await loom.catalog.apply(team_file)
        async with asking(loom, way) as ask:
            yield ask


@asynccontextmanager
async def langgraph(database: str, url: str) -> AsyncIterator[Ask]:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async with AsyncSqliteSaver.from_conn_string(sqlite_path(database)) as saver:
        model = ChatOpenAI(model=TOOL_AGENT, base_url=url, api_key=NO_KEY)
        agent = create_agent(model, [look_up], system_prompt=INSTRUCTIONS, checkpointer=saver)

        async def ask(conversation: str) -> str:
            config = {"configurable": {"thread_id": conversation}}
            state = await agent.ainvoke({"messages": [("user", MESSAGE)]}, config, durability="sync")
            return state["messages"][-1].content

        yield ask


def _pydantic_agent(url: str, function: Callable, **options):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(TOOL_AGENT, provider=OpenAIProvider(base_url=url, api_key=NO_KEY))
    return Agent(model, name="clerk", instructions=INSTRUCTIONS, tools=[function], **options)


@asynccontextmanager
async def pydantic_ai(database: str, url: str) -> AsyncIterator[Ask]:
    agent = _pydantic_agent(url, look_up)

    async def ask(conversation: str) -> str:
        return (await agent.run(MESSAGE)).output

    yield ask


@asynccontextmanager
async def pydantic_ai_on_dbos(database: str, url: str) -> AsyncIterator[Ask]:
    from dbos import DBOS
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    sqlite_path(database)
    quiet = {"log_level": "ERROR", "run_admin_server": False}
    DBOS(config={"name": "bench", "system_database_url": database, **quiet})
    agent = _pydantic_agent(url, DBOS.step()(look_up), capabilities=[DBOSDurability()])

    @DBOS.workflow()
    async def turn(message: str) -> str:
        return (await agent.run(message)).output

    await asyncio.to_thread(DBOS.launch)
    try:
        yield lambda conversation: turn(MESSAGE)
    finally:
        DBOS.destroy()


@asynccontextmanager
async def agents_sdk(database: str, url: str) -> AsyncIterator[Ask]:
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
    from openai import AsyncOpenAI

    set_tracing_disabled(True)
    async with AsyncOpenAI(base_url=url, api_key=NO_KEY) as client:
        model = OpenAIChatCompletionsModel(TOOL_AGENT, client)
        agent = Agent("clerk", instructions=INSTRUCTIONS, model=model, tools=[function_tool(look_up)])

        async def ask(conversation: str) -> str:
            return (await Runner.run(agent, MESSAGE)).final_output

        yield ask


@asynccontextmanager
async def bare_loop(database: str, url: str) -> AsyncIterator[Ask]:
    """The floor: a blocking, synced insert for the message, each reply and each result."""
    path = sqlite_path(database)
    log = sqlite3.connect(path, isolation_level=None)
    log.execute("CREATE TABLE log (text TEXT)")

    def logged(message: dict) -> dict:
        log.execute("INSERT INTO log VALUES (?)", [json.dumps(message)])
        return message

    async def ask(conversation: str) -> str:
        messages = [logged({"role": "user", "content": MESSAGE})]
        while True:
            body = {"model": TOOL_AGENT, "messages": messages}
            async with session.post(f"{url}/chat/completions", json=body) as response:
                messages.append(reply := logged((await response.json())["choices"][0]["message"]))
            if "tool_calls" not in reply:
                return reply["content"]
            for call in reply["tool_calls"]:
                result = await look_up(**json.loads(call["function"]["arguments"]))
                messages.append(logged({"role": "tool", "tool_call_id": call["id"], "content": result}))

    with closing(log):
        async with aiohttp.ClientSession() as session:
            yield ask


DURABLE = {"LangGraph": langgraph, "Pydantic AI on DBOS": pydantic_ai_on_dbos}
STORING_NOTHING = {"OpenAI Agents SDK": agents_sdk, "Pydantic AI": pydantic_ai}
ENGINES = {
    **{way: partial(lingloom, way=way) for way in WAYS},
    "Lingloom, with a tool that acts": partial(lingloom, reads=False),
    **DURABLE,
    **STORING_NOTHING,
    "A bare loop": bare_loop,
}
