"""Reports of turns, tokens and cost, from the ledger. Days are in the installation's time zone."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, func, select

from lingbase.errors import Refusal
from lingloom.accounts import groups
from lingloom.loom import Loom
from lingloom.operations.periods import Days, today
from lingloom.operations.spreadsheet import to_csv
from lingloom.store import time_zone
from lingloom.store.schema.accounts import keys, users
from lingloom.store.schema.log import Charge, usage
from lingloom.store.scope import EVERYONE, Scope
from lingloom.store.usage import QUARTER_MS
from lingloom.times import now_ms, to_datetime

MAX_POINTS = 10_000
NO_GROUP = "no group"

_HOUR_MS = 3_600_000
_GROUPED_BY: dict[str, list[ColumnElement[Any]]] = {
    "user": [usage.c.user_name],
    "group": [usage.c.user_name],
    "key": [usage.c.user_name, usage.c.key_id],
    "team": [usage.c.team],
    "day": [usage.c.quarter],
}

_Sums = dict[tuple[Any, ...], Sequence[Any]]


class Spending(NamedTuple):
    """The totals of one user, group, key, team, day or hour."""

    name: str
    sums: Charge
    display_name: str = ""
    """With `group`, only for a user or a key."""
    group: str | None = None

    @property
    def tokens(self) -> int:
        return self.sums.input_tokens + self.sums.output_tokens

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **self.sums._asdict(), "tokens": self.tokens}


@dataclass(frozen=True, slots=True)
class UsageReport:
    by: str
    since: date | None
    until: date | None
    time_zone: str
    rows: list[Spending]
    """Days in order; anything else with the most expensive first."""

    @property
    def total(self) -> Spending:
        return total_of(self.rows)

    @property
    def is_of_people(self) -> bool:
        return self.by in ("user", "key")

    def matching(self, text: str) -> "UsageReport":
        """Only the rows with this text in their name, display name or group."""
        wanted = text.casefold()
        words = ((row, (row.name, row.display_name, row.group or "")) for row in self.rows)
        return replace(
            self, rows=[row for row, its in words if any(wanted in word.casefold() for word in its)]
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "by": self.by,
            "since": self.since and self.since.isoformat(),
            "until": self.until and self.until.isoformat(),
            "time_zone": self.time_zone,
            "rows": [{self.by: row.name, **row.to_json(), **self._about(row)} for row in self.rows],
            "total": self.total.to_json(),
        }

    def to_csv(self) -> bytes:
        header = (self.by, *Charge._fields, *self._about(self.total))
        return to_csv(header, [(row.name, *row.sums, *self._about(row).values()) for row in self.rows])

    def _about(self, row: Spending) -> dict[str, str | None]:
        return {"display_name": row.display_name, "group": row.group} if self.is_of_people else {}


async def usage_report(
    loom: Loom,
    by: str = "user",
    since: date | str | None = None,
    until: date | str | None = None,
    *,
    group: str | None = None,
    scope: Scope = EVERYONE,
) -> UsageReport:
    """Both days count, and one that is left out leaves that end open. A group is its present members."""
    if by not in _GROUPED_BY:
        raise Refusal(
            "invalid_grouping", "Usage cannot go by {!r}. Choose: {}.", by[:100], ", ".join(_GROUPED_BY)
        )

    def read(db: Connection) -> UsageReport:
        zone = time_zone.get(db)
        days = Days.parse(since, until, zone)
        whose = [scope.has_name(usage.c.user_name)]
        if group is not None:
            members = select(users.c.name).filter_by(group_name=groups.existing(db, group, scope))
            whose.append(usage.c.user_name.in_(members))
        rows = _named(db, by, _sums(db, _GROUPED_BY[by], days.ms, *whose), zone)
        rows.sort(
            key=lambda row: (0, 0, row.name) if by == "day" else (-row.sums.cost, -row.tokens, row.name)
        )
        return UsageReport(by, days.first, days.last, zone.key, rows)

    return await loom.database.read(read)


async def usage_series(loom: Loom, step: Literal["hour", "day"] = "day", count: int = 30) -> list[Spending]:
    """The last `count` hours or days, oldest first and with no gaps. Each is named by its ISO start."""
    ago = range(max(1, min(count, MAX_POINTS)))[::-1]

    def read(db: Connection) -> list[Spending]:
        zone = time_zone.get(db)
        if step == "day":
            days = [today(zone) - timedelta(back) for back in ago]
            names, span = list(map(str, days)), Days(days[0], days[-1], zone).ms
        else:
            now = now_ms() // _HOUR_MS
            names = [_hour((now - back) * _HOUR_MS) for back in ago]
            span = range((now - ago[0]) * _HOUR_MS, (now + 1) * _HOUR_MS)
        name_of = _hour if step == "hour" else lambda ms: str(time_zone.day_of(ms, zone))
        sums = _merged(_sums(db, [usage.c.quarter], span), lambda q: name_of(q * QUARTER_MS))
        return [sums.get(name) or _spending(name, ()) for name in names]

    return await loom.database.read(read)


def total_of(rows: Iterable[Spending]) -> Spending:
    return _added("total", [row.sums for row in rows])


def _named(db: Connection, by: str, sums: _Sums, zone: ZoneInfo) -> list[Spending]:
    if by == "day":
        return list(_merged(sums, lambda quarter: str(time_zone.day_of(quarter * QUARTER_MS, zone))).values())
    if by == "team":
        return [_spending(name, row) for (name,), row in sums.items()]
    found = db.execute(select(*users.c["name", "display_name", "group_name"]))
    people = defaultdict(lambda: ("", None), {name: (shown, group) for name, shown, group in found})
    if by == "group":
        return list(_merged(sums, lambda user: people[user][1] or NO_GROUP).values())
    if by == "user":
        return [_spending(user, row, *people[user]) for (user,), row in sums.items()]
    listed = db.execute(select(keys.c.id, keys.c.prefix, keys.c.label))
    names = {0: "no key"} | {key_id: f"{prefix} {label}".strip() for key_id, prefix, label in listed}
    return [
        _spending(f"{user}: {names.get(key_id, f'deleted key {key_id}')}", row, *people[user])
        for (user, key_id), row in sums.items()
    ]


def _sums(
    db: Connection, columns: list[ColumnElement[Any]], ms: range, *conditions: ColumnElement[bool]
) -> _Sums:
    statement = select(*columns, *(func.sum(usage.c[name]) for name in Charge._fields)).group_by(*columns)
    within = (usage.c.quarter >= ms.start // QUARTER_MS, usage.c.quarter < ms.stop // QUARTER_MS)
    rows = db.execute(statement.where(*within, *conditions))
    return {tuple(row[: len(columns)]): row[len(columns) :] for row in rows}


def _merged(sums: _Sums, name_of: Callable[[Any], str]) -> dict[str, Spending]:
    parts = defaultdict(list)
    for (key,), row in sums.items():
        parts[name_of(key)].append(row)
    return {name: _added(name, rows) for name, rows in parts.items()}


def _added(name: str, rows: Iterable[Sequence[Any]]) -> Spending:
    return _spending(name, [sum(column) for column in zip(*rows, strict=True)])


def _spending(name: str, sums: Sequence[Any], display_name: str = "", group: str | None = None) -> Spending:
    found = Charge(*sums)
    # PostgreSQL sums whole numbers as decimals.
    return Spending(name, Charge(*map(int, found))._replace(cost=round(found.cost, 9)), display_name, group)


def _hour(ms: int) -> str:
    return to_datetime(ms - ms % _HOUR_MS).isoformat()
