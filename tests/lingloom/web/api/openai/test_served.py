"""The official client against `lingloom serve`."""

import json

import openai
import pytest

from tests.support.chatting import ask, said, text_of
from tests.support.openai_service import Hold, error
from tests.support.teams import by_agent
from tests.support.waiting import eventually


async def test_the_official_client_works_and_its_turn_survives_a_kill(server, service):
    hold = Hold()
    service.script = by_agent(writer=["Hello", error(500, "No way"), ["Bon", hold], ["Bon", "jour"]])
    http = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.key(), http_client=http) as client:
        assert "solo" in [model.id for model in client.models.list()]
        with client.chat.completions.stream(model="solo", messages=said("Hi")) as stream:
            first = stream.get_final_completion()
        assert text_of(first) == "Hello"
        with pytest.raises(openai.InternalServerError, match="No way"):
            ask(client, "Hi")
        with pytest.raises(openai.NotFoundError, match="Did you mean"):
            ask(client, "Hi", model="sol0")

        def logged():
            lines = [json.loads(line) for line in server.log().splitlines()]
            return {f"chatcmpl-{line['turn_id']}": line["status"] for line in lines if "turn_id" in line}

        await eventually(lambda: len(logged()) == 2)
        assert logged()[first.id] == "done"

        messages = [{"role": "system", "content": "In French."}, *said("Hi", "Hello", "Again")]
        with ask(client, messages=messages, key="k", stream=True):
            await hold.reached()
            server.restart()
        assert text_of(ask(client, messages=messages, key="k")) == "Bonjour"
    assert len(service.requests) == 4
    assert service.requests[3].messages == service.requests[2].messages
    assert service.requests[3].messages[1:] == messages[1:]
