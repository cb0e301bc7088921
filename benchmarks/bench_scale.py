"""Every `lingloom` command and Python call as the database grows tenfold, and turns of unusual shapes."""

import asyncio
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks import bench_joined, calls, report
from benchmarks.commands import (
    FLOOR_IMPORTS,
    LINGLOOM,
    lingloom_ms_and_mb,
    own_variables,
    python,
    report_sizes,
    start_ms_and_mb,
    warm_up,
)
from benchmarks.installation import QUESTION, SIZES, fill, script
from lingloom import Loom
from lingloom.cli.commands import lingloom
from lingloom.providers.base import Call
from lingloom.providers.provider import Provider
from lingloom.providers.reply import ReplyWriter
from lingloom.specs import AgentSpec, ConnectionSpec, Node, TeamSpec
from tests.support.command import lingloom_json
from tests.support.openai_service import OpenAIService
from tests.support.postgres import SECRETS, Postgres, has_joined, programs

SERVE, WORKER = "serve --port 0", "worker"
COMMANDS = (
    *("teams", "export", "export team0", "apply {home}/same.toml", "apply {home}/changed.toml"),
    *("ask bench 为什么", "ask writer 为什么 --conversation long --json", "stop long", "resume"),
    *("show long --last 20", "show long --steps", "show long --json"),
    *("tools", "ask by_admin where", "ask by_admin 退款", "approvals", "approve {first}", "deny {second}"),
    *("knowledge list", "knowledge list course", "knowledge search course section", "knowledge embed course"),
    *("knowledge add course {home}/notes", "knowledge remove course note1.md", "ask tutor section"),
    *(
        "knowledge add spare {home}/notes",
        "knowledge delete spare",
        "ask tutor 方案 --attach {home}/essay.md",
    ),
    *(
        "ask writer 为什么 --schema {home}/schema.json",
        "fork long",
        "rollback team0 1",
        "default-team writer",
    ),
    *("eval writer {home}/cases.jsonl --fresh", "eval writer --set exam --draft --against live"),
    *("apply {home}/same.toml --dry-run", "user reset-passwords 1班 --yes"),
    *("usage", "usage --by key --csv", "usage --by day --json"),
    *("user import {home}/changed.csv", "user list", "user add li", "user set li --group 一班"),
    *("user disable 1班 --group", "user enable 1班 --group", "user reset-password li"),
    *("key create li", "key list", "key set 1 --daily-tokens 9", "key revoke 1", "rotate-key"),
    *("cap set --each-in 1班 --tokens 9", "cap list", "cap remove --each-in 1班", "time-zone"),
    *("mcp", "migrate", "doctor --offline", "backup {home}/backup", "restore {home}/backup --force"),
    *("prune --older-than 45d --dry-run", "prune --older-than 0d"),
)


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


def command_names(group: click.Group = lingloom, prefix: str = "") -> Iterator[str]:
    context = click.Context(group)
    for name in group.list_commands(context):
        if isinstance(command := group.get_command(context, name), click.Group):
            yield from command_names(command, f"{name} ")
        else:
            yield prefix + name


def check_coverage(lines: list[str], call_names: list[str]) -> None:
    missing = [
        name for name in command_names() if not any(f"{line} ".startswith(f"{name} ") for line in lines)
    ]
    missing += calls.untimed(call_names)
    report.check(f"commands and calls that nothing times {missing}", len(missing), at_most=0)


def measure(work: Path, size: int, model_url: str) -> tuple[dict, dict]:
    """The calls, then the commands, of which the last empties the database."""
    with own_variables(work / str(size)):
        asyncio.run(fill(home := work / str(size) / "home", size, model_url))
        called = asyncio.run(calls.measure(home, size))
        for _ in range(2 if size == SIZES[0] else 1):  # the first start compiles the web stack
            served = start_ms_and_mb(work, SERVE, lambda server: server.stdout.readline())
        first, second, *_ = (each["id"] for each in lingloom_json("approvals")["approvals"])
        timed = {
            line: lingloom_ms_and_mb(work, line, home=home, first=first, second=second) for line in COMMANDS
        }
        return called, {SERVE: served} | timed


def time_worker(work: Path) -> list[str]:
    """Return what was timed."""
    if programs() is None:
        return []
    with Postgres() as server:
        for _ in range(2):  # the first start compiles the driver
            with (
                server.database() as url,
                own_variables(work / "worker", LINGLOOM_DATABASE_URL=url, **SECRETS),
            ):
                found = start_ms_and_mb(work, WORKER, lambda _, url=url: has_joined(url, 1))
    report.table("On a new PostgreSQL database, until it takes turns", ["", "ms", "MB"], [(WORKER, *found)])
    return [WORKER]


async def time_shapes(home: Path, scale: int) -> dict[str, tuple[float, float]]:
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

        shapes = {
            "29 reviewers": ("wide", QUESTION),
            "40 rounds": ("deep", QUESTION),
            "a reply of 1,000,000 Chinese characters in 200,000 pieces": ("long", QUESTION),
            "a message of 1,000,000 Chinese characters": ("solo", "问" * 100_000 * scale),
        }
        return {
            name: await calls.ms_and_mb(lambda _, asked=asked: calls.use_up(loom.stream(*asked)))
            for name, asked in shapes.items()
        }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, OpenAIService(script, record=False) as model:
        warm_up(work := Path(folder))
        starts = {
            "floor": lambda: python(work, FLOOR_IMPORTS),
            "help": lambda: python(work, LINGLOOM, "--help"),
        }
        times = report.interleaved_ms(starts, 21)
        report.figure("lingloom --help ÷ bare imports", times["help"] / times["floor"])

        with own_variables(work):
            shapes = [asyncio.run(time_shapes(work / f"shapes{scale}", scale)) for scale in (1, 10)]
        report.growth("One streamed turn, model in process", ["", "ms at a tenth", "MB", "ms", "MB"], *shapes)

        called, commands = zip(*(measure(work, size, model.url) for size in SIZES), strict=True)
        report_sizes("Python calls by conversations, with the MB that each allocates", SIZES, *called)
        report_sizes("Whole commands by conversations", SIZES, *commands)
        lines = [*commands[0], *time_worker(work), *bench_joined.COMMANDS]
        check_coverage(lines, [*called[0], *bench_joined.CALLS])
