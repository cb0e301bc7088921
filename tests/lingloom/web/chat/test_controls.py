"""The controls at a turn's message and answer, in real Chromium."""

import asyncio
import re

from playwright.async_api import expect

from lingloom.specs import AgentSpec
from lingloom.store.conversations import ConversationFilter
from tests.support.teams import change_agent


async def ask(page, text):
    await page.fill("#chat-input", text)
    await page.click("#chat-submit")


async def test_a_thumb_counts_at_once_and_a_comment_outlasts_a_reload(site, chromium):
    user = await site.user()
    page = await chromium.open(site.server, user.name)
    async with page.expect_websocket():
        await page.goto("/?team=solo")
    await ask(page, "Hello")
    up, down, box = (
        page.get_by_label("Good answer"),
        page.get_by_label("Bad answer"),
        page.locator(".comment textarea"),
    )

    async def stored():
        ratings = await site.loom.feedback.of(page.url.rpartition("/")[2])
        return {turn: (rating.thumb, rating.comment) for turn, rating in ratings.items()}

    await down.click()
    await expect(down).to_have_attribute("aria-pressed", "true")
    assert await stored() == {1: ("down", "")}
    await box.fill("Too <b>short</b>")
    await page.reload()
    await expect(down).to_have_attribute("aria-pressed", "true")
    await expect(box).to_have_value("Too <b>short</b>")
    await page.get_by_role("button", name="Send comment").click()
    await expect(page.get_by_text("Your feedback is saved.")).to_be_visible()
    await up.click()
    await expect(up).to_have_attribute("aria-pressed", "true")
    assert await stored() == {1: ("up", "Too <b>short</b>")}

    chromium.expect("status of 413")
    await box.fill("x" * 5001)
    await page.get_by_role("button", name="Send comment").click()
    await expect(page.locator(".turn-forms .failed")).to_contain_text("limit of 5,000")
    await expect(box).to_have_value("x" * 5001)
    page.once("dialog", lambda question: question.accept())
    await up.click()
    await expect(up).to_have_attribute("aria-pressed", "false")
    assert await stored() == {}


async def test_nobody_reaches_the_thumbs_of_another_users_chat(site):
    owner, other = await site.user(), await site.user()
    caller = (await site.loom.accounts.user(owner.name)).as_caller()
    place = {"conversation": (await site.loom.ask("solo", "Hi", caller=caller)).conversation, "turn": 1}
    assert owner.put("/project/feedback", params=place, json={"thumb": "up"}).status_code == 200
    for method in ("GET", "PUT", "DELETE"):
        assert (
            other.request(method, "/project/feedback", params=place, json={"thumb": "down"}).status_code
            == 404
        )
    assert owner.get("/project/feedback", params=place).json()["1"]["thumb"] == "up"


async def test_regenerating_editing_and_updating_each_fork_and_lose_no_text(site, chromium):
    await site.loom.catalog.save_agent("tutor", AgentSpec(connection="main", model="tutor"))
    await site.loom.catalog.publish_agent("tutor")
    user = await site.user()
    site.model.script = lambda request: f"Answer {len(site.model.requests)}"
    page = await chromium.open(site.server, user.name, locale="zh-CN", viewport={"width": 375, "height": 720})
    answers, box, edited = (
        page.locator(".reply", has_text="Answer"),
        page.locator("#chat-input"),
        page.locator(".edit textarea"),
    )
    async with page.expect_websocket():
        await page.goto("/?team=tutor")
    await ask(page, "第一问")
    await expect(page.get_by_label("重新生成")).to_be_visible()
    original = page.url
    await box.fill("还没发的话")
    await page.get_by_label("重新生成").dblclick()
    await expect(answers).to_have_text(["Answer 2"])
    await expect(box).to_have_value("还没发的话")
    await expect(page.locator("#fork-notices a")).to_have_attribute("href", original)

    chromium.expect("status of 429")
    await site.loom.accounts.update_user(user.name, daily_tokens=1)
    await change_agent(site.loom, "tutor", "tutor", instructions="Be right.")
    await page.get_by_label("编辑").click()
    await expect(edited).to_have_value("第一问")
    await edited.fill("改过的问题")
    await page.get_by_role("button", name="在对话副本中发送").click()
    await expect(page.locator(".turn-forms .failed")).to_contain_text("额度")
    await site.loom.accounts.update_user(user.name, daily_tokens=None)
    await page.reload()
    await expect(edited).to_have_value("改过的问题")
    await page.get_by_role("button", name="在对话副本中发送").click()
    await expect(answers).to_have_text(["Answer 3"])
    await expect(page.get_by_label("重新生成")).to_be_visible()

    async with page.expect_websocket():
        await page.get_by_role("button", name="用当前版本继续").click()
    await expect(box).to_have_value("还没发的话")
    await page.click("#chat-submit")
    await expect(answers).to_have_text(["Answer 3", "Answer 4"])
    await expect(page.get_by_label("重新生成")).to_have_count(2)
    await expect(page.get_by_label("回答得好")).to_have_count(1)
    await expect(page.get_by_role("button", name="用当前版本继续")).to_have_count(0)
    assert [each["content"] for each in site.model.requests[-1].messages] == [
        *("Be right.", "改过的问题", "Answer 3", "还没发的话")
    ]
    chats = (await site.loom.conversations(ConversationFilter(user=user.name))).items
    assert [chat.title for chat in chats] == ["改过的问题 (2)", "改过的问题", "第一问 (2)", "第一问"]


async def test_an_open_form_and_the_refusal_of_its_request_outlast_a_new_socket(site, chromium):
    user = await site.user()
    page = await chromium.open(site.server, user.name)
    sockets, forks = [], asyncio.Queue()

    def relay(socket):
        socket.connect_to_server()
        sockets.append(socket)

    async def reconnect():
        async with page.expect_response(re.compile(r"project/fork\?")):  # asked when the chat is resumed
            await sockets[-1].close()

    await page.route_web_socket("**/socket.io/**", relay)
    await page.route("**/project/fork/again?*", forks.put)
    await page.goto("/?team=solo")
    await ask(page, "Hello")
    await expect(page.get_by_label("Regenerate")).to_be_visible()
    await page.get_by_label("Edit", exact=True).click()
    await reconnect()
    await expect(page.locator(".edit textarea")).to_have_value("Hello")

    chromium.expect("status of 429")
    await site.loom.accounts.update_user(user.name, daily_tokens=1)
    await page.get_by_role("button", name="Send in a copy").click()
    held = await forks.get()
    await reconnect()
    await held.continue_()
    await expect(page.locator(".turn-forms .failed")).to_contain_text("tokens")
