"""Turns: their order, their owners and their endings."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ARRAY, BigInteger, Connection, any_, bindparam, func, null, select

from lingloom.records import Exchange, Problem, Status, Turn, now_ms, to_datetime
from lingloom.store import steps as step_store
from lingloom.store.schema.log import IS_OPEN, conversations, steps, turns
from lingloom.store.sql import Prepared, binds
from lingloom.store.steps import HOLDS_FENCE, Fence

NO_ANSWER = "[Stopped before an answer.]"
_HISTORY_PAGE = 128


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
            "error_message": message,
        }


_IN_CONVERSATION = turns.c.conversation_id == bindparam("conversation_id")
_IS_TURN = turns.c.id == bindparam("turn_id")
_insert = (
    turns.insert()
    .values(binds(turns, "conversation_id", "number", "status", "owner", "key_id", "created_ms"))
    .values(**binds(turns, "reserved_tokens", "options", "input"), epoch=1, booked=0)
    .returning(turns)
)
_count = (
    conversations.update()
    .where(conversations.c.id == bindparam("in_conversation"))
    .values(turn_count=bindparam("count"), updated_ms=bindparam("now"))
)
_INSERT, _COUNT = Prepared(_insert), Prepared(_count)
_INSERT_AND_COUNT = Prepared(_insert.add_cte(_count.cte("counted")))
_OPEN = Prepared(
    select(turns.c.id, turns.c.number, turns.c.status, turns.c.owner)
    .where(_IN_CONVERSATION, IS_OPEN)
    .order_by(turns.c.number)
)
_SELECT = select(turns).where(_IN_CONVERSATION, turns.c.number == bindparam("number"))
_FIND = Prepared(_SELECT)
_LOCK = Prepared(_SELECT.with_for_update(key_share=True))
_RANGE = Prepared(
    select(turns)
    .where(_IN_CONVERSATION, turns.c.number.between(bindparam("first"), bindparam("last")))
    .order_by(turns.c.number)
)
_REOPEN = Prepared(
    turns.update()
    .where(_IS_TURN)
    .values(**binds(turns, "status", "owner", "acting"), epoch=turns.c.epoch + 1)
    .values(
        dict.fromkeys(("answer_position", "text", "exchange_tokens", "error_code", "error_message"), null())
    )
)
_TAKE = Prepared(
    turns.update()
    .where(
        turns.c.id == any_(bindparam("turn_ids", type_=ARRAY(BigInteger))),
        turns.c.owner == bindparam("holder"),
    )
    .values(**binds(turns, "owner"), status=Status.RUNNING.value, epoch=turns.c.epoch + 1)
    .returning(turns)
)
_END = Prepared(
    turns.update()
    .where(*HOLDS_FENCE)
    .values(binds(turns, "status", "ended_ms", "booked", "answer_position", "text", "exchange_tokens"))
    .values(
        **binds(turns, "limit_name", "error_code", "error_message"), owner=null(), epoch=turns.c.epoch + 1
    )
)
_IS_HISTORY = (_IN_CONVERSATION, turns.c.number < bindparam("before"), turns.c.exchange_tokens.is_not(None))
_HISTORY = Prepared(
    select(
        turns.c.number,
        turns.c.input,
        func.coalesce(steps.c.text, turns.c.text, NO_ANSWER).label("answer"),
        turns.c.exchange_tokens,
    )
    .outerjoin(steps, (steps.c.turn_id == turns.c.id) & (steps.c.position == turns.c.answer_position))
    .where(*_IS_HISTORY)
    .order_by(turns.c.number.desc())
    .limit(_HISTORY_PAGE)
)
_ANY_HISTORY = Prepared(select(turns.c.id).where(*_IS_HISTORY).limit(1))
_ALL_OPEN = Prepared(
    select(conversations.c.name, *turns.c["id", "number", "status", "owner", "created_ms"])
    .join(conversations)
    .where(IS_OPEN)
    .order_by(turns.c.conversation_id, turns.c.number)
)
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


def add(connection: Connection, conversation: Any, **values: Any) -> Any:
    """Add the next turn of a locked conversation. On PostgreSQL that takes one round trip."""
    number, now = conversation.turn_count + 1, now_ms()
    values |= {"conversation_id": conversation.id, "number": number, "created_ms": now}
    counted = {"in_conversation": conversation.id, "count": number, "now": now}
    if connection.dialect.name == "postgresql":
        return _INSERT_AND_COUNT.first(connection, **values, **counted)
    _COUNT.run(connection, **counted)
    return _INSERT.first(connection, **values)


def find(connection: Connection, conversation_id: int, number: int) -> Any:
    return _FIND.first(connection, conversation_id=conversation_id, number=number)


def lock(connection: Connection, conversation_id: int, number: int) -> Any:
    """Like `find`, and the turn's owner records nothing more until the commit."""
    return _LOCK.first(connection, conversation_id=conversation_id, number=number)


