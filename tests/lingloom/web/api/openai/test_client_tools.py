"""A client's own tools, and the other fields that shape an answer."""

import asyncio
import base64
import json

import openai
import pytest
from PIL import Image

from lingloom.engine.turns import client_calls
from lingloom.specs import AgentSpec, ConnectionSpec
from tests.support.chatting import ask, said, streamed_text, text_of
from tests.support.coze_service import CozeService, Question
from tests.support.files import saved
from tests.support.loopback import in_turn
from tests.support.openai_service import Answer, Hold, Raw, Tool, chunk, error
from tests.support.teams import TEAMS, change_team, cooperative
from tests.support.waiting import eventually

pytestmark = pytest.mark.databases("sqlite")

TOOLS = [{"type": "function", "function": {"name": name}} for name in ("look", "finish")]


def with_results(reply, *texts):
    message = reply.choices[0].message
    calls = zip(message.tool_calls, texts, strict=False)
    return [*said("Go"), message, *({"role": "tool", "tool_call_id": c.id, "content": t} for c, t in calls)]


def offered(service):
    return {request.model for request in service.requests if request.tools}


@pytest.mark.databases("sqlite", "postgresql")
async def test_results_continue_the_same_turn_once_and_nothing_is_said_or_billed_twice(client, loom, service):
    calls = Answer("Looking.", Tool("look", at=1), Tool("look", at=2), usage=(10, 1))
    service.script = in_turn(calls, Answer("Found.", usage=(20, 2)))
    asked = await ask(client, "Go", tools=TOOLS)
    assert (text_of(asked), asked.usage.total_tokens) == ("Looking.", 11)
    with pytest.raises(openai.BadRequestError, match="has no result"):
        await ask(client, messages=with_results(asked, "one"), tools=TOOLS)
    how = {"messages": with_results(asked, "one", "two"), "tools": TOOLS}
    assert await streamed_text(await ask(client, stream=True, **how)) == "Found."
    again = await ask(client, **how)
    assert (text_of(again), again.id, again.usage.total_tokens) == ("Found.", asked.id, 22)
    assert [request.results for request in service.requests] == [[], ["one", "two"]]


async def test_only_working_agents_are_offered_them_and_only_the_last_when_a_call_is_required(
    client, service
):
    for team in TEAMS:
        await ask(client, "Go", model=team, tools=TOOLS)
    assert not offered(service) & {"lead", "planner", "replanner"}
    service.requests.clear()
    service.script = lambda request: Tool(request.tools[0]) if request.tools else cooperative(request)
    reply = await ask(client, "Go", model="panel", tools=TOOLS, tool_choice=TOOLS[1])
    assert (reply.choices[0].message.tool_calls[0].function.name, offered(service)) == ("finish", {"judge"})
    assert service.requests[-1].body["tool_choice"] == TOOLS[1]


async def test_a_required_call_that_is_never_made_fails_the_turn(client, service):
    with pytest.raises(openai.InternalServerError, match="made none"):
        await ask(client, "Go", tools=TOOLS, tool_choice="required")
    assert len(service.requests) == 3


async def test_tools_that_the_model_cannot_take_still_give_a_text_answer(client, service):
    service.script = lambda request: error(400, "gemma does not support tools") if request.tools else "Hello."
    assert text_of(await ask(client, "Go", tools=TOOLS)) == "Hello."


async def test_results_that_no_turn_waits_for_begin_a_new_one(api, client, loom, service, monkeypatch):
    service.script = lambda request: request.last if "Result of" in request.last else Tool("look", at=1)
    asked = await ask(client, "Go", tools=TOOLS)
    how = {"messages": with_results(asked, "one"), "tools": TOOLS}
    flattened = 'Go\n\n## Result of the tool call look {"at":1}\none'
    assert text_of(await ask(await api.client("eve"), **how)) == flattened
    first = (await loom.conversations()).items[-1].id
    assert (await loom.turn(first, 1)).status == "waiting"

    async def has_expired():
        return (await loom.turn(first, 1)).status == "done"

    monkeypatch.setattr(client_calls, "WAIT_MS", 0)
    recovering = asyncio.create_task(loom.keep_recovering())
    await eventually(has_expired)
    recovering.cancel()
    assert text_of(await ask(client, **how)) == flattened


async def test_results_that_come_with_a_new_schema_get_an_answer_that_fits_it(client, service):
    service.script = in_turn(Tool("look"), '{"found": true}')
    asked = await ask(client, "Go", tools=TOOLS)
    reply = await ask(client, messages=with_results(asked, "one"), response_format={"type": "json_object"})
    assert (text_of(reply), reply.id != asked.id) == ('{"found": true}', True)
    assert "fits this schema" in service.requests[-1].system


