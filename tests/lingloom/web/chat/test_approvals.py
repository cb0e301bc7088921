"""Tool calls and approvals in the chat: through its socket, and in Chromium."""

import pytest
from playwright.async_api import expect

from lingloom.records import Caller
from tests.support.chat import ChatTab, cookie_of
from tests.support.openai_service import Answer, Hold, Tool
from tests.support.shop import in_steps

LOOK, REFUND = Tool("lookup", order="A1"), Tool("refund", order="A1")


def tab_of(site, user, team="", thread="", **headers):
    return ChatTab(site.server.url, cookie_of(user), team, thread, **headers)


def calls(tab):
    return [name for name in tab.shown("tool", "name") if not name.startswith("clerk")]


async def assert_same_after_a_reload(site, user, tab):
    def shown(tab):
        return [(e["name"], e["output"]) for e in tab.entries.values() if e["parentId"]]

    async with tab_of(site, user, thread=tab.thread_id) as reopened:
        assert (shown(reopened), reopened.buttons) == (shown(tab), tab.buttons)


async def press(tab, verb):
    """The first such button, whose id holds the approval's."""
    await tab.until(lambda: "cancel" in tab.buttons)
    await tab.press(next(name for name in tab.buttons if name.startswith(verb)))


async def test_the_asker_approves_one_call_and_denies_another(site):
    batch = Answer("I will ask.", REFUND, Tool("refund", order="B2"), Tool("no\u202esuch"))
    site.model.script = in_steps(LOOK, batch, "One is refunded.")
    user = await site.user()
    async with tab_of(site, user, "by_user") as tab:
        await tab.ask("Refund both")
        assert calls(tab) == ["lookup · done", "no\\u202esuch · failed", *["refund · waits for approval"] * 2]
        await assert_same_after_a_reload(site, user, tab)
        await press(tab, "approve")
        await tab.until(lambda: "refund · done" in calls(tab))
        await press(tab, "deny")
        await tab.until(lambda: tab.answers == ["I will ask.\n\nOne is refunded."] and not tab.is_busy)
        assert (calls(tab)[2:], tab.notes, tab.buttons) == (["refund · done", "refund · denied"], [], {})
        await assert_same_after_a_reload(site, user, tab)


async def test_only_an_admin_reads_the_error_of_a_failed_call(site):
    site.model.script = in_steps(Tool("search"), "I could not look.")
    for user, is_told in ((await site.user(), False), (await site.user(role="admin"), True)):
        async with tab_of(site, user, "by_user") as tab:
            await tab.ask("Where is it?")
            assert (calls(tab), "This call failed" in str(tab.events)) == (["search · failed"], True)
            stored = user.get(f"/project/thread/{tab.thread_id}").text
            assert ["Your tools are" in sent for sent in (str(tab.events), stored)] == [is_told] * 2
            await assert_same_after_a_reload(site, user, tab)


@pytest.mark.parametrize(
    ("language", "waiting", "refused"),
    [
        ("en", "someone in the group", "a message cannot answer that"),
        ("zh", "的成员批准", "消息不能代替审批"),
    ],
)
async def test_an_approval_given_elsewhere_brings_the_answer(site, language, waiting, refused):
    hold = Hold()
    site.model.script = in_steps(Answer("I will ask.", REFUND), ["It is", hold, " refunded."])
    async with tab_of(site, await site.user(), "by_group", **{"Accept-Language": language}) as tab:
        await tab.ask("Refund A1")
        assert (waiting in tab.notes[0], "Finance" in tab.notes[0], *tab.buttons) == (True, True, "cancel")
        await tab.ask("yes")
        assert refused in tab.notes[-1]

        (approval,) = (await site.loom.turn(tab.thread_id, 1)).approvals
        await site.loom.decide(approval.id, approved=True)
        await tab.until(lambda: tab.is_busy)
        hold.release()
        await tab.idle()
        assert (tab.answers, tab.messages) == (["I will ask.\n\nIt is refunded."], ["Refund A1", "yes"])
        assert (len(tab.notes), tab.buttons) == (1, {})


