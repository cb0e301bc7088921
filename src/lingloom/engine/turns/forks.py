"""Going on from an earlier turn in a new conversation. Everything here runs inside one write transaction."""

import itertools
import json
import re
from typing import Any, NamedTuple

from sqlalchemy import Connection

from lingbase.phrases import Phrase
from lingloom.engine.run import earlier_acts
from lingloom.engine.turns.admission import (
    TITLE_CHARS,
    Admitted,
    Request,
    admit_one,
    check_id,
    check_standing,
    checked,
    published_revision,
    require_access,
    title_of,
)
from lingloom.engine.turns.commands import one_turn
from lingloom.errors import Conflict
from lingloom.records import Caller, Conversation, Status, Turn
from lingloom.steps import IntentStep, Step
from lingloom.store import conversations, forks, steps, turns
from lingloom.store.rows import ConversationRow
from lingloom.store.turns import ANSWERED_BY
from lingloom.templates import topic_auction


class Forking(NamedTuple):
    original: str
    name: str
    caller: Caller
    latest: bool


class Resubmitting(NamedTuple):
    how: Forking
    turn: int
    text: str | None
    """None for the turn's own message."""

    @property
    def caller(self) -> Caller:
        return self.how.caller


def fork(db: Connection, how: Forking, last: int | None) -> Conversation:
    """Keep the turns up to `last`, or all."""
    original = _locked_original(db, how)
    if made := _made_before(db, how, original):
        return conversations.describe(made)
    _refuse_if_open(db, original)
    last = original.turn_count if last is None else last
    one_turn(db, original.name, last, how.caller)
    # A last turn that broke off could be resumed in both, and an act that was approved once would run twice.
    statuses = ((number, turns.get(db, original.id, number).status) for number in range(last, 0, -1))
    if not (kept := next((number for number, status in statuses if status == Status.DONE), 0)):
        message = Phrase(
            "Conversation {!r} has no answer up to turn {}, so a fork would be empty.", original.name, last
        )
        raise Conflict("nothing_to_fork", "{} Start a new conversation.", message)
    return conversations.describe(_start(db, how, original, kept, original.title))


def resubmit(db: Connection, again: Resubmitting, owner: str, starter: str) -> Admitted:
    """Keep the turns before this one, and `admit` its message again. If that is refused, no fork is left."""
    how, number, text = again
    original = _locked_original(db, how)
    if _made_before(db, how, original):
        return Admitted(one_turn(db, how.name, number, how.caller))
    _refuse_if_open(db, original)
    turn = one_turn(db, original.name, number, how.caller)
    if has_run_workflow(turn):
        cause = Phrase("Turn {} ran a Coze workflow, which could act a second time.", number)
        raise Conflict("would_repeat_workflow", "{} Send a new message instead.", cause)
    options = json.loads(turns.get(db, original.id, number).options or "{}")
    options.pop(ANSWERED_BY, None)
    uploads = [forks.read_upload(db, file) for file in turn.attachments]
    message = turn.input if text is None else text
    request = checked(
        Request(
            original.team, message, how.name, how.caller, original.source, options=options, uploads=uploads
        )
    )
    has_new_subject = number == 1 and _stem(original.title) == _stem(title_of(turn.input))
    title = title_of(request.text) if has_new_subject else original.title
    return admit_one(db, _start(db, how, original, number - 1, title), request, owner, starter)


def has_run_workflow(turn: Turn) -> bool:
    """Unlike an agent, a workflow cannot be told what it has done before."""
    return any(isinstance(step, IntentStep) and not step.tool for step in turn.steps)


def _locked_original(db: Connection, how: Forking) -> ConversationRow:
    original = require_access(conversations.lock(db, how.original), how.original, how.caller)
    check_standing(original, how.caller)
    if original.source == "roundtable":
        message = "Conversation {!r} belongs to a mail thread. Go on with it by `lingloom continue`."
        raise Conflict("cannot_fork", message, original.name)
    return original


def _made_before(db: Connection, how: Forking, original: ConversationRow) -> ConversationRow | None:
    """A repeated request finds its fork."""
    check_id("conversation", how.name)
    found = conversations.find(db, how.name)
    if found and (found.forked_from, found.user_id) != (original.name, original.user_id):
        raise Conflict(
            "conversation_exists", "There is a conversation {!r} already. Use another id.", how.name
        )
    return found


def _refuse_if_open(db: Connection, original: ConversationRow) -> None:
    if ahead := turns.open_in(db, original):
        message = Phrase(
            "Turn {} has not ended, and a fork would not know what it goes on to do.", ahead[0].number
        )
        raise Conflict("fork_too_early", "{} Let it finish, or stop it.", message)


def _start(db: Connection, how: Forking, original: ConversationRow, kept: int, title: str) -> ConversationRow:
    asking = Request(original.team, "", how.name, how.caller, original.source)
    return forks.start(
        db,
        original,
        how.name,
        kept=kept,
        revision_id=published_revision(db, asking) if how.latest else original.revision_id,
        title=_unused_title(db, original.user_id, title),
        memory=_memory(db, original, kept),
    )


def _memory(db: Connection, original: ConversationRow, kept: int) -> dict[str, Any]:
    """Made anew, since the original's names its Coze conversations, and comes from its latest turn."""

    def steps_of(number: int) -> list[Step]:
        return steps.load(db, turns.get(db, original.id, number).id)

    left_out = map(steps_of, range(kept + 1, original.turn_count + 1))
    acts = earlier_acts.as_memory(left_out, kept, json.loads(original.memory or "{}"))
    return acts | topic_auction.memory_after(steps_of(kept) if kept else [])


def _stem(title: str) -> str:
    """Without its number, and with room for one."""
    return re.sub(r" \(\d+\)$", "", title)[: TITLE_CHARS - 6]


def _unused_title(db: Connection, user_id: int, title: str) -> str:
    """Numbered, so that a list of chats tells a fork from its original."""
    stem = _stem(title)
    taken = forks.titles_like(db, user_id, stem)
    numbered = (f"{stem} ({number})" for number in itertools.count(2))
    return next(each for each in itertools.chain([title], numbered) if each not in taken)
