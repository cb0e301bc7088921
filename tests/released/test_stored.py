"""What a release stored opens whole in this one.

Each archive holds a home, a backup of it, a mailbox and a workdir as that release wrote them, with what its
commands replied about them. Add one for each release that changes a format, and never change an old one.
"""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from lingloom import Loom
from lingloom.specs import ConnectionSpec
from tests.support.as_released import as_in
from tests.support.command import lingloom_json, run_json
from tests.support.openai_service import OpenAIService
from tests.support.teams import cooperative, path_of


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*.zip")), ids=lambda archive: archive.stem)
def stored(request, unpack):
    return unpack(request.param)


def test_commands_reply_as_they_did(stored):
    replies = json.loads((stored / "replies.json").read_text())
    for command, old in replies.items():
        assert as_in(old, run_json(*shlex.split(command))) == old, command


@pytest.mark.parametrize("restored_to", [None, "sqlite", "postgresql"])
async def test_people_sign_in_and_a_failed_turn_goes_on(stored, restored_to, monkeypatch, request):
    if restored_to == "postgresql":
        monkeypatch.setenv("LINGLOOM_DATABASE_URL", request.getfixturevalue("postgres_url"))
    if restored_to:
        shutil.rmtree("home")
        assert lingloom_json("restore", "backup.gz")["ok"]
    login = json.loads((stored / "login.json").read_text())
    with OpenAIService(cooperative) as service:
        async with Loom() as loom:
            await loom.accounts.sign_in(login["user"], login["password"], "127.0.0.1")
            assert (await loom.accounts.key_caller(login["key"])).user == login["user"]
            assert (await loom.catalog.connection("main")).masked_token == "the-••••ests"
            await loom.catalog.save_connection("main", ConnectionSpec(kind="openai", base_url=service.url))
            (resumed,) = await loom.resume("failed")
            assert (resumed.status, path_of(resumed)) == ("done", "writer coder qa_lead judge")
            assert len(service.requests) == 1
            await loom.ask("solo", "Fourth", conversation="brought")
    assert [m["content"] for m in service.requests[-1].messages[1::2]] == [
        "First",
        "Second",
        "Third",
        "Fourth",
    ]


def test_a_blocked_task_goes_on_and_none_that_ended_runs_again(stored):
    run_json("lll", "task", "answer", "workdir", "asking", "All of them")
    assert run_json("lll", "run", "drain", "workdir")["counts"] == {"succeeded": 2}