async def test_a_stopped_turn_tells_a_call_that_was_not_made_from_one_that_may_have_been(site):
    site.model.script = in_steps(Answer(Tool("refund", order="silent"), REFUND, Tool("lookup", order="huge")))
    user = await site.user()
    async with tab_of(site, user, "by_user") as tab:
        await tab.ask("Refund both")
        await press(tab, "approve")
        await tab.until(lambda: "Run it again" in [button["label"] for button in tab.buttons.values()])
        assert any("could do it twice" in note for note in tab.notes)
        await site.loom.stop(tab.thread_id)
        await tab.until(lambda: list(tab.buttons) == ["retry"])
        assert calls(tab) == ["lookup · done", "refund · outcome unknown", "refund · not made"]
        assert (tab.notes, max(len(str(event)) for event in tab.events) < 10_000) == (["Stopped."], True)
        await assert_same_after_a_reload(site, user, tab)


async def test_from_a_question_through_an_approval_to_the_answer(site, chromium):
    order = "``` ![a](http://images.invalid/a.png) <b>$x$</b> \u202e"
    risky = Tool("refund", order=order, cents=9007199254740993)
    site.model.script = in_steps(LOOK, Answer("I will ask.", risky, REFUND), "One is refunded.")
    page = await chromium.open(site.server, user=(await site.user()).name)
    async with page.expect_websocket():
        await page.goto("/")
    await page.click("#chat-profiles")
    async with page.expect_websocket():
        await page.click("[data-test='select-item:by_user']")
    await page.fill("#chat-input", "Refund A1")
    await page.click("#chat-submit")
    request = page.locator("[data-step-type=system_message]").first
    await expect(request).to_contain_text("Waiting for you to approve this call of refund.")
    await expect(request.locator("pre")).to_contain_text(
        f'{order[:-1]}\\u202e",\n  "cents": 9007199254740993'
    )

    await page.fill("#chat-input", "Yes, please")
    await page.click("#chat-submit")
    await expect(page.get_by_text("Not sent.")).to_be_visible()
    await expect(page.locator("#chat-input")).to_have_value("Yes, please")

    deny = page.get_by_role("button", name="Deny")
    page.once("dialog", lambda dialog: dialog.dismiss())
    await deny.first.click()
    await page.get_by_role("button", name="Approve").first.dispatch_event("click", {"detail": 2})
    page.once("dialog", lambda dialog: dialog.accept("Too much"))
    await deny.first.click()
    await expect(deny).to_have_count(1)
    await page.get_by_role("button", name="Approve", exact=True).click()
    answer = page.locator("[data-step-type=assistant_message]")
    await expect(answer).to_contain_text("I will ask. One is refunded.", use_inner_text=True)
    denied, refunded = site.model.requests[-1].results[1:]
    assert (denied.endswith("Too much"), refunded) == (True, "A1 is refunded")
    await expect(page.locator("#chat-input")).to_have_value("Yes, please")

    await page.reload()
    await page.get_by_text("refund · done").click()
    await expect(page.get_by_text("A1 is refunded")).to_be_visible()


async def test_a_groups_member_answers_on_a_page_that_shows_only_the_call(site, chromium):
    site.model.script = in_steps(Answer("A secret", Tool("refund", order="<b>A1</b>"), REFUND), "Done")
    asker, approver = await site.user(), await site.user(group="finance")
    waiting = await site.loom.ask(
        "by_group", "A secret", conversation="secret", caller=Caller(user=asker.name)
    )
    first, second = waiting.approvals
    assert "refund" not in asker.get("/approvals").text
    assert asker.post(f"/approvals/{first.id}", json={"verb": "approve"}).status_code == 403

    chromium.expect("status of 409")
    page = await chromium.open(site.server, user=approver.name)
    await page.goto("/")
    await page.get_by_role("link", name="Approvals").click()
    mine, stale = (page.locator(f"[data-id='{each.id}']") for each in (first, second))
    await expect(mine).to_contain_text('"order": "<b>A1</b>"')
    assert "secret" not in await page.content()
    await site.loom.deny(second.id)
    await stale.get_by_role("button", name="Approve").click()
    await expect(stale.get_by_role("status")).to_contain_text("already denied")
    await mine.get_by_role("button", name="Approve").click()
    await expect(mine.get_by_role("status")).to_have_text("approved")
    assert (await (await site.loom.follow("secret", 1)).result()).status == "done"
    assert site.model.requests[-1].results[0] == "<b>A1</b> is refunded"
