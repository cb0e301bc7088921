"""From an empty install to an answer in the chat, by the console alone."""

from playwright.async_api import expect

from tests.support.coze_service import CozeService
from tests.support.openai_service import OpenAIService
from tests.support.server import PASSWORD, Server

TOKEN = "a-token-for-the-service"


async def press(scope, name):
    await scope.get_by_role("button", name=name, exact=True).first.click()


async def add(page, menu, button, fields, submit="Save"):
    await page.get_by_role("navigation", name="Menu").get_by_role("link", name=menu).click()
    await press(page, button)
    dialog = page.get_by_role("dialog")
    for label, value in fields.items():
        if value is True:
            await dialog.get_by_role("radio", name=label).check()
        elif isinstance(value, list):
            await dialog.get_by_label(label, exact=True).select_option(value)
        else:
            await dialog.get_by_label(label, exact=True).fill(value)
    await press(dialog, submit)
    await expect(dialog).to_have_count(0)


async def connect(page, name, kind, service):
    await add(
        page,
        "Connections",
        "Add connection",
        {"Name": name, kind: True, "Base URL": service.url, "Token": TOKEN},
    )
    await press(page.get_by_role("row", name=name), "Test")
    await expect(page.get_by_role("dialog")).to_contain_text("The connection works.")
    await press(page, "Done")


async def chat(page, team, text):
    async with page.expect_websocket():
        await page.goto("/")
    if team != await page.inner_text("#chat-profiles"):
        await page.click("#chat-profiles")
        async with page.expect_websocket():
            await page.click(f"[data-test='select-item:{team}']")
    await page.fill("#chat-input", text)
    await page.click("#chat-submit")
    return page.locator("[data-step-type=assistant_message]")


async def test_an_admin_sets_up_an_openai_team_and_a_coze_bot(home, chromium):
    with (
        OpenAIService(lambda request: f"{request.model} answers.", token=TOKEN) as model,
        CozeService(lambda request: f"The bot heard {request.last}", token=TOKEN) as coze,
        Server() as server,
    ):
        page = await chromium.open(server, user=None)
        await page.goto("/admin")
        await page.get_by_label("User name").fill("admin")
        await page.get_by_label("Password").fill(PASSWORD)
        await press(page, "Sign in")
        await expect(page.get_by_text("Set up your first team")).to_be_visible()

        await connect(page, "cloud", "OpenAI-style", model)
        await add(page, "Agents", "Add agent", {"Name": "writer", "Connection": ["cloud"], "Model": "big"})
        await add(page, "Teams", "New team", {"Name": "wise", "Parallel review": True}, "Create")
        await expect(page.locator(".node.faulty")).to_have_count(3)
        for node in ("source", "reviewer", "judge"):
            await page.click(f"[data-node={node}]")
            await page.get_by_label("Agent", exact=True).select_option("writer")
        await press(page, "Validate")
        await expect(page.get_by_role("region", name="Problems")).to_contain_text("No problems.")
        await press(page, "Publish")
        await expect(page.get_by_text("wise is in the chat")).to_be_visible()

        await connect(page, "bots", "Coze", coze)
        await add(page, "Agents", "Add agent", {"Name": "tutor", "Connection": ["bots"], "Id in Coze": "73"})
        await press(page.get_by_role("row", name="tutor"), "Publish as chat")
        await expect(page.get_by_text("tutor is in the chat")).to_be_visible()

        await expect(await chat(page, "wise", "Hello")).to_contain_text("big answers.")
        await expect(await chat(page, "tutor", "你好")).to_contain_text("The bot heard 你好")
        assert (len(model.requests), coze.requests[0].body["bot_id"]) == (3, "73")
        await page.close()  # before the server goes, or its last requests would be errors
