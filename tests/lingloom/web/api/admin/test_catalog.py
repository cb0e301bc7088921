import asyncio

import pytest

from lingloom.providers import TRIAL_MODEL
from lingloom.specs import AgentSpec

TOKEN = "sk-very-secret-0123456789"
on_sqlite = pytest.mark.databases("sqlite")


async def test_a_token_goes_in_and_never_comes_out(api, service, refusal, actions):
    service.token = TOKEN
    spec = {"kind": "openai", "base_url": service.url}
    replies = [
        await api.post("/connections", json={"name": "cloud", "token": TOKEN, **spec}),
        await api.put("/connections/cloud", json={**spec, "max_retries": 0}),
        await api.post("/connections/cloud/test"),
        await api.post("/connections", json={"name": "cloud", "token": TOKEN, **spec}),
        await api.post("/connections", json={"name": "typo", "api_key": TOKEN, **spec}),
        await api.get("/connections"),
        await api.get("/audit"),
    ]
    assert replies[0].status_code == 201
    assert replies[1].json()["masked_token"].endswith("6789")
    assert replies[2].json()["models"] == ["stand-in"]
    assert refusal(replies[3]) == (409, "connection_exists")
    assert replies[4].json()["issues"][0]["path"] == "api_key"
    assert not [reply for reply in replies if TOKEN in reply.text]

    await api.put("/connections/cloud", json={**spec, "token": ""})
    failed = (await api.post("/connections/cloud/test")).json()
    assert (failed["ok"], failed["code"]) == (False, "token_refused")
    assert refusal(await api.delete("/connections/main")) == (409, "connection_in_use")
    assert (await api.delete("/connections/cloud")).status_code == 204
    assert await actions() == ["connection.create", *["connection.update"] * 2, "connection.delete"]


@on_sqlite
async def test_no_variable_and_no_file_can_be_named(api, loom, service, tmp_path, refusal):
    with_variable = {"name": "env", "kind": "openai", "base_url": service.url, "token_env": "HOME"}
    assert refusal(await api.post("/connections", json=with_variable)) == (422, "invalid")

    (file := tmp_path / "private.gguf").touch()
    assert (await api.post("/connections", json={"name": "here", "kind": "local"})).is_success
    local = {"connection": "here", "model": str(file)}
    reply = await api.post(
        "/agents", json={"name": "reader", **local, "connection": "main", "fallback": [local]}
    )
    assert reply.json()["issues"][0]["path"] == "fallback.0.model"
    for model in (str(file), "../private.gguf", "~/private.gguf", "someone/repository"):
        reply = await api.post("/agents", json={"name": "reader", **local, "model": model})
        assert reply.json()["issues"][0]["code"] == "model_not_installed"
    assert (await api.post("/agents", json={"name": "tiny", **local, "model": TRIAL_MODEL})).is_success

    # Nor by way of a remote connection, where the same text is only a name.
    assert (await api.post("/agents", json={"name": "reader", **local, "connection": "main"})).is_success
    assert refusal(await api.put("/agents/reader", json=local)) == (422, "invalid")
    assert refusal(await api.put("/connections/main", json={"kind": "local"})) == (409, "connection_in_use")

    await loom.catalog.save_agent("own", AgentSpec(**local))
    assert (await api.put("/agents/own", json={**local, "instructions": "Be brief."})).is_success


async def test_one_agent_becomes_a_chat_and_its_changes_wait_for_publishing(api, loom):
    agent = {"connection": "main", "model": "first", "prices": {"input": 1e6}}
    await api.post("/agents", json={"name": "helper", **agent})
    assert (await api.post("/agents/helper/publish")).json()["version"] == 1
    await api.put("/agents/helper", json={**agent, "model": "second"})
    assert (await api.get("/teams/helper")).json()["has_changes"]
    assert (await loom.ask("helper", "Hi")).text.startswith("first read")
    (change,) = (await api.get("/teams/helper/changes", params={"old": 1})).json()["items"]
    assert change == {
        "part": "agent",
        "name": "helper",
        "field": "model",
        "lines": [{"sign": "-", "text": "first"}, {"sign": "+", "text": "second"}],
    }
    assert (await api.post("/agents/helper/publish")).json()["version"] == 2
    assert not (await api.get("/teams/helper")).json()["has_changes"]
    for name, teams in (("helper", ["helper"]), ("second", [])):  # the revision names `second`, as a model
        assert [t["name"] for t in (await api.get("/teams", params={"agent": name})).json()["items"]] == teams


