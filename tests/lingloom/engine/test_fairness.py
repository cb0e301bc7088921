import pytest

from lingloom import Loom, Settings
from lingloom.errors import OverLimit
from lingloom.records import Caller
from tests.support.openai_service import Hold
from tests.support.rosters import import_roster
from tests.support.teams import allow_calls_at_once

pytestmark = pytest.mark.databases("sqlite")

ADA, BOB = Caller(user="ada"), Caller(user="bob")


@pytest.fixture
async def hold(loom, service):
    """It keeps back every reply of a connection that takes one call at a time."""
    await import_roster(loom.accounts, "name\nada\nbob")
    await allow_calls_at_once(loom, 1)
    held = Hold()
    service.script = lambda request: [held, "ok"]
    return held


async def queued(live):
    async for event in live.events():
        if event.kind == "queued":
            break
    return live


async def test_users_take_turns_at_a_busy_connection(loom, service, hold):
    lives = [await loom.submit("solo", "a0", caller=ADA)]
    await hold.reached()
    for text in ("a1", "a2", "a3", "a4", "b1", "b2"):
        lives.append(await queued(await loom.submit("solo", text, caller=ADA if "a" in text else BOB)))
    hold.release()
    for live in lives:
        await live.result()
    assert [request.last for request in service.requests] == ["a0", "b1", "a1", "b2", "a2", "a3", "a4"]


async def test_no_one_user_takes_all_of_a_servers_room(loom, hold):
    async with Loom(settings=Settings.load(max_active_turns=10)) as server:
        lives = [await server.submit("solo", "Hi", caller=ADA) for _ in range(9)]
        with pytest.raises(OverLimit, match="9 of your turns"):
            await server.submit("solo", "Hi", caller=ADA)
        lives.append(await server.submit("solo", "Hi", caller=BOB))
        with pytest.raises(OverLimit, match="busy with 10 turns"):
            await server.submit("solo", "Hi", caller=BOB)
        hold.release()
        assert {(await live.result()).text for live in lives} == {"ok"}
        assert (await server.ask("solo", "Hi", caller=ADA)).text == "ok"


async def test_disabling_a_user_stops_their_turns_before_another_call(loom, service, hold):
    lives = [await loom.submit("solo", "flood", caller=ADA) for _ in range(5)]
    await hold.reached()
    await loom.accounts.update_user("ada", active=False)
    assert {(await live.result()).status for live in lives} == {"stopped"}
    hold.release()
    await loom.ask("solo", "other", caller=BOB)
    assert [request.last for request in service.requests] == ["flood", "other"]
