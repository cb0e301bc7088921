"""Retake the pictures in docs/images from a real server with a scripted model: python -m tests.screenshots"""

import asyncio
import json
import os
import tempfile
from pathlib import Path

from playwright.async_api import expect

import lll
from lingloom import Agent, Connection, Loom, Team, Toolset, Upload
from tests.support.browser import Chromium, launched_chromium
from tests.support.docs import ROOT
from tests.support.openai_service import OpenAIService, Tool
from tests.support.rosters import import_roster
from tests.support.server import Server

RULE = "An order that is lost in the post is refunded in full"
QUESTION = "What if my parcel is lost?"
REFUND = "Order A1 never came. Please refund it."
NOTES = "# 递归\n\n递归是函数调用自身。每个递归函数都要有终止条件。"
LESSON = "递归就是函数调用自己：先写终止条件，再把问题缩小一步 [1]。试着写出阶乘的终止条件？"
TASKS = [
    ("List the tables", [], "true"),
    ("Choose the storage", [], "true"),
    ("Write the dump script", ["T001", "T002"], "true"),
    ("Draft the runbook", ["T002"], "true"),
    ("Restore a dump", ["T003"], "echo 'invoices: 9,870 rows dumped, 0 restored'; false"),
    ("Schedule it nightly", ["T004", "T005"], "true"),
]


def reply(request):
    if request.model == "router":
        return json.dumps(
            {"next_agent": "__end__" if "## Reply from" in request.last else "orders", "response": ""}
        )
    if request.model == "qwen-plus":
        return [0.3, "建议加一个阶乘的例子。" if "审阅" in request.system else LESSON]
    if "refund it" not in json.dumps(request.messages[1:]):
        return [0.4, f"{RULE} [1]."]
    steps = [Tool("look_up", order="A1"), Tool("refund", order="A1"), "Order A1 was lost, and is refunded."]
    return steps[len(request.results)]


async def fill_home(url):
    main = Connection("main", base_url=url)
    shop = Toolset("shop", module="shop", folder=str(ROOT / "examples/shop"))
    clerk = Agent("clerk", main, "qwen3", tools=[shop], knowledge=["handbook"])
    lead = Agent("lead", main, "router")
    specialists = [
        Agent("orders", main, "qwen3", tools=[shop], description="Finds and refunds orders"),
        Agent("rules", main, "qwen3", knowledge=["handbook"], description="Knows the handbook"),
    ]
    tutor, editor = (Agent(name, main, "qwen-plus", knowledge=["course"]) for name in ("tutor", "editor"))
    critics = [Agent(name, main, "qwen-plus", instructions="审阅草稿。") for name in ("accuracy", "clarity")]
    async with Loom() as loom:
        await loom.knowledge.add("handbook", Upload("handbook.md", f"# Refunds\n\n{RULE}.".encode()))
        await loom.knowledge.add("course", Upload("第三讲.md", NOTES.encode()))
        await loom.apply(
            Team("shop", agent=[clerk]),
            Team("helpdesk", "supervisor", supervisor=lead, specialist=specialists),
            Team("course", "parallel_review", source=tutor, reviewer=critics, judge=editor),
        )
        rows = [f"s2027{n:03},学生 {n:02},{'一二'[n % 2]}班" for n in range(1, 21)]
        await import_roster(loom.accounts, "\n".join(["学号,姓名,班级", *rows]))
    workdir = lll.create_workdir(Path("work/nightly-backups"), objective="Dump the database nightly")
    for title, needs, check in TASKS:
        lll.add_task(workdir, title=title, goal=title, command="true", verify_cmd=check, depends_on=needs)
    await asyncio.to_thread(lll.Runner(workdir).drain)


async def take(page, name):
    await page.mouse.move(0, 0)
    await page.wait_for_timeout(1000)  # for transitions to end
    await page.screenshot(path=ROOT / "docs/images" / f"{name}.png")


async def press(scope, name):
    await scope.get_by_role("button", name=name, exact=True).first.click()


async def say(page, text):
    await page.fill("#chat-input", text)
    await page.click("#chat-submit")


async def try_draft(page, team, button, text):
    await page.goto(f"/admin/teams/{team}")
    await press(page, button)
    await page.locator("textarea:visible").fill(text)
    await page.keyboard.press("Enter")


async def chat(page):
    async with page.expect_websocket():
        await page.goto("/?team=shop")
    await say(page, QUESTION)
    await expect(page.locator(".reply .citation")).to_be_visible()
    await say(page, REFUND)
    await expect(page.locator("[data-step-type=system_message] pre")).to_be_visible()
    await page.wait_for_timeout(1000)  # the chat scrolls to the latest message
    await page.get_by_text(f"{RULE} ").evaluate("(reply) => reply.scrollIntoView({block: 'end'})")
    await take(page, "chat")


async def english(page):
    await page.goto("/admin/conversations")
    await page.get_by_role("link", name=QUESTION).click()
    await page.get_by_role("button", name="Approve", exact=True).scroll_into_view_if_needed()
    await take(page, "console-conversation")
    await try_draft(page, "helpdesk", "Try", REFUND)
    await expect(page.get_by_role("button", name="Approve", exact=True)).to_be_visible()
    await take(page, "console-editor")
    await page.goto("/admin/toolsets")
    await press(page, "Rules")
    await take(page, "console-toolsets")
    await page.goto("/admin/work?workdir=nightly-backups")
    await page.click(".task-node.bad")
    await take(page, "console-work")


async def chinese(page):
    dialog = page.get_by_role("dialog")
    await page.goto("/admin/connections")
    await press(page, "添加连接")
    address = "https://dashscope.aliyuncs.com/compatible-mode/v1"
    for label, value in {"名称": "bailian", "服务地址": address, "令牌": "x" * 24}.items():
        await dialog.get_by_label(label, exact=True).fill(value)
    await take(page, "zh-connection")
    await page.goto("/admin/agents")
    await press(page, "添加智能体")
    await dialog.get_by_label("连接", exact=True).select_option("main")
    for label, value in {
        "名称": "helper",
        "模型": "qwen-plus",
        "指令": "先讲思路，不要直接写出作业答案。",
    }.items():
        await dialog.get_by_label(label, exact=True).fill(value)
    await dialog.get_by_role("checkbox", name="course").check()
    await take(page, "zh-agent")
    await try_draft(page, "course", "试运行", "什么是递归？")
    await expect(page.locator(".said.answer")).to_be_visible()
    await take(page, "zh-editor")
    await page.goto("/admin/users")
    await expect(page.get_by_text("学生 01")).to_be_visible()
    await take(page, "zh-users")


async def main():
    with OpenAIService(reply) as service:
        await fill_home(service.url)
        with Server() as server:
            async with launched_chromium() as launched, Chromium(launched) as chromium:
                size = {"width": 1280, "height": 940}
                await chat(await chromium.open(server, viewport={"width": 1200, "height": 880}))
                await english(await chromium.open(server, viewport=size))
                await chinese(await chromium.open(server, viewport=size, locale="zh-CN"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in [name for name in os.environ if name.startswith(("LINGLOOM_", "LINGMESSAGE_"))]:
            del os.environ[name]
        homes = {"LINGLOOM_HOME": "home", "LINGMESSAGE_HOME": "mail", "LINGLOOM_WORK_ROOT": "work"}
        os.environ |= {name: f"{folder}/{path}" for name, path in homes.items()}
        asyncio.run(main())