async def test_of_two_admins_who_save_one_draft_the_second_is_refused(api, refusal):
    draft = (await api.get("/teams/desk")).json()["draft"]

    def save(title, **headers):
        return api.put("/teams/desk/draft", json={"draft": draft | {"name": title}}, headers=headers)

    replies = await asyncio.gather(save("Mine", **{"If-Match": "1"}), save("Theirs", **{"If-Match": '"1"'}))
    won, lost = sorted(replies, key=lambda reply: reply.status_code)
    assert refusal(lost) == (409, "draft_version_conflict")
    assert lost.json()["current"] == won.json()["draft_version"] == 2
    assert "If-Match" in (await save("Blind")).json()["error"]["message"]
    assert (await api.post("/teams/desk/publish", headers={"If-Match": "1"})).status_code == 409
    assert (await api.get("/teams/desk")).json()["draft"] == won.json()["draft"]


async def test_a_broken_draft_is_saved_but_not_published_and_a_revision_is_restored(api, refusal, actions):
    good = (await api.get("/teams/desk")).json()["draft"]
    broken = good | {"edges": [{"source": "writer", "target": "qa_lead"}]}
    await api.put("/teams/desk/draft", json={"draft": broken}, headers={"If-Match": "1"})
    verdict = (await api.post("/teams/desk/validate")).json()
    assert [issue["code"] for issue in verdict["issues"]] == [
        "edge_forbidden",
        *["required_edge_missing"] * 4,
    ]
    assert verdict["required_edges"] == good["edges"]
    assert (await api.post("/teams/desk/publish")).json()["issues"] == verdict["issues"]
    assert (await api.post("/teams/desk/validate", json={"draft": good})).json()["valid"]

    assert (await api.post("/teams/desk/revisions/1/restore")).json()["draft"] == good
    assert [each["version"] for each in (await api.get("/teams/desk/revisions")).json()["items"]] == [1]
    assert refusal(await api.get("/teams/desk/revisions/7")) == (404, "revision_not_found")
    assert refusal(await api.delete("/teams/desk/revisions/1")) == (409, "revision_in_use")
    assert (await api.post("/teams/desk/toggle")).json()["enabled"] is False
    assert (await api.put("/teams/desk/groups", json={"groups": ["a"]})).json()["groups"] == ["a"]
    assert {"team.draft.update", "team.draft.restore", "team.toggle", "team.groups"} == set(await actions())


async def test_a_trial_publishes_nothing_and_leaves_nothing_that_cannot_be_deleted(api, loom, service):
    await api.post("/connections", json={"name": "new", "kind": "openai", "base_url": service.url})
    await api.post("/agents", json={"name": "new", "connection": "new", "model": "fresh"})
    await api.post("/teams", json={"name": "new", "draft": {"template": "topic_auction"}})
    draft = {"template": "topic_auction", "nodes": [{"id": "a", "role": "agent", "agent": "new"}]}
    turn = (await api.post("/teams/new/try", json={"text": "Hi", "draft": draft})).json()
    events = await api.get(f"/conversations/{turn['conversation']}/turns/1/events")
    assert '"text":"fresh read 2 characters"' in events.text.splitlines()[-2]
    assert "new" not in [team.name for team in await loom.catalog.offered()]
    for path in (f"/conversations/{turn['conversation']}", "/teams/new", "/agents/new", "/connections/new"):
        assert (await api.delete(path)).status_code == 204


@on_sqlite
async def test_lists_are_searched_and_paged(api):
    page = (await api.get("/agents", params={"q": "STARTER", "limit": 2, "offset": 1})).json()
    assert ([agent["name"] for agent in page["items"]], page["total"]) == (
        ["starter-coder", "starter-editor"],
        5,
    )


async def test_what_cannot_be_stored_is_refused_by_name(api, refusal):
    agent = '{"name": "a", "connection": "main", "model": "m", "extra_body": {"x": %s}}'
    for value in ('"\\ud800"', "NaN", "1e999", "[" * 5000 + "]" * 5000, "[" * 150 + "]" * 150, "{"):
        reply = await api.post("/agents", content=agent % value, headers={"Content-Type": "application/json"})
        assert refusal(reply) == (422, "invalid_json"), value[:9]
    assert refusal(await api.post("/agents/no such/publish")) == (404, "agent_not_found")
    assert refusal(await api.get("/teams/a%00")) == (404, "team_not_found")
    assert refusal(await api.get("/users", params={"limit": "many"})) == (422, "invalid")
    renamed = {"name": "other", "connection": "main", "model": "m"}
    assert refusal(await api.put("/agents/writer", json=renamed)) == (422, "cannot_rename")
