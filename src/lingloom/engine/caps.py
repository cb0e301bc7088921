"""Holding turns to their caps. Each function runs inside a write transaction.

The ledger learns of a turn only when it ends. So an open turn counts with its steps and its calls in flight.
"""

from collections.abc import Iterator
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.engine.claim import Claim
from lingloom.errors import CAP_CODES, OverLimit, ProviderError
from lingloom.store import caps, spending
from lingloom.store.caps import Cap, Period
from lingloom.store.rows import ConversationRow
from lingloom.store.spending import Amount, OpenTurn
from lingloom.store.sql import advisory_lock
from lingloom.times import now_ms

TURN_TOKENS = 8192
"""What an open turn keeps from its user's further messages, besides its prompt."""
BUSY_SECONDS = 2


class PlannedCall(NamedTuple):
    """A call that a turn would send."""

    model: str
    is_priced: bool
    prompt: Amount
    whole: Amount
    """With as long a reply as is expected."""


class _Standing(NamedTuple):
    cap: Cap
    user: str
    period: Period
    booked: float
    turns: list[OpenTurn]

    @property
    def spent(self) -> float:
        return self.booked + sum(turn.spent.of(self.cap) for turn in self.turns)

    @property
    def holder(self) -> str:
        named = {
            "key": Phrase("This key"),
            "group": Phrase("Group {!r}", self.cap.name),
            "everyone": Phrase("This installation"),
        }
        return named.get(self.cap.holder, Phrase("User {!r}", self.user))

    def out_of_cap(self, amount: float) -> str:
        cap = self.cap
        unit = Phrase("tokens") if cap.unit == "tokens" else Phrase("in money")
        when = Phrase("today") if cap.per == "day" else Phrase("this month")
        return Phrase("{} of {} {} {}", cap.figure(amount), cap.figure(cap.amount), unit, when)

    def refusal(self, spent: float, needed: float) -> OverLimit | None:
        cap, resets_at = self.cap, self.period.resets_at
        if spent < cap.amount and spent + needed <= cap.amount:
            return None
        too_large = (
            Phrase(", and the request needs about {}", cap.figure(needed)) if spent < cap.amount else ""
        )
        day = Phrase("midnight") if cap.per == "day" else Phrase("the start of {:%Y-%m-%d}", resets_at)
        retry = (
            Phrase("Send less")
            if needed > cap.amount > 0
            else Phrase("Try again after {} ({})", day, resets_at.tzinfo)
        )
        return OverLimit(
            CAP_CODES[cap.per],
            "{} has used {}{}. {}, or ask an admin to raise the cap.",
            self.holder,
            self.out_of_cap(spent),
            too_large,
            retry,
            retry_after=max(1, int(resets_at.timestamp()) - now_ms() // 1000),
            resets_at=resets_at.isoformat(),
        )


def check_cap(
    db: Connection, conversation: ConversationRow, key_id: int | None, message_tokens: int = 0
) -> bool:
    """Refuse a turn that a cap has no room for. Return whether any cap applies."""
    standings = list(_standings(db, conversation, key_id)) if conversation.may_be_capped else []
    for standing in standings:
        if refusal := standing.refusal(standing.spent, Amount(message_tokens).of(standing.cap)):
            raise refusal
    # One user's burst is turned away. Under a shared cap it may be others', so there the calls wait instead.
    for standing in (each for each in standings if each.cap.unit == "tokens" and not each.cap.is_shared):
        held = sum(max(turn.held.tokens, turn.reserved_tokens or TURN_TOKENS) for turn in standing.turns)
        if standing.booked + held >= standing.cap.amount:
            raise OverLimit(
                "daily_cap_busy",
                "{} has used {}, and turns that are under way may use the rest. Try again when they have "
                "ended.",
                standing.holder,
                standing.out_of_cap(standing.spent),
                retry_after=BUSY_SECONDS,
            )
    return bool(standings)


def ask_permission(
    db: Connection, claim: Claim, planned: PlannedCall, spent: Amount, in_flight: Amount
) -> bool | Refusal:
    """Hold room for a call, if its prompt fits what is left of each cap, less the calls in flight.

    False if it fits only should those calls use less than they hold. A refusal is returned, since raising
    it would undo and repeat the other writes of its batch. `spent` and `in_flight` are the turn's own, and
    not in the ledger.
    """
    fits = True
    for standing in _standings(db, claim.conversation, claim.row.key_id):
        cap = standing.cap
        if cap.unit == "money" and not planned.is_priced:
            return ProviderError(
                "unpriced_model",
                "{} has a cap in money, and model {!r} has no prices. Ask an admin to give its agent prices.",
                standing.holder,
                planned.model,
            )
        others = [turn for turn in standing.turns if turn.id != claim.row.id]
        settled, needed = standing.booked + spent.of(cap), planned.prompt.of(cap)
        if refusal := standing.refusal(settled + sum(turn.spent.of(cap) for turn in others), needed):
            return refusal
        if settled + in_flight.of(cap) + sum(turn.held.of(cap) for turn in others) + needed > cap.amount:
            fits = False
    held = spent.plus(in_flight)
    spending.hold(db, claim.fence, held.plus(planned.whole) if fits else held)
    return fits


def _standings(db: Connection, conversation: ConversationRow, key_id: int | None) -> Iterator[_Standing]:
    if not (found := caps.over(db, conversation.user_id, key_id)):
        return
    user, is_shared = conversation.user_name, any(cap.is_shared for cap in found)
    advisory_lock(db, "cap" if is_shared else f"cap.{conversation.user_id}")
    # In this order, a turn that ends in between is counted twice rather than missed.
    running = spending.under_way(db, None if is_shared else user)
    for cap in sorted(found, key=lambda cap: cap.per == "day"):  # a month that is spent outlasts the day
        period = caps.period_of(cap.per, ZoneInfo(conversation.time_zone))
        booked = spending.booked_with_batch(db, cap, user, period).of(cap)
        yield _Standing(cap, user, period, booked, [turn for turn in running if turn.counts_for(cap, user)])
