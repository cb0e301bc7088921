import os
import time
from datetime import datetime

import pytest

from lingloom import Loom, Refusal
from lingloom.engine.run import terms
from lingloom.errors import OverLimit
from lingloom.operations.usage import usage_report, usage_series
from lingloom.records import Caller
from tests.support.command import lingloom_json
from tests.support.openai_service import Answer, Hold, Tool
from tests.support.rosters import import_roster
from tests.support.teams import change_agent

on_sqlite = pytest.mark.databases("sqlite")


@pytest.fixture
async def ask(loom, service):
    """Asks as a user, and gives "ok" or the refusal's code. A turn takes 100 tokens, which cost 1."""
    service.script = lambda request: Answer("ok", usage=(70, 30))
    await change_agent(loom, "writer", "solo", prices={"input": 10_000, "output": 10_000})
    await import_roster(loom.accounts, "name,group\nada,7B\nbob,7B\ncy,7C")

    async def asking(user, team="solo", **caller):
        try:
            return (await loom.ask(team, "Hi", caller=Caller(user=user, **caller))).text
        except Refusal as refusal:
            return refusal.code

    return asking


@pytest.fixture
def set_clock(monkeypatch):
    def setting(moment):
        monkeypatch.setattr(time, "time_ns", lambda: int(datetime.fromisoformat(moment).timestamp() * 1e9))

    return setting


async def test_each_kind_of_cap_stops_its_holders_and_nobody_else(loom, ask):
    accounts, key = loom.accounts, (await loom.accounts.create_key("ada")).key
    assert await ask("ada", key_id=key.id) == "ok"
    for holder, name, stopped in (
        ("key", key.prefix, "k..."),
        ("user", "ADA", "ka.."),
        ("member", "7b", "ka.."),
        ("group", "7B", "kab."),
        ("everyone", "", "kabc"),
    ):
        for limit, code in (({"tokens": 100}, "daily_cap"), ({"money": 1, "per": "month"}, "monthly_cap")):
            cap = await accounts.set_cap(holder, name, **limit)
            assert (cap.is_low, await accounts.caps()) == (True, [cap])
            askers = [("ada", {"key_id": key.id}), ("ada", {}), ("bob", {}), ("cy", {})]
            for mark, (user, how) in zip(stopped, askers, strict=True):
                if mark != ".":
                    assert await ask(user, **how) == code
            await accounts.remove_caps(holder, name)
    await accounts.set_cap("key", str(key.id), tokens=100)
    await accounts.set_cap("member", "7B", tokens=200)
    await accounts.set_cap("group", "7B", money=3)
    outcomes = [await ask(user) for user in ("ada", "ada", "bob", "bob", "cy")]
    assert outcomes == ["ok", "daily_cap", "ok", "daily_cap", "ok"]
    assert [(cap.spent, cap.spent_by) for cap in await accounts.caps()] == [
        (3, None),
        (200, "ada"),
        (100, None),
    ]


@on_sqlite
async def test_daily_tokens_are_one_of_the_caps(loom, ask):
    await loom.accounts.update_user("ada", daily_tokens=5)
    assert [(c.holder, c.name, c.unit, c.per, c.amount) for c in await loom.accounts.caps()] == [
        ("user", "ada", "tokens", "day", 5)
    ]
    await loom.accounts.set_cap("user", "ada", tokens=9)
    await loom.accounts.set_cap("user", "bob", money=9)
    await loom.accounts.delete_user("bob")
    assert (await loom.accounts.user("ada")).daily_tokens == 9
    await loom.accounts.remove_caps("user", "ada", per="day")
    assert ((await loom.accounts.user("ada")).daily_tokens, await loom.accounts.caps()) == (None, [])


@on_sqlite
async def test_a_cap_that_makes_no_sense_is_refused(loom, ask):
    for holder, name, limit, code in (
        ("group", "7X", {"tokens": 1}, "group_not_found"),
        ("class", "7B", {"tokens": 1}, "invalid_cap"),
        ("everyone", "7B", {"tokens": 1}, "invalid_cap"),
        ("everyone", "", {"tokens": 1, "money": 1}, "invalid_cap"),
        ("everyone", "", {"money": float("nan")}, "invalid_cap"),
        ("everyone", "", {"tokens": -1}, "invalid_cap"),
    ):
        with pytest.raises(Refusal) as refused:
            await loom.accounts.set_cap(holder, name, **limit)
        assert refused.value.code == code


