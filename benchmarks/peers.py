"""The benchmark's turn on each engine, with every step committed and synced before the next begins.

An engine is an async context manager of a database URL and a model's URL (None: in process). It yields
`ask(conversation)`, which returns the answer. On SQLite all have Lingloom's settings. The peers keep only
messages and final answers in their lasting state, and DBOS even keeps its history in memory.
"""

import asyncio
import json
import operator
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import Annotated, TypedDict

import aiohttp
import psycopg
from sqlalchemy import make_url

from benchmarks.commands import own_variables
from benchmarks.rounds import Ask
from benchmarks.workload import MESSAGE, InstantProvider, Model, peer_model
from lingloom import Loom
from lingloom.specs import AgentSpec, ConnectionSpec, Node, TeamSpec
from lingloom.store.sqlite import open_engine
from tests.support.postgres import SECRETS
from tests.support.server import Server

WAYS = OURS, AS_A_SERVER, ON_V1 = "Lingloom", "Lingloom, committing as a server", "Lingloom, through /v1"
POOL_SIZE = 10
SHARED_SETTINGS = ("synchronous", "wal_autocheckpoint", "journal_size_limit")


def sqlite_path(url: str) -> str | None:
    """Create the file as Lingloom does, and give Lingloom's settings to all that this process opens later."""
    if not url.startswith("sqlite:///"):
        return None
    with (
        tempfile.NamedTemporaryFile() as file,
        open_engine(make_url(f"sqlite:///{file.name}"), 1).connect() as ours,
    ):
        settings = {name: ours.exec_driver_sql(f"PRAGMA {name}").scalar() for name in SHARED_SETTINGS}

    def connect(*args, plain=sqlite3.connect, **options) -> sqlite3.Connection:
        database = plain(*args, **options)
        for name, value in settings.items():
            database.execute(f"PRAGMA {name} = {value}")
        return database

    with closing(sqlite3.connect(path := url.removeprefix("sqlite:///"))) as database:
        database.executescript("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL")
    # These settings are a connection's own, and DBOS opens its connections out of our reach.
    sqlite3.connect = sqlite3.dbapi2.connect = connect
    return path


async def publish_team(loom: Loom, model_url: str | None) -> None:
    service = ConnectionSpec(kind="openai", base_url=model_url or "http://127.0.0.1", max_concurrent=10_000)
    await loom.catalog.save_connection("main", service)
    roles = {"lead": "supervisor", "writer": "specialist", "checker": "specialist"}
    for name in roles:
        await loom.catalog.save_agent(name, AgentSpec(connection="main", model=name))
    nodes = tuple(Node(id=name, role=role, agent=name) for name, role in roles.items())
    await loom.catalog.create_team("bench", TeamSpec(template="supervisor", nodes=nodes))
    await loom.catalog.publish("bench")


@asynccontextmanager
async def opened(url: str, variables: dict[str, str] | None = None, **options) -> AsyncIterator[Loom]:
    given = {"LINGLOOM_DATABASE_URL": url, **SECRETS, **(variables or {})}
    with tempfile.TemporaryDirectory() as folder, own_variables(Path(folder), **given):
        async with Loom(**options) as loom:
            yield loom


@asynccontextmanager
async def asking(loom: Loom, way: str) -> AsyncIterator[Ask]:
    """Ask the team `bench` in one of the `WAYS`."""

    async def in_process(conversation: str) -> str:
        return (await loom.ask("bench", MESSAGE, conversation=conversation)).text

    async def on_v1(conversation: str) -> str:
        body = {"model": "bench", "messages": [{"role": "user", "content": MESSAGE}]}
        headers = {"Authorization": f"Bearer {key.secret}", "X-Lingloom-Conversation": conversation}
        async with http.post(f"{server.url}/v1/chat/completions", json=body, headers=headers) as response:
            return (await response.json())["choices"][0]["message"]["content"]

    if way == ON_V1:
        key = await loom.accounts.create_key("admin")
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            with Server() as server:
                yield on_v1
    else:
        if way == AS_A_SERVER:
            loom.database.commit_off_the_loop()
        yield in_process


@asynccontextmanager
async def lingloom(url: str, model_url: str | None, way: str = OURS) -> AsyncIterator[Ask]:
    async with opened(url, providers=None if model_url else {"openai": InstantProvider()}) as loom:
        await publish_team(loom, model_url)
        async with asking(loom, way) as ask:
            yield ask


