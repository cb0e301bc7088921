"""Commands for conversations."""

from __future__ import annotations

import shlex
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import TYPE_CHECKING, Unpack

import click

from lingbase.errors import Refusal
from lingbase.files import read_json
from lingbase.replies import print_json, print_text
from lingloom.cli.common import print_json_list, reply, text_or_stdin, wants_json, with_loom

if TYPE_CHECKING:
    from lingloom.engine.turns.asking import Asking
    from lingloom.loom import Loom
    from lingloom.records import Turn

TURNS_A_PAGE = 100


def _read_schema(_: click.Context, __: click.Parameter, path: str | None) -> object:
    if not isinstance(schema := read_json(path) if path else {}, dict):
        raise Refusal("invalid_schema", f"{path} must hold a JSON schema, which is an object.")
    return schema if path else None


@click.command()
@click.argument("team")
@click.argument("text", callback=text_or_stdin)
@click.option("--conversation", metavar="ID", help="Continue this conversation. A new ID starts one.")
@click.option("--answer", type=int, metavar="TURN", help="Answer this waiting turn, or be refused.")
@click.option("--message-id", metavar="KEY", help="A repeat with the same KEY joins the first one's turn.")
@click.option("--attach", "attachments", multiple=True, metavar="FILE", help="Send an image or a document.")
@click.option("--apply", "team_file", metavar="FILE", help="Apply this team file first.")
@click.option(
    "--schema", "output", metavar="FILE", callback=_read_schema, help="Answer in JSON that fits it."
)
@click.option("--source", default="cli", hidden=True)
@with_loom
async def ask(loom: Loom, team: str, text: str, team_file: str | None, **how: Unpack[Asking]) -> None:
    """Put a message to a team and print the answer.

    The answer goes to standard output, and progress to standard error. TEXT of - reads standard input.
    Ctrl-C stops the turn.

    \b
    Example: lingloom ask review "Why is the sky blue?" --conversation sky
    """
    from lingloom.catalog.starters import TRIAL_NOTICE
    from lingloom.cli.display import TurnDisplay
    from lingloom.steps import shown_passages

    if how["conversation"] is None and (how["answer"] is not None or how["message_id"] is not None):
        raise click.UsageError("--answer and --message-id need --conversation.")
    if team_file is not None:
        await loom.apply(team_file)
    if wants_json():
        print_json((await loom.ask(team, text, **how)).to_json())
        return
    with TurnDisplay() as display:
        async with aclosing(loom.stream(team, text, **how)) as events:
            async for event in events:
                turn = event.turn
                is_uncited = event.kind == "end" and turn and turn.text and not turn.citations
                if is_uncited and turn and shown_passages(turn.steps):
                    display.note_uncited(await loom.passages(turn.conversation, turn.turn))
                display.show(event)
                if event.kind == "accepted" and turn and await loom.is_on_trial_model(turn.conversation):
                    display.note(TRIAL_NOTICE)


@click.command()
@click.argument("conversation", metavar="[ID]", required=False)
@with_loom
async def resume(loom: Loom, conversation: str | None) -> None:
    """Finish interrupted turns.

    With ID, only that conversation's; a last turn that failed or was stopped is tried again.
    No recorded reply is asked for twice.
    """
    turns = await loom.resume(conversation)
    if failed := [(turn, turn.error) for turn in turns if turn.error]:
        if not wants_json() and (others := [turn for turn in turns if not turn.error]):
            print_text(_transcripts(others))
        causes = "\n".join(
            f"Turn {t.turn} of {t.conversation} failed: {error.message}" for t, error in failed
        )
        raise Refusal(failed[0][1].code, causes, turns=[turn.to_json() for turn in turns])
    _reply_with(turns, "Nothing to resume.")


@click.command()
@click.argument("conversation", metavar="ID")
@with_loom
async def stop(loom: Loom, conversation: str) -> None:
    """Stop a conversation's turns, wherever they run."""
    _reply_with(await loom.stop(conversation), "Nothing to stop.")


@click.command()
@click.argument("conversation", metavar="ID")
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the latest N turns.")
@click.option("--steps", is_flag=True, help="Print every step too.")
@with_loom
async def show(loom: Loom, conversation: str, last: int | None, steps: bool) -> int | None:
    """Print a conversation."""
    pages = _pages(loom, conversation, (await loom.conversation(conversation)).turns, last)
    if wants_json():
        return await print_json_list("turns", ([turn.to_json() for turn in page] async for page in pages))
    gap = ""
    async for page in pages:
        print_text(gap + _transcripts(page, with_steps=steps))
        gap = "\n"
    return None


@click.command()
@click.argument("conversation", metavar="ID")
@click.option("--turn", type=click.IntRange(min=1), metavar="N", help="Keep only the turns up to this one.")
@click.option("--latest", is_flag=True, help="Go on with the team's published revision.")
@with_loom
async def fork(loom: Loom, conversation: str, turn: int | None, latest: bool) -> None:
    """Copy a conversation, to go on with it another way.

    The original stays as it is. No model is called, and no tool acts.

    \b
    Example: lingloom fork sky --turn 2 --latest
    """
    made = await loom.fork(conversation, turn=turn, latest=latest)
    facts = {"team": made.team, "revision": made.revision, "turns": made.turns}
    reply(
        {"conversation": made.id, "forked_from": made.forked_from, **facts},
        f"Forked {conversation} after turn {made.turns}, on revision {made.revision} of {made.team}. "
        f"To continue: --conversation {shlex.quote(made.id)}",
    )


async def _pages(loom: Loom, conversation: str, newest: int, last: int | None) -> AsyncIterator[list[Turn]]:
    """A few turns at a time, so that memory does not grow with the conversation."""
    for first in range(max(0, newest - last) + 1 if last else 1, newest + 1, TURNS_A_PAGE):
        end = min(first + TURNS_A_PAGE, newest + 1)
        yield await loom.show(conversation, last=end - first, before=end)


def _reply_with(turns: list[Turn], if_none: str) -> None:
    reply({"turns": [turn.to_json() for turn in turns]}, _transcripts(turns) or if_none)


def _transcripts(turns: list[Turn], *, with_steps: bool = False) -> str:
    from lingloom.cli.display import transcript

    return "\n\n".join(transcript(turn, with_steps=with_steps) for turn in turns)
