"""Turns: their order, their owners and their endings."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import ARRAY, BigInteger, Column, Connection, Select, any_, bindparam, func, null, select

from lingbase.phrases import pack, unpack
from lingloom.marks import find_marks
from lingloom.messages import Exchange
from lingloom.records import API_SOURCE, Citation, Extra, Passage, Problem, Status, Turn
from lingloom.steps import Step, is_typed, shown_passages
from lingloom.store import attachments, passages
from lingloom.store import steps as step_store
from lingloom.store.rows import ConversationRow, OpenTurn, Place, TurnRow, TurnState
from lingloom.store.schema.accounts import users
from lingloom.store.schema.catalog import revisions
from lingloom.store.schema.log import IS_OPEN, conversations, receipts, steps, turns
from lingloom.store.sql import Prepared, Query, batch_answers, binds
from lingloom.store.steps import HAS_CLIENT_CALL, HOLDS_FENCE, Fence
from lingloom.times import now_ms, to_datetime

NO_ANSWER = "[Stopped before an answer.]"
ANSWERED_BY = "answered_by_revision"
"""In the options of a turn that was copied to a fork on another revision."""
EXTRA_COLUMNS = tuple(f"extra_{name}" for name in Extra._fields)
_HISTORY_PAGE = 128
_MOST_ASKING = 200


class Ending(NamedTuple):
    status: Status
    answer_position: int | None = None
    text: str | None = None
    limit: str | None = None
    error: Problem | None = None

    def columns(self) -> dict[str, Any]:
        code, message = self.error or (None, None)
        return {
            "status": self.status.value,
            "answer_position": self.answer_position,
            "text": self.text,
            "limit_name": self.limit,
            "error_code": code,
            "error_message": message and pack(message),
        }


_IN_CONVERSATION = turns.c.conversation_id == bindparam("conversation_id")
_IS_TURN = turns.c.id == bindparam("turn_id")
_ROW = turns.c[TurnRow._fields]
_insert = (
    turns.insert()
    .values(binds(turns, "conversation_id", "number", "status", "owner", "key_id", "created_ms"))
    .values(**binds(turns, "reserved_tokens", "options", "parts", "input"), epoch=1, booked=0)
    .returning(*_ROW)
)
_count = (
    conversations.update()
    .where(conversations.c.id == bindparam("in_conversation"))
    .values(turn_count=bindparam("count"), updated_ms=bindparam("now"))
)
_INSERT, _COUNT = Query(TurnRow, _insert), Prepared(_count)
_INSERT_AND_COUNT = Query(TurnRow, _insert.add_cte(_count.cte("counted")))
_select_open = (
    select(*turns.c["id", "number", "status", "owner", "created_ms"], conversations.c.name)
    .join(conversations)
    .where(IS_OPEN)
    .order_by(turns.c.conversation_id, turns.c.number)
)
_ALL_OPEN = Query(OpenTurn, _select_open)
_OPEN = Query(OpenTurn, _select_open.where(_IN_CONVERSATION))
_SELECT = select(*_ROW).where(_IN_CONVERSATION, turns.c.number == bindparam("number"))
_FIND = Query(TurnRow, _SELECT)
_LOCK = Query(TurnRow, _SELECT.with_for_update(key_share=True))
_RANGE = Query(
    TurnRow,
    select(*_ROW)
    .where(_IN_CONVERSATION, turns.c.number.between(bindparam("first"), bindparam("last")))
    .order_by(turns.c.number),
)
_PLACE = Query(Place, select(conversations.c.name, turns.c.number).join(turns).where(_IS_TURN))
_REOPEN = Prepared(
    turns.update()
    .where(_IS_TURN)
    .values(**binds(turns, "status", "owner"), epoch=turns.c.epoch + 1)
    .values(
        dict.fromkeys(("answer_position", "text", "exchange_tokens", "error_code", "error_message"), null())
    )
)
_TAKE = Query(
    TurnRow,
    turns.update()
    .where(
        turns.c.id == any_(bindparam("turn_ids", type_=ARRAY(BigInteger))),
        turns.c.owner == bindparam("holder"),
    )
    .values(**binds(turns, "owner"), status=Status.RUNNING.value, epoch=turns.c.epoch + 1)
    .returning(*_ROW),
)
_END = Query(
    Extra,
    turns.update()
    .where(*HOLDS_FENCE)
    .values(
        binds(turns, "status", "ended_ms", "booked", "answer_position", "text", "exchange_tokens", "acts")
    )
    .values(
        **binds(turns, "limit_name", "error_code", "error_message"), owner=null(), epoch=turns.c.epoch + 1
    )
    .values(**binds(turns, "failures"), held_ms=null(), unsent=null())
    .returning(*turns.c[EXTRA_COLUMNS]),
)
_IS_HISTORY = (_IN_CONVERSATION, turns.c.number < bindparam("before"), turns.c.exchange_tokens.is_not(None))
_newest_first = turns.c.number.desc()
_history = (
    select(
        turns.c.number,
        turns.c.input + func.coalesce(turns.c.acts, ""),
        func.coalesce(steps.c.text, turns.c.text, NO_ANSWER).label("answer"),
        turns.c.exchange_tokens,
        turns.c.acts.is_not(None),
    )
    .outerjoin(steps, (steps.c.turn_id == turns.c.id) & (steps.c.position == turns.c.answer_position))
    .where(*_IS_HISTORY)
    .order_by(_newest_first)
    .limit(_HISTORY_PAGE)
)
_later = func.sum(turns.c.exchange_tokens).over(order_by=_newest_first) - turns.c.exchange_tokens
_sums = select(turns.c.number, _later.label("later")).where(*_IS_HISTORY).order_by(_newest_first)
_page = _sums.limit(_HISTORY_PAGE).subquery()
_oldest_wanted = select(func.min(_page.c.number)).where(_page.c.later <= bindparam("budget"))
# SQLite reads a row only when it is taken. PostgreSQL sends them all, so it must know where to stop.
_HISTORY = {
    "sqlite": Prepared(_history),
    "postgresql": Prepared(_history.where(turns.c.number >= _oldest_wanted.scalar_subquery())),
}
_open, _head = turns.alias("open_turns"), turns.alias("head")
_HEAD_ID = (
    select(_open.c.id)
    .where(_open.c.conversation_id == turns.c.conversation_id, IS_OPEN)
    .order_by(_open.c.number)
    .limit(1)
    .correlate(turns)
)
_STATES = (
    select(
        *turns.c["id", "status", "owner", "epoch"],
        select(func.count()).where(steps.c.turn_id == turns.c.id).scalar_subquery().label("step_count"),
        *(_head.c[name].label(f"head_{name}") for name in ("status", "owner", "created_ms")),
    )
    .select_from(turns.outerjoin(_head, _head.c.id == _HEAD_ID.scalar_subquery()))
    .where(turns.c.id.in_(bindparam("turn_ids", expanding=True)))
)


def add(db: Connection, conversation: ConversationRow, **values: Any) -> TurnRow:
    """Add the next turn of a locked conversation. On PostgreSQL that takes one round trip."""
    number, now = conversation.turn_count + 1, now_ms()
    values |= {"conversation_id": conversation.id, "number": number, "created_ms": now}
    counted = {"in_conversation": conversation.id, "count": number, "now": now}
    if db.dialect.name == "postgresql":
        return _INSERT_AND_COUNT.one(db, **values, **counted)
    _COUNT.run(db, **counted)
    return _INSERT.one(db, **values)


def get(db: Connection, conversation_id: int, number: int) -> TurnRow:
    return _FIND.one(db, conversation_id=conversation_id, number=number)


def lock(db: Connection, conversation_id: int, number: int) -> TurnRow:
    """Like `get`, and the turn's owner records nothing more until the commit."""
    return _LOCK.one(db, conversation_id=conversation_id, number=number)


