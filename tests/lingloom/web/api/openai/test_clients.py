"""Four common clients, each with its defaults: text, streaming, typed output and a tool of its own."""

import openai
import pytest
from pydantic import BaseModel

from tests.support.chatting import said
from tests.support.openai_service import Hold, Raw, Tool, chunk
from tests.support.teams import cooperative

pytestmark = pytest.mark.databases("sqlite")

SKY = "The sky is blue."


class Forecast(BaseModel):
    city: str
    degrees: int


OSLO = Forecast(city="Oslo", degrees=7)


def weather(city: str) -> str:
    """Tell a city's weather."""
    return f"7 degrees in {city}"


def obliging(request):
    if "final_result" in request.tools:
        return Tool("final_result", **OSLO.model_dump())
    if "fits this schema" in request.system:
        return OSLO.model_dump_json()
    if request.results:
        return f"It is {request.results[0]}."
    if "weather" in request.tools:
        return Tool("weather", city="Oslo")
    return ["The sky ", "is blue."] if request.model in ("writer", "judge") else cooperative(request)


@pytest.fixture(autouse=True)
async def default_client(api, client, service, monkeypatch):
    service.script = obliging
    monkeypatch.setenv("OPENAI_BASE_URL", api.url)
    monkeypatch.setenv("OPENAI_API_KEY", client.api_key)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")  # it would post to OpenAI
    # The frameworks make clients of their own, and never close them.
    made, make = [], openai.AsyncOpenAI.__init__

    def noted(self, **options):
        make(self, **options)
        made.append(self)

    monkeypatch.setattr(openai.AsyncOpenAI, "__init__", noted)
    yield
    for each in made:
        await each.close()


async def one_turn_for_each(loom, requests):
    assert (await loom.conversations()).total == requests


async def test_the_openai_sdk_on_chat_completions(client, loom):
    chat = client.chat.completions
    parsed = await chat.parse(model="desk", messages=said("Oslo?"), response_format=Forecast)
    assert parsed.choices[0].message.parsed == OSLO
    tools = [{"type": "function", "function": {"name": "weather"}}]
    async with chat.stream(model="solo", messages=said("Oslo?"), tools=tools) as stream:
        choice = (await stream.get_final_completion()).choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.arguments) == ("tool_calls", '{"city":"Oslo"}')
    result = {"role": "tool", "tool_call_id": call.id, "content": "mild"}
    reply = await chat.create(model="solo", messages=[*said("Oslo?"), choice.message, result], tools=tools)
    assert reply.choices[0].message.content == "It is mild."
    await one_turn_for_each(loom, 2)


async def test_the_openai_sdk_on_responses(client, loom, service):
    first = await client.responses.create(model="solo", input="Sky?", instructions="Be brief.")
    assert first.output_text == (await client.responses.retrieve(first.id)).output_text == SKY
    assert "Be brief." in service.requests[-1].system
    async with client.responses.stream(model="solo", input="Sea?", previous_response_id=first.id) as stream:
        pieces = [event.delta async for event in stream if event.type == "response.output_text.delta"]
        assert "".join(pieces) == (await stream.get_final_response()).output_text == SKY
    assert service.requests[-1].messages[1:] == said("Sky?", SKY, "Sea?")
    assert "Be brief." not in service.requests[-1].system
    parsed = await client.responses.parse(model="panel", input="Oslo?", text_format=Forecast)
    assert parsed.output_parsed == OSLO
    how = {"model": "solo", "tools": [{"type": "function", "name": "weather"}]}
    asked = await client.responses.create(input="Oslo?", **how)
    result = {"type": "function_call_output", "call_id": asked.output[0].call_id, "output": "mild"}
    answered = await client.responses.create(input=[result], previous_response_id=asked.id, **how)
    assert (answered.output_text, answered.id != asked.id) == ("It is mild.", True)
    await one_turn_for_each(loom, 4)


async def test_langchain(loom):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="solo")
    assert (await model.ainvoke("Sky?")).content == SKY
    assert "".join([piece.content async for piece in model.astream("Sky?")]) == SKY
    assert await model.with_structured_output(Forecast).ainvoke("Oslo?") == OSLO
    bound = model.bind_tools([weather])
    asked = await bound.ainvoke("Oslo?")
    (call,) = asked.tool_calls
    result = {"role": "tool", "tool_call_id": call["id"], "content": weather(**call["args"])}
    assert (await bound.ainvoke(["Oslo?", asked, result])).content == "It is 7 degrees in Oslo."
    await one_turn_for_each(loom, 4)


async def test_pydantic_ai(loom):
    from pydantic_ai import Agent

    assert (await Agent("openai:solo").run("Sky?")).output == SKY
    async with Agent("openai:solo").run_stream("Sky?") as stream:
        assert await stream.get_output() == SKY
    for team in ("panel", "desk"):
        assert (await Agent(f"openai:{team}", output_type=Forecast).run("Oslo?")).output == OSLO
    assert (await Agent("openai:solo", tools=[weather]).run("Oslo?")).output == "It is 7 degrees in Oslo."
    await one_turn_for_each(loom, 5)


async def test_the_agents_sdk(loom):
    from agents import Agent, Runner, function_tool

    assert (await Runner.run(Agent("a", model="solo"), "Sky?")).final_output == SKY
    assert (await Runner.run(Agent("a", model="desk", output_type=Forecast), "Oslo?")).final_output == OSLO
    streamed = Runner.run_streamed(Agent("a", model="solo", tools=[function_tool(weather)]), "Oslo?")
    events = [event.data async for event in streamed.stream_events() if event.type == "raw_response_event"]
    pieces = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(pieces) == streamed.final_output == "It is 7 degrees in Oslo."
    await one_turn_for_each(loom, 3)


async def test_a_failure_in_a_stream_of_responses_is_raised_by_the_openai_sdk(client, service):
    hold = Hold()
    service.script = lambda request: Raw(chunk("The sky "), hold, cut=True)
    stream = await client.responses.create(model="solo", input="Sky?", stream=True)
    while (await anext(stream)).type != "response.output_text.delta":
        pass
    hold.release()
    with pytest.raises(openai.APIError, match="Connection 'main'"):
        [event async for event in stream]
