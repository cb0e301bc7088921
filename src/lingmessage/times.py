"""Times are UTC ISO 8601 text, which sorts in time order."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

TICK = timedelta(microseconds=1)
LARGEST_SKEW = timedelta(days=1)
END_OF_TIME = datetime.max.replace(tzinfo=UTC)


def now() -> str:
    return datetime.now(UTC).isoformat()


def parse(text: str) -> datetime | None:
    """Read an ISO 8601 time. One without a zone is local."""
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        return None


def normalise(text: str) -> str:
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
