"""Days and lengths of time, as people type them."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from lingbase.errors import Refusal
from lingloom.store.time_zone import start_of
from lingloom.times import now_ms, to_datetime

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800, "year": 31_536_000}
# A lone `m` is left out: it means minutes to some and months to others.
_SECONDS = {
    **{name + plural: seconds for name, seconds in _UNITS.items() for plural in ("", "s")},
    **{name[0]: seconds for name, seconds in _UNITS.items() if name != "minute"},
    "min": 60,
    "": _UNITS["day"],
}
_MAX_SECONDS = 1000 * _UNITS["year"]


_EARLIEST, _LATEST = date(1970, 1, 1), date(9000, 1, 1)


class Days(NamedTuple):
    """Both ends count, and one that is None is open."""

    first: date | None
    last: date | None
    zone: ZoneInfo

    @classmethod
    def parse(cls, since: date | str | None, until: date | str | None, zone: ZoneInfo) -> Self:
        first, last = (
            (parse_day(given, zone) if given.strip() else None) if isinstance(given, str) else given
            for given in (since, until)
        )
        if first and last and first > last:
            raise Refusal(
                "invalid_period", "The period starts on {}, after its end on {}. Swap them.", first, last
            )
        return cls(first, last, zone)

    @property
    def ms(self) -> range:
        first, last = (
            min(max(day, _EARLIEST), _LATEST) for day in (self.first or _EARLIEST, self.last or _LATEST)
        )
        return range(start_of(first, self.zone), start_of(last + timedelta(1), self.zone))


def today(zone: tzinfo = UTC) -> date:
    return _now(zone).date()


def parse_duration(text: str) -> timedelta:
    """Such as `90d`, `12 hours` or `2w`. A bare number counts days."""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)\s*([a-z]*)", _plain(text))
    if not found or found[2] not in _SECONDS or float(found[1]) * _SECONDS[found[2]] > _MAX_SECONDS:
        raise Refusal(
            "invalid_duration",
            "{!r} is not a length of time. Write it like 30min, 12h, 90d, 4w or 1y.",
            text[:100],
        )
    return timedelta(seconds=float(found[1]) * _SECONDS[found[2]])


def parse_day(text: str, zone: tzinfo = UTC) -> date:
    """A date with the year first, `today`, `yesterday`, or a length of time ago, as in `7d`."""
    plain = _plain(text)
    plain = {"today": "0d", "yesterday": "1d"}.get(plain, plain)
    with suppress(ValueError, Refusal):
        if found := re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?", plain):
            return date(*map(int, found.groups()))
        if plain[-1:].isalpha():
            return (_now(zone) - parse_duration(plain)).date()
        return date.fromisoformat(plain)
    raise Refusal(
        "invalid_date",
        "{!r} is not a day. Write it with the year first, like {}, or as today or 7d.",
        text[:100],
        today(zone),
    )


def _now(zone: tzinfo) -> datetime:
    return to_datetime(now_ms()).astimezone(zone)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower()