def place_of(connection: Connection, turn_id: int) -> Any:
    """The `name` of a turn's conversation and its `number` there, or None."""
    statement = select(conversations.c.name, turns.c.number).join(turns).where(turns.c.id == turn_id)
    return connection.execute(statement).first()


def open_in(connection: Connection, conversation: Any) -> list[Any]:
    """The turns that have not ended, in order."""
    # A turn runs only once all before it have ended, and only a last turn that broke off is opened again.
    if conversation.turn_count in (0, conversation.last_done):
        return []
    return list(_OPEN.rows(connection, conversation_id=conversation.id))


def all_open(connection: Connection) -> list[Any]:
    return list(_ALL_OPEN.rows(connection))


def states(connection: Connection, turn_ids: Collection[int]) -> list[Any]:
    """How far each turn is, and the first open turn of its conversation as `head_...`."""
    return list(connection.execute(_STATES, {"turn_ids": list(turn_ids)}))


def reopen(
    connection: Connection, turn_id: int, status: Status, owner: str | None, acting: str | None
) -> None:
    """Give a turn to an owner. The epoch moves on, so no earlier owner can write to it."""
    _REOPEN.run(connection, turn_id=turn_id, status=status.value, owner=owner, acting=acting)


def take(connection: Connection, turn_ids: list[int], holder: str, owner: str) -> dict[int, Any]:
    """Start those of the turns that `holder` still has, under a new owner. Only for PostgreSQL."""
    return {row.id: row for row in _TAKE.rows(connection, turn_ids=turn_ids, holder=holder, owner=owner)}


def end(connection: Connection, fence: Fence, ending: Ending, *, booked: int, tokens: int | None) -> bool:
    """Store how a turn ended, unless the fence has fallen. With `tokens`, later turns see it as history."""
    values = {"ended_ms": now_ms(), "booked": booked, "exchange_tokens": tokens, **ending.columns()}
    return bool(_END.run(connection, turn_id=fence.turn_id, held_epoch=fence.epoch, **values).rowcount)


def release(connection: Connection, turn_id: int, owner: str) -> None:
    """Leave an open turn to whoever comes next."""
    connection.execute(turns.update().filter_by(id=turn_id, owner=owner).values(owner=None))


def history(connection: Connection, conversation_id: int, before: int, budget: int) -> list[Exchange]:
    """The latest exchanges that fit the budget of tokens, oldest first."""
    found: list[Exchange] = []
    while before > 1:
        full_page = len(found) + _HISTORY_PAGE
        cursor = _HISTORY.run(connection, conversation_id=conversation_id, before=before)
        for exchange in map(Exchange._make, cursor):
            if (budget := budget - exchange.tokens) < 0:
                break
            found.append(exchange)
        cursor.close()
        before = found[-1].turn if len(found) == full_page else 0
    found.reverse()
    return found


def has_history(connection: Connection, conversation_id: int, before: int) -> bool:
    return before > 1 and bool(_ANY_HISTORY.first(connection, conversation_id=conversation_id, before=before))


def load(connection: Connection, conversation: Any, first: int, last: int) -> list[Turn]:
    rows = list(_RANGE.rows(connection, conversation_id=conversation.id, first=first, last=last))
    return [describe(conversation, row, step_store.load(connection, row.id)) for row in rows]


def describe(conversation: Any, row: Any, recorded: dict[int, Any]) -> Turn:
    return Turn(
        id=row.id,
        conversation=conversation.name,
        turn=row.number,
        team=conversation.team,
        revision=conversation.version,
        input=row.input,
        status=Status(row.status),
        created_at=to_datetime(row.created_ms),
        text=(row.text or "") if row.answer_position is None else recorded[row.answer_position].text,
        limit=row.limit_name,
        error=Problem(row.error_code, row.error_message) if row.error_code else None,
        steps=tuple(recorded.values()),
    )
