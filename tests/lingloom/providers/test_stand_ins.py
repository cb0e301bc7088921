"""The official clients accept the stand-ins, which shows that they speak the real protocols."""

import cozepy
import openai
import pytest

from tests.support import coze_service
from tests.support.loopback import Hold, in_turn
from tests.support.openai_service import Answer

HELLO = [{"role": "user", "content": "Hi"}]


def test_the_openai_client_accepts_the_stand_in(service):
    service.token = "key"
    service.script = lambda request: Answer("You said ", request.last, usage=(7, 2))
    with openai.OpenAI(base_url=service.url, api_key="key") as client:
        whole = client.chat.completions.create(model="m", messages=HELLO)
        options = {"include_usage": True}
        with client.chat.completions.stream(model="m", messages=HELLO, stream_options=options) as stream:
            streamed = stream.get_final_completion()
        assert [model.id for model in client.models.list()] == ["stand-in"]
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").models.list()
    for completion in (whole, streamed):
        assert completion.choices[0].message.content == "You said Hi"
        assert (completion.usage.prompt_tokens, completion.usage.completion_tokens) == (7, 2)


@pytest.fixture
def client(coze):
    coze.token = "pat"
    with cozepy.SyncHTTPClient() as http:
        yield cozepy.Coze(cozepy.TokenAuth("pat"), base_url=coze.url, http_client=http)


def chat(client, conversation=None):
    messages = [cozepy.Message.build_user_question_text("Hi")]
    return client.chat.stream(
        bot_id="1", user_id="u", additional_messages=messages, conversation_id=conversation
    )


def test_cozepy_accepts_the_stand_ins_chat(client, coze):
    coze.script = in_turn(coze_service.Answer("He", "llo", follow_ups=["More?"]), [Hold()])
    *events, last = chat(client)
    assert [e.message.content for e in events if e.event == "conversation.message.delta"] == ["He", "llo"]
    assert (events[-1].message.type, last.chat.status, last.chat.usage.token_count) == (
        "follow_up",
        "completed",
        9,
    )
    conversation = last.chat.conversation_id
    stream = chat(client, conversation)
    running = next(stream).chat
    with pytest.raises(cozepy.CozeAPIError, match="4016"):
        list(chat(client, conversation))
    assert client.chat.cancel(conversation_id=conversation, chat_id=running.id).status == "canceled"
    assert list(client.workspaces.list()) == []


def test_cozepy_accepts_the_stand_ins_workflow(client, coze):
    coze.script = in_turn(coze_service.Question("City?"), "Booked")
    question, *_, last = client.workflows.runs.stream(workflow_id="1", parameters={"input": "Book"})
    asked = last.interrupt.interrupt_data
    *_, end = client.workflows.runs.resume(
        workflow_id="1", event_id=asked.event_id, interrupt_type=asked.type, resume_data="Oslo"
    )
    assert (question.message.content, end.message.content) == ("City?", '{"output": "Booked"}')
    assert [request.last for request in coze.requests] == ["Book", "Oslo"]
