"""Which models keep failing, so that calls which have a fallback need not wait for them."""

import time
from dataclasses import dataclass

from lingloom.providers.base import Call

FAILURES_IN_A_ROW = 5
REST_SECONDS = 30
MAX_REST_SECONDS = 600


@dataclass(slots=True)
class _Record:
    failures: int = 0
    rests_until: float = 0


class Health:
    """Kept for each model of a connection, since services limit and retire models one by one."""

    def __init__(self) -> None:
        self._records: dict[tuple[object, ...], _Record] = {}

    def is_resting(self, call: Call) -> bool:
        record = self._records.get(_key(call))
        return record is not None and time.monotonic() < record.rests_until

    def note_attempt(self, call: Call) -> None:
        """After a rest, one call tries the model. The others use their fallback until it succeeds."""
        record = self._records and self._records.get(_key(call))
        if record and record.failures >= FAILURES_IN_A_ROW:
            record.rests_until = time.monotonic() + REST_SECONDS

    def note_success(self, call: Call) -> None:
        if self._records:
            self._records.pop(_key(call), None)

    def note_failure(self, call: Call, asked_pause: float) -> None:
        record = self._records.setdefault(_key(call), _Record())
        record.failures += 1
        rest = max(asked_pause, REST_SECONDS if record.failures >= FAILURES_IN_A_ROW else 0)
        record.rests_until = max(record.rests_until, time.monotonic() + min(rest, MAX_REST_SECONDS))


def _key(call: Call) -> tuple[object, ...]:
    """A new address or token starts afresh."""
    return call.endpoint.name, call.endpoint.spec.url, call.endpoint.token, call.agent.model
