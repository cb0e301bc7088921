import asyncio
from contextlib import aclosing

import pytest

from lingloom import Loom, Refusal, TurnFailed
from lingloom.steps import StepKey
from tests.support.openai_service import Hold, error
from tests.support.teams import TEAMS, by_agent, change_agent, path_of
from tests.support.waiting import eventually


def said(request):
    return [message["content"] for message in request.messages if message["role"] != "system"]


@pytest.mark.parametrize("team", TEAMS)
async def test_events_add_up_to_the_stored_turn(loom, team):
    events = [event async for event in loom.stream(team, "Hello", conversation="c")]
    (stored,) = await loom.show("c")
    assert (events[0].kind, events[-1].turn) == ("accepted", stored)
    assert "".join(event.text for event in events if event.kind == "answer") == stored.text
    assert tuple(event.step for event in events if event.kind == "step_end") == stored.steps
    assert stored.usage.total > 0


@pytest.mark.parametrize("team", TEAMS)
async def test_what_each_step_was_sent_can_be_rebuilt(loom, service, team):
    await loom.ask(team, "First", conversation="c")
    service.requests.clear()
    await loom.ask(team, "Second", conversation="c")
    rebuilt = [prompt.as_chat() for prompt in (await loom.prompts("c", 2)).values()]
    assert sorted(rebuilt, key=str) == sorted((request.messages for request in service.requests), key=str)


async def test_the_answer_streams_before_the_call_ends(loom, service):
    hold = Hold()
    service.script = by_agent(judge=[["Because ", hold, "of air."]])
    pieces = []
    async for event in loom.stream("panel", "Why?"):
        if event.kind == "answer":
            pieces.append(event.text)
            hold.release()
    assert pieces == ["Because ", "of air."]


async def test_an_agent_sees_the_latest_exchanges_that_fit_and_the_whole_message(loom, service):
    service.script = lambda request: "ok"
    await change_agent(loom, "writer", "solo", context_tokens=25)
    for text in ("a" * 40, "b" * 40, "c" * 40, "d" * 4000):
        await loom.ask("solo", text, conversation="c")
    assert said(service.requests[-1]) == ["b" * 40, "ok", "c" * 40, "ok", "d" * 4000]


async def test_a_history_of_many_short_turns_is_whole(loom, service):
    for number in range(135):
        await loom.ask("solo", str(number), conversation="c")
    assert said(service.requests[-1])[::2] == [str(number) for number in range(135)]
    assert [turn.turn for turn in await loom.show("c", last=2)] == [134, 135]
    assert [turn.turn for turn in await loom.show("c", last=5, before=3)] == [1, 2]


async def test_conversations_that_go_on_at_once_each_see_their_own_latest_exchanges(loom, service):
    service.script = lambda request: "ok"
    await change_agent(loom, "writer", "solo", context_tokens=25)
    for letter in "abcd":
        service.requests.clear()
        await asyncio.gather(*(loom.ask("solo", (name + letter) * 20, conversation=name) for name in "xyz"))
    seen = sorted(said(request)[::2] for request in service.requests)
    assert seen == [[(name + letter) * 20 for letter in "bcd"] for name in "xyz"]


async def test_refused_messages_in_a_burst_cost_the_others_nothing(loom):
    teams = ["solo", "solo", "nobody"] * 15
    asked = (loom.ask(team, str(n), conversation=f"{team}{n % 20}") for n, team in enumerate(teams))
    results = await asyncio.gather(*asked, return_exceptions=True)
    assert [getattr(each, "code", None) or each.input for each in results] == [
        "team_not_found" if team == "nobody" else str(n) for n, team in enumerate(teams)
    ]
    assert [turn.input for turn in await loom.show("solo0")] == ["0", "40"]


async def test_a_stop_does_not_end_a_message_that_came_after_it(loom):
    await loom.ask("solo", "First", conversation="c")
    stopped, turn = await asyncio.gather(loom.stop("c"), loom.ask("solo", "Second", conversation="c"))
    assert (stopped, turn.status) == ([], "done")


async def test_messages_sent_at_once_run_in_order(loom, service):
    turns = await asyncio.gather(*(loom.ask("solo", f"m{n}", conversation="c") for n in range(20)))
    in_order = [turn.input for turn in sorted(turns, key=lambda turn: turn.turn)]
    assert said(service.requests[-1])[::2] == in_order
    assert len(set(in_order)) == len(service.requests) == 20


async def test_a_repeated_message_id_joins_the_first_turn(loom, service):
    how = {"conversation": "c", "message_id": "m1"}
    first, second = await asyncio.gather(loom.ask("solo", "Hi", **how), loom.ask("solo", "Hi", **how))
    assert first == second == await loom.ask("solo", "Hi", **how)
    assert len(service.requests) == 1


async def test_a_failed_turn_keeps_its_steps_and_resumes_where_it_was(loom, service):
    service.script = by_agent(qa_lead=[error(500, "Broken"), "Fine"])
    with pytest.raises(TurnFailed, match="Broken") as failure:
        await loom.ask("panel", "Hello", conversation="c")
    assert path_of(failure.value.turn) == "writer coder"
    assert await loom.resume() == []
    (turn,) = await loom.resume("c")
    assert (turn.status, turn.error, path_of(turn)) == ("done", None, "writer coder qa_lead judge")
    assert sorted(request.model for request in service.requests) == [
        "coder",
        "judge",
        "qa_lead",
        "qa_lead",
        "writer",
    ]


