"""Every call that was paid for is booked once, however its turn breaks off."""

import asyncio
import subprocess

import pytest
from sqlalchemy import select

from lingloom import Loom, TurnFailed
from lingloom.operations.usage import usage_report
from lingloom.providers.provider import Provider
from lingloom.steps import Usage
from lingloom.store.schema.log import turns
from lingloom.text import estimate_tokens
from tests.support.command import LINGLOOM
from tests.support.locks import locked
from tests.support.openai_service import Answer, Hold, error
from tests.support.teams import allow_calls_at_once, by_agent, change_agent, path_of
from tests.support.waiting import eventually


async def booked():
    async with Loom() as loom:
        return (await usage_report(loom)).total.tokens


class Gated(Provider):
    """A model in this process, so that its reply has arrived as soon as the gate is open."""

    def __init__(self):
        self.calls, self.gate = 0, asyncio.Event()

    async def complete(self, call, reply):
        self.calls += 1
        await self.gate.wait()
        reply.write("ok")
        reply.usage = Usage(70, 30)


@pytest.mark.parametrize("is_stopped", [True, False], ids=["stop", "shutdown"])
async def test_a_step_that_is_on_its_way_to_the_log_is_booked_once(used_home, teams_toml, is_stopped):
    model = Gated()
    async with Loom(providers={"openai": model}) as loom:
        await loom.catalog.apply(teams_toml)
        await loom.submit("panel", "Hello", conversation="c")
        await eventually(lambda: model.calls)
        with locked(loom):  # so the writes line up, each while a read takes its time
            stopping = asyncio.create_task(loom.stop("c") if is_stopped else asyncio.sleep(0))
            await loom.show("c")
            model.gate.set()
            await loom.show("c")
            leaving = asyncio.create_task(asyncio.sleep(0) if is_stopped else loom.drain(0))
            assert (await loom.turn("c", 1)).steps == ()
        await asyncio.gather(stopping, leaving)
    async with Loom(providers={"openai": model}) as later:
        assert [turn.status for turn in await later.resume("c")] == ["done"]
    assert model.calls == 4 + is_stopped
    assert await booked() == 100 * model.calls


@pytest.mark.parametrize("is_stopped", [True, False], ids=["ctrl-c", "handover"])
async def test_a_call_that_is_dropped_as_the_process_leaves_is_booked(loom, service, is_stopped):
    hold = Hold()
    service.script = lambda request: [hold]
    await loom.submit("solo", "word " * 1000, conversation="c")
    await hold.reached()
    if is_stopped:
        await loom.stop("c")
    await loom.__aexit__()
    assert await booked() > 1000


async def test_a_reply_that_holds_no_answer_is_booked_and_asked_for_again(loom, service):
    service.script = by_agent(
        front=[Answer('{"next_agent": "__end__"}', usage=(70, 30))] * 2 + [Answer("Here", usage=(7, 3))]
    )
    with pytest.raises(TurnFailed, match="without an answer"):
        await loom.ask("relay", "Hello", conversation="c")
    (turn,) = await loom.resume("c")
    assert (turn.status, turn.text, path_of(turn)) == ("done", "Here", "front front")
    assert await booked() == 210


async def test_an_older_chat_goes_on_at_todays_prices(loom, service):
    service.script = lambda request: Answer("ok", usage=(70, 30))
    asked = [await loom.ask("solo", "Hi", conversation="c")]
    for change in ({"prices": {"input": 1000}}, {"model": "dearer", "prices": {"input": 9000}}):
        await change_agent(loom, "writer", "solo", **change)
        asked.append(await loom.ask("solo", "Hi", conversation="c"))
    assert [(turn.cost, turn.unpriced_tokens) for turn in asked] == [(0, 100), (0.07, 0), (0, 100)]
    sums = (await usage_report(loom)).total.sums
    assert (sums.cost, sums.unpriced_tokens) == (0.07, 200)


async def test_a_turn_that_is_resumed_counts_once_with_its_last_outcome(loom, service):
    service.script = lambda request: error(503, "Down")
    await (await loom.submit("solo", "Hi", conversation="c")).result()
    for failures in (1, 1, 0):
        if not failures:
            service.script = lambda request: "ok"
        await loom.resume("c")
        assert (await usage_report(loom)).total.sums[:2] == (1, failures)


async def test_a_turn_that_is_stopped_in_mid_reply_shows_what_it_used(loom, service):
    service.script = lambda request: ["four" * 19, Hold()]
    async for event in (await loom.submit("solo", "four" * 73, conversation="c")).events():
        if event.kind == "progress":
            await loom.stop("c")
    await eventually(booked)
    assert (await loom.turn("c", 1)).usage == (await usage_report(loom)).total.sums[2:4] == (77, 19)


async def test_calls_that_were_in_flight_at_a_kill_are_booked_and_those_that_waited_are_not(loom, service):
    hold = Hold()
    service.script = by_agent(
        writer=[Answer("draft", usage=(70, 30))],
        **{name: [Answer(hold, "ok", usage=(70, 30))] for name in ("coder", "qa_lead", "judge")},
    )
    await allow_calls_at_once(loom, 1)

    def is_wait_noted():
        return loom.database.read(lambda connection: connection.scalar(select(turns.c.unsent)))

    with subprocess.Popen([*LINGLOOM, "ask", "panel", "Hi", "--conversation", "c", "--json"]) as asking:
        try:
            await hold.reached()
            await eventually(is_wait_noted)
        finally:
            asking.kill()
    lost = sum(estimate_tokens(message["content"]) for message in service.requests[1].messages)
    hold.release()
    (turn,) = await loom.resume("c")
    assert (len(service.requests), turn.extra.input_tokens) == (5, lost)
    assert turn.usage.total == await booked() == 400 + lost


async def test_a_call_that_its_process_booked_as_it_left_is_not_booked_again(loom, service):
    hold = Hold()
    service.script = lambda request: Answer(hold, "ok", usage=(70, 30))
    await loom.submit("solo", "four" * 996, conversation="c")
    await hold.reached()
    await loom.__aexit__()
    hold.release()
    async with Loom() as later:
        (turn,) = await eventually(later.resume)
    assert turn.usage.total == await booked() == 1100
