"""What real services send, where that differs from OpenAI."""

import json

import pytest

from lingloom import Agent, Connection, Loom, TurnFailed
from lingloom.errors import ProviderError
from lingloom.operations.usage import usage_report
from tests.support.coze_service import event, node_message
from tests.support.loopback import Hold, Raw, in_turn, json_reply
from tests.support.openai_service import DONE, Answer, chunk, error


async def test_dashscopes_throttle_is_retried_and_an_empty_account_is_not(ask, service):
    words = "You exceeded your current quota, please check your plan and billing details."
    link = " For details, see: https://help.aliyun.com/zh/model-studio/error-code#token-limit"
    throttled, empty = (error(429, text, code="insufficient_quota") for text in (words + link, words))
    service.script = in_turn(throttled, "ok", empty)
    assert (await ask()).text == "ok"
    with pytest.raises(ProviderError, match="out of credit"):
        await ask()


async def test_geminis_recitation_is_a_filtered_reply(ask, service):
    service.script = lambda request: Answer("Half", finish_reason="content_filter: RECITATION")
    with pytest.raises(ProviderError, match=r"content filter.*RECITATION"):
        await ask()


async def test_geminis_thinking_counts_as_output(ask, service):
    usage = {"prompt_tokens": 400, "completion_tokens": 44, "total_tokens": 1016}
    service.script = lambda request: Raw(chunk("Hi", finish_reason="stop") | {"usage": usage}, DONE)
    assert (await ask()).usage == (400, 616)


@pytest.mark.parametrize(
    "said", [{"message": "Quota exceeded. Please retry in 30.0s."}, {"details": [{"retryDelay": "30s"}]}]
)
async def test_geminis_pause_is_read_from_the_body(ask, service, said, pauses):
    service.script = in_turn(json_reply([{"error": {"code": 429, "message": "Slow", **said}}], 429), "ok")
    assert (await ask()).text == "ok"
    assert [30 <= pause <= 30 * 1.25 for pause in pauses] == [True]


@pytest.mark.parametrize(
    ("raw", "code", "words"),
    [
        ('{"error": {"message": "prompt is too long: 9 > 8"}}', "context_too_long", "9 > 8"),
        ("Tools are not supported here", "provider_rejected", "Tools are not supported"),
    ],
)
async def test_openrouters_error_names_its_providers_cause(ask, service, raw, code, words):
    service.script = lambda request: error(400, "Provider returned error", code=400, metadata={"raw": raw})
    with pytest.raises(ProviderError, match=words) as caught:
        await ask()
    assert caught.value.code == code


async def test_a_model_that_is_gone_is_answered_with_some_that_exist(ask, service):
    service.models = ["deepseek-v4-flash", "deepseek-v4-pro"]
    ask.agent["model"] = "deepseek-chat"
    service.script = lambda request: error(400, "Model Not Exist")
    with pytest.raises(ProviderError, match=r"such as deepseek-v4-\w+, deepseek-v4") as caught:
        await ask()
    assert caught.value.code == "model_not_found"


@pytest.fixture
async def loom(home, service, coze):
    cozes = Connection("coze", kind="coze", base_url=coze.url, token="token")
    async with Loom() as loom:
        await loom.catalog.apply(
            Agent("model", Connection("main", base_url=service.url), "m"),
            Agent("hasty", Connection("hasty", base_url=service.url, timeout_seconds=0.2), "m"),
            Agent("bot", cozes, bot_id="11", instructions="Be brief."),
            Agent("flow", cozes, workflow_id="22"),
        )
        yield loom


async def test_a_silent_model_is_waited_for_longer_and_is_booked_but_not_repeated_if_dropped(loom, service):
    service.script = lambda request: [Hold()]
    with pytest.raises(TurnFailed, match="nothing came for 1 s"):
        await loom.ask("hasty", "x" * 400)
    assert (len(service.requests), (await usage_report(loom)).total.tokens) == (1, 100)


async def test_reasoning_with_no_opening_tag_is_kept_apart(loom, service):
    thinking = ["They greet me.", 0.01, "\n</thi", 0.01, "nk>\n\nHello."]
    service.script = in_turn(thinking, thinking, "No thought.")
    first = await loom.ask("model", "Hi")
    assert (first.text, first.steps[-1].reasoning) == ("Hello.", "They greet me.")

    live = await loom.submit("model", "Hi")  # now it is expected, and never streams as the answer
    assert "".join([each.text async for each in live.events() if each.kind == "answer"]) == "Hello."
    plain = await loom.ask("model", "Hi")
    assert (plain.text, plain.steps[-1].reasoning) == ("No thought.", "")


@pytest.mark.parametrize(
    "text", ["It ends at `</think>`.", "The </think> tag ends it.", "```\n</think>\n```"]
)
async def test_a_closing_tag_that_is_talked_about_stays(ask, service, text):
    service.script = lambda request: text
    assert (await ask()).text == text


async def test_a_bots_question_waits_for_the_person(loom, coze):
    coze.conversations["5"] = []
    calls = [{"id": "", "type": "reply_message", "function": None}]
    chat = {
        "id": "1",
        "conversation_id": "5",
        "required_action": {"submit_tool_outputs": {"tool_calls": calls}},
    }
    question = event(
        "conversation.message.completed", {"id": "2", "type": "answer", "content": "Which city?"}
    )
    coze.script = in_turn(
        Raw(question, event("conversation.chat.requires_action", chat), event("done", "")), "Sunny."
    )
    asked = await loom.ask("bot", "Weather", conversation="c")
    assert (asked.status, asked.text) == ("waiting", "Which city?")
    done = await loom.ask("bot", "Paris", conversation="c")
    assert (done.turn, done.text, coze.cancelled) == (1, "Sunny.", [])
    assert (coze.requests[1].query, coze.requests[1].messages) == (
        {"conversation_id": "5"},
        [("user", "Paris")],
    )


CITY = {"name": "city", "type": "string", "required": True}
DAYS = {"name": "days", "type": "integer", "required": True, "description": "How long"}


@pytest.mark.parametrize(
    ("fields", "answers", "sent"),
    [
        ([CITY], ["Paris, France"], {"city": "Paris, France"}),
        ([CITY, DAYS], ["Paris, 3"], {"city": "Paris", "days": 3}),
        ([CITY, DAYS], ["Days: 3\ncity: Paris, France"], {"city": "Paris, France", "days": 3}),
        ([CITY, DAYS], ["Paris", "a few", "3"], {"city": "Paris", "days": 3}),
        ([CITY, DAYS], ['{"city": "Paris", "days": 3}'], {"city": "Paris", "days": 3}),
    ],
)
async def test_an_input_node_asks_in_words_and_takes_words(loom, coze, fields, answers, sent):
    coze.interrupts.add("9")
    form = json.dumps({"content": json.dumps(fields), "content_type": "form_schema"})
    interrupt = {"interrupt_data": {"event_id": "9", "type": 5}, "node_title": "Input"}
    coze.script = in_turn(Raw(node_message("Input", form), event("Interrupt", interrupt)), "Booked.")
    turn = await loom.ask("flow", "A trip", conversation="c")
    assert "city" in turn.text
    for answer in answers:
        assert (turn.status, turn.text.startswith("Please enter"), "{" in turn.text) == (
            "waiting",
            True,
            False,
        )
        turn = await loom.ask("flow", answer, conversation="c")
    assert (turn.text, len(coze.requests), json.loads(coze.requests[1].last)) == ("Booked.", 2, sent)
