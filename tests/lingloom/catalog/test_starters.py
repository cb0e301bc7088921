import asyncio
import os
import stat
from functools import partial

import pytest

from lingloom import Loom, Refusal, Settings
from lingloom.catalog import starters
from lingloom.providers import TRIAL_MODEL
from lingloom.records import Caller
from lingloom.store.postgres import heartbeat
from lingloom.templates import TEMPLATES
from tests.support.command import started
from tests.support.teams import change_agent
from tests.support.waiting import eventually


async def test_a_first_run_has_a_starter_for_each_template_that_only_admins_see(home):
    async with Loom() as loom:
        teams = await loom.catalog.offered()
        assert await loom.catalog.offered(Caller(user="student")) == []
    assert tuple(team.name for team in teams) == starters.TEAMS
    assert {team.spec.template for team in teams} == set(TEMPLATES)
    assert {agent.model for team in teams for agent in team.published.agents.values()} == {TRIAL_MODEL}
    assert stat.S_IMODE(home.stat().st_mode) == 0o700


async def test_a_key_set_later_moves_new_conversations_only(home, service, monkeypatch):
    service.script = lambda request: "ok"
    async with Loom() as loom:
        await change_agent(loom, "starter-writer", "auction", instructions="Edited.")
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-later")
    for model in ("first", "second"):
        monkeypatch.setenv("LINGLOOM_MODEL", model)
        async with Loom() as loom:
            await loom.ask("auction", "Hi", conversation="old")
            await loom.ask("auction", "Hi")
    assert [request.model for request in service.requests] == ["first", "first", "first", "second"]
    assert (service.requests[-1].system, service.requests[-1].headers["authorization"]) == (
        "Edited.",
        "Bearer sk-later",
    )


async def test_a_dashscope_key_goes_only_to_dashscope(home, monkeypatch):
    monkeypatch.setenv("DASHSCOPE_API_KEY", "sk-dash")
    async with Loom() as loom:
        assert (await loom.catalog.connection("starter-dashscope")).spec.url == starters.DASHSCOPE_URL
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:11434/v1")
    async with Loom() as loom:
        await loom.catalog.follow_settings()
        assert (await loom.catalog.connection("starter-openai")).masked_token is None


async def test_a_team_that_takes_a_starters_name_is_the_users_own(loom, teams_toml):
    teams_toml.write_text(
        teams_toml.read_text()
        .replace("[teams.panel", "[teams.review")
        .replace("teams.panel.", "teams.review.")
    )
    await loom.catalog.apply(teams_toml)
    assert (await loom.catalog.team("review")).groups is None
    assert (await loom.ask("review", "Hi")).text.startswith("judge read")


@pytest.mark.parametrize(("key", "code"), [("x" * 40, "wrong_master_key"), ("short", "weak_secret")])
async def test_another_master_key_stops_the_start(loom, monkeypatch, key, code):
    monkeypatch.setenv("LINGLOOM_MASTER_KEY", key)
    with pytest.raises(Refusal) as refusal:
        async with Loom():
            pass
    assert refusal.value.code == code


async def test_a_model_that_an_admin_chose_outlasts_a_new_key(home, service, monkeypatch):
    service.script = lambda request: "ok"
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    async with Loom() as loom:
        await change_agent(loom, "starter-writer", "auction", model="chosen")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-rotated")
    async with Loom() as loom:
        await loom.ask("auction", "Hi")
    (request,) = service.requests
    assert (request.model, request.headers["authorization"]) == ("chosen", "Bearer sk-rotated")


async def test_a_process_that_names_no_service_leaves_the_starters_alone(home, service):
    async with Loom(settings=Settings.load(openai_base_url=service.url, model="real")):
        pass
    async with Loom() as loom:
        assert (await loom.ask("auction", "Hi")).revision == 1
    assert [request.model for request in service.requests] == ["real"]
    async with Loom(settings=Settings.load(model=TRIAL_MODEL)) as loom:
        await loom.catalog.follow_settings()
        assert (await loom.catalog.agent("starter-writer")).model == TRIAL_MODEL


async def test_a_server_keeps_the_starters_on_its_service_while_it_lives(home, service):
    def named(name):
        return Loom(settings=Settings.load(openai_base_url=service.url, openai_api_key=name, model=name))

    async def is_kept_from(other):
        return await other.catalog.starter_model() == ("starter-openai", "first")

    async with named("shell") as shell, named("next") as next_server:
        async with named("first") as server:
            serving = asyncio.create_task(server.keep_recovering())
            await eventually(partial(is_kept_from, shell))
            serving.cancel()
            await next_server.catalog.keep_starters()
            turns = [await each.ask("auction", "Hi") for each in (shell, next_server, server)]
            assert {turn.revision for turn in turns} == {2}
            assert await is_kept_from(shell)
        await next_server.ask("auction", "Hi")
        await shell.ask("auction", "Hi")
    sent = [(request.model, request.headers["authorization"]) for request in service.requests]
    assert sent == [("first", "Bearer first")] * 3 + [("next", "Bearer next")] * 2


@pytest.mark.databases("postgresql")
async def test_a_process_that_has_run_for_a_while_takes_over_from_a_killed_keeper(home, monkeypatch):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(heartbeat, "DEAD_AFTER_SECONDS", 0.5)

    async def is_on(model):
        await loom.catalog.follow_settings()
        return (await loom.catalog.starter_model()).model == model

    async with Loom(settings=Settings.load(model="mine")) as loom:
        with started("worker", env=os.environ | {"LINGLOOM_MODEL": "the worker's"}):
            await eventually(partial(is_on, "the worker's"))
        await eventually(partial(is_on, "mine"))