def place_of(db: Connection, turn_id: int) -> Place | None:
    return _PLACE.first(db, turn_id=turn_id)


def open_in(db: Connection, conversation: ConversationRow) -> list[OpenTurn]:
    """The turns that have not ended, in order."""
    # A turn runs only once all before it have ended, and only a last turn that broke off is opened again.
    if not conversation.turn_count or conversation.is_last_turn_done:
        return []
    return _OPEN.all(db, conversation_id=conversation.id)


def all_open(db: Connection) -> list[OpenTurn]:
    return _ALL_OPEN.all(db)


def asking(db: Connection, user: str, team: str) -> list[Place]:
    """The latest of a client's turns that wait for the answer to a question, and not for a tool."""
    is_asking = (IS_OPEN, turns.c.status == Status.WAITING.value, ~HAS_CLIENT_CALL)
    found = _of_client(user, turns.c.number).join(turns).join(revisions).where(revisions.c.team == team)
    rows = db.execute(found.where(*is_asking).order_by(turns.c.ended_ms.desc()).limit(_MOST_ASKING))
    return list(map(Place._make, rows))


def with_receipt(db: Connection, user: str, message_id: str) -> Place | None:
    found = _of_client(user, receipts.c.number).join(receipts).where(receipts.c.message_id == message_id)
    return next(map(Place._make, db.execute(found)), None)


def _of_client(user: str, number: Column[int]) -> Select[str, int]:
    found = select(conversations.c.name, number).select_from(conversations).join(users)
    return found.where(users.c.name == user, conversations.c.source == API_SOURCE)


def states(db: Connection, turn_ids: Collection[int]) -> list[TurnState]:
    return [TurnState._make(row) for row in db.execute(_STATES, {"turn_ids": list(turn_ids)})]


def reopen(db: Connection, turn_id: int, status: Status, owner: str | None) -> None:
    """Give a turn to an owner. The epoch moves on, so no earlier owner can write to it."""
    _REOPEN.run(db, turn_id=turn_id, status=status.value, owner=owner)


