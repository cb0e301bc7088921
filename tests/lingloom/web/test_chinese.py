"""What a Chinese reader is told when something is refused or fails."""

import re

import pytest
from playwright.async_api import expect

from lingloom.errors import TurnFailed
from lingloom.evals.cases import Case
from lingloom.records import Caller
from lingloom.store.schema.log import turns
from tests.support.openai_service import error

ZH = {"language": "zh-CN"}
SERVICE_WORDS = "No <b>{0}</b> today"
REJECTED = re.compile(
    rf"连接“main”拒绝了这个请求（HTTP 400: {re.escape(SERVICE_WORDS)}；追踪 ID \S+）。"
    "请检查模型和连接的设置。"
)


async def fail(site, conversation, **how):
    site.model.script = lambda request: error(400, SERVICE_WORDS)
    with pytest.raises(TurnFailed) as failed:
        await site.loom.ask("bids", "你好", conversation=conversation, **how)
    return failed.value.message


def test_the_admin_api_is_english_unless_its_query_asks_for_chinese(site):
    admin = site.server.login()
    english = admin.get("/api/admin/teams/bidz").json()
    assert english["error"]["message"] == "There is no team 'bidz'. Did you mean 'bids'?"
    assert admin.get("/api/admin/teams/bidz", headers={"Accept-Language": "zh-CN"}).json() == english
    chinese = admin.get("/api/admin/teams/bidz", params=ZH).json()
    assert chinese["error"] == {"code": "team_not_found", "message": "没有团队“bidz”。是不是“bids”？"}


@pytest.mark.parametrize(
    ("fields", "english", "chinese"),
    [
        ({"temperature": 3}, "Must be less than or equal to 2.", "不能大于 2。"),
        ({"model": ""}, "String should have at least 1 character.", "至少需要 1 个字符。"),
        ({"tools": "x"}, "Must be a list.", "必须是列表。"),
        ({"modle": "x"}, "Unknown key.", "无法识别这个配置项。"),
        ({"bot_id": "1"}, "Needs exactly one of model, bot_id and workflow_id.", "必须且只能填一个。"),
        ({"fallback": [{"connection": "man", "model": "m"}]}, "Did you mean 'main'?", "是不是“main”？"),
    ],
)
def test_each_issue_of_a_form_is_a_sentence_in_either_language(site, fields, english, chinese):
    admin, agent = site.server.login(), {"name": "faulty", "connection": "main", "model": "m"} | fields
    for query, wanted in (({}, english), (ZH, chinese)):
        reply = admin.post("/api/admin/agents", json=agent, params=query).json()
        assert reply["issues"][0]["message"].endswith(wanted)
        assert wanted in reply["error"]["message"]


async def test_replies_that_succeed_carry_their_causes_in_chinese(site):
    admin = site.server.login()
    draft = {"template": "handoff", "nodes": [{"id": "a", "role": "agent", "agent": "codr"}]}
    checked = admin.post("/api/admin/teams/bids/validate", json={"draft": draft}, params=ZH).json()
    assert "没有智能体“codr”。是不是“coder”？" in [issue["message"] for issue in checked["issues"]]

    assert admin.post("/api/admin/knowledge", json={"name": "chinese"}).is_success
    added = admin.post("/api/admin/knowledge/chinese/documents", files={"files": ("a.pdf", b"x")}, params=ZH)
    assert "文件已损坏，或类型与文件名不符。" in added.text


async def test_a_stored_failure_is_read_back_in_the_language_of_each_reader(site, chromium):
    user = await site.user(role="admin")
    english = await fail(site, user.name, caller=Caller(user=user.name), source="chat")
    assert (await site.loom.turn(user.name, 1)).error.message == english
    page = await chromium.open(site.server, user.name, locale="zh-CN")
    await page.goto(f"/admin/conversations/{user.name}")
    await expect(page.locator(".notice.bad")).to_have_text(REJECTED)
    await page.goto(f"/thread/{user.name}")
    await expect(page.locator("[data-step-type=system_message]")).to_contain_text(REJECTED)


async def test_a_failure_that_was_stored_as_plain_english_is_introduced_in_chinese(site, chromium):
    english = await fail(site, "stored-plain")
    plain = turns.update().filter_by(id=(await site.loom.turn("stored-plain", 1)).id)
    await site.loom.database.write(lambda db: db.execute(plain.values(error_message=english)).rowcount)
    page = await chromium.open(site.server, locale="zh-CN")
    await page.goto("/admin/conversations/stored-plain")
    await expect(page.locator(".notice.bad")).to_have_text(
        f"这一轮失败了（provider_rejected）。原因只有英文记录：{english}"
    )


async def test_a_test_run_says_in_chinese_why_a_case_has_no_answer(site, chromium):
    site.model.script = lambda request: error(400, SERVICE_WORDS)
    sets = site.loom.evals.sets
    kept = await sets.create("unanswered", "bids")
    await sets.add(kept.id, [Case(input="你好")])
    run = (await site.loom.evals.run("bids", await sets.load(kept.id))).run
    page = await chromium.open(site.server, locale="zh-CN")
    await page.goto(f"/admin/test-runs/{run.id}")
    await expect(page.locator(".unmet")).to_have_text(REJECTED)


async def test_the_sign_in_page_refuses_in_the_language_that_it_shows(site, chromium):
    chromium.expect("status of 401")
    page = await chromium.open(site.server, None)
    await page.goto("/admin/sign-in")
    await page.get_by_role("button", name="中文").click()
    await page.get_by_label("用户名").fill("nobody")
    await page.get_by_label("密码").fill("not the password")
    await page.get_by_role("button", name="登录", exact=True).click()
    await expect(page.get_by_role("alert")).to_have_text("用户名或密码不正确。")