async def test_results_can_be_sent_again_after_their_turn_was_stopped(client, loom, service):
    service.script = in_turn(Tool("look"), ["Never", Hold()], "Found.")
    how = {"messages": with_results(await ask(client, "Go", tools=TOOLS), "one"), "tools": TOOLS}
    stream = await ask(client, stream=True, **how)
    await eventually(lambda: len(service.requests) == 2)
    await loom.stop(stream.response.headers["X-Lingloom-Conversation"])
    await stream.close()
    assert text_of(await ask(client, **how)) == "Found."


async def test_a_response_with_calls_stays_itself_when_its_turn_has_gone_on(client, service):
    service.script = in_turn(Tool("look"), "It is one.", "It is two.")
    how = {"model": "solo", "tools": [{"type": "function", "name": "look"}]}
    asked = await client.responses.create(input="Go", **how)
    for text in ("one", "two"):
        result = {"type": "function_call_output", "call_id": asked.output[0].call_id, "output": text}
        answered = await client.responses.create(input=[result], previous_response_id=asked.id, **how)
        assert answered.output_text == f"It is {text}."
    assert service.requests[-1].messages[1:] == said("Go\n\n## Result of the tool call look {}\ntwo")
    again = await client.responses.retrieve(asked.id)
    assert (again.id, again.output) == (asked.id, asked.output)


async def test_a_tool_that_is_not_sound_json_is_mended_or_refused(http):
    async def status_with(**fields):
        tools = [{"type": "function", "function": {"name": "look", **fields}}]
        body = json.dumps({"model": "solo", "messages": said("Go"), "tools": tools})
        return (await http.post("/chat/completions", content=body)).status_code

    assert await status_with(description="Half an emoji: \ud83d") == 200
    for value in ("\ud83d", float("nan"), json.loads("[" * 300 + "]" * 300)):
        assert await status_with(parameters={"default": value}) == 400


async def test_both_apis_report_cached_input(client, service):
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 8}}
    service.script = lambda request: Raw(chunk("Hi", finish_reason="stop") | {"usage": usage})
    assert (await ask(client, "Go")).usage.prompt_tokens_details.cached_tokens == 8
    response = await client.responses.create(model="solo", input="Go")
    assert response.usage.input_tokens_details.cached_tokens == 8


async def test_a_named_conversation_goes_on_though_a_result_never_came(client, service):
    service.script = in_turn(Tool("look"), "Next.")
    await ask(client, "Go", tools=TOOLS, conversation="c")
    assert text_of(await ask(client, "Never mind", conversation="c")) == "Next."


async def test_stop_cuts_the_answer_also_across_pieces(client, service):
    service.script = lambda request: ["one E", 0.01, "N two E", 0.01, "ND three"]
    for stop, text in (("END", "one EN two "), (["three!", "o"], ""), (["three!"], "one EN two END three")):
        assert text_of(await ask(client, "Go", stop=stop)) == text
        assert await streamed_text(await ask(client, "Go", stop=stop, stream=True)) == text


async def test_stop_ends_the_call_that_writes_the_answer(client, service):
    start = {"writer": "", "lead": '{"next_agent": "__end__", "response": "'}
    service.script = lambda request: [f"{start[request.model]}one E", 0.01, "ND two", Hold()]
    for team in ("solo", "desk"):
        reply = await ask(client, "Go", model=team, stop="END")
        assert (text_of(reply), reply.choices[0].finish_reason) == ("one ", "stop")
        assert reply.usage.completion_tokens > 0
        assert await streamed_text(await ask(client, "Go", model=team, stop="END", stream=True)) == "one "


async def test_stop_does_not_cut_the_answer_of_a_team_with_a_schema(client, loom, service):
    await change_team(loom, "solo", output_schema={"type": "object"})
    service.script = lambda request: "{}"
    assert text_of(await ask(client, "Go", stop="}")) == "{}"
    assert await streamed_text(await ask(client, "Go", stop="}", stream=True)) == "{}"


async def test_a_key_is_refused_with_another_file_or_schema(client, loom):
    def with_file(data):
        file = {"filename": "a.txt", "file_data": base64.b64encode(data).decode()}
        return [{"type": "text", "text": "Read it"}, {"type": "file", "file": file}]

    await change_team(loom, "solo", uploads=True)
    assert await ask(client, with_file(b"one"), key="k") == await ask(client, with_file(b"one"), key="k")
    for data, how in ((b"two", {}), (b"one", {"response_format": {"type": "json_object"}})):
        with pytest.raises(openai.BadRequestError, match="a key of its own"):
            await ask(client, with_file(data), key="k", **how)


