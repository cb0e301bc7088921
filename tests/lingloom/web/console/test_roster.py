import asyncio

from playwright.async_api import expect

from tests.support.files import xlsx
from tests.support.rosters import import_roster


async def test_a_workbook_is_previewed_and_its_passwords_survive_cancel_and_enter(site, chromium, tmp_path):
    accounts = site.loom.accounts
    await import_roster(accounts, "姓名,班级\n欧阳芳,甲班\n司马明,甲班\n")
    rows = [["姓名", "班级", "性别"], ["欧阳芳", "乙班"], ["司马明", "乙班"], ["上官六", "乙班"]]
    (roster := tmp_path / "名单.xlsx").write_bytes(xlsx(名单=rows))
    page = await chromium.open(site.server)
    await page.goto("/admin/users?view=groups")

    def button(name):
        return page.get_by_role("dialog").get_by_role("button", name=name, exact=True)

    await page.get_by_role("button", name="Import a roster").click()
    await page.get_by_label("File").set_input_files(roster)
    await button("Preview").click()
    await expect(page.get_by_text("性别 → ignored")).to_be_visible()
    await expect(page.get_by_role("cell", name="上官六")).to_be_visible()
    assert (await accounts.users(group="乙班")).total == 0
    await page.set_viewport_size({"width": 390, "height": 400})
    await page.get_by_role("cell", name="甲班 → 乙班").first.click()  # it is not squeezed out of sight
    await page.get_by_label("For all of them").select_option("move")
    await page.get_by_label("欧阳芳").select_option("add")
    frames = page.locator("dialog .table-frame")
    assert await frames.evaluate_all("(all) => all.map((e) => e.scrollWidth - e.clientWidth)") == [0, 0]
    held = asyncio.Queue()
    await page.route("**/users/import?*", held.put_nowait)
    await button("Import").click()
    request = await held.get()
    await button("Cancel").click()
    await request.continue_()
    await expect(page.get_by_text("could not be cancelled")).to_be_visible()
    await expect(page.get_by_text("2 added, 1 updated, 0 unchanged.")).to_be_visible()
    await page.keyboard.press("Enter")
    await expect(button("Close anyway")).to_be_visible()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("cell", name="欧阳芳2")).to_be_visible()
    await button("Done").click()
    await button("Close anyway").click()

    await page.get_by_role("row", name="乙班").get_by_role("button", name="New passwords").click()
    await button("New passwords").click()
    await expect(page.get_by_text("New passwords: 3.")).to_be_visible()
    password = await page.get_by_role("row", name="欧阳芳2").locator("code").inner_text()
    await accounts.sign_in("欧阳芳2", password, "here")


async def test_rows_and_refusals_are_named_in_chinese(site, chromium, tmp_path):
    chromium.expect("status of 422", "status of 409")
    page = await chromium.open(site.server, locale="zh-CN")
    await page.goto("/admin/users")
    await page.get_by_role("button", name="导入名单").click()
    form = page.get_by_role("dialog")

    async def preview(name, data):
        (tmp_path / name).write_bytes(data)
        await form.locator("[type=file]").set_input_files(tmp_path / name)
        await form.get_by_role("button", name="预览").click()

    await preview("a.csv", "学号,每日上限\nz901,很多\n".encode())
    await expect(form.get_by_role("alert")).to_contain_text("第 2 行：无法把“很多”当作每日额度。")
    await preview("a.xlsx", xlsx(丙班=[["学号", "姓名"], ["z901", "丙一"], ["合计", "1"]]))
    await expect(form.get_by_text("未导入：丙班第 3 行：合计 1")).to_be_visible()
    await site.loom.accounts.add_user("z901")
    await form.get_by_role("button", name="导入", exact=True).click()
    await expect(form.get_by_role("alert")).to_contain_text("名单或其中的用户有了变化")
