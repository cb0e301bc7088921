"""Times are UTC ISO 8601 text, which sorts in time order."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

TICK = timedelta(microseconds=1)
LARGEST_SKEW = timedelta(days=1)
END_OF_TIME = datetime.max.replace(tzinfo=UTC)


def now() -> str:
    return datetime.now(UTC).isoformat()


def parse(text: str, *, day_first: bool | None = None) -> datetime | None:
    """Read a time. One without a zone is local. A date such as 01/02/2026 needs `day_first`."""
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        from lingmessage import spellings

    orders = (True, False) if day_first is None else (day_first,)
    readings = {spellings.read(text, day_first=order) for order in orders} - {None}
    return readings.pop() if len(readings) == 1 else None


def is_normal(text: str) -> bool:
    """Whether `normalise` could read what it turned into `text`. Other text sorts anywhere."""
    return text.endswith("+00:00") and parse(text) is not None


def normalise(text: str) -> str:
    if len(text) == 32 and text[4:20:3] == "--T::." and text[26:] == "+00:00" and text[20:26] != "000000":
        return text  # as we write it, and parsing would be a tenth of the cost of reading a message
    moment = parse(text)
    return moment.isoformat() if moment else text


def after(latest: str, *, always: bool = False) -> str:
    """The time now, moved past `latest` if the clock went back, so that an answer follows its question.

    A time far ahead is another program's mistake. It is followed only if the order must `always` hold.
    """
    current, previous = datetime.now(UTC), parse(latest)
    if previous and current <= previous < (END_OF_TIME if always else current + LARGEST_SKEW):
        current = previous + TICK
    return current.isoformat()
