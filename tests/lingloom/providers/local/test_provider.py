import asyncio
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from lingloom.errors import ProviderError
from lingloom.messages import Exchange
from lingloom.providers.local import provider
from lingloom.specs import AgentSpec
from tests.support.processes import children
from tests.support.small_model import small_model_file
from tests.support.waiting import eventually

ENDLESS = {"ignore_eos": True}


@pytest.fixture
def model(local):
    local.agent |= {"model": str(small_model_file()), "temperature": 0}
    return local


def runners(parent=None):
    return children("lingloom.providers.local.worker", parent)


def folder_of(runner):
    return next(Path(word).parent for word in runner.cmdline() if word.endswith(".sock"))


async def test_the_converted_model_answers_obeys_a_schema_and_prints_nothing(model, capfd):
    capfd.readouterr()
    reply = await model("What is the capital of France?", max_output_tokens=12)
    assert "Paris" in reply.text
    assert reply.usage.input_tokens > 10
    assert len(model.heard.text) > 1
    choice = {"next_agent": {"enum": ["writer", "__end__"]}}
    schema = {
        "type": "object",
        "properties": choice,
        "required": ["next_agent"],
        "additionalProperties": False,
    }
    assert json.loads((await model("Hello", schema=schema)).text)["next_agent"] in ("writer", "__end__")
    assert capfd.readouterr() == ("", "")


async def test_a_small_model_is_cut_short_by_default(model, monkeypatch):
    monkeypatch.setattr(provider, "SMALL_MODEL_REPLY_TOKENS", 8)
    model.agent["extra_body"] = ENDLESS
    reply = await model("Tell a story.")
    assert (reply.truncated, reply.usage.output_tokens) == (True, 8)


async def test_the_oldest_history_gives_way_and_a_message_that_cannot_fit_is_refused(model):
    model.connection["extra_body"] = {"n_ctx": 256}
    past = [Exchange(turn, "My name is Bob.", "Hello Bob.", 9) for turn in range(1, 200)]
    past.append(Exchange(200, "My name is now Zelda.", "Hello Zelda.", 9))
    reply = await model("What is my name now?", history=past, max_output_tokens=16)
    assert "Zelda" in reply.text
    assert 210 < reply.usage.input_tokens <= 240
    with pytest.raises(ProviderError, match=r"tokens, where its context holds 256.*Shorten the message"):
        await model("word " * 300)


async def test_cancelling_frees_the_model_for_the_next_call(model):
    model.agent["extra_body"] = ENDLESS
    endless = asyncio.create_task(model("Tell a story.", max_output_tokens=100_000))
    await eventually(lambda: model.heard.text)
    endless.cancel()
    async with asyncio.timeout(30):  # filling the context would take minutes
        assert (await model("Hello", max_output_tokens=2)).truncated


async def test_a_model_whose_process_died_is_loaded_again(model):
    await model(max_output_tokens=1)
    (runner,) = runners()
    folder = folder_of(runner)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    runner.kill()
    # It has ended once all its threads have. WNOWAIT leaves the news for Lingloom to find.
    await asyncio.to_thread(os.waitid, os.P_PID, runner.pid, os.WEXITED | os.WNOWAIT)
    assert (await model(max_output_tokens=1)).text
    assert not folder.exists()


async def test_the_least_recently_used_model_is_unloaded(model, monkeypatch):
    monkeypatch.setattr(provider, "MAX_LOADED_MODELS", 2)
    for context in (256, 512, 256, 768):
        agent = AgentSpec(connection="main", **model.agent, extra_body={"n_ctx": context})
        await model.gateway.prepare(model.endpoint, agent)
    assert sorted(runner.cmdline()[-2] for runner in runners()) == ["256", "768"]


@pytest.mark.parametrize(
    ("name", "words"), [("qwen3", "neither a .gguf file nor a hub name"), ("junk.gguf", "invalid magic")]
)
async def test_a_bad_model_is_named(local, models_dir, name, words):
    models_dir.mkdir()
    (models_dir / "junk.gguf").write_text("This is not a model.")
    local.agent["model"] = name
    with pytest.raises(ProviderError, match=f"{name}: .*{words}"):
        await local()
    assert "junk.gguf" in await local.gateway.models(local.endpoint)


PARENT = """
import asyncio, sys
from lingloom.providers.local.runner import Runner

async def main():
    runner = Runner(sys.argv[1], ".", 256, "chat")
    await runner.wait_until_ready()
    print("ready", flush=True)
    await asyncio.Future()

asyncio.run(main())
"""


async def test_the_models_process_ends_when_its_parent_is_killed():
    command = [sys.executable, "-c", PARENT, small_model_file()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as parent:
        parent.stdout.readline()
        (folder,) = map(folder_of, runners(parent.pid))
        was_serving = (folder / "model.sock").is_socket()
        parent.kill()
    assert was_serving
    await eventually(lambda: not folder.exists())
