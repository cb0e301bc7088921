"""The ledger of turns, tokens and cost."""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from lingloom.records import Status, now_ms
from lingloom.store.schema.accounts import keys
from lingloom.store.schema.log import IS_OPEN, Charge, conversations, steps, turns, usage
from lingloom.store.sql import Prepared, Tally

HOUR_MS = 3_600_000


class Payer(NamedTuple):
    user_name: str
    key_id: int
    team: str


class OpenTurn(NamedTuple):
    key_id: int | None
    reserved: int | None
    spent: int
    """Tokens that its steps have recorded and the ledger lacks."""


_LEDGER = Tally(usage)
_KEY_CAP = Prepared(select(keys.c.daily_tokens).filter_by(id=bindparam("id")))
_UNBOOKED = select(func.sum(steps.c.input_tokens + steps.c.output_tokens)).where(
    steps.c.turn_id == turns.c.id, steps.c.position >= turns.c.booked
)
# A subquery, so that the search starts from the few open turns and not from all of a user's conversations.
_USER_ID = select(conversations.c.user_id).where(conversations.c.id == turns.c.conversation_id)
_UNDER_WAY = Prepared(
    select(turns.c.key_id, turns.c.reserved_tokens, _UNBOOKED.scalar_subquery()).where(
        IS_OPEN, turns.c.status != Status.WAITING.value, _USER_ID.scalar_subquery() == bindparam("user_id")
    )
)
_TOKENS_BY_KEY = Prepared(
    select(usage.c.key_id, func.sum(usage.c.input_tokens + usage.c.output_tokens))
    .where(usage.c.user_name == bindparam("user_name"), usage.c.hour >= bindparam("since"))
    .group_by(usage.c.key_id)
)


def book(connection: Connection, payer: Payer, charge: Charge) -> None:
    _LEDGER.add(connection, (payer.user_name, now_ms() // HOUR_MS, payer.key_id, payer.team), charge)


def tokens_today(connection: Connection, user_name: str) -> Counter[int]:
    """A user's tokens since midnight UTC, by key id."""
    midnight = now_ms() // HOUR_MS // 24 * 24
    rows = _TOKENS_BY_KEY.run(connection, user_name=user_name, since=midnight)
    spent = Counter({key_id: int(tokens) for key_id, tokens in rows})
    for (user, _, key_id, _), amounts in _LEDGER.held(connection).items():
        if user == user_name:
            charge = Charge(*amounts)
            spent[key_id] += charge.input_tokens + charge.output_tokens
    return spent


def under_way(connection: Connection, user_id: int) -> list[OpenTurn]:
    rows = _UNDER_WAY.run(connection, user_id=user_id)
    return [OpenTurn(key_id, reserved, int(spent or 0)) for key_id, reserved, spent in rows]


def key_cap(connection: Connection, key_id: int) -> int | None:
    key = _KEY_CAP.first(connection, id=key_id)
    return key.daily_tokens if key else None
