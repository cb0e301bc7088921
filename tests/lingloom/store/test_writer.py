"""A write that SQLite holds up does not hold up the program."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import httpx
import pytest

from lingloom import Loom, Settings
from lingloom.web.app import create_app
from tests.support.locks import locked
from tests.support.waiting import eventually

pytestmark = pytest.mark.databases("sqlite")


class Disk:
    """Calls `on_sync` inside each commit that has something to write. Its own syncs take no time."""

    def __init__(self):
        self.on_sync = lambda: None

    def connect(self, *args, **options):
        disk = self

        class Connection(sqlite3.Connection):
            committed = 0

            def execute(self, statement, *values):
                return super().execute(statement.replace("synchronous = FULL", "synchronous = OFF"), *values)

            def commit(self):
                if self.total_changes > self.committed:
                    self.committed = self.total_changes
                    disk.on_sync()
                super().commit()

        return sqlite3.connect(*args, factory=Connection, **options)


@pytest.fixture(autouse=True)
def disk(monkeypatch):
    """A quick disk is the one on which Lingloom may commit without leaving the event loop."""
    disk = Disk()
    monkeypatch.setattr(sqlite3.dbapi2, "connect", disk.connect)
    return disk


async def warm_up(loom):
    for _ in range(5):
        await loom.ask("solo", "Hi", conversation="c")


async def test_reads_go_on_while_another_process_holds_the_lock(loom):
    await warm_up(loom)
    with locked(loom):
        asking = asyncio.create_task(loom.ask("solo", "Hi", conversation="c"))
        for _ in range(3):
            assert len(await loom.show("c")) == 5
        assert not asking.done()
    assert (await asking).turn == 6


async def test_the_loop_goes_on_while_a_reader_holds_a_copy_that_has_no_write_ahead_log(loom, tmp_path):
    with closing(sqlite3.connect(loom.database.path)) as original:
        original.execute("VACUUM INTO ?", [str(path := tmp_path / "copy.db")])
    async with Loom(settings=Settings.load(database_url=f"sqlite:///{path}")) as copy:
        await warm_up(copy)
        with closing(sqlite3.connect(path)) as reader:
            reader.executescript("BEGIN; SELECT * FROM turns")
            asking = asyncio.create_task(copy.ask("solo", "Hi", conversation="c"))
            await asyncio.wait([asking], timeout=0.05)
            assert not asking.done()
        assert (await asking).turn == 6


async def test_a_server_answers_while_a_sync_of_the_disk_stalls(loom, disk):
    is_stalled, has_answered = threading.Event(), threading.Event()

    def stall():
        is_stalled.set()
        assert has_answered.wait(20), "the event loop stood still"

    app = create_app(loom=loom, chat=False)
    async with app.router.lifespan_context(app):
        await warm_up(loom)
        disk.on_sync = stall
        asking = asyncio.create_task(loom.ask("solo", "Hi"))
        await eventually(is_stalled.is_set)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            assert (await client.get("http://localhost/health/live")).status_code == 200
        has_answered.set()
        assert (await asking).status == "done"


def test_ctrl_c_during_a_commit_lets_the_program_close_and_the_next_go_on(used_home, teams_toml, disk):
    def interrupt():
        raise KeyboardInterrupt

    async def interrupted():
        loop = asyncio.get_running_loop()

        def press_once():
            disk.on_sync = lambda: None
            if threading.current_thread() is threading.main_thread():  # where Python raises it
                interrupt()
            loop.call_soon_threadsafe(interrupt)

        async with Loom() as loom:
            await loom.catalog.apply(teams_toml)
            await warm_up(loom)
            disk.on_sync = press_once
            await loom.ask("solo", "Cut off", conversation="other")

    async def go_on():
        async with Loom() as loom:
            return await loom.ask("solo", "Hi", conversation="c")

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(interrupted())
    assert asyncio.run(go_on()).turn == 6


async def test_a_read_that_is_held_up_does_not_stop_the_event_loop_during_close(home):
    has_begun, may_end = threading.Event(), threading.Event()

    def held_up(db):
        has_begun.set()
        return may_end.wait(10)

    async with Loom() as loom:
        reading = loom.database.read(held_up)
        await eventually(has_begun.is_set)
        asyncio.get_running_loop().call_later(0.3, may_end.set)
    assert await reading
