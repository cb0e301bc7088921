"""A turn's limits on tokens and running time."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from lingloom.records import Step
from lingloom.specs import TeamSpec

SAFE_OUTPUT_TOKENS = 4096
"""Services refuse an output limit above their own, so a larger remainder is not passed on to them."""


class BudgetSpent(Exception):
    def __init__(self, limit: str) -> None:
        self.limit = limit


class Budget:
    """The clock runs only while a call is in flight: waiting for a free slot or a person costs nothing."""

    def __init__(self, team: TeamSpec, recorded: Iterable[Step]) -> None:
        self.tokens_left = team.max_tokens
        self._max_seconds = team.max_seconds
        self._banked = 0.0
        self._calls = 0
        self._even_share: int | None = None
        self._since = 0.0
        for step in recorded:
            self.tokens_left -= step.usage.total
            self._banked = max(self._banked, step.elapsed_ms / 1000)

    @property
    def elapsed(self) -> float:
        return self._banked + (time.monotonic() - self._since if self._calls else 0)

    def __enter__(self) -> float:
        """Begin a call, and return the seconds that it may take."""
        seconds_left = self._max_seconds - self.elapsed
        if self.tokens_left <= 0 or seconds_left <= 0:
            raise BudgetSpent("max_tokens" if self.tokens_left <= 0 else "max_seconds")
        if not self._calls:
            self._since = time.monotonic()
        self._calls += 1
        return seconds_left

    def __exit__(self, *_: object) -> None:
        if self._calls == 1:
            self._banked = self.elapsed
        self._calls -= 1

    def output_limit(self, own_limit: int | None) -> int | None:
        return self.share if self.share < (own_limit or SAFE_OUTPUT_TOKENS) else own_limit

    @property
    def share(self) -> int:
        """The tokens that one call may write."""
        return max(1, min(self.tokens_left, self._even_share or self.tokens_left))

    @contextmanager
    def shared_by(self, calls: int) -> Iterator[None]:
        """Split what is left between calls that run at once, since none sees what the others spend."""
        self._even_share = max(1, self.tokens_left // max(1, calls))
        try:
            yield
        finally:
            self._even_share = None
