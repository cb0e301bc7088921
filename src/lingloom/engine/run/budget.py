"""A turn's limits on tokens and running time."""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from lingloom.specs import TeamSpec
from lingloom.steps import Step
from lingloom.templates.base import BudgetSpent

T = TypeVar("T")

SAFE_OUTPUT_TOKENS = 4096
"""Services refuse an output limit above their own, so a larger remainder is not passed on to them."""


class Budget:
    """The clock runs only while a call is in flight: waiting for a free slot or a person costs nothing."""

    def __init__(self, team: TeamSpec, recorded: Iterable[Step], lost_tokens: int = 0) -> None:
        """Calls that left no step count too, so a turn that keeps crashing its process comes to an end."""
        self.tokens_left = team.max_tokens - lost_tokens
        self._max_seconds = team.max_seconds
        self._banked = 0.0
        self._calls = 0
        self._even_share: int | None = None
        self._since = 0.0
        self._scopes: list[asyncio.Timeout] = []
        self._timer: asyncio.TimerHandle | None = None
        for step in recorded:
            self.tokens_left -= step.usage.total
            self._banked = max(self._banked, step.elapsed_ms / 1000)

    @property
    def elapsed(self) -> float:
        return self._banked + (time.monotonic() - self._since if self._calls else 0)

    def check(self) -> None:
        if self.tokens_left <= 0:
            raise BudgetSpent("max_tokens")
        if self.elapsed >= self._max_seconds:
            raise BudgetSpent("max_seconds")

    def __enter__(self) -> None:
        """Begin a call, if there is anything left for one."""
        self.check()
        if not self._calls:
            self._since = time.monotonic()
        self._calls += 1

    def __exit__(self, *_: object) -> None:
        if self._calls == 1:
            self._banked = self.elapsed
        self._calls -= 1

    async def in_time(self, call: Awaitable[T]) -> T:
        """End the call when the turn's time is up."""
        scope = asyncio.timeout(None)
        try:
            async with scope:
                self._scopes.append(scope)
                if self._timer is None:
                    self._watch_the_time()
                return await call
        except TimeoutError:
            if not scope.expired():  # the call's own error
                raise
            raise BudgetSpent("max_seconds") from None
        finally:
            self._scopes.remove(scope)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _watch_the_time(self) -> None:
        """One timer serves all calls. It comes too early if the clock has stood still, and is set again."""
        left, self._timer = self._max_seconds - self.elapsed, None
        if left <= 0:
            for scope in self._scopes:
                if not scope.expired():
                    scope.reschedule(0)
        elif self._scopes:
            self._timer = asyncio.get_running_loop().call_later(left, self._watch_the_time)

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
