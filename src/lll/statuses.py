"""Task statuses, by what they allow."""

from __future__ import annotations

from lingbase.errors import Refusal
from lingbase.names import suggest

CLAIMABLE = frozenset({"pending", "ready", "failed_retryable"})
ACTIVE = frozenset({"leased", "running", "verifying", "in_progress"})
DONE = frozenset({"succeeded", "done", "completed"})
FAILED = frozenset({"failed", "failed_terminal"})
OPEN = CLAIMABLE | ACTIVE | {"blocked"}
CLOSED = DONE | {"cancelled"}
ALL = OPEN | FAILED | CLOSED


def check_status(text: str) -> str:
    status = text.strip().lower().replace("-", "_").replace(" ", "_")
    if status not in ALL:
        known = ", ".join(sorted(ALL))
        raise Refusal(
            "invalid_status", f"{text[:80]!r} is not a status.{suggest(text, ALL)} Use one of {known}."
        )
    return status
