import csv
import io

import pytest

from lingloom.errors import Forbidden
from lingloom.records import Caller
from tests.support.openai_service import Answer
from tests.support.teams import change_agent


async def test_a_roster_gives_working_passwords_and_its_group_can_be_disabled(api, loom, refusal):
    roster = "\ufeffname;display name;group\r\ns1;小明;2027/A\r\n;;\r\n"
    imported = (await api.post("/users/import", content=roster.encode())).json()
    (row,) = csv.DictReader(io.StringIO(imported["handout"].removeprefix("\ufeff")))
    assert (await loom.accounts.sign_in("s1", row["password"], "here")).user.display_name == "小明"
    assert refusal(await api.post("/users/import", content="用户名\n甲".encode("gbk"))) == (422, "not_utf8")

    assert (await api.put("/groups/2027%2FA", json={"active": False})).json()["users"] == 1
    with pytest.raises(Forbidden):
        await loom.accounts.sign_in("s1", row["password"], "here")


async def test_users_and_keys_take_caps_and_keep_what_is_left_out(api, refusal, actions):
    assert (await api.post("/users", json={"name": "Ada", "group": "staff"})).json()["password"]
    user = (await api.put("/users/ada", json={"daily_tokens": 500})).json()
    assert (user["group"], user["daily_tokens"]) == ("staff", 500)
    made = (await api.post("/keys", json={"user": "ada", "daily_tokens": 9})).json()
    assert (await api.put(f"/keys/{made['id']}", json={"daily_tokens": None})).json()["daily_tokens"] is None
    assert made["key"] not in (await api.get("/keys")).text

    as_ada = {"Authorization": f"Bearer {made['key']}"}
    assert refusal(await api.get("/users", headers=as_ada)) == (403, "admin_required")
    await api.delete(f"/keys/{made['id']}")
    assert refusal(await api.get("/users", headers=as_ada)) == (401, "invalid_api_key")
    assert refusal(await api.delete("/users/boss")) == (409, "cannot_delete_current_user")
    assert await actions() == ["user.create", "user.update", "key.create", "key.update", "key.revoke"]


async def test_usage_shows_in_the_report_its_csv_and_the_dashboard(api, loom, service):
    await loom.accounts.add_user("ada")
    await change_agent(loom, "writer", "solo", prices={"input": 1000, "output": 2000})
    service.script = lambda request: Answer("ok", usage=(7, 2))
    await loom.ask("solo", "Hi", caller=Caller(user="ada"))
    (row,) = (await api.get("/usage", params={"by": "user"})).json()["rows"]
    assert (row["user"], row["tokens"], row["cost"]) == ("ada", 9, 0.011)
    assert '"solo",1,0,7,2,0.011' in (await api.get("/usage.csv", params={"by": "team"})).text
    dashboard = (await api.get("/dashboard", params={"step": "hour", "count": 24})).json()
    assert (len(dashboard["series"]), dashboard["total"]["tokens"]) == (24, 9)
    assert dashboard["made"] == {"connections": 1, "agents": 8, "teams": 6, "published": 6}
    assert (await api.get("/system")).json()["database"]["size"] > 0
