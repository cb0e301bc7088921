"""Each MCP tool through the official client, on a small and a large mailbox and queue."""

import asyncio
import os
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any
from unittest.mock import patch

import lll
from benchmarks import report
from benchmarks.bench_mail import fill, settle
from lingloom import Loom
from lingmessage import Mailbox
from tests.support.command import lingloom
from tests.support.mcp_client import MAX_RESULT_BYTES, Agent, connected
from tests.support.openai_service import OpenAIService
from tests.support.teams import team_file

SIZES = (100, 1_000, 10_000)
ROUNDS = 5


class Timed:
    """An agent that keeps the milliseconds of each call and the size of each result."""

    def __init__(self, agent: Agent, thread: str) -> None:
        self.agent, self.thread = agent, thread
        self.ms: dict[str, list[float]] = defaultdict(list)
        self.bytes: dict[str, int] = defaultdict(int)

    async def __call__(self, tool: str, /, **arguments: object) -> Any:
        started = time.perf_counter()
        reply = await self.agent(tool, **arguments)
        self.ms[tool].append((time.perf_counter() - started) * 1000)
        self.bytes[tool] = max(self.bytes[tool], len(str(reply).encode()))
        return reply

    async def ping(self) -> None:
        started = time.perf_counter()
        await self.agent.session.send_ping()
        self.ms["(the protocol's ping)"].append((time.perf_counter() - started) * 1000)


async def use_mail(call: Timed) -> None:
    me, thread = {"sender": "lingyi"}, {"thread_id": call.thread}
    await call("join", name="ada")
    await call("members")
    await call("list")
    await call("search", text="缓存")
    await call("stats")
    await call("read", **thread, offset=-50)
    unread = await call("inbox", member="lingyi")
    await call("ack", member="lingyi", message_ids=[unread["messages"][0]["message_id"]])
    await call("verify")
    await call("annotate")
    await call("send", **me, recipients=["ada"], topic="发布", body="周一发布可以吗？", sign=True)
    await call("reply", **me, **thread, body="可以")
    proposal = (await call("propose", **me, **thread, body="Ship it"))["message_id"]
    await call("vote", **me, proposal_id=proposal, choice="yes")
    await call("tally", proposal_id=proposal)
    await call("decide", **me, **thread)


async def use_work(call: Timed) -> None:
    where = {"workdir": "work"}

    async def claim() -> dict[str, str]:
        return where | {"claim_id": (await call("task_claim", **where, owner="ada"))["claim_id"]}

    await call("workdirs")
    await call("resume", **where)
    await call("task_list", **where)
    await call("task_show", **where, task_id="T001")
    await call("task_add", **where, title="数书", goal="Count the books")
    await call("task_renew", **(held := await claim()))
    await call("task_release", **held)
    await call("task_finish", **await claim())
    await call("task_ask", **await claim(), question="Which shelf?")


async def use_teams(call: Timed) -> None:
    await call("teams")
    conversation = (await call("ask", team="solo", text="Hello"))["conversation"]
    await call("show", conversation=conversation)
    await call("stop", conversation=conversation)


def prepare(folder: Path, size: int) -> str:
    """Half of the mail is in one thread, whose id is returned."""
    fill(folder / "mail", size // 10, 5)
    (thread,) = fill(folder / "mail", 1, size // 2)
    (folder / "mail" / ".secret_key").write_text("benchmark")
    Mailbox(folder / "mail").reply(thread, "lingyi", "all", "", "Here")
    workdir = lll.create_workdir(folder / "work", objective="Count the books")
    lll.add_tasks(workdir, [{"title": f"书架 {number}", "goal": "Count it"} for number in range(size)])
    return thread


async def measure(folder: Path, thread: str) -> Timed:
    started = time.perf_counter()
    async with connected("--mailbox", folder / "mail", "--work-root", folder) as agent:
        tools = await agent.tools()
        call = Timed(agent, thread)
        call.ms["(starting the server)"].append((time.perf_counter() - started) * 1000)
        for _ in range(ROUNDS):
            for use in (Timed.ping, use_mail, use_work, use_teams):
                await use(call)
    if untimed := tools.keys() - call.ms.keys():
        raise RuntimeError(f"Not timed: {', '.join(untimed)}")
    for _ in range(ROUNDS):
        started = time.perf_counter()
        lingloom("mail-hook", "--as", "lingyi", "--mailbox", folder / "mail", check=True)
        call.ms["(the mail-hook command)"].append((time.perf_counter() - started) * 1000)
    return call


async def measure_all(root: Path, url: str) -> list[Timed]:
    (root / "teams.toml").write_text(team_file(url))
    async with Loom() as loom:
        await loom.catalog.apply(root / "teams.toml")
    threads = {size: prepare(root / str(size), size) for size in SIZES}
    settle()
    return [await measure(root / str(size), thread) for size, thread in threads.items()]


def main() -> None:
    kept = {name: value for name, value in os.environ.items() if not name.startswith("LING")}
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, kept | {"LINGLOOM_HOME": f"{folder}/home"}, clear=True),
        OpenAIService() as service,
    ):
        runs = asyncio.run(measure_all(Path(folder), service.url))
    medians = {name: [statistics.median(run.ms[name]) for run in runs] for name in runs[0].ms}
    rows = [
        (name, *ms, runs[-1].ms[name][0], ms[-1] / ms[-2], runs[-1].bytes[name])
        for name, ms in medians.items()
    ]
    header = ["tool", *(f"ms at {size:,}" for size in SIZES), "first call, ms", "last growth", "bytes"]
    report.table("Tools, by the number of messages and of tasks", header, rows)
    # Linear work grows 10 times and quadratic work 100 times. The margin is for noise.
    report.target("worst growth at ten times the size", max(row[-2] for row in rows), at_most=20)
    report.target("largest result, in bytes", max(row[-1] for row in rows), at_most=MAX_RESULT_BYTES)
