"""Turns that one process accepts and another runs."""

import asyncio

import pytest

from lingloom.cluster.bus import Bus
from lingloom.cluster.queue import JobQueue
from lingloom.engine.turns import ownership
from lingloom.errors import Forbidden, OverLimit, Unavailable
from lingloom.providers.provider import Provider
from lingloom.records import Caller
from tests.support.command import started
from tests.support.openai_service import Answer, Hold, error
from tests.support.postgres import query
from tests.support.teams import TEAMS
from tests.support.waiting import eventually


class Unused(Provider):
    async def complete(self, call, reply):
        reply.write("This process ran the turn itself.")


async def hears(live, answer):
    await eventually(lambda: live.answer_so_far() == answer)


async def test_a_turn_streams_from_the_worker_that_runs_it(serving, hears_of_help, service):
    front, _ = await serving({"openai": Unused()}, local_turns=0), await serving()
    await hears_of_help(front)
    hold = Hold()
    service.script = lambda request: Answer("Hel", hold, "lo", reasoning="hm")
    live = await front.submit("solo", "Hi", conversation="c")
    await hears(live, "Hel")
    hold.release()
    events = [event async for event in live.events()]
    assert [event.text for event in events if event.kind == "reasoning"] == ["hm"]
    assert live.answer_so_far() == "Hello"
    assert events[-1].turn == await front.turn("c", 1)


async def test_every_team_ends_as_the_log_says(front, worker):
    for live in [await front.submit(team, "Python, please", conversation=team) for team in TEAMS]:
        ended = [event.step async for event in live.events() if event.kind == "step_end"]
        assert live.turn == await front.turn(live.turn.team, 1)
        assert sorted(ended, key=lambda step: step.position) == list(live.turn.steps)
        assert live.answer_so_far() == live.turn.text != ""


async def test_a_failure_reaches_the_server_that_accepted_the_turn(front, worker, service):
    service.script = lambda request: error(400, "No such model")
    turn = await (await front.submit("solo", "Hi", conversation="c")).result()
    assert "No such model" in turn.error.message
    assert turn == await front.turn("c", 1)


async def test_text_far_past_the_size_of_a_notification_arrives_whole(front, worker, service):
    text, hold = '龙🐉"\\' * 9000 + "a" * 40_000, Hold()
    service.script = lambda request: [text, hold, "."]
    live = await front.submit("solo", "Hi")
    await hears(live, text)
    hold.release()
    assert (await live.result()).text == live.answer_so_far() == f"{text}."


async def test_a_lost_batch_leaves_no_hole_in_the_answer(front, worker, service, monkeypatch):
    holds, lost = [Hold(), Hold(), Hold()], []
    service.script = lambda request: ["one ", holds[0], "two ", holds[1], "three ", holds[2], "four"]
    receive = Bus.receive

    def lose_two(bus, payload):
        if "two" in payload and not lost:
            lost.append(payload)
        else:
            receive(bus, payload)

    monkeypatch.setattr(Bus, "receive", lose_two)
    live = await front.submit("solo", "Hi")
    await hears(live, "one ")
    holds[0].release()
    await eventually(lambda: lost)
    holds[1].release()
    await hears(live, "one two three ")
    holds[2].release()
    assert (await live.result()).text == live.answer_so_far() == "one two three four"


@pytest.mark.parametrize(
    ("again", "heard"), [("The sky is blue", "The sky is blue"), ("It is blue today", "The sky")]
)
async def test_a_takeover_never_splices_two_answers(front, worker, serving, service, again, heard):
    replies = iter([["The sky", Hold()], [again[:3], 0.05, again[3:]]])
    service.script = lambda request: next(replies)
    live = await front.submit("solo", "Hi")
    await hears(live, "The sky")
    await serving()
    await worker.__aexit__()
    assert (await live.result()).text == again
    assert live.answer_so_far() == heard


async def test_a_late_follower_on_a_third_server_hears_it_all(front, worker, serving, service):
    hold = Hold()
    service.script = lambda request: ["Hel", hold, "lo"]
    await hears(await front.submit("solo", "Hi", conversation="c"), "Hel")
    late = await (await serving()).follow("c", 1)
    await hears(late, "Hel")
    hold.release()
    assert (await late.result()).text == late.answer_so_far() == "Hello"


async def test_stop_ends_the_call_on_the_worker(front, worker, service):
    service.script = lambda request: ["Hel", Hold()]
    live = await front.submit("solo", "Hi", conversation="c")
    await hears(live, "Hel")
    await front.stop("c")
    assert (await live.result()).status == "stopped"
    await eventually(service.requests[0].hung_up.is_set)


