import csv
import io

import pytest

from lingloom.errors import TurnFailed
from lingloom.operations import oversight
from lingloom.records import Caller
from tests.support.openai_service import error
from tests.support.teams import by_agent, cooperative


async def test_conversations_are_found_by_text_team_user_and_status(api, loom, service):
    await loom.accounts.add_user("ada", display_name="小艾")
    await loom.ask("solo", "100% Sure", conversation="a", caller=Caller(user="ada"))
    await loom.ask("bids", "1000 sure", conversation="b")
    service.script = lambda request: error(400, "No")
    with pytest.raises(TurnFailed):
        await loom.ask("bids", "Again", conversation="b")

    async def found(**query):
        return [
            (c["id"], c["status"]) for c in (await api.get("/conversations", params=query)).json()["items"]
        ]

    assert await found(q="SURE") == [("b", "failed"), ("a", "done")]
    assert (
        await found(status="failed") == await found(team="bids") == await found(limit=1) == [("b", "failed")]
    )
    for query in ({"q": "0%"}, {"q": "小艾"}, {"user": "ada"}, {"status": "done"}, {"offset": 1}):
        assert await found(**query) == [("a", "done")]
    for query in ({"limit": 1}, {"offset": 1}, {"offset": 9}):
        assert (await api.get("/conversations", params=query)).json()["total"] == 2
    assert await found(user="nobody") == await found(q="\x00") == []


async def test_an_admin_reads_resumes_and_deletes_a_users_conversation(api, loom, service, refusal, actions):
    await loom.accounts.add_user("ada")
    service.script = by_agent(qa_lead=[error(400, "No")])
    with pytest.raises(TurnFailed):
        await loom.ask("desk", "Hello", conversation="tickets/7", caller=Caller(user="ada"))
    path = "/conversations/tickets%2F7"
    shown = (await api.get(path)).json()
    assert (shown["user"], shown["revision"], shown["turns"][0]["status"]) == ("ada", 1, "failed")
    sent = (await api.get(f"{path}/turns/1/prompt", params={"node": "writer"})).json()
    assert sent["messages"] == service.requests[1].messages

    service.script = cooperative
    assert (await api.post(f"{path}/resume")).status_code == 202
    assert (await (await loom.follow("tickets/7", 1)).result()).status == "done"
    assert [request.model for request in service.requests].count("writer") == 1
    assert (await api.delete(path)).status_code == 204
    assert refusal(await api.delete(path)) == (404, "conversation_not_found")
    assert await actions() == [f"conversation.{verb}" for verb in ("view", "view", "resume", "delete")]


async def test_a_page_of_turns_ends_once_it_has_enough_steps(api, loom):
    for _ in range(4):
        steps = len((await loom.ask("panel", "Hello", conversation="c")).steps)
    for enough, turns in {1: [4], steps: [4], steps + 1: [3, 4], 1000: [1, 2, 3, 4]}.items():
        found = (await api.get("/conversations/c", params={"enough_steps": enough})).json()
        assert [turn["turn"] for turn in found["turns"]] == turns


async def test_a_page_of_usage_keeps_the_totals_of_all_rows(api, loom):
    for team in ("solo", "bids", "desk"):
        await loom.ask(team, "Hello")
    whole = (await api.get("/usage", params={"by": "team"})).json()
    page = (await api.get("/usage", params={"by": "team", "q": "D", "offset": 1, "limit": 1})).json()
    assert (len(whole["rows"]), page["matches"], [row["team"] for row in page["rows"]]) == (3, 2, ["bids"])
    assert (page["total"], page["most_tokens"]) == (whole["total"], whole["rows"][0]["tokens"])


async def test_exports_hold_every_turn_once_and_text_stays_text(api, loom, service, monkeypatch, actions):
    monkeypatch.setattr(oversight, "TURNS_A_READ", 2)
    long = "长" * 40_000
    service.script = lambda request: long if request.last == "long" else "=1+1"
    asked = [
        ("a", "one"),
        ("a", 'two,\n"lines"'),
        ("b", "long"),
        ("c", "1"),
        ("c", "2"),
        ("c", "3"),
        ("d", "4"),
    ]
    for conversation, text in asked:
        await loom.ask("solo", text, conversation=conversation)

    turns = (await api.get("/conversations.json")).json()["turns"]
    assert [(turn["conversation"], turn["input"]) for turn in turns] == asked
    assert (await api.get("/conversations.json", params={"q": "nothing"})).json() == {"turns": []}

    sheet = (await api.get("/conversations.csv")).content
    assert sheet.startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader(io.StringIO(sheet.decode("utf-8-sig"), newline="")))
    assert [(row["conversation"], row["input"]) for row in rows if row["part"] == "1"] == asked
    assert rows[0]["text"] == "'=1+1"
    assert "".join(row["text"] for row in rows if row["conversation"] == "b") == long
    assert max(len(row["text"]) for row in rows) < 32_767
    assert await actions() == ["conversation.export"] * 3
