"""Running a command as one turn, which the same command resumes after a kill."""

import asyncio
import hashlib
import json
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from itertools import count
from typing import Any, NamedTuple, Protocol

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingbase.phrases import Phrase, joined
from lingloom.catalog.catalog import Catalog
from lingloom.engine.live import LiveTurn
from lingloom.errors import NotFound, TurnFailed
from lingloom.records import Conversation, Event, Status, Turn
from lingloom.specs import Blueprint
from lingloom.steps import Step
from lingloom.store.database import Database
from lingloom.store.schema.base import facts
from lingloom.store.sql import advisory_lock, find, save

SOURCE = "roundtable"
_SETTINGS = Phrase(
    "The service comes from OPENAI_API_KEY, OPENAI_BASE_URL, DASHSCOPE_API_KEY and LINGLOOM_MODEL."
)


class Host(Protocol):
    """The part of `Loom` that this package uses. It is in a higher layer, so it cannot be imported."""

    database: Database
    catalog: Catalog

    @property
    def stream(self) -> Callable[..., AsyncGenerator[Event, None]]: ...
    async def restart(self, conversation: str) -> list[LiveTurn]: ...
    async def stop(self, conversation: str) -> list[Turn]: ...
    async def conversation(self, conversation: str) -> Conversation: ...
    async def turn(self, conversation: str, turn: int) -> Turn: ...


class Job(NamedTuple):
    name: str
    """The same name is the same job."""
    blueprint: Blueprint
    text: str
    options: Callable[[str], Mapping[str, Any]]
    """Makes the program's options, given the conversation's id."""
    is_obsolete: Callable[[Turn], bool]
    """Whether an earlier turn is of no use, as when what it wrote has been deleted. It may block."""


def name_for(template: str, *identity: object) -> str:
    return f"{template}-{hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]}"


def reserve(db: Connection, command: str) -> str:
    """The name of the job that this command began and has not reported, or else a new one.

    The turn's status cannot tell: a server may have finished the turn of a command that was killed.
    """
    advisory_lock(db, "jobs")
    if pending := find(db, facts, name=command):
        return str(pending.value)
    name = name_for(command.partition("-")[0], secrets.token_hex())
    save(db, facts, {"name": command}, value=name)
    return name


def release(db: Connection, command: str, name: str) -> None:
    db.execute(facts.delete().filter_by(name=command, value=name))


async def run_job(host: Host, job: Job, on_step: Callable[[Step], Awaitable[None]] | None = None) -> Turn:
    """Start the job or join it, and return its turn once it is done. Cancelling this stops the turn."""
    team = job.blueprint.team.template
    revision_id = await host.catalog.pin(team, job.blueprint)
    conversation = await _conversation_for(host, job, revision_id)
    how = {"source": SOURCE, "revision_id": revision_id, "options": job.options(conversation)}
    stream = host.stream(team, job.text, conversation=conversation, message_id=SOURCE, **how)
    with suppress(TurnFailed):
        async with aclosing(stream) as events:
            async for event in events:
                if event.turn:
                    turn = event.turn
                elif event.step and on_step:
                    await on_step(event.step)
    if turn.status is not Status.DONE:
        raise _unfinished(turn)
    return turn


async def _conversation_for(host: Host, job: Job, revision_id: int) -> str:
    """Return the conversation to use, with its turn queued again if that broke off.

    A turn keeps its models and its replies, so if those are out of date, a new conversation is started.
    """
    latest = None
    for number in count(1):
        unused = job.name if number == 1 else f"{job.name}-{number}"
        try:
            latest = await host.conversation(unused)
        except NotFound:
            break
    if latest is None:
        return unused
    turn = await host.turn(latest.id, 1)
    has_broken_off = turn.status in (Status.FAILED, Status.STOPPED)
    if (has_broken_off and latest.revision_id != revision_id) or await asyncio.to_thread(
        job.is_obsolete, turn
    ):
        await host.stop(latest.id)
        return unused
    if has_broken_off:
        await host.restart(latest.id)
    return latest.id


def thread_of(turn: Turn) -> str | None:
    """The thread that a turn has posted in."""
    return next((step.data["thread_id"] for step in turn.steps if "thread_id" in step.data), None)


def _unfinished(turn: Turn) -> Refusal:
    code, cause = turn.error or ("stopped", Phrase("It was stopped."))
    advice = Phrase("Run the same command again to go on.")
    if turn.status is Status.WAITING:
        code, cause = "waiting", Phrase("A workflow asks: {}", turn.text)
        advice = Phrase("Answer with: lingloom ask {} ANSWER --conversation {}", turn.team, turn.conversation)
    elif code in ("thread_closed", "no_plan"):  # there is nothing to go on with
        advice = Phrase("")
    elif "'starter-" in cause:
        advice = joined(" ", [_SETTINGS, advice])
    return Refusal(
        code,
        joined(" ", filter(None, [cause, advice])),
        conversation=turn.conversation,
        thread_id=thread_of(turn),
    )
