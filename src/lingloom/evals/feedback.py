"""A user's thumb, with an optional comment, on an answer of their own."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from sqlalchemy import Connection, select

from lingbase.errors import Refusal
from lingloom.engine.turns.admission import require_access
from lingloom.engine.turns.commands import one_turn, visible
from lingloom.errors import Conflict
from lingloom.records import OPERATOR, Caller, Flat
from lingloom.store import conversations
from lingloom.store.database import Database
from lingloom.store.schema.evals import feedback
from lingloom.store.schema.log import turns
from lingloom.store.sql import find, save
from lingloom.text import storable
from lingloom.times import now_ms, to_datetime

MAX_COMMENT_CHARS = 5000

Thumb = Literal["up", "down"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Rating(Flat):
    thumb: Thumb
    comment: str
    updated_at: datetime


class Feedback:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def give(
        self,
        conversation: str,
        turn: int,
        thumb: Thumb,
        comment: str | None = None,
        *,
        caller: Caller = OPERATOR,
    ) -> Rating:
        """Give or change the thumb on a turn that has ended. A comment of None is kept, and "" removes it."""
        if thumb not in get_args(Thumb):
            raise Refusal("invalid_value", "A thumb is 'up' or 'down', not {!r}.", str(thumb)[:100])
        if comment and len(comment) > MAX_COMMENT_CHARS:
            raise Refusal("too_long", "The comment is over the limit of {:,} characters.", MAX_COMMENT_CHARS)
        return await self._database.write(_give, conversation, turn, thumb, comment, caller)

    async def withdraw(self, conversation: str, turn: int, *, caller: Caller = OPERATOR) -> None:
        """Remove the thumb and its comment, if there is one."""
        await self._database.write(_withdraw, conversation, turn, caller)

    async def of(self, conversation: str, *, caller: Caller = OPERATOR) -> dict[int, Rating]:
        """By the number of the turn."""
        return await self._database.read(_of, conversation, caller)


def _give(
    db: Connection, name: str, number: int, thumb: Thumb, comment: str | None, caller: Caller
) -> Rating:
    conversation = require_access(conversations.lock(db, name), name, caller)
    turn = one_turn(db, name, number, caller)
    if turn.status.is_open:
        raise Conflict("turn_open", "Turn {} has not ended. Rate it once it has.", number)
    if turn.revision != conversation.version:
        message = "Turn {} was answered by revision {}, before this fork was made. Rate it in the original."
        raise Conflict("turn_copied", message, number, turn.revision)
    if comment is None:
        comment = earlier.comment if (earlier := find(db, feedback, turn_id=turn.id)) else ""
    comment, now = storable(comment).strip(), now_ms()
    save(db, feedback, {"turn_id": turn.id}, thumb=thumb, comment=comment, updated_ms=now)
    return Rating(thumb=thumb, comment=comment, updated_at=to_datetime(now))


def _withdraw(db: Connection, name: str, number: int, caller: Caller) -> None:
    db.execute(feedback.delete().filter_by(turn_id=one_turn(db, name, number, caller).id))


def _of(db: Connection, name: str, caller: Caller) -> dict[int, Rating]:
    is_its = turns.c.conversation_id == visible(db, name, caller).id
    return {
        row.number: Rating(thumb=row.thumb, comment=row.comment, updated_at=to_datetime(row.updated_ms))
        for row in db.execute(select(turns.c.number, feedback).join(feedback).where(is_its))
    }