async def test_a_failed_turn_blocks_nothing_and_is_retried_only_while_last(loom, service):
    service.script = by_agent(writer=[error(403, "Refused"), "Fine"])
    with pytest.raises(TurnFailed):
        await loom.ask("solo", "Poison", conversation="c")
    await loom.ask("solo", "Next", conversation="c")
    assert said(service.requests[-1]) == ["Next"]
    assert await loom.resume("c") == []


@pytest.mark.parametrize("stopper", ["same", "other", "cancel"])
async def test_stopping_hangs_up_and_keeps_the_steps(loom, service, stopper):
    hold = Hold()
    service.script = by_agent(judge=[["Half", hold], "Whole"])
    asking = asyncio.create_task(loom.ask("panel", "Hello", conversation="c"))
    await hold.reached()
    if stopper == "cancel":
        asking.cancel()
    elif stopper == "same":
        await loom.stop("c")
    else:
        async with Loom() as other:
            await other.stop("c")
    await asyncio.wait([asking])
    assert await asyncio.to_thread(service.requests[-1].hung_up.wait, 30)
    (turn,) = await loom.show("c")
    assert (turn.status, turn.text, len(turn.steps)) == ("stopped", "", 3)
    assert [turn.text for turn in await loom.resume("c")] == ["Whole"]


async def test_closing_a_stream_stops_its_turn(loom, service):
    service.script = lambda request: [Hold()]
    async with aclosing(loom.stream("solo", "Hello", conversation="c")) as events:
        await anext(events)
    assert (await loom.turn("c", 1)).status == "stopped"


async def test_a_late_follower_misses_nothing(loom, service):
    hold = Hold()
    service.script = by_agent(judge=[["One ", hold, "two"]])
    await loom.submit("panel", "Hello", conversation="c")
    await hold.reached()
    async with Loom() as other:
        followers = [await loom.follow("c", 1), await other.follow("c", 1)]
        hold.release()
        for follower in followers:
            events = [event async for event in follower.events()]
            assert "".join(event.text for event in events if event.kind == "answer") == "One two"
            ended = [event.key for event in events if event.kind == "step_end"]
            assert (len(ended), ended[-1]) == (4, StepKey(1, "judge"))


async def test_too_many_waiting_turns_are_refused(loom, service):
    service.script = lambda request: [Hold()]
    await asyncio.gather(*(loom.submit("solo", "Hi", conversation="c") for _ in range(101)))
    with pytest.raises(Refusal, match="100 turns are already waiting"):
        await loom.submit("solo", "Hi", conversation="c")
    assert len(await loom.stop("c")) == 101


@pytest.mark.parametrize(
    ("team", "text", "conversation", "message"),
    [
        ("pannel", "Hi", None, "Did you mean 'panel'"),
        ("solo", " \n", None, "empty"),
        ("solo", "x" * 1_000_001, None, "1,000,000 characters"),
        ("solo", "Hi", "", "not a valid conversation id"),
        ("solo", "Hi", "a\x00b", "not a valid conversation id"),
        ("desk", "Hi", "taken", "is with team 'solo'"),
    ],
    ids=range(6),
)
async def test_bad_messages_are_refused_and_leave_nothing(loom, team, text, conversation, message):
    await loom.ask("solo", "Hi", conversation="taken")
    with pytest.raises(Refusal, match=message):
        await loom.ask(team, text, conversation=conversation)
    assert [(found.id, found.turns) for found in (await loom.conversations()).items] == [("taken", 1)]


async def test_a_refused_write_does_not_spoil_those_that_share_its_commit(loom):
    teams = ["solo", "ghost"] * 10
    results = await asyncio.gather(*(loom.ask(team, "Hi") for team in teams), return_exceptions=True)
    assert [isinstance(result, Refusal) for result in results] == [team == "ghost" for team in teams]
    assert (await loom.conversations()).total == 10


@pytest.mark.parametrize(
    ("text", "stored"), [("汉" * 1_000_000,) * 2, ("a\x00\ud800'%s", "a\ufffd\ufffd'%s")], ids=[0, 1]
)
async def test_any_text_within_the_limit_is_stored(loom, service, text, stored):
    await loom.ask("solo", text, conversation="c")
    assert (await loom.turn("c", 1)).input == service.requests[0].last == stored


async def test_deleting_a_running_conversation_ends_its_turn(loom, service):
    hold = Hold()
    service.script = lambda request: [hold]
    live = await loom.submit("solo", "Hi", conversation="c")
    await hold.reached()
    await loom.delete("c")
    with pytest.raises(Refusal, match="no conversation 'c'"):
        await live.result()


async def test_a_drain_that_is_cut_short_lets_followers_go_at_once(loom, service):
    hold = Hold()
    service.script = lambda request: [hold]
    live = await loom.submit("solo", "Hi")
    await hold.reached()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(loom.drain(600), 0.01)
    with pytest.raises(Refusal, match="shutting down"):
        await asyncio.wait_for(live.result(), 20)


async def test_a_turn_that_a_living_process_could_not_record_is_left_to_others(loom, service):
    def rename(old, new):
        with loom.database.transaction() as db:
            db.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    hold = Hold()
    service.script = lambda request: [hold, "ok"]
    live = await loom.submit("solo", "Hi", conversation="c")
    await hold.reached()
    await asyncio.to_thread(rename, "steps", "away")
    hold.release()
    with pytest.raises(Refusal) as refused:
        await live.result()
    assert refused.value.code == "database_error"
    await asyncio.to_thread(rename, "away", "steps")
    async with Loom() as other:
        (resumed,) = await eventually(other.resume)
    assert (resumed.status, resumed.text) == ("done", "ok")
