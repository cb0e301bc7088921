"""Commands for roundtables and plans."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from lingbase.phrases import Phrase, locale, translate
from lingbase.replies import printable, warn
from lingloom.cli.common import MAILBOX, Command, reply, stacked, text_or_stdin, wants_json, with_loom

if TYPE_CHECKING:
    from lingloom.discuss.convening import Discussion
    from lingloom.discuss.planning import Plan
    from lingloom.loom import Loom
    from lingmessage.types import Message

_MAILBOX_AND_MODEL = stacked(
    MAILBOX,
    click.option(
        "--connection", metavar="NAME", help="A connection of the catalog. Default: the starter teams'."
    ),
    click.option("--model", metavar="NAME", help="The model, or a Coze bot's id."),
    click.option("--trial", is_flag=True, help="Use the small built-in model, which speaks only English."),
    click.option("--max-tokens", type=int, metavar="N", help="The budget of tokens. Default: 1,000,000."),
    click.option(
        "--max-seconds", type=float, metavar="N", help="The budget of running time. Default: 3,600."
    ),
)


def _roundtable_options(who: str, rounds: int, speakers: int) -> Callable[[Command], Command]:
    return stacked(
        click.option("--participants", metavar="A,B", help=f"Built-in members or agents. Default: {who}."),
        click.option("--chair", metavar="NAME", help="Who picks the speakers and proposes. Default: lingyi."),
        click.option("--rounds", default=rounds, metavar="N", show_default=True, help="The most rounds."),
        click.option(
            "--speakers", default=speakers, metavar="N", show_default=True, help="The most speakers a round."
        ),
        click.option("--key", help="A repeat with the same key returns the first result."),
        _MAILBOX_AND_MODEL,
    )


@click.command()
@click.argument("topic")
@click.option(
    "--body",
    default="",
    callback=text_or_stdin,
    help="The opening message; - reads standard input. Default: a model's.",
)
@click.option(
    "--initiator", default="lingflow", metavar="NAME", show_default=True, help="Who opens the thread."
)
@click.option(
    "--channel", default="ecosystem", metavar="NAME", show_default=True, help="The thread's channel."
)
@_roundtable_options("all ten", rounds=2, speakers=3)
@with_loom
async def discuss(loom: Loom, topic: str, **how: Any) -> None:
    """Hold a roundtable in a new mail thread.

    Members speak, a chair proposes, and they vote. After a kill, the same command goes on where it was.

    \b
    Example: lingloom discuss "Should we back up hourly?" --participants lingxi,zhibridge,lingyi
    """
    _report(await loom.discuss(topic, **how, on_message=_message_printer()), how)


@click.command("continue")
@click.argument("thread")
@_roundtable_options("the thread's", rounds=1, speakers=2)
@with_loom
async def continue_(loom: Loom, thread: str, **how: Any) -> None:
    """Hold a further roundtable in a mail thread."""
    _report(await loom.continue_discussion(thread, **how, on_message=_message_printer()), how)


@click.command()
@click.argument("thread")
@click.option("--workdir", metavar="PATH", help="Default: a folder in $LINGLOOM_WORK_ROOT, else ~/lll-work.")
@click.option(
    "--repo", metavar="PATH", help="A git repository. Checked work is merged into one branch there."
)
@click.option(
    "--agent",
    metavar="NAME",
    help="With --repo: claude, codex, gemini or your own command. Without: as --planner.",
)
@click.option("--verify", metavar="COMMAND", help="The repository's check, which guards every merge.")
@click.option("--setup", metavar="COMMAND", help="Gives each worktree what git ignores.")
@click.option("--team", "teams", multiple=True, metavar="NAME", help="A team that may get tasks. Repeatable.")
@click.option("--max-tasks", type=int, metavar="N", help="Default: 12.")
@click.option("--commands/--no-commands", default=True, help="Whether commands and checks may be proposed.")
@click.option("--planner", metavar="NAME", help="An agent of the catalog, to do the planning.")
@_MAILBOX_AND_MODEL
@with_loom
async def plan(loom: Loom, thread: str, **how: Any) -> None:
    """Turn a decided thread into a workdir of tasks.

    Nothing that the model proposes runs before 'lll task approve'. A repeat returns the same workdir.

    \b
    Example: lingloom plan THREAD --repo . --agent claude --verify 'pytest -q'
    """
    made = await loom.plan(thread, **how)
    reply(made.to_json(), _plan_text(made))
    if made.passed_over_id:
        warn(
            f"This plan follows a member's decision, not a roundtable's later one ({made.passed_over_id}). "
            f"To adopt that, run 'lingmessage decide {thread} --sender NAME' and plan again."
        )


def _note(text: str) -> None:
    click.secho(printable(text), err=True, dim=True)


def _message_printer() -> Callable[[Message], None] | None:
    """Prints the thread on standard error as it grows. The outcome is left for standard output."""
    threads: set[str] = set()

    def show(message: Message) -> None:
        if message.thread_id not in threads:
            threads.add(message.thread_id)
            _note(translate(Phrase("Thread {}", message.thread_id), locale()) + "\n")
        if message.message_type not in ("decision", "summary"):
            _note(
                f"{message.sender} ({message.message_type}): " + "\n  ".join(message.body.splitlines()) + "\n"
            )

    return None if wants_json() else show


def _report(held: Discussion, how: dict[str, Any]) -> None:
    lines = [
        held.text,
        "",
        f"thread={held.thread_id} rounds={held.rounds} statements={held.messages_generated} "
        f"speakers={','.join(held.speakers)} tokens={held.usage.total}",
    ]
    reply(held.to_json(), "\n".join(lines))
    if not wants_json():
        words = ["lingloom", "plan" if held.consensus_reached else "continue", held.thread_id]
        words += (f"--{name}={how[name]}" for name in ("mailbox", "connection", "model") if how[name])
        _note(translate(Phrase("Next: {}", shlex.join(words + ["--trial"] * how["trial"])), locale()))


def _plan_text(made: Plan) -> str:
    lines = [made.workdir]
    for task in made.tasks:
        after = f" (after {', '.join(task['depends_on'])})" if task["depends_on"] else ""
        lines.append(f"{task['id']} {task['title']}{after}")
        if (task["proposed"] or {}).get("executor") == "agent":
            lines.append(f"  goal: {task['goal']!r}")
        lines += (f"  proposed {name}: {value!r}" for name, value in (task["proposed"] or {}).items())
        runs = task | (task["proposed"] or {})
        if task["status"] == "pending" and not (runs["command"] or runs["team"] or runs["agent"]):
            lines.append("  for a person or an agent to take with 'lll task claim'")
    if any(task["proposed"] for task in made.tasks):
        lines.append(f"Read what is proposed, then: lll task approve {shlex.quote(made.workdir)} --all")
    return "\n".join(lines)