def take(db: Connection, turn_ids: list[int], holder: str, owner: str) -> dict[int, TurnRow]:
    """Start those of the turns that `holder` still has, under a new owner. Only for PostgreSQL."""
    return {row.id: row for row in _TAKE.all(db, turn_ids=turn_ids, holder=holder, owner=owner)}


End = dict[str, Any]


def end_of(fence: Fence, ending: Ending, booked: int, exchange_tokens: int | None, acts: str) -> End:
    """What `end_each` stores. `exchange_tokens` is set if later turns see the turn as history."""
    return {
        "turn_id": fence.turn_id,
        "held_epoch": fence.epoch,
        "ended_ms": now_ms(),
        "booked": booked,
        "failures": int(ending.status is Status.FAILED),
        "exchange_tokens": exchange_tokens,
        "acts": acts or None,
        **ending.columns(),
    }


def end_each(db: Connection, ends: Sequence[End]) -> list[Extra | None]:
    """Store how each turn ended, unless its writer has lost it."""
    return _END.first_of_each(db, ends)


def release(db: Connection, turn_id: int, owner: str) -> None:
    """Leave an open turn to whoever comes next."""
    db.execute(turns.update().filter_by(id=turn_id, owner=owner).values(owner=None))


def read_ahead(db: Connection, locked: Iterable[ConversationRow | None]) -> None:
    """Get from PostgreSQL in one exchange the pages that `history` will want for their next turns."""
    keys = [(c.id, c.turn_count + 1, c.context_tokens) for c in locked if c and c.is_last_turn_done]
    if db.dialect.name == "postgresql" and len(keys) > 1:
        each = [{"conversation_id": id, "before": before, "budget": budget} for id, before, budget in keys]
        pages = map(list, _HISTORY["postgresql"].run_many(db, each, returning=True).results())
        batch_answers(db).update(zip(keys, pages, strict=True))


def history(db: Connection, conversation_id: int, before: int, budget: int) -> list[Exchange]:
    """The latest exchanges, oldest first, back to the first that passes the budget of tokens."""
    found: list[Exchange] = []
    statement = _HISTORY[db.dialect.name]
    while before > 1 and budget >= 0:
        full_page = len(found) + _HISTORY_PAGE
        page = batch_answers(db).pop((conversation_id, before, budget), None)
        page = page or statement.run(db, conversation_id=conversation_id, before=before, budget=budget)
        for exchange in map(Exchange._make, page):
            found.append(exchange)
            if (budget := budget - exchange.tokens) < 0:
                break
        before = found[-1].turn if len(found) == full_page else 0
    found.reverse()
    return found


def load(db: Connection, conversation: ConversationRow, first: int, last: int) -> list[Turn]:
    rows = _RANGE.all(db, conversation_id=conversation.id, first=first, last=last)
    find = partial(passages.load, db)
    return [describe(conversation, row, step_store.load(db, row.id), find) for row in rows]


def load_one(db: Connection, conversation: ConversationRow, number: int) -> Turn:
    return load(db, conversation, number, number)[0]


def answer_of(position: int | None, text: str | None, recorded: Sequence[Step]) -> str:
    """An answer is the step at this position, or else the turn's own text."""
    return next((step.text for step in recorded if step.position == position), text or "")


FindPassages = Callable[[list[int]], Mapping[int, Passage]]


def _citations(answer: str, recorded: Sequence[Step], find: FindPassages) -> tuple[Citation, ...]:
    if not (shown := shown_passages(recorded)):
        return ()
    cited = sorted({number for mark in find_marks(answer) for number in mark.numbers} & shown.keys())
    found = find([shown[number] for number in cited])
    return tuple(Citation.of(number, found.get(shown[number])) for number in cited)


def describe(
    conversation: ConversationRow, row: TurnRow, recorded: Sequence[Step], find: FindPassages | None = None
) -> Turn:
    """A turn that has no answer yet needs no `find`."""
    answer = answer_of(row.answer_position, row.text, recorded)
    options = json.loads(row.options) if row.options else {}
    return Turn(
        id=row.id,
        conversation=conversation.name,
        turn=row.number,
        team=conversation.team,
        revision=options.get(ANSWERED_BY, conversation.version),
        user=conversation.user_name,
        input=row.input,
        status=Status(row.status),
        created_at=to_datetime(row.created_ms),
        text=answer,
        limit=row.limit_name,
        error=Problem(row.error_code, unpack(row.error_message or "")) if row.error_code else None,
        steps=tuple(recorded),
        extra=Extra(
            row.extra_input_tokens, row.extra_output_tokens, row.extra_cost, row.extra_unpriced_tokens
        ),
        output=json.loads(answer) if row.status == Status.DONE and is_typed(recorded) else None,
        metadata=options.get("metadata", {}),
        attachments=attachments.parsed(row.parts),
        citations=_citations(answer, recorded, find) if find else (),
    )
