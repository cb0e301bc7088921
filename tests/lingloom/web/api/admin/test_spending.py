"""Usage, conversations, exports, the dashboard and caps are sums of the same figures."""

import csv
import io
import random
import re

import pytest

from lingloom.records import Caller
from lingloom.store.schema.log import turns
from lingloom.text import estimate_tokens
from tests.support.openai_service import Answer, Hold, Raw, chunk, error, usage_chunk
from tests.support.rosters import import_roster
from tests.support.teams import TEAMS, change_agent, cooperative
from tests.support.waiting import eventually

FIGURES = ("turns", "failures", "input_tokens", "output_tokens", "cost", "unpriced_tokens")
on_sqlite = pytest.mark.databases("sqlite")


async def sheet(api, path, **params):
    reply = (await api.get(path, params=params)).raise_for_status()
    return list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"))))


def summed(rows):
    return [round(sum(float(row[name] or 0) for row in rows), 6) for name in FIGURES]


def as_figures(turn):
    return {**turn, **turn.get("usage", {}), "turns": 1, "failures": turn["status"] == "failed"}


class Erratic:
    """A model that fails, breaks off and hangs at random. It counts the tokens of each call that ends."""

    def __init__(self, chance):
        self.chance, self.hung, self.input_tokens, self.output_tokens = chance, [], 0, 0

    def __call__(self, request):
        fate = self.chance.choice(["refuses", "breaks off", "hangs", *["answers"] * 6])
        if fate == "refuses":
            return error(503, "Down")
        if fate == "hangs":
            self.hung.append(request)
            return [Hold()]
        usage = self.chance.randrange(1, 500), self.chance.randrange(1, 500)
        self.input_tokens, self.output_tokens = self.input_tokens + usage[0], self.output_tokens + usage[1]
        if fate == "breaks off":
            return Raw(chunk("Half"), usage_chunk(*usage), chunk(finish_reason="error"), cut=True)
        return Answer("".join(cooperative(request)), usage=usage)


@pytest.mark.parametrize("seed", [1, 2])
async def test_random_turns_add_up_alike_everywhere(api, loom, service, seed):
    chance = random.Random(seed)
    service.script = model = Erratic(chance)
    spare = [{"connection": "main", "model": "spare", "prices": {"input": 3, "output": 7}}]
    await change_agent(loom, "writer", "solo", prices={"input": 1, "output": 2}, fallback=spare)
    await loom.catalog.publish("desk")
    await import_roster(loom.accounts, "name,group\nada,7B\nbob,7C")
    await loom.accounts.set_cap("everyone", tokens=10**9, per="month")
    deleted = []
    for number in range(25):
        name, hung = f"c{number}", len(model.hung)
        # Not `panel`: a stop would cut its parallel calls off at a moment that the stand-in cannot know.
        team, user = chance.choice([t for t in TEAMS if t != "panel"]), chance.choice(["ada", "bob"])
        lives = [await loom.submit(team, "Hello", conversation=name, caller=Caller(user=user))]
        while lives:
            await eventually(lambda live=lives[0], hung=hung: live.has_ended or len(model.hung) > hung)
            await loom.stop(name)
            await eventually(lambda: all(request.hung_up.is_set() for request in model.hung))
            await loom.stop(name)  # a write, which is committed after the dropped call's booking
            lives, hung = await loom.restart(name) if chance.random() < 0.7 else [], len(model.hung)
        if chance.random() < 0.2:
            deleted += [as_figures(turn.to_json()) for turn in await loom.show(name)]
            await loom.delete(name)

    exported = list(map(as_figures, (await api.get("/conversations.json")).json()["turns"]))
    total = summed(exported + deleted)
    assert summed([*map(as_figures, await sheet(api, "/conversations.csv")), *deleted]) == total
    for by in ("user", "group", "key", "team", "day"):
        report = (await api.get("/usage", params={"by": by})).json()
        assert summed(report["rows"]) == summed([report["total"]]) == total
        assert summed(await sheet(api, "/usage.csv", by=by)) == total
    for step in ("hour", "day"):
        assert summed((await api.get("/dashboard", params={"step": step})).json()["series"]) == total
    count, failures, input_tokens, output_tokens, cost, unpriced = total
    assert (await api.get("/caps")).json()["items"][0]["spent"] == input_tokens + output_tokens
    dropped = sum(
        estimate_tokens(message["content"]) for request in model.hung for message in request.messages
    )
    assert (count, input_tokens - dropped, output_tokens) == (25, model.input_tokens, model.output_tokens)
    assert all((failures, cost, unpriced, dropped, deleted))


@on_sqlite
async def test_usage_and_conversations_go_by_group_and_days(api, loom):
    await import_roster(loom.accounts, "name,display name,group\nada,艾达,7B\nbob,,7C")
    for user in ("ada", "bob"):
        await loom.ask("solo", "Hi", caller=Caller(user=user), conversation=user)
    with loom.database.transaction() as connection:
        connection.execute(turns.update().values(created_ms=1_583_078_400_000))  # 2020-03-01 16:00 UTC
    await loom.ask("solo", "Again", caller=Caller(user="ada"), conversation="ada")
    await api.put("/time-zone", json={"time_zone": "Asia/Shanghai"})
    for wanted in ({"group": "7b"}, {"q": "艾"}):
        (row,) = await sheet(api, "/usage.csv", **wanted)
        assert (row["user"], row["display_name"], row["group"], row["turns"]) == ("ada", "艾达", "7B", "2")
    (row,) = await sheet(api, "/conversations.csv", group="7B", since="2020-03-02", until="2020-03-02")
    assert (row["input"], row["display_name"], row["local_time"]) == ("Hi", "艾达", "2020-03-02 00:00:00")
    for wanted, found in (
        ({"since": "today"}, ["艾达"]),
        ({"until": "2020-03-01"}, []),
        ({"group": "7C"}, [""]),
    ):
        listed = (await api.get("/conversations", params=wanted)).json()["items"]
        assert [each["display_name"] for each in listed] == found
    for path in ("/usage", "/conversations"):
        assert (await api.get(path, params={"group": "7X"})).json()["error"]["code"] == "group_not_found"
        swapped = await api.get(path, params={"since": "today", "until": "7d"})
        assert swapped.json()["error"]["code"] == "invalid_period"


@on_sqlite
async def test_every_route_refuses_a_query_parameter_that_it_does_not_know(api):
    for path, operations in (await api.get("/openapi.json")).json()["paths"].items():
        for method in operations:
            address = re.sub(r"\{\w+\}", "1", path.removeprefix("/api/admin"))
            reply = await api.request(method, address, params={"sinse": "7d"})
            assert (reply.status_code, reply.json()["error"]["code"]) == (422, "unknown_parameter"), path
    assert "'since'" in (await api.get("/usage?sinse=7d")).json()["error"]["message"]
