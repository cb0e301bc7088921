"""What PostgreSQL adds: sessions that are lost, and locks that other processes hold."""

import asyncio
import threading
from contextlib import asynccontextmanager, suppress

import psycopg
import pytest
from sqlalchemy import make_url, select

from lingbase.errors import Refusal
from lingloom import Loom, Settings
from lingloom.errors import Unavailable
from lingloom.store import heartbeat
from lingloom.store.database import Database
from lingloom.store.postgres import writing
from lingloom.store.schema.base import facts
from lingloom.store.writer import Batched
from tests.support.openai_service import Hold
from tests.support.postgres import query
from tests.support.waiting import eventually

pytestmark = pytest.mark.databases("postgresql")

_IN_PIPELINE = """
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND state = 'active' AND wait_event = 'ClientRead'
"""


def append(connection, name, text):
    connection.execute(facts.update().filter_by(name=name).values(value=facts.c.value + text))


def value(connection, name):
    return connection.scalar(select(facts.c.value).filter_by(name=name))


@pytest.fixture
async def database(loom):
    rows = [{"name": name, "value": ""} for name in "ab"]
    await loom.database.write(lambda connection: connection.execute(facts.insert(), rows))
    return loom.database


@pytest.fixture
async def other(database, postgres_url):
    """The same database, as another process has it."""
    opened = Database(postgres_url)
    yield opened
    await opened.close()


class Wire:
    """A way to the server that breaks at the next `mark`: `before` it arrives, or `after`."""

    def __init__(self, port, mark=b"COMMIT\0"):
        self.port = port
        self.mark = mark
        self.breaks = None

    async def serve(self, client_reader, client):
        server_reader, server = await asyncio.open_connection("127.0.0.1", self.port)
        replies = asyncio.create_task(self._copy(server_reader, client))
        while (data := await client_reader.read(65536)) and not (self.breaks and self.mark in data):
            server.write(data)
        replies.cancel()
        if data:
            breaks, self.breaks = self.breaks, None
            server.write(data if breaks == "after" else b"")
        client.close()
        server.close()

    async def _copy(self, reader, writer):
        while data := await reader.read(65536):
            writer.write(data)


@pytest.mark.parametrize("breaks", ["before", "after"])
async def test_a_write_whose_commit_got_no_reply_takes_effect_once(database, postgres, postgres_url, breaks):
    wire = Wire(postgres.port)
    async with await asyncio.start_server(wire.serve, "127.0.0.1", 0) as proxy:
        remote = Database(str(make_url(postgres_url).set(port=proxy.sockets[0].getsockname()[1])))
        await remote.write(append, "a", "1")
        wire.breaks = breaks
        await asyncio.gather(remote.write(append, "a", "2"), remote.write(append, "a", "3"))
        await remote.close()
    assert wire.breaks is None
    assert await database.read(value, "a") == "123"


@pytest.mark.parametrize("breaks", ["before", "after"])
async def test_a_step_whose_write_got_no_reply_is_recorded_once(
    loom, service, postgres, postgres_url, breaks
):
    service.script = lambda request: ["paid for"]
    wire = Wire(postgres.port, b"paid for")
    async with await asyncio.start_server(wire.serve, "127.0.0.1", 0) as proxy:
        url = make_url(postgres_url).set(port=proxy.sockets[0].getsockname()[1])
        async with Loom(settings=Settings.load(database_url=str(url))) as remote:
            for number in range(10):  # until its statements are prepared, and so run in one exchange
                await remote.ask("panel", "Hello", conversation=str(number))
            calls, wire.breaks = len(service.requests) // 10, breaks
            await remote.ask("panel", "Hello", conversation="c")
    assert wire.breaks is None
    assert len((await loom.turn("c", 1)).steps) == calls == len(service.requests) // 11
    assert len(service.requests) == 11 * calls


@pytest.mark.parametrize("crash", [False, True])
async def test_a_reply_that_arrives_while_the_database_is_down_is_kept(
    loom, service, postgres, caplog, crash
):
    hold = Hold()
    service.script = lambda request: ["paid ", hold, "for"]
    asking = asyncio.create_task(loom.ask("solo", "Hello", conversation="c"))
    await hold.reached()
    async with Loom() as bystander:
        following = await bystander.follow("c", 1)
        postgres.stop(crash=crash)
        try:
            hold.release()
            await eventually(lambda: "writes wait for the database" in caplog.text)
            with pytest.raises(Unavailable):
                await loom.show("c")
        finally:
            postgres.start()
        assert await bystander.resume() == []
        assert (await asking).text == (await following.result()).text == "paid for"
    assert len(service.requests) == 1


