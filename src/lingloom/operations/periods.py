"""Days and lengths of time, as people type them."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from lingbase.errors import Refusal

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800, "year": 31_536_000}
# A lone `m` is left out: it means minutes to some and months to others.
_SECONDS = {
    **{name + plural: seconds for name, seconds in _UNITS.items() for plural in ("", "s")},
    **{name[0]: seconds for name, seconds in _UNITS.items() if name != "minute"},
    "min": 60,
    "": _UNITS["day"],
}
_MAX_SECONDS = 1000 * _UNITS["year"]


def today() -> date:
    return datetime.now(UTC).date()


def parse_duration(text: str) -> timedelta:
    """Such as `90d`, `12 hours` or `2w`. A bare number counts days."""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)\s*([a-z]*)", _plain(text))
    if not found or found[2] not in _SECONDS or float(found[1]) * _SECONDS[found[2]] > _MAX_SECONDS:
        raise Refusal(
            "invalid_duration",
            f"{text[:100]!r} is not a length of time. Write it like 30min, 12h, 90d, 4w or 1y.",
        )
    return timedelta(seconds=float(found[1]) * _SECONDS[found[2]])


def parse_day(text: str) -> date:
    """A day in UTC: a date with the year first, `today`, `yesterday`, or so long ago, as in `7d`."""
    plain = _plain(text)
    plain = {"today": "0d", "yesterday": "1d"}.get(plain, plain)
    with suppress(ValueError, Refusal):
        if found := re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?", plain):
            return date(*map(int, found.groups()))
        if plain[-1:].isalpha():
            return (datetime.now(UTC) - parse_duration(plain)).date()
        return date.fromisoformat(plain)
    raise Refusal(
        "invalid_date",
        f"{text[:100]!r} is not a day. Write it with the year first, like {today()}, or as today or 7d.",
    )


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower()
