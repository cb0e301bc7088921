"""Each MCP tool through the official client, at 100, 10,000 and 100,000 messages and tasks."""

import asyncio
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import lll
from benchmarks import report
from benchmarks.bench_mail import settle
from benchmarks.bench_mail_scale import SIZES, fill_varied
from benchmarks.commands import lingloom_ms_and_mb, own_variables, report_sizes, warm_up
from lingloom import Loom
from lingloom.mcp.results import encode
from tests.support.mcp_client import MAX_RESULT_BYTES, Agent, connected
from tests.support.openai_service import OpenAIService
from tests.support.processes import children
from tests.support.teams import team_file

ROUNDS = 3


class Timed:
    """An agent that keeps each call's milliseconds, the server's peak memory and the largest result."""

    def __init__(self, agent: Agent, ids: dict[str, str]) -> None:
        (server,) = children("lingloom")
        self.agent, self.ids, self.server = agent, ids, Path("/proc", str(server.pid))
        self.ms: dict[str, list[float]] = defaultdict(list)
        self.mb: dict[str, float] = defaultdict(float)
        self.bytes = 0

    async def __call__(self, tool: str, /, **arguments: object) -> Any:
        (self.server / "clear_refs").write_text("5")  # forgets the peak so far
        started = time.perf_counter()
        reply = await self.agent(tool, **arguments)
        self.note(tool, started)
        self.bytes = max(self.bytes, len(encode(reply)))
        return reply

    def note(self, name: str, started: float) -> None:
        self.ms[name].append((time.perf_counter() - started) * 1000)
        peak = (self.server / "status").read_text().split("VmHWM:")[1].split()[0]
        self.mb[name] = max(self.mb[name], int(peak) / 1024)

    async def ping(self) -> None:
        started = time.perf_counter()
        await self.agent.session.send_ping()
        self.note("(the protocol's ping)", started)


async def use_mail(call: Timed) -> None:
    me, thread = {"sender": "lingyi"}, {"thread_id": call.ids["thread"]}
    await call("join", name="ada")
    await call("members")
    await call("list")
    await call("search", text="的")
    await call("stats")
    await call("read", **thread, offset=-50)
    unread = await call("inbox", member="lingyi")
    await call("ack", member="lingyi", message_ids=[unread["messages"][0]["message_id"]])
    await call("verify")
    await call("annotate")
    await call("send", **me, recipients=["ada"], topic="发布", body="周一发布可以吗？", sign=True)
    await call("reply", **me, **thread, body="可以")
    await call("vote", **me, proposal_id=call.ids["proposal"], choice="yes")
    await call("tally", proposal_id=call.ids["proposal"])
    await call("decide", **me, **thread)
    await call("propose", **me, **thread, body="周二发布")


async def use_work(call: Timed) -> None:
    where = {"workdir": "work"}

    async def claim() -> dict[str, str]:
        return where | {"claim_id": (await call("task_claim", **where, owner="ada"))["claim_id"]}

    await call("workdirs")
    await call("resume", **where)
    await call("report", **where)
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


async def measure(folder: Path, size: int, model_url: str) -> Timed:
    ids = fill_varied(folder / "mail", size)
    workdir = lll.create_workdir(folder / "work", objective="Count the books")
    lll.add_tasks(workdir, [{"title": f"书架 {number}", "goal": "Count it"} for number in range(size)])
    (folder / "teams.toml").write_text(team_file(model_url))
    async with Loom() as loom:
        await loom.catalog.apply(folder / "teams.toml")
    settle()
    started = time.perf_counter()
    async with connected("--work-root", folder) as agent:
        tools, call = await agent.tools(), Timed(agent, ids)
        call.note("(starting the server)", started)
        for _ in range(ROUNDS):
            for use in (Timed.ping, use_mail, use_work, use_teams):
                await use(call)
    if untimed := tools.keys() - call.ms.keys():
        raise RuntimeError(f"Not timed: {', '.join(untimed)}")
    for _ in range(ROUNDS):
        ms, call.mb["(mail-hook)"] = lingloom_ms_and_mb(folder.parent, "mail-hook --as lingyi")
        call.ms["(mail-hook)"].append(ms)
    return call


def main() -> None:
    if sys.platform != "linux":
        report.console.print("Skipped: peak memory is read from /proc.")
        return
    runs = []
    with tempfile.TemporaryDirectory() as work, OpenAIService(record=False) as service:
        warm_up(Path(work))
        for size in SIZES:
            with own_variables(folder := Path(work, str(size))):
                runs.append(asyncio.run(measure(folder, size, service.url)))
    found = [{name: (statistics.median(ms), run.mb[name]) for name, ms in run.ms.items()} for run in runs]
    report_sizes("Tools (median), by the number of messages and of tasks. MB are the server's", SIZES, *found)
    firsts = [(name, ms[0]) for name, ms in runs[-1].ms.items() if ms[0] > 3 * statistics.median(ms) + 50]
    report.table(f"First calls that fill a cache, at {SIZES[-1]:,}", ["tool", "ms"], firsts)
    report.check("largest result, in bytes", max(run.bytes for run in runs), at_most=MAX_RESULT_BYTES)
