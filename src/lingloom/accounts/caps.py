"""Setting, listing and removing caps."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.accounts import groups, keys, rules, users
from lingloom.errors import NotFound
from lingloom.records import Flat
from lingloom.store import audit, caps, spending, time_zone
from lingloom.store.caps import Cap, Holder, Per, Unit
from lingloom.store.spending import OpenTurn

WARNING_SHARE = 0.8


@dataclass(frozen=True, slots=True, kw_only=True)
class CapStanding(Flat):
    holder: Holder
    name: str
    label: str
    """The name, or for a key its user and prefix."""
    unit: Unit
    per: Per
    amount: float
    spent: float
    """For each member of a group: by the one who has spent most."""
    spent_by: str | None
    """That member."""
    is_low: bool
    """Whether at least `WARNING_SHARE` of it is spent."""
    resets_at: datetime


def put(
    db: Connection,
    actor: str,
    holder: Holder,
    name: str = "",
    *,
    tokens: int | None = None,
    money: float | None = None,
    per: Per = "day",
) -> CapStanding:
    """It replaces the cap with the same holder, unit and period."""
    if (tokens is None) == (money is None):
        raise Refusal("invalid_cap", "A cap is in tokens or in money. Give one of the two.")
    cap = Cap(holder, name, "money" if tokens is None else "tokens", per, tokens or money or 0)
    _check_choices(cap.holder, cap.unit, cap.per)
    if not 0 <= cap.amount <= rules.MAX_DAILY_TOKENS or (tokens or 0) % 1:
        kind = Phrase("a sum" if tokens is None else "a whole number")
        raise Refusal(
            "invalid_cap", "A cap of {} is not {} from 0 to {:,}.", cap.amount, kind, rules.MAX_DAILY_TOKENS
        )
    name, user = _find(db, cap.holder, cap.name)
    cap = cap._replace(name=name)
    was = next((old.amount for old in caps.listed(db) if old[:-1] == cap[:-1]), None)
    caps.put(db, cap, users.existing(db, user).id if user else None)
    audit.record(db, actor, "cap.set", _subject(cap), unit=cap.unit, per=cap.per, amount=cap.amount, was=was)
    return next(_standings(db, [cap]))


def remove(
    db: Connection,
    actor: str,
    holder: Holder,
    name: str = "",
    *,
    unit: Unit | None = None,
    per: Per | None = None,
) -> list[CapStanding]:
    """All of the holder's caps, or those with this unit or period."""
    _check_choices(holder, unit or "tokens", per or "day")
    name, _ = _find(db, holder, name)
    found = [cap for cap in caps.listed(db) if cap[:-1] == (holder, name, unit or cap.unit, per or cap.per)]
    if not found:
        raise NotFound("cap", f"{holder} {name}".strip(), advice="See `lingloom cap list`.")
    for cap in found:
        caps.delete(db, cap)
        audit.record(db, actor, "cap.remove", _subject(cap), unit=cap.unit, per=cap.per, was=cap.amount)
    return list(_standings(db, found))


def listed(db: Connection) -> list[CapStanding]:
    """All caps, from the one on everyone down to single keys. Caps of revoked keys are left out."""
    found = [c for c in caps.listed(db) if c.holder != "key" or not keys.get(db, c.name).revoked_at]
    found.sort(key=lambda cap: (-get_args(Holder).index(cap.holder), cap))
    return list(_standings(db, found))


def _check_choices(*given: str) -> None:
    for value, choices in zip(given, map(get_args, (Holder, Unit, Per)), strict=True):
        if value not in choices:
            raise Refusal("invalid_cap", "{!r} is not one of: {}.", str(value)[:100], ", ".join(choices))


def _find(db: Connection, holder: Holder, typed: str) -> tuple[str, str | None]:
    """The holder's name as it is stored, and the user of a cap on a user or a key."""
    if holder == "key":
        key = keys.get(db, typed)
        return str(key.id), key.user
    if holder == "user":
        name = users.existing(db, typed).name
        return name, name
    if holder != "everyone":
        return groups.existing(db, typed), None
    if typed:
        raise Refusal("invalid_cap", "A cap on everyone takes no name, so leave out {!r}.", typed[:100])
    return "", None


def _subject(cap: Cap) -> str:
    return f"{cap.holder} {cap.name}".strip()


def _standings(db: Connection, found: list[Cap]) -> Iterator[CapStanding]:
    zone, running = time_zone.get(db), spending.under_way(db)
    for cap in found:
        period = caps.period_of(cap.per, zone)
        label, payers = cap.name, [cap.name]
        if cap.holder == "key":
            key = keys.get(db, cap.name)
            label, payers = f"{key.user}: {key.prefix} {key.label}".strip(), [key.user]
        elif cap.holder == "member":
            payers = spending.members_of(db, cap.name)
        shares = ((_spent(db, cap, user, period, running), user) for user in payers)
        spent, user = max(shares, default=(0, None))
        exact = int if cap.unit == "tokens" else float
        yield CapStanding(
            **cap._replace(amount=exact(cap.amount))._asdict(),
            label=label,
            spent=exact(round(spent, 9)),
            spent_by=user if spent and cap.holder == "member" else None,
            is_low=spent > 0 and spent >= cap.amount * WARNING_SHARE,
            resets_at=period.resets_at,
        )


def _spent(db: Connection, cap: Cap, user: str, period: caps.Period, running: list[OpenTurn]) -> float:
    unbooked = sum(turn.spent.of(cap) for turn in running if turn.counts_for(cap, user))
    return spending.booked(db, cap, user, period).of(cap) + unbooked
