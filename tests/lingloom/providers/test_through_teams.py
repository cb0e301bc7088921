"""Providers as users meet them: through `Loom` and the `lingloom` command."""

import asyncio
import json
import os

import pytest

from lingloom import Loom, Refusal, TurnFailed
from tests.support.command import lingloom, lingloom_json, started
from tests.support.coze_service import Answer, Question
from tests.support.loopback import Hold, Raw, in_turn
from tests.support.openai_service import DONE, chunk, error, usage_chunk
from tests.support.small_model import small_model_file
from tests.support.waiting import eventually

TOKEN = "tok-0123456789-secret"
TEAMS = """
connections.main = {{ kind = "openai", base_url = "{openai}", token_env = "TEST_TOKEN", max_retries = 0 }}
connections.coze = {{ kind = "coze", base_url = "{coze}", token_env = "TEST_TOKEN" }}
agents.model = {{ connection = "main", model = "m" }}
agents.bot = {{ connection = "coze", bot_id = "11" }}
agents.workflow = {{ connection = "coze", workflow_id = "22" }}

[teams.routed]
template = "supervisor"
nodes = [
  {{ id = "lead", role = "supervisor", agent = "model" }},
  {{ id = "a", role = "specialist", agent = "model" }},
  {{ id = "b", role = "specialist", agent = "bot" }},
]
"""
SOLO = """
[teams.{0}]
template = "topic_auction"
nodes = [
  {{ id = "first", role = "agent", agent = "{0}", config = {{ base_bid = 1 }} }},
  {{ id = "spare", role = "agent", agent = "model", config = {{ exclusive_keywords = ["spare"] }} }},
]
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("LINGLOOM_", "OPENAI_", "DASHSCOPE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LINGLOOM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TEST_TOKEN", TOKEN)
    return tmp_path / "home"


@pytest.fixture
async def loom(home, tmp_path, service, coze):
    file = tmp_path / "teams.toml"
    solo_teams = "".join(map(SOLO.format, ("model", "bot", "workflow")))
    file.write_text(TEAMS.format(openai=service.url, coze=coze.url) + solo_teams)
    async with Loom() as loom:
        await loom.catalog.apply(file)
        yield loom


def kill_at(hold, *arguments):
    with started(*arguments):
        hold.wait()


async def test_a_routers_reasoning_does_not_route(loom, service):
    thinking = ["<thi", 0.01, 'nk>{"next_agent":"a"}</think>', 0.01, '{"next_agent":"b"}']
    service.script = in_turn(thinking, '{"next_agent": "__end__", "response": ""}')
    turn = await loom.ask("routed", "Hi")
    assert [step.node for step in turn.steps] == ["lead", "b", "lead"]
    assert (turn.text, turn.steps[0].reasoning) == ("ok", '{"next_agent":"a"}')


async def test_usage_is_booked_as_reported_or_else_estimated(loom, service):
    totals = [usage_chunk(7, total) for total in (0, 4, 9)]
    service.script = in_turn(Raw({"choices": []}, chunk("ok"), *totals, DONE), Raw(chunk("ok"), DONE))
    reported, estimated = [(await loom.ask("model", "Hi")).steps[-1] for _ in range(2)]
    assert (reported.text, reported.usage, reported.data.get("estimated")) == ("ok", (7, 9), None)
    assert estimated.data["estimated"]
    assert estimated.usage.total > 0


@pytest.mark.parametrize("reply", [error(200, f"Bad {TOKEN}"), Raw(), Raw(chunk("half"), cut=True)])
async def test_a_broken_reply_fails_a_turn_that_can_be_resumed(loom, service, reply):
    service.script = in_turn(reply, "whole")
    with pytest.raises(TurnFailed, match=r"Connection 'main' .*trace id trace-1"):
        await loom.ask("model", "Hi", conversation="c")
    assert TOKEN not in json.dumps((await loom.turn("c", 1)).to_json())
    assert [turn.text for turn in await loom.resume("c")] == ["whole"]


async def test_two_quick_messages_to_a_bot_are_answered_in_order(loom, coze):
    hold = Hold()
    coze.script = lambda request: Answer("re ", hold, request.last, follow_ups=["More?"])
    first = await loom.submit("bot", "one", conversation="c")
    await hold.reached()
    second = await loom.submit("bot", "two", conversation="c")
    hold.release()
    assert [(await first.result()).text, (await second.result()).suggestions] == ["re one", ["More?"]]
    (held,) = coze.conversations.values()
    assert [text for _, text in held] == ["one", "re one", "two", "re two"]


async def test_a_bot_is_told_what_another_agent_answered_meanwhile(loom, coze):
    for message in ("one", "spare two", "three"):
        await loom.ask("bot", message, conversation="c")
    assert coze.requests[-1].messages == [("user", "spare two"), ("assistant", "ok"), ("user", "three")]


async def test_stopping_a_turn_frees_the_bots_conversation(loom, coze):
    coze.script = in_turn("ok", ["half", Hold()], "next")
    await loom.ask("bot", "one", conversation="c")
    async for event in (await loom.submit("bot", "two", conversation="c")).events():
        if event.kind == "answer":
            await loom.stop("c")
    assert (await loom.ask("bot", "three", conversation="c")).text == "next"
    assert len(coze.cancelled) == 1


async def test_after_a_crash_a_bots_unfinished_chat_is_waited_for(loom, coze):
    hold = Hold()
    coze.script = in_turn("ok", [hold, "lost"], "again")
    await loom.ask("bot", "one", conversation="c")
    kill_at(hold, "ask", "bot", "two", "--conversation", "c")
    resuming = asyncio.create_task(loom.resume())
    await eventually(lambda: coze.refused_as_busy)
    hold.release()
    assert [turn.text for turn in await resuming] == ["again"]


async def test_a_waiting_turn_goes_on_once_after_a_restart(loom, coze):
    coze.script = in_turn(Question("Which city?"), "Booked")
    asked = lingloom_json("ask", "workflow", "Book", "--conversation", "c")
    assert (asked["status"], asked["text"]) == ("waiting", "Which city?")
    answered = lingloom_json("ask", "workflow", "Oslo", "--conversation", "c", "--answer", "1")
    assert (answered["turn"], answered["status"], answered["text"]) == (1, "done", "Booked")
    with pytest.raises(Refusal, match="late"):
        await loom.ask("workflow", "Bergen", conversation="c", answer=1)
    assert [(request.is_resume, request.last) for request in coze.requests] == [
        (False, "Book"),
        (True, "Oslo"),
    ]


async def test_each_question_of_a_workflow_is_answered_by_the_next_message(loom, coze):
    coze.script = in_turn(Question("City?"), Question("When?"), "Booked", "Anew")
    turns = [await loom.ask("workflow", text, conversation="c") for text in ("Book", "Oslo", "May", "Again")]
    assert [(turn.turn, turn.text) for turn in turns] == [
        (1, "City?"),
        (1, "When?"),
        (1, "Booked"),
        (2, "Anew"),
    ]
    assert [request.is_resume for request in coze.requests] == [False, True, True, False]


async def test_the_stream_of_an_answered_turn_does_not_repeat_the_question(loom, coze):
    coze.script = in_turn(Question("City?"), "Booked")
    await loom.ask("workflow", "Book", conversation="c")
    events = [event async for event in loom.stream("workflow", "Oslo", conversation="c")]
    assert "".join(event.text for event in events if event.kind == "answer") == "Booked"


async def test_a_killed_workflow_is_repeated_only_by_resume_id(loom, coze):
    hold = Hold()
    coze.script = in_turn([hold, "lost"], "Booked")
    kill_at(hold, "ask", "workflow", "Book", "--conversation", "c")
    assert [turn.error.code for turn in await loom.resume()] == ["workflow_interrupted"]
    assert (await loom.resume(), len(coze.requests)) == ([], 1)
    assert [turn["text"] for turn in lingloom_json("resume", "c")["turns"]] == ["Booked"]


def test_a_team_answers_on_the_small_model(home, tmp_path):
    (file := tmp_path / "teams.toml").write_text(f"""
        connections.here = {{ kind = "local", extra_body = {{ max_tokens = 24 }} }}
        agents.small = {{ connection = "here", model = '{small_model_file()}', temperature = 0 }}
        [teams.panel]
        template = "parallel_review"
        nodes = [
          {{ id = "source", role = "source", agent = "small" }},
          {{ id = "one", role = "reviewer", agent = "small" }},
          {{ id = "two", role = "reviewer", agent = "small" }},
          {{ id = "judge", role = "judge", agent = "small" }},
        ]
    """)
    assert lingloom_json("apply", file)["ok"]
    done = lingloom("ask", "panel", "What is the capital of France?", "--conversation", "c")
    assert done.returncode == 0, done.stderr
    (turn,) = lingloom_json("show", "c")["turns"]
    assert (done.stdout, len(turn["steps"])) == (turn["text"], 4)
    assert "Paris" in turn["steps"][0]["text"]
