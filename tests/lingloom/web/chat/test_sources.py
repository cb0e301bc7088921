"""Citations and attachments, in real Chromium."""

import base64
import io
import re
from pathlib import Path

import pytest_asyncio
import tomli_w
from PIL import Image
from playwright.async_api import expect

from lingloom.specs import KnowledgeSpec
from tests.support.chat import ChatTab, cookie_of
from tests.support.files import pdf

NOTES = pdf([(12, "Bread needs flour and water.")], [(12, "The ferry leaves the harbour at noon.")])
REPLY = "The ferry leaves at noon [1]. Not [7], `a[1]` or [see [1] here](https://example.org)."
PASTE = """(box, data) => {
  const clipboardData = new DataTransfer();
  const bytes = Uint8Array.from(atob(data), (each) => each.charCodeAt(0));
  clipboardData.items.add(new File([bytes], "作业.png", { type: "image/png" }));
  box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


@pytest_asyncio.fixture(loop_scope="session")
async def tutor(site, tmp_path):
    """A team that takes files. Returns a user."""
    user = await site.user()
    team = {
        "template": "topic_auction",
        "uploads": True,
        "nodes": [{"id": "t", "role": "agent", "agent": "mentor"}],
    }
    agent = {"connection": "main", "model": "mentor"}
    (tmp_path / "tutor.toml").write_text(
        tomli_w.dumps({"agents": {"mentor": agent}, "teams": {"mentor": team}})
    )
    await site.loom.apply(tmp_path / "tutor.toml")
    site.model.script = lambda request: REPLY
    return user


async def give_the_tutor_a_folder(console, folder):
    (folder / "week 1").mkdir(parents=True)
    (folder / "notes.pdf").write_bytes(NOTES)
    (folder / "week 1" / "潮汐.md").write_text("潮汐主要由月球的引力引起。<img src=/planted>", "utf-8")
    (folder / "scan.pdf").write_bytes(pdf([]))
    (folder / ".hidden.txt").write_text("Passed over")
    form = console.get_by_role("dialog")
    await console.goto("/admin/knowledge")
    await console.get_by_role("button", name="New knowledge base").first.click()
    await form.get_by_label("Name", exact=True).fill("notes")
    await form.get_by_role("button", name="Save").click()
    await console.set_input_files("[webkitdirectory]", folder)
    await expect(console.get_by_text("2 added, 0 unchanged, 1 skipped.")).to_be_visible()
    await expect(console.locator(".upload-notes")).to_contain_text(
        re.compile("scan.pdf.*no text found", re.I)
    )
    await console.get_by_label("Try a search").fill("潮汐是什么引起的？")
    await console.keyboard.press("Enter")
    await expect(console.locator(".passage")).to_contain_text(["week 1/潮汐.md"])

    await console.goto("/admin/agents?q=mentor")
    await console.get_by_role("button", name="mentor", exact=True).click()
    await form.get_by_role("checkbox", name="notes").check()
    await form.get_by_role("button", name="Save").click()
    await expect(form).to_have_count(0)
    await console.goto("/admin/teams/mentor")
    await expect(console.get_by_label("Users may attach")).to_be_checked()
    await console.get_by_role("button", name="Publish").click()
    await expect(console.locator(".toast")).to_contain_text("revision 2")


async def test_from_a_folder_to_the_cited_page_and_an_attachment(site, tutor, chromium, tmp_path):
    console = await chromium.open(site.server)
    await give_the_tutor_a_folder(console, tmp_path / "course")
    photo = io.BytesIO()
    Image.new("RGB", (300, 200), "teal").save(photo, "PNG")
    pasted = base64.b64encode(photo.getvalue()).decode()
    page = await chromium.open(
        site.server, tutor.name, locale="zh-CN", viewport={"width": 375, "height": 720}
    )
    box, passage = page.locator("#chat-input"), page.locator("#passage")
    async with page.expect_websocket():
        await page.goto("/")
    await box.evaluate(PASTE, pasted)
    await expect(page.get_by_role("alert")).to_have_text("这个对话只接受文字。")
    await expect(page.locator("#upload-button")).to_be_hidden()

    await page.click("#chat-profiles")
    await page.click("[data-test='select-item:mentor']")
    await expect(page.locator("#upload-button")).to_be_visible()
    await box.fill("When does the ferry leave?")
    await page.click("#chat-submit")
    await expect(page.locator(".reply .citation")).to_have_text(["1"])
    await page.click(".reply .citation")
    await expect(passage).to_contain_text("[1] notes.pdf · 第 2 页×The ferry leaves the harbour at noon.")
    await expect(passage.get_by_role("link")).to_have_count(0)
    await page.keyboard.press("Escape")
    chat = (await site.loom.conversations()).items[0].id
    cited = {"conversation": chat, "turn": 1, "number": 1}
    assert tutor.get("/project/document", params=cited).status_code == 403

    site.model.script = lambda request: "I see."
    await box.evaluate(PASTE, pasted)
    essay = {"name": "essay.html", "mimeType": "text/html", "buffer": b"<p>My essay on tides</p>"}
    await page.set_input_files("#upload-button-input", essay)
    await expect(page.locator("#attachments .lucide-x")).to_have_count(2)
    await site.loom.accounts.update_user(tutor.name, daily_tokens=0)
    await box.fill("Is this right?")
    await page.click("#chat-submit")
    await expect(box).to_have_value("Is this right?")  # refused, and its files are back too
    await expect(page.locator("#attachments .lucide-x")).to_have_count(2)
    await site.loom.accounts.update_user(tutor.name, daily_tokens=None)
    await page.click("#chat-submit")
    await expect(page.locator(".reply").last).to_have_text("I see.")
    await expect(page.locator(".inline-file")).to_contain_text("essay.html")
    sent = str(site.model.requests[-1].messages)
    assert ("data:image/png" in sent, "My essay on tides" in sent) == (True, True)

    await site.loom.knowledge.save("notes", KnowledgeSpec(downloads=True))
    await page.reload()
    await expect(page.locator(".inline-file")).to_contain_text("essay.html")
    await page.wait_for_function(
        "() => document.querySelector('img[alt=\"作业.png\"]')?.naturalWidth === 300"
    )
    await page.click(".sources button")
    async with page.expect_download() as downloading:
        await passage.get_by_role("link", name="下载文件").click()
    download = await downloading.value
    assert (download.suggested_filename, Path(await download.path()).read_bytes()) == ("notes.pdf", NOTES)
    await page.keyboard.press("Escape")

    attached = {"conversation": chat, "turn": 2, "index": 1}
    headers = tutor.get("/project/attachment", params=attached).headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"].startswith("attachment;")
    assert site.server.login().get("/project/attachment", params=attached).content == essay["buffer"]
    stranger = await site.user()
    for route, query in (("attachment", attached), ("passage", cited), ("document", cited)):
        assert stranger.get(f"/project/{route}", params=query).status_code == 404

    await console.goto(f"/admin/conversations/{chat}")
    await console.get_by_text("Passages found").first.click()
    await expect(console.locator(".step .passage")).to_contain_text(["[1]notes.pdfpage 2The ferry"])
    await expect(console.locator(".citation summary")).to_have_text("[1] notes.pdf · page 2")
    await expect(console.locator(".attachments a")).to_contain_text(["作业.png", "essay.html"])
    await console.get_by_text("What was sent").last.click()
    await expect(console.get_by_text("Image: 作业.png")).to_be_visible()

    await console.goto("/admin/knowledge?base=notes")
    await console.get_by_role("row", name="notes.pdf").get_by_role("button", name="Remove").click()
    await console.get_by_role("dialog").get_by_role("button", name="Remove").click()
    await expect(console.get_by_role("row", name="notes.pdf")).to_have_count(0)
    await page.click(".reply .citation")
    await expect(passage).to_contain_text("已移除")


async def test_a_document_whose_reply_was_lost_is_listed(site, chromium):
    async def lose_reply(route):
        await route.fetch()
        await route.abort()

    await site.loom.knowledge.save("lossy", KnowledgeSpec())
    console = await chromium.open(site.server)
    chromium.expect("ERR_FAILED")
    await console.route("**/knowledge/lossy/documents", lose_reply)
    await console.goto("/admin/knowledge?base=lossy")
    await console.set_input_files(
        "[multiple]", {"name": "a.txt", "mimeType": "text/plain", "buffer": b"Tides"}
    )
    await expect(console.get_by_text("If it is not listed below, add it again.")).to_be_visible()
    await expect(console.get_by_role("row", name="a.txt")).to_be_visible()


async def test_an_upload_serves_only_its_users_message_and_a_repeat_of_it(site, tutor):
    def upload(tab, name):
        return tutor.post(
            "/project/file", params={"session_id": tab.tab_id}, files={"file": (name, b"Tides")}
        )

    url, stranger = site.server.url, await site.user()
    async with ChatTab(url, cookie_of(tutor), "solo") as tab:
        assert upload(tab, "a.txt").json()["detail"] == "This chat takes only text."
    async with (
        ChatTab(url, cookie_of(tutor), "mentor") as tab,
        ChatTab(url, cookie_of(stranger), "mentor") as other,
    ):
        assert ".pdf" in upload(tab, "a.exe").json()["detail"]
        file = upload(tab, "a.txt").json()
        await other.ask("Mine?", files=[file])
        assert "no longer here" in other.notes[0]
        for _ in range(2):
            await tab.ask("", "the-same-id", [file])
    [turn] = await site.loom.show(tab.thread_id)
    assert ([file.name for file in turn.attachments], tab.notes) == (["a.txt"], [])
