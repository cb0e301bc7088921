"""Times as a workdir stores them: local ISO 8601 with an offset."""

from __future__ import annotations

import time
from datetime import UTC, datetime
from functools import lru_cache

CLOCK_SLACK = 60
"""A stored time that is further ahead than this was written under a wrong clock."""


def now() -> str:
    return stamp(int(time.time()))


@lru_cache(maxsize=8)
def stamp(moment: float) -> str:
    """Format a time: to the second if it is an int, else to the millisecond."""
    precision = "seconds" if isinstance(moment, int) else "milliseconds"
    return datetime.fromtimestamp(moment, UTC).astimezone().isoformat(timespec=precision)


def moment_of(text: str | None) -> float:
    """Seconds since the epoch. No time at all is 0, which is always past."""
    return datetime.fromisoformat(text).timestamp() if text else 0.0


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