@on_sqlite
async def test_a_cap_in_money_refuses_a_model_without_prices(loom, ask, service):
    await loom.accounts.set_cap("everyone", money=5)
    assert (await ask("ada", "relay"), service.requests) == ("unpriced_model", [])
    await change_agent(loom, "writer", "solo", prices={"input": 0, "output": 0})
    assert await ask("ada") == "ok"
    assert (await usage_report(loom)).total.sums.unpriced_tokens == 0


async def test_calls_under_a_shared_cap_wait_for_those_in_flight_on_any_server(loom, ask, service):
    hold = Hold()
    service.script = lambda request: Answer(hold, "ok", usage=(1000, 0))
    await loom.accounts.set_cap("group", "7B", tokens=3500)
    async with Loom() as other:
        askers = [(loom, "ada"), (other, "bob")] * 4
        lives = [await one.submit("solo", "four" * 1000, caller=Caller(user=user)) for one, user in askers]
        await hold.reached()
        hold.release()
        turns = [await live.result() for live in lives]
    assert sorted(turn.error.code if turn.error else "" for turn in turns) == [""] * 3 + ["daily_cap"] * 5
    assert len(service.requests) == 3


@on_sqlite
async def test_a_new_cap_holds_for_a_turn_that_is_under_way(loom, ask, service, monkeypatch):
    monkeypatch.setattr(terms, "FRESH_SECONDS", 0)
    hold = Hold()
    service.script = lambda request: Answer(hold, "so far", usage=(70, 30))
    live = await loom.submit("panel", "Hi", caller=Caller(user="ada"))
    await hold.reached()
    await loom.accounts.set_cap("everyone", tokens=100, per="month")
    hold.release()
    turn = await live.result()
    assert (turn.text, turn.limit, len(service.requests)) == ("so far", "monthly_cap", 1)


@on_sqlite
async def test_a_turn_that_waits_for_a_person_holds_no_cap(desk, service):
    service.script = lambda request: Answer("ok", *[Tool("refund", order="A1")] * ("Refund" in request.last))
    await desk.accounts.set_cap("user", "admin", tokens=2000)
    assert (await desk.ask("solo", "Refund A1")).status == "waiting"
    assert (await desk.ask("solo", "Hi")).text == "ok"


@on_sqlite
@pytest.mark.parametrize(("zone", "offset"), [("shanghai", "+08:00"), ("Asia/Kathmandu", "+05:45")])
async def test_days_begin_at_midnight_in_the_installations_zone(loom, ask, service, set_clock, zone, offset):
    await loom.accounts.set_time_zone(zone)
    await change_agent(loom, "writer", "solo", instructions="It is {{date}}.")
    await loom.accounts.set_cap("user", "ada", tokens=100)
    await loom.accounts.set_cap("user", "bob", tokens=100, per="month")
    set_clock(f"2030-12-31T23:59{offset}")
    assert [await ask(user) for user in ("ada", "bob", "bob")] == ["ok", "ok", "monthly_cap"]
    with pytest.raises(OverLimit) as refused:
        await loom.ask("solo", "Hi", caller=Caller(user="ada"))
    assert (refused.value.retry_after, refused.value.details["resets_at"]) == (
        60,
        f"2031-01-01T00:00:00{offset}",
    )
    set_clock(f"2031-01-01T00:00{offset}")
    assert [await ask(user) for user in ("ada", "bob")] == ["ok", "ok"]
    assert "It is 2031-01-01." in service.requests[-1].system
    for rows in ((await usage_report(loom, "day")).rows, await usage_series(loom, "day", 2)):
        assert [(row.name, row.tokens) for row in rows] == [("2030-12-31", 200), ("2031-01-01", 200)]


@on_sqlite
async def test_what_a_clock_that_was_ahead_booked_does_not_count_today(loom, ask, set_clock):
    await loom.accounts.set_cap("user", "ada", tokens=100)
    await loom.accounts.set_cap("everyone", tokens=100, per="month")
    for day in ("2031-01-31", "2031-01-01"):
        set_clock(f"{day}T12:00Z")
        assert [await ask("ada"), await ask("ada")] == ["ok", "monthly_cap"]


@on_sqlite
async def test_the_zone_comes_from_the_machine_once(home):
    assert (
        lingloom_json("time-zone", env=os.environ | {"TZ": "Asia/Kathmandu"})["time_zone"] == "Asia/Kathmandu"
    )
    async with Loom() as loom:
        assert (await loom.accounts.time_zone()).key == "Asia/Kathmandu"
        with pytest.raises(Refusal, match="Asia/Shanghai"):
            await loom.accounts.set_time_zone("Asia/Shanghia")
