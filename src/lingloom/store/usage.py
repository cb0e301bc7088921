"""The ledger of turns, tokens and cost."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from lingloom.records import now_ms
from lingloom.store.schema.log import usage
from lingloom.store.sql import Prepared, Tally

HOUR_MS = 3_600_000


class Payer(NamedTuple):
    user_name: str
    key_id: int
    team: str


class Charge(NamedTuple):
    turns: int = 0
    failures: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    duration_ms: int = 0


_LEDGER = Tally(usage)
_TOKENS_BY_KEY = Prepared(
    select(usage.c.key_id, func.sum(usage.c.input_tokens + usage.c.output_tokens))
    .where(usage.c.user_name == bindparam("user_name"), usage.c.hour >= bindparam("since"))
    .group_by(usage.c.key_id)
)


def book(connection: Connection, payer: Payer, charge: Charge) -> None:
    _LEDGER.add(connection, (payer.user_name, now_ms() // HOUR_MS, payer.key_id, payer.team), charge)


def tokens_today(connection: Connection, user_name: str) -> dict[int, int]:
    """A user's tokens since midnight UTC, by key id."""
    midnight = now_ms() // HOUR_MS // 24 * 24
    rows = _TOKENS_BY_KEY.run(connection, user_name=user_name, since=midnight)
    return {key_id: int(tokens) for key_id, tokens in rows}
