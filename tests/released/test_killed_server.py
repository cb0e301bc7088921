"""Each database that a killed server of commit da2c6ec left opens whole, and so does a backup of it.

The archive's home still has its write-ahead log. Its folder `postgresql` holds the same story on PostgreSQL,
as `pg_dump --inserts` wrote it. These conversations are open:

    killed     in the fourth of five calls, with a second message queued
    waiting    a Coze workflow waits at its question
"""

import asyncio
import json
import shlex
import shutil
from pathlib import Path

import pytest

from lingloom import Loom
from lingloom.specs import ConnectionSpec
from tests.support.as_released import as_in
from tests.support.command import lingloom_json
from tests.support.coze_service import CozeService
from tests.support.openai_service import OpenAIService
from tests.support.postgres import query
from tests.support.teams import cooperative, path_of
from tests.support.waiting import eventually

OPEN_QUESTION = "7001"
"""Coze's id of the question that `waiting` stands at."""


@pytest.fixture(params=["sqlite", "sqlite backup", "postgresql", "postgresql backup"])
def folder(request, unpack, monkeypatch):
    """Where the replies and the login are that belong to the database in use."""
    folder = unpack(Path(__file__).with_name("0.1.0-da2c6ec.zip"))
    if request.param != "sqlite":
        shutil.rmtree("home")
    if request.param.startswith("postgresql"):
        folder /= "postgresql"
        monkeypatch.setenv("LINGLOOM_DATABASE_URL", url := request.getfixturevalue("postgres_url"))
    if request.param == "postgresql":
        query(url, (folder / "dump.sql").read_text())
    if request.param.endswith("backup"):
        assert lingloom_json("restore", folder / "backup.gz")["ok"]
    return folder


async def test_all_is_there_and_a_server_finishes_the_open_turns(folder):
    replies = json.loads((folder / "replies.json").read_text())
    login = json.loads((folder / "login.json").read_text())
    with OpenAIService(cooperative) as service, CozeService(lambda request: "Booked") as coze:
        coze.interrupts.add(OPEN_QUESTION)
        async with Loom() as loom:
            for command, reply in replies.items():
                if old := reply.get("turns"):
                    shown = await loom.show(shlex.split(command)[-1])
                    assert as_in(old, [turn.to_json() for turn in shown]) == old, command
            await loom.accounts.sign_in(login["user"], login["password"], "127.0.0.1")
            assert (await loom.accounts.key_caller(login["key"])).user == login["user"]
            await loom.catalog.save_connection("main", ConnectionSpec(kind="openai", base_url=service.url))
            await loom.catalog.save_connection(
                "coze", ConnectionSpec(kind="coze", base_url=coze.url), "token"
            )

            async def has_ended():
                return [turn.status for turn in await loom.show("killed")] == ["done", "done"]

            recovering = asyncio.create_task(loom.keep_recovering())
            await eventually(has_ended)
            recovering.cancel()
            assert (await loom.ask("booking", "May", conversation="waiting", answer=1)).text == "Booked"
            assert path_of(await loom.turn("killed", 1)) == "lead writer lead qa_lead lead"

    assert [request.model for request in service.requests[:3]] == ["qa_lead", "lead", "lead"]
    assert len(service.requests) == 2 + 5
    assert [request.is_resume for request in coze.requests] == [True]
    for command in ("teams", "user list", "key list"):
        old = replies[f"lingloom {command}"]
        assert as_in(old, lingloom_json(*command.split())) == old
