"""The `lingloom` command and the Python API as the database grows tenfold, and turns of unusual shapes."""

import asyncio
import os
import shlex
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from benchmarks import report
from benchmarks.commands import FLOOR_IMPORTS, ms_and_mb, python
from benchmarks.peers import publish_team
from benchmarks.workload import InstantProvider, model_server
from lingloom import Loom
from lingloom.providers.base import Call
from lingloom.providers.provider import Provider
from lingloom.providers.reply import ReplyWriter
from lingloom.specs import AgentSpec, ConnectionSpec, Node, TeamSpec
from lingloom.store.conversations import ConversationFilter

COMMAND = "import sys; from lingloom.cli import main; sys.exit(main())"
QUESTION = "请比较这两种备份方案，并说明理由。"
SIZES = (10_000, 100_000)


class Echo(Provider):
    """Replies with its model's name, as many times as the agent's description says."""

    async def complete(self, call: Call, reply: ReplyWriter) -> None:
        for _ in range(int(call.agent.description or 1)):
            reply.write(call.agent.model)


async def publish(
    loom: Loom, name: str, template: str, roles: list[tuple[str, str]], **fields: object
) -> None:
    nodes = tuple(Node(id=f"n{index}", role=role, agent=agent) for index, (role, agent) in enumerate(roles))
    await loom.catalog.create_team(name, TeamSpec(template=template, nodes=nodes, **fields))
    await loom.catalog.publish(name)


async def median_ms(call: Callable[[], Awaitable[object]], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        await call()
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


async def fill_and_time_calls(home: Path, size: int, model_url: str) -> dict[str, float]:
    """`size` conversations of one turn, and one of a tenth as many turns."""
    async with Loom(home, providers={"openai": InstantProvider()}) as loom:
        await publish_team(loom, model_url)
        await publish(loom, "solo", "topic_auction", [("agent", "writer")])

        async def ask_each(numbers: range) -> None:
            for number in numbers:
                await loom.ask("solo", f"{QUESTION} {number}", conversation=f"c{number}")

        await asyncio.gather(*(ask_each(range(lane, size, 200)) for lane in range(200)))
        for _ in range(size // 10):
            await loom.ask("solo", QUESTION, conversation="long")
        calls = {
            "ask, new conversation": lambda: loom.ask("bench", QUESTION),
            "ask, long conversation": lambda: loom.ask("solo", QUESTION, conversation="long"),
            "show, last 20": lambda: loom.show("long", last=20),
            "show, all": lambda: loom.show("long"),
            "prompts": lambda: loom.prompts("long", size // 10),
            "conversations": loom.conversations,
            "conversations, search": lambda: loom.conversations(ConversationFilter(search="4321")),
            "resume": loom.resume,
            "stop": lambda: loom.stop("long"),
            "catalog.teams": loom.catalog.teams,
        }
        return {name: await median_ms(call) for name, call in calls.items()}


def time_commands(work: Path, home: Path) -> dict[str, tuple[float, float]]:
    os.environ["LINGLOOM_HOME"] = str(home)
    (home / "team.toml").write_text('[agents.extra]\nconnection = "main"\nmodel = "writer"\n')
    (home / "roster.csv").write_text("name,display name,group\nli,李雷,一班\nhan,韩梅梅,一班\n", "utf-8")
    lines = (
        *("teams", "export", "apply HOME/team.toml", "ask bench Hi", "ask solo Hi --conversation long"),
        *("show long --last 20", "show long", "show long --json", "stop long", "resume", "usage", "migrate"),
        *("user import HOME/roster.csv", "user list", "key create li", "key list", "rotate-key"),
        *("backup HOME/backup --force", "restore HOME/backup --force", "prune --older-than 1d"),
    )
    return {
        line: ms_and_mb(work, COMMAND, *(word.replace("HOME", str(home)) for word in shlex.split(line)))
        for line in lines
    }


async def time_shapes(home: Path, scale: int) -> dict[str, float]:
    """Each shape has `scale` tenths of its largest size."""
    async with Loom(home, providers={"local": Echo()}) as loom:
        await loom.catalog.save_connection("echo", ConnectionSpec(kind="local"))
        for name, says, times in (
            ("short", "好的，这是回答。", 50),
            ("long", "很长的回答", 20_000 * scale),
            ("router", '{"next_agent": "n1", "response": ""}', 1),
        ):
            await loom.catalog.save_agent(
                name, AgentSpec(connection="echo", model=says, description=str(times))
            )
        reviewers = [("reviewer", "short")] * (3 * scale - 1)
        await publish(loom, "wide", "parallel_review", [("source", "short"), *reviewers, ("judge", "short")])
        await publish(
            loom,
            "deep",
            "supervisor",
            [("supervisor", "router"), ("specialist", "short")],
            max_rounds=4 * scale,
        )
        await publish(loom, "long", "topic_auction", [("agent", "long")], max_tokens=10**7)
        await publish(loom, "solo", "topic_auction", [("agent", "short")], max_tokens=10**7)

        async def stream(team: str, text: str) -> None:
            async for _ in loom.stream(team, text):
                pass

        shapes = {
            "29 reviewers": lambda: stream("wide", QUESTION),
            "40 rounds": lambda: stream("deep", QUESTION),
            "a reply of 1,000,000 Chinese characters in 200,000 pieces": lambda: stream("long", QUESTION),
            "a message of 1,000,000 Chinese characters": lambda: stream("solo", "问" * 100_000 * scale),
        }
        return {name: await median_ms(shape, 3) for name, shape in shapes.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, model_server() as model_url:
        work = Path(folder)
        starts = {
            "floor": lambda: python(work, FLOOR_IMPORTS),
            "help": lambda: python(work, COMMAND, "--help"),
        }
        report.interleaved_ms(starts, 1)  # compiles the bytecode
        times = report.interleaved_ms(starts, 21)
        report.target("lingloom --help ÷ bare imports", times["help"] / times["floor"], at_most=3)

        shapes = [asyncio.run(time_shapes(work / f"shapes{scale}", scale)) for scale in (1, 10)]
        report.growth("One streamed turn, model in process", ["turn", "ms at a tenth", "ms"], *shapes)

        calls = [asyncio.run(fill_and_time_calls(work / str(size), size, model_url)) for size in (10, *SIZES)]
        title = "at 10,000 and 100,000 conversations, one of them with a tenth as many turns"
        report.growth(f"Python calls {title}", ["call", "ms", "ms"], *calls[1:])
        commands = [time_commands(work, work / str(size)) for size in (10, *SIZES)]
        report.growth(f"Whole commands {title}", ["command", "ms", "MB", "ms", "MB"], *commands[1:])
        del os.environ["LINGLOOM_HOME"]