async def test_publishing_and_disabling_reach_every_process(loom, front, worker, service, teams_toml):
    await loom.accounts.add_user("ada")
    ada = Caller(user="ada")
    await (await front.submit("solo", "Hi", caller=ada)).result()
    teams_toml.write_text(teams_toml.read_text().replace("You are writer.", "Be brief."))
    await loom.catalog.apply(teams_toml)
    assert (await (await front.submit("solo", "Hi", caller=ada)).result()).revision == 2
    assert "Be brief." in service.requests[-1].system
    await loom.accounts.update_user("ada", active=False)
    with pytest.raises(Forbidden):
        await front.submit("solo", "Hi", caller=ada)


async def test_messages_sent_through_two_servers_are_answered_in_order(front, worker, service):
    service.script = lambda request: [0.01, f"after {len(request.messages) // 2 - 1}"]
    sent = [await (front, worker)[n % 2].submit("solo", f"m{n}", conversation="c") for n in range(6)]
    assert [(await live.result()).text for live in sent] == [f"after {n}" for n in range(6)]
    assert len(service.requests) == 6


async def test_a_server_shares_only_the_turns_beyond_its_own(serving, hears_of_help, service, postgres_url):
    hold = Hold()
    service.script = lambda request: [hold, "ok"]
    server, _ = await serving(local_turns=2), await serving()
    await hears_of_help(server)
    sent = [await server.submit("solo", "Hi") for _ in range(2)]
    asking = asyncio.create_task(server.ask("solo", "Hi"))
    await hold.reached(3)
    sent.append(await server.submit("solo", "Hi"))
    await hold.reached(4)
    # Only a turn that was claimed from the queue has had two owners.
    assert query(postgres_url, "SELECT epoch FROM turns ORDER BY id") == [(1,), (1,), (1,), (2,)]
    hold.release()
    assert [turn.text for turn in await asyncio.gather(asking, *(live.result() for live in sent))] == [
        "ok"
    ] * 4


async def test_a_server_alone_runs_what_it_queued(front, postgres_url, monkeypatch):
    monkeypatch.setattr(ownership, "QUEUE_PATIENCE_MS", 10**9)
    assert (await (await front.submit("desk", "Hi")).result()).status == "done"
    await eventually(lambda: not query(postgres_url, "SELECT id FROM lingloom_queue.jobs"))


@pytest.mark.parametrize("copies", [0, 2])
async def test_a_lost_or_doubled_job_still_gives_one_answer(front, worker, service, monkeypatch, copies):
    put = JobQueue.put
    monkeypatch.setattr(
        JobQueue, "put", lambda self, jobs: put(self, jobs * copies) if copies else asyncio.sleep(0)
    )
    monkeypatch.setattr(ownership, "QUEUE_PATIENCE_MS", 200)
    assert (await (await front.submit("solo", "Hi")).result()).status == "done"
    assert len(service.requests) == 1


async def test_overload_is_refused_with_a_time_to_retry(serving, service):
    hold = Hold()
    service.script = lambda request: [hold, "ok"]
    server = await serving(local_turns=0, max_active_turns=3)  # one is kept for other users
    sent = [await server.submit("solo", "Hi") for _ in range(2)]
    with pytest.raises(OverLimit) as refused:
        await server.submit("solo", "Hi")
    assert refused.value.retry_after > 0
    await hold.reached(2)
    hold.release()
    assert [(await live.result()).text for live in sent] == ["ok", "ok"]


async def test_a_turn_that_has_ended_makes_room_at_once(serving):
    server = await serving(local_turns=0, max_active_turns=1)
    for _ in range(3):
        assert (await (await server.submit("solo", "Hi")).result()).status == "done"


async def test_a_draining_worker_takes_nothing_new_and_streams_what_it_has(front, worker, service):
    holds = [Hold(), Hold()]
    service.script = lambda request: ["a", holds[0], "b", holds[1]] if request.last == "first" else "ok"
    live = await front.submit("solo", "first")
    await hears(live, "a")
    draining = asyncio.create_task(worker.drain(60))
    holds[0].release()
    await hears(live, "ab")
    with pytest.raises(Unavailable):
        await worker.submit("solo", "second")
    holds[1].release()
    await draining
    assert (await live.result()).text == "ab"
    assert len(service.requests) == 1


async def test_streaming_works_again_after_a_restart_of_the_database(front, worker, service, postgres):
    holds = [Hold(), Hold(), Hold()]
    service.script = lambda request: ["a", holds[0], "b", holds[1], "c", holds[2]]
    live = await front.submit("solo", "Hi")
    await hears(live, "a")
    postgres.stop(crash=True)
    try:
        holds[0].release()
        await holds[1].reached()
    finally:
        postgres.start()
    await hears(live, "ab")
    holds[1].release()
    await hears(live, "abc")
    holds[2].release()
    assert (await live.result()).text == "abc"
    assert len(service.requests) == 1


async def test_a_worker_offers_help_even_with_the_variables_of_a_server_that_runs_nothing(
    front, hears_of_help, monkeypatch
):
    monkeypatch.setenv("LINGLOOM_LOCAL_TURNS", "0")
    with started("worker"):
        await hears_of_help(front)
        assert (await (await front.submit("solo", "Hi")).result()).status == "done"
