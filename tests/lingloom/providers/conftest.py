import asyncio

import pytest

from lingloom.messages import Message
from lingloom.providers import gateway as gateway_module
from lingloom.providers.base import Call, Endpoint, Prompt
from lingloom.providers.gateway import Gateway
from lingloom.specs import AgentSpec, ConnectionSpec
from tests.support.coze_service import CozeService
from tests.support.openai_service import OpenAIService


class Heard:
    def __init__(self, is_answer=False):
        self.text, self.reasoning, self.retries = [], [], 0
        self.is_answer = is_answer

    @property
    def has_answered(self):
        return self.is_answer and bool(self.text)

    def on_text(self, text):
        self.text.append(text)

    def on_reasoning(self, text):
        self.reasoning.append(text)

    def on_loss(self, usage):
        pass

    def on_retry(self):
        self.text, self.reasoning = [], []
        self.retries += 1


class Asker:
    """Calls one connection as the engine does, and checks that the listener heard exactly the reply."""

    def __init__(self, gateway, connection, agent):
        self.gateway, self.connection, self.agent = gateway, connection, agent
        self.token = None
        self.heard = Heard()

    @property
    def endpoint(self):
        return Endpoint("main", ConnectionSpec(**self.connection), self.token)

    async def __call__(self, *texts, system="", history=(), listener=None, is_answer=False, **fields):
        messages = [Message(("user", "assistant")[at % 2], text) for at, text in enumerate(texts or ["Hi"])]
        agent = AgentSpec(connection="main", **self.agent)
        call = Call(self.endpoint, agent, Prompt(system, history, messages), **fields)
        self.heard = heard = Heard(is_answer)
        reply = await self.gateway.complete(call, listener or heard)
        assert "".join(heard.text) == reply.text
        return reply


@pytest.fixture
def models_dir(tmp_path):
    return tmp_path / "models"


@pytest.fixture
async def gateway(models_dir, monkeypatch):
    monkeypatch.setattr(gateway_module, "FIRST_PAUSE_SECONDS", 0.001)
    gateway = Gateway(models_dir)
    yield gateway
    await gateway.close()


@pytest.fixture
async def pauses(monkeypatch):
    """The seconds of each sleep on the test's event loop. None of them takes any time."""
    asked, loop, sleep = [], asyncio.get_running_loop(), asyncio.sleep

    async def skip(seconds, result=None):
        if seconds and asyncio.get_running_loop() is loop:
            asked.append(seconds)
            seconds = 0
        return await sleep(seconds, result)

    monkeypatch.setattr(asyncio, "sleep", skip)
    return asked


@pytest.fixture
def service():
    with OpenAIService() as service:
        yield service


@pytest.fixture
def coze():
    with CozeService() as service:
        yield service


@pytest.fixture
def ask(gateway, service):
    return Asker(gateway, {"kind": "openai", "base_url": service.url}, {"model": "m"})


@pytest.fixture
def bot(gateway, coze):
    return Asker(gateway, {"kind": "coze", "base_url": coze.url}, {"bot_id": "11"})


@pytest.fixture
def workflow(gateway, coze):
    return Asker(gateway, {"kind": "coze", "base_url": coze.url}, {"workflow_id": "22"})


@pytest.fixture
def local(gateway):
    return Asker(gateway, {"kind": "local"}, {})
