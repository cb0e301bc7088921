from playwright.async_api import expect

from tests.support.openai_service import Answer, Tool
from tests.support.shop import in_steps

REFUND = Tool("refund", order="A1")


async def test_the_inbox_counts_answers_and_keeps_each_call_in_its_place(site, chromium):
    for left in await site.loom.approvals():
        await site.loom.stop(left.conversation)
    site.model.script = in_steps(Tool("refund", order="<b>\u202e", cents=9007199254740993), "Done")
    page = await chromium.open(site.server)
    await page.goto("/admin/approvals")
    await expect(page.get_by_text("Nothing waits for an approval")).to_be_visible()
    names = [(await site.loom.ask("by_admin", "Hi")).conversation for _ in range(3)]
    cards, count = page.locator(".approval"), page.locator(".menu .count")
    await expect(cards).to_have_count(3)
    await expect(cards.first).to_contain_text('"order": "<b>\\u202e", "cents": 9007199254740993')

    await site.loom.stop(names[0])
    await expect(cards.first).to_contain_text("Answered elsewhere, or withdrawn")
    await cards.nth(1).get_by_role("button", name="Approve").click()
    await expect(count).to_have_text("1")
    await cards.nth(2).get_by_role("button", name="Approve").dispatch_event("click", {"detail": 2})
    await cards.nth(2).get_by_role("button", name="Deny").click()
    await page.get_by_label("Reason (optional)").fill("Too much")
    await page.get_by_role("dialog").get_by_role("button", name="Deny").click()
    await expect(count).to_be_hidden()
    await expect(cards.locator(".decision")).to_have_text(
        ["Answered elsewhere, or withdrawn", "approved", "denied"]
    )
    await cards.nth(2).get_by_role("link").click()
    await expect(page.locator(".call")).to_contain_text("Denied by admin. Reason: Too much")

    site.model.script = in_steps(Tool("refund", order="silent"), "Done")
    await site.loom.approve((await site.loom.ask("by_admin", "Hi")).approvals[0].id)
    await page.goto("/admin/approvals")
    await cards.get_by_role("button", name="Do not run it again").click()
    await page.get_by_role("dialog").get_by_role("button", name="Do not run it again").click()
    await expect(cards.locator(".decision")).to_have_text("not run again")


async def test_the_inbox_has_pages_and_a_call_that_moves_to_an_earlier_one_stays_open(site, chromium):
    for left in await site.loom.approvals():
        await site.loom.stop(left.conversation)
    site.model.script = in_steps(REFUND, "Done")
    names = [(await site.loom.ask("by_admin", "Hi")).conversation for _ in range(27)]
    page = await chromium.open(site.server)
    await page.goto("/admin/approvals")
    buttons, pager = page.get_by_role("button", name="Approve"), page.locator(".pager")
    await expect(buttons).to_have_count(25)
    await page.get_by_role("button", name="Next page").click()
    await expect(buttons).to_have_count(2)
    await site.loom.stop(names[0])
    await expect(pager).to_contain_text("of 26")
    await expect(buttons).to_have_count(2)
    await site.loom.stop(names[1])
    await expect(pager).to_be_hidden()
    await expect(buttons).to_have_count(25)
    for name in names[2:]:
        await site.loom.stop(name)


async def test_a_conversation_shows_its_calls_and_follows_answers_from_here_and_elsewhere(site, chromium):
    batch = Answer("I will ask.", REFUND, Tool("refund", order="B2"))
    site.model.script = in_steps(Tool("lookup", order="huge"), batch, "Both are refunded.")
    waiting = await site.loom.ask("by_admin", "Hi")
    page = await chromium.open(site.server)
    await page.goto(f"/admin/conversations/{waiting.conversation}")
    states = page.locator(".call .badge")
    await expect(states).to_have_text(["done", "waits for approval", "waits for approval"])
    await expect(page.get_by_role("link", name="Download all 8,000,000 characters")).to_be_visible()
    await expect(page.get_by_role("button", name="Answer")).to_have_count(0)

    await page.get_by_role("button", name="Approve").first.click()
    await expect(states).to_have_text(["done", "done", "waits for approval"])
    await site.loom.approve(waiting.approvals[1].id)
    await expect(page.locator(".answer")).to_contain_text("Both are refunded.")
    await expect(states).to_have_text(["done"] * 3)
    await expect(page.locator(".approval")).to_have_count(0)
    last = page.locator(".step").last
    await last.get_by_text("What was sent").click()
    for text in ("teller", "assistant calls refund", "B2 is refunded"):
        await expect(last).to_contain_text(text)


async def test_a_trial_is_approved_in_the_editor(site, chromium):
    site.model.script = in_steps(REFUND, "It is refunded.")
    page = await chromium.open(site.server)
    await page.goto("/admin/teams/by_admin")
    await page.get_by_role("button", name="Try", exact=True).click()
    await page.get_by_label("Message").fill("Refund A1")
    await page.keyboard.press("Enter")
    await page.get_by_role("button", name="Approve").click()
    await expect(page.locator(".answer")).to_contain_text("It is refunded.")
