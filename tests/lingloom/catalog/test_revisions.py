import asyncio

import pytest

from lingloom import Loom, Refusal
from lingloom.errors import Invalid
from lingloom.specs import AgentSpec, ConnectionSpec, TeamSpec
from tests.support.teams import change_agent, change_team


async def test_a_conversation_keeps_its_revision_and_its_agents_for_good(loom, service):
    await loom.ask("solo", "alpha", conversation="old")
    await change_agent(loom, "writer", "solo", instructions="Changed.")
    assert (await loom.ask("solo", "Hi")).revision == 2
    assert service.requests[-1].system == "Changed."
    await loom.catalog.set_enabled("solo", False)
    async with Loom() as restarted:
        assert (await restarted.ask("solo", "beta", conversation="old")).revision == 1
        with pytest.raises(Refusal, match="disabled"):
            await restarted.ask("solo", "Hi")
    assert service.requests[-1].system == "You are writer."


async def test_what_is_in_use_cannot_be_deleted(loom):
    await loom.ask("solo", "Hi", conversation="c")
    await change_team(loom, "solo", name="Second")
    catalog = loom.catalog
    for deletion, code in (
        (catalog.delete_revision("solo", 1), "revision_in_use"),
        (catalog.delete_revision("solo", 2), "revision_in_use"),
        (catalog.delete_team("solo"), "team_in_use"),
        (catalog.delete_agent("writer"), "agent_in_use"),
        (catalog.delete_connection("main"), "connection_in_use"),
        (catalog.save_connection("main", ConnectionSpec(kind="local")), "connection_in_use"),
    ):
        with pytest.raises(Refusal) as refusal:
            await deletion
        assert refusal.value.code == code
    await loom.delete("c")
    await catalog.delete_revision("solo", 1)
    assert [revision.version for revision in await catalog.revisions("solo")] == [2]
    await catalog.delete_team("solo")
    assert "solo" not in [team.name for team in await catalog.teams()]


async def test_an_agent_is_in_use_by_a_draft_or_a_revision_and_not_by_a_namesake(loom):
    await loom.catalog.save_agent("spare", AgentSpec(connection="main", model="m"))
    for change in ({"agent": "spare"}, {"agent": "writer"}):
        nodes = [{"id": "spare", "role": "agent", **change}]
        await loom.catalog.save_draft("solo", TeamSpec(template="topic_auction", nodes=nodes))
        with pytest.raises(Refusal, match="in team 'solo'"):
            await loom.catalog.delete_agent("spare")
        await loom.catalog.publish("solo")
    await loom.catalog.delete_agent("spare")


async def test_a_broken_draft_can_be_saved_and_not_published(loom):
    await loom.catalog.save_draft("desk", TeamSpec(template="supervisor"))
    with pytest.raises(Invalid):
        await loom.catalog.publish("desk")
    assert (await loom.ask("desk", "Hi")).revision == 1
    assert not (await loom.catalog.restore("desk", 1)).has_unpublished_draft


@pytest.mark.parametrize("fields", [{"enabled": False}, {"token_expires_at": "2020-01-01T00:00:00Z"}])
async def test_a_team_on_an_unusable_connection_is_not_published(loom, service, fields):
    await loom.catalog.save_connection("main", ConnectionSpec(kind="openai", base_url=service.url, **fields))
    issues = await loom.catalog.validate((await loom.catalog.team("solo")).draft)
    assert [(issue.path, issue.code) for issue in issues] == [("nodes.0.agent", "agent_unavailable")]


async def test_of_two_edits_to_one_draft_only_one_is_taken(loom):
    edits = [loom.catalog.save_draft("solo", TeamSpec(template="handoff", name=name), 1) for name in "ab"]
    saved, refused = await asyncio.gather(*edits, return_exceptions=True)
    assert (refused.code, refused.details) == ("draft_version_conflict", {"current": 2})
    assert (await loom.catalog.team("solo")).draft == saved.draft


async def test_one_agent_can_be_published_as_a_chat(loom):
    await loom.catalog.save_agent("tutor", AgentSpec(connection="main", model="tutor"))
    await loom.catalog.publish_agent("tutor")
    assert (await loom.ask("tutor", "Hi")).text == "tutor read 2 characters"