def _graph(library, history_reducer, model: Model, checkpointer) -> Ask:
    class State(TypedDict):
        history: Annotated[list, history_reducer]
        said: list
        next: str

    async def lead(state: State) -> dict:
        control = json.loads(await model("lead", state["history"], state["said"]))
        if control["next_agent"] != "__end__":
            return {"next": control["next_agent"]}
        return {"next": "__end__", "history": [[state["said"][0], control["response"]]]}

    def specialist(name: str):
        async def work(state: State) -> dict:
            return {"said": [*state["said"], await model(name, state["history"], state["said"])]}

        return work

    graph = library.StateGraph(State)
    graph.add_node("lead", lead)
    graph.add_edge(library.START, "lead")
    for name in ("writer", "checker"):
        graph.add_node(name, specialist(name))
        graph.add_edge(name, "lead")
    targets = {"writer": "writer", "checker": "checker", "__end__": library.END}
    graph.add_conditional_edges("lead", lambda state: state["next"], targets)
    compiled = graph.compile(checkpointer=checkpointer)

    async def ask(conversation: str) -> str:
        config = {"configurable": {"thread_id": conversation}}
        state = await compiled.ainvoke(
            {"said": [MESSAGE], "history": [], "next": ""}, config, durability="sync"
        )
        return state["history"][-1][1]

    return ask


@asynccontextmanager
async def langgraph(url: str, model_url: str | None, *, delta: bool = False) -> AsyncIterator[Ask]:
    from langgraph import graph
    from langgraph.channels.delta import DeltaChannel

    async with AsyncExitStack() as stack:
        if path := sqlite_path(url):
            from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

            saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(path))
        else:
            from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
            from psycopg.rows import dict_row
            from psycopg_pool import AsyncConnectionPool

            options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
            pool = AsyncConnectionPool(url, min_size=POOL_SIZE, kwargs=options, open=False)
            saver = AsyncPostgresSaver(await stack.enter_async_context(pool))
        await saver.setup()
        reducer = (
            DeltaChannel(lambda old, writes: old + [x for new in writes for x in new])
            if delta
            else operator.add
        )
        yield _graph(graph, reducer, await stack.enter_async_context(peer_model(model_url)), saver)


@asynccontextmanager
async def lingxigraph(url: str, model_url: str | None) -> AsyncIterator[Ask]:
    import lingxigraph as library

    async with AsyncExitStack() as stack:
        if path := sqlite_path(url):
            from lingxigraph.checkpoint.sqlite import SqliteSaver

            saver = SqliteSaver(stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False))))
        else:
            from lingxigraph.checkpoint.postgres import PostgresSaver
            from psycopg_pool import ConnectionPool

            saver = PostgresSaver(
                url, connect=stack.enter_context(ConnectionPool(url, min_size=POOL_SIZE)).connection
            )
            saver.setup()
        yield _graph(library, operator.add, await stack.enter_async_context(peer_model(model_url)), saver)


@asynccontextmanager
async def dbos(url: str, model_url: str | None) -> AsyncIterator[Ask]:
    from dbos import DBOS

    sqlite_path(url)
    DBOS(
        config={"name": "bench", "system_database_url": url, "log_level": "ERROR", "run_admin_server": False}
    )
    histories = defaultdict(list)

    @DBOS.step()
    async def call(agent: str, conversation: str, said: list[str]) -> str:
        return await model(agent, histories[conversation], said)

    @DBOS.workflow()
    async def turn(conversation: str, message: str) -> str:
        said = [message]
        while (control := json.loads(await call("lead", conversation, said)))["next_agent"] != "__end__":
            said.append(await call(control["next_agent"], conversation, said))
        return control["response"]

    async def ask(conversation: str) -> str:
        histories[conversation].append((MESSAGE, answer := await turn(conversation, MESSAGE)))
        return answer

    await asyncio.to_thread(DBOS.launch)
    try:
        async with peer_model(model_url) as model:
            yield ask
    finally:
        DBOS.destroy()


@asynccontextmanager
async def bare_log(url: str, model_url: str | None) -> AsyncIterator[Ask]:
    """The floor for one turn: a blocking, synced insert for the message and each reply."""
    if path := sqlite_path(url):
        database, mark = sqlite3.connect(path, isolation_level=None), "?"
    else:
        database, mark = psycopg.connect(url, autocommit=True), "%s"
    database.execute("CREATE TABLE log (text TEXT)")
    histories = defaultdict(list)

    def logged(text: str) -> str:
        database.execute(f"INSERT INTO log VALUES ({mark})", [text])
        return text

    async def ask(conversation: str) -> str:
        history, said = histories[conversation], [logged(MESSAGE)]
        while (control := json.loads(logged(await model("lead", history, said))))["next_agent"] != "__end__":
            said.append(logged(await model(control["next_agent"], history, said)))
        history.append((MESSAGE, control["response"]))
        return control["response"]

    with closing(database):
        async with peer_model(model_url) as model:
            yield ask


PEERS = {
    "LangGraph": langgraph,
    "LangGraph, DeltaChannel": partial(langgraph, delta=True),
    "DBOS": dbos,
    "LingxiGraph": lingxigraph,
}
ENGINES = {**{way: partial(lingloom, way=way) for way in WAYS}, **PEERS, "A bare log": bare_log}