async def test_user_and_metadata_are_kept(client, http):
    reply = await ask(client, "Go", user="customer-7", metadata={"ticket": "12"})
    assert (await http.get(f"/turns/{reply.id}")).json()["metadata"] == {"ticket": "12", "user": "customer-7"}


async def test_a_page_of_another_origin_may_call_with_a_key(http):
    origin = {"Origin": "https://app.example.com"}
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    preflight = await http.options("/chat/completions", headers=origin | asking | {"Authorization": ""})
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization"
    reply = await http.post(
        "/chat/completions", headers=origin, json={"model": "solo", "messages": said("Hi")}
    )
    assert (reply.status_code, reply.headers["Access-Control-Allow-Origin"]) == (200, "*")
    assert "Access-Control-Allow-Credentials" not in reply.headers
    withdrawing = origin | {"Access-Control-Request-Method": "DELETE"}
    assert (await http.options("/turns/1/feedback", headers=withdrawing)).status_code == 200


async def test_an_attachment_of_20_mb_fits_in_a_request(client, loom, service):
    await change_team(loom, "solo", uploads=True)
    photo = saved(Image.new("RGB", (8, 8)), "PNG").ljust(20 * 1024 * 1024, b"\0")
    url = f"data:image/png;base64,{base64.b64encode(photo).decode()}"
    await ask(client, [{"type": "image_url", "image_url": {"url": url}}])
    assert service.requests[0].last[1]["type"] == "image_url"


async def test_files_in_earlier_messages_stay_usable_and_are_cited(client, loom, service):
    await change_team(loom, "solo", uploads=True)
    service.script = lambda request: "At nine [1]." if "leaves at nine" in request.last else "No idea."
    data = base64.b64encode(b"The ferry leaves at nine.").decode()
    file = {"filename": "ferry.txt", "file_data": f"data:text/plain;base64,{data}"}
    reply = await ask(client, [{"type": "file", "file": file}], "Got it.", "When?")
    assert [(each["number"], each["document"]) for each in reply.citations] == [(1, "ferry.txt")]
    first = await client.responses.create(model="solo", input=said([{"type": "input_file", **file}]))
    second = await client.responses.create(model="solo", input="When?", previous_response_id=first.id)
    assert [each.filename for each in second.output[0].content[0].annotations] == ["ferry.txt"]


@pytest.mark.databases("sqlite", "postgresql")
async def test_a_client_that_sends_its_history_answers_a_workflows_questions(client, loom):
    with CozeService(in_turn(Question("City?"), Question("Sure?"), "Booked")) as coze:
        await loom.catalog.save_connection("coze", ConnectionSpec(kind="coze", base_url=coze.url), "token")
        await loom.catalog.save_agent("writer", AgentSpec(connection="coze", workflow_id="7"))
        await loom.catalog.publish("solo")
        dialogue = ["Book", "City?", "Oslo", "Sure?", "yes", "Booked"]
        for end in (1, 3, 5, 5):
            assert text_of(await ask(client, *dialogue[:end], key=str(end))) == dialogue[end]
        assert [request.is_resume for request in coze.requests] == [False, True, True]


async def test_of_two_people_who_were_asked_the_same_each_answers_their_own_question(client, loom):
    with CozeService(lambda request: "Booked" if request.is_resume else Question("City?")) as coze:
        await loom.catalog.save_connection("coze", ConnectionSpec(kind="coze", base_url=coze.url), "token")
        await loom.catalog.save_agent("writer", AgentSpec(connection="coze", workflow_id="7"))
        await loom.catalog.publish("solo")
        starts = [(f"I am {name}", "Hello", "Book") for name in ("Ada", "Bob")]
        asked = [(await ask(client, *start)).id for start in starts]
        assert [(await ask(client, *start, "City?", "Oslo")).id for start in starts] == asked


async def test_a_retry_with_the_same_key_resumes_a_failed_turn(client, service):
    service.script = lambda request: error(503, "Down") if request.model == "judge" else cooperative(request)
    with pytest.raises(openai.InternalServerError):
        await ask(client, "Go", model="panel", key="k")
    service.script = cooperative
    assert text_of(await ask(client, "Go", model="panel", key="k")).startswith("judge read")
    assert [request.model for request in service.requests[3:]] == ["judge", "judge"]