@pytest.fixture
def _impatient(monkeypatch):
    monkeypatch.setattr(writing, "PATIENCE_SECONDS", 0.1)


@pytest.mark.usefixtures("_impatient")
async def test_writes_give_up_on_a_database_that_stays_away_and_work_when_it_is_back(other, postgres):
    await other.write(append, "a", "1")
    postgres.stop()
    try:
        results = await asyncio.gather(*(other.write(append, "a", "x") for _ in "12"), return_exceptions=True)
    finally:
        postgres.start()
    assert [result.code for result in results] == ["database_error"] * 2
    await other.write(append, "a", "2")
    assert await other.read(value, "a") == "12"


async def test_batches_that_lock_rows_in_opposite_orders_both_commit(database, other):
    both_hold_one = threading.Barrier(2)

    def meet(connection):
        with suppress(threading.BrokenBarrierError):
            both_hold_one.wait(30)
        both_hold_one.abort()  # a second try does not wait

    def batch(writer, first, second):
        return [writer.write(append, first, "x"), writer.write(meet), writer.write(append, second, "x")]

    await asyncio.gather(*batch(database, "a", "b"), *batch(other, "b", "a"))
    assert [await database.read(value, name) for name in "ab"] == ["xx", "xx"]


async def test_a_burst_locks_conversations_in_the_same_order_as_any_other(loom, postgres_url):
    """Or two servers could each hold what the other waits for, try after try."""
    for name in "ab":
        await loom.ask("solo", "First", conversation=name)
    lock = "SELECT name FROM conversations WHERE name = %s FOR UPDATE SKIP LOCKED"
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with psycopg.connect(postgres_url) as other_server:
        other_server.execute(lock, ["a"])
        burst = asyncio.gather(*(loom.ask("solo", "Second", conversation=name) for name in "ba"))
        await eventually(lambda: query(postgres_url, waiting))
        taken = other_server.execute(lock, ["b"]).fetchall()
    assert [turn.turn for turn in await burst] == [2, 2]
    assert taken == [("b",)]


async def test_a_frozen_writer_loses_its_locks_and_its_write_still_counts_once(database, other, monkeypatch):
    monkeypatch.setitem(writing._SETTINGS, "idle_in_transaction_session_timeout", "500ms")
    frozen, thawed = threading.Event(), threading.Event()

    def freeze(connection):
        append(connection, "a", " frozen")
        frozen.set()
        thawed.wait(60)

    late = other.write(freeze)
    await asyncio.to_thread(frozen.wait, 60)
    await database.write(append, "a", "awake")
    thawed.set()
    await late
    assert await database.read(value, "a") == "awake frozen"


class StallingWire(Wire):
    """Once the server is asked for the results of an open pipeline, it hears nothing more until `goes_on`."""

    def __init__(self, port):
        super().__init__(port, b"H\0\0\0\4")
        self.has_stalled, self.goes_on = asyncio.Event(), asyncio.Event()

    async def serve(self, client_reader, client):
        server_reader, server = await asyncio.open_connection("127.0.0.1", self.port)
        replies = asyncio.create_task(self._copy(server_reader, client))
        while not replies.done() and (data := await client_reader.read(65536)):
            server.write(data)
            if data.endswith(self.mark):
                self.has_stalled.set()
                await self.goes_on.wait()
        replies.cancel()
        client.close()
        server.close()


@asynccontextmanager
async def stalled_burst(loom, postgres, postgres_url):
    """Another process has locked conversations a and b for a message each. It goes on after the block."""
    for name in "ab":
        await loom.ask("solo", "First", conversation=name)
    wire = StallingWire(postgres.port)
    async with await asyncio.start_server(wire.serve, "127.0.0.1", 0) as proxy:
        url = make_url(postgres_url).set(port=proxy.sockets[0].getsockname()[1])
        async with Loom(settings=Settings.load(database_url=str(url))) as remote:
            burst = asyncio.gather(*(remote.ask("solo", "Stalled", conversation=name) for name in "ab"))
            try:
                await eventually(lambda: wire.has_stalled.is_set() and query(postgres_url, _IN_PIPELINE))
                yield
            finally:
                wire.goes_on.set()
                await burst


async def test_a_burst_whose_session_is_ended_is_stored_over_a_new_one(loom, postgres, postgres_url, caplog):
    async with stalled_burst(loom, postgres, postgres_url):
        query(postgres_url, f"SELECT pg_terminate_backend(({_IN_PIPELINE}))")
        await eventually(lambda: "writes wait for the database" in caplog.text)
    for name in "ab":
        assert [turn.input for turn in await loom.show(name)] == ["First", "Stalled"]


