"""Times are UTC ISO 8601 text, which sorts in time order."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

TICK = timedelta(microseconds=1)
LARGEST_SKEW = timedelta(days=1)
END_OF_TIME = datetime.max.replace(tzinfo=UTC)

_EPOCH = r"(\d{10})(?:\.(\d+)|(\d{3}))?"
_CLOCK = r"[\sT,]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt|[+-]\d\d:?\d\d)?"
_YEAR_FIRST = r"(\d{4})[-/.年]\s?(\d\d?)[-/.月]\s?(\d\d?)日?"
_YEAR_LAST = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_NAMED = r"(?:[a-z]+,? )??(?:(\d\d?)[ -]([a-z]{3,9})\.?|([a-z]{3,9})\.? (\d\d?)),?[ -](\d{4})"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LONGEST = 60


def now() -> str:
    return datetime.now(UTC).isoformat()


def parse(text: str, *, day_first: bool | None = None) -> datetime | None:
    """Read a time. One without a zone is local. A date such as 01/02/2026 needs `day_first`."""
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(text).astimezone(UTC)
    orders = (True, False) if day_first is None else (day_first,)
    readings = {_parse_informal(text, day_first=order) for order in orders} - {None}
    return readings.pop() if len(readings) == 1 else None


def is_normal(text: str) -> bool:
    """Whether `text` is a UTC time as `normalise` gives it. Only such texts sort in time order."""
    return text.endswith("+00:00") and parse(text) is not None


def normalise(text: str) -> str:
    moment = parse(text)
    return moment.isoformat() if moment else text


def after(latest: str, *, always: bool = False) -> str:
    """The time now, moved past `latest` if the clock went back, so that an answer follows its question.

    A time far ahead is another program's mistake. It is ignored, unless `always` is set.
    """
    current, previous = datetime.now(UTC), parse(latest)
    if previous and current <= previous < (END_OF_TIME if always else current + LARGEST_SKEW):
        current = previous + TICK
    return current.isoformat()


def _parse_informal(text: str, *, day_first: bool) -> datetime | None:
    """Read a time as people and other programs write it, when that is not ISO 8601."""
    if len(text := text.strip()) > _LONGEST:
        return None
    if found := re.fullmatch(_EPOCH, text):
        return datetime.fromtimestamp(float(f"{found[1]}.{found[2] or found[3] or 0}"), UTC)
    if found := re.fullmatch(f"(.+?)(?:{_CLOCK})?", text, re.IGNORECASE):
        date, hour, minute, seconds, half, zone = found.groups("")
        if half:
            hour = str(int(hour) % 12 + 12 * (half.lower() == "p"))
        clock = f"{hour:0>2}:{minute:0>2}:{seconds:0>2}{'Z' if zone.isalpha() else zone}"
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromisoformat(f"{_iso_date(date.lower(), day_first)}T{clock}").astimezone(UTC)
    return None


def _iso_date(text: str, day_first: bool) -> str:
    if found := re.fullmatch(_YEAR_FIRST, text):
        year, month, day = found.groups()
    elif found := re.fullmatch(_YEAR_LAST, text):
        year, month, day = found.group(3, 2, 1) if day_first else found.group(3, 1, 2)
    elif found := re.fullmatch(_NAMED, text):
        year, day = found[5], found[1] or found[4]
        month = str(_MONTHS.index((found[2] or found[3])[:3]) + 1)
    else:
        return text
    return f"{year}-{month:0>2}-{day:0>2}"