async def test_a_process_that_freezes_in_a_burst_loses_its_locks(loom, postgres, postgres_url, monkeypatch):
    monkeypatch.setitem(writing._SETTINGS, "idle_in_transaction_session_timeout", "500ms")
    async with Loom() as awake:
        async with stalled_burst(loom, postgres, postgres_url):
            asking = asyncio.create_task(awake.ask("solo", "Awake", conversation="a"))
            answered, _ = await asyncio.wait([asking], timeout=20)
        await asking
    assert answered
    assert sorted(turn.input for turn in await loom.show("a")) == ["Awake", "First", "Stalled"]


async def test_another_program_that_shares_the_address_is_not_taken_for_a_frozen_writer(
    loom, postgres_url, monkeypatch
):
    monkeypatch.setitem(writing._SETTINGS, "idle_in_transaction_session_timeout", "200ms")
    await loom.ask("solo", "First", conversation="a")
    url = make_url(postgres_url).update_query_dict({"application_name": "shop"}).render_as_string(False)
    async with Loom(settings=Settings.load(database_url=url)) as shared:
        with psycopg.connect(url, autocommit=True) as program, psycopg.connect(postgres_url) as holder:
            program.execute("CREATE TEMPORARY TABLE own (n int)")
            with program.cursor().copy("COPY own FROM STDIN") as slow_import:
                holder.execute("SELECT 1 FROM conversations FOR UPDATE")
                asking = asyncio.create_task(shared.ask("solo", "Second", conversation="a"))
                await asyncio.sleep(1)
                holder.rollback()
                await asking
                slow_import.write_row([1])
            assert program.execute("SELECT n FROM own").fetchall() == [(1,)]


async def test_a_write_that_always_ends_its_session_fails_alone(database):
    def hang_up(connection):
        connection.exec_driver_sql("SELECT pg_terminate_backend(pg_backend_pid())")

    writes = [database.write(append, "a", "1"), database.write(hang_up), database.write(append, "a", "2")]
    assert isinstance((await asyncio.gather(*writes, return_exceptions=True))[1], Unavailable)
    assert await database.read(value, "a") == "12"


async def test_one_bad_item_of_a_shared_write_fails_alone(database):
    def append_all(connection, items):
        for (text,) in items:
            append(connection, "a", text)
        return [True] * len(items)

    job = Batched(append_all)
    writes = [database.write(job, text) for text in ("1", "\0", "2")]
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert [result is True for result in results] == [True, False, True]
    assert await database.read(value, "a") == "12"


async def test_a_read_sees_one_moment(database, postgres_url):
    def read_twice(connection):
        before = value(connection, "a")
        query(postgres_url, "UPDATE facts SET value = 'changed' WHERE name = 'a'")
        return before, value(connection, "a")

    assert await database.read(read_twice) == ("", "")


async def test_an_owner_is_dead_without_its_session_and_comes_back_with_a_new_one(database, postgres):
    judge, owner = heartbeat.Heartbeat(database), heartbeat.Heartbeat(database)
    await judge.start()
    await owner.start()
    assert await database.read(judge.is_alive, owner.me)

    async def is_dead():
        return not await database.read(judge.is_alive, owner.me)

    name = database.url.database
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.execute(f"""
        SELECT pg_terminate_backend((SELECT pid FROM pg_stat_activity
        WHERE datname = '{name}' AND application_name LIKE '%heartbeat' ORDER BY backend_start DESC LIMIT 1))
    """)
    await eventually(is_dead)
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    await eventually(lambda: database.read(judge.is_alive, owner.me))
    await owner.close()
    assert await is_dead()
    await judge.close()


async def test_a_database_without_a_locale_holds_any_text(home, postgres, teams_toml, service):
    service.script = lambda request: "龙 🐉"
    with postgres.database("ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0") as url:
        async with Loom(settings=Settings.load(database_url=url)) as loom:
            await loom.catalog.apply(teams_toml)
            await loom.ask("solo", "你好", conversation="对话")
            assert [(turn.input, turn.text) for turn in await loom.show("对话")] == [("你好", "龙 🐉")]


async def test_a_database_that_cannot_hold_all_text_is_refused(home, postgres):
    latin = postgres.database("ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with latin as url, pytest.raises(Refusal, match="LATIN1"):
        await Loom(settings=Settings.load(database_url=url)).__aenter__()
