"""A turn's journal. A program that is run again gets its recorded steps back, and so repeats no work.

A new step is committed before any further work begins, or else together with the turn's ending.
"""

import asyncio
import json
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar, cast

from lingloom.engine.claim import Claim
from lingloom.engine.live import LiveTurn
from lingloom.engine.run.budget import Budget
from lingloom.records import Event
from lingloom.steps import IntentStep, Step, StepKey, next_position
from lingloom.store import steps
from lingloom.store.database import Database
from lingloom.store.steps import Entries

T = TypeVar("T")
S = TypeVar("S", bound=Step)

Work = Callable[[], Awaitable[S]]

SURE_OF_TURN_SECONDS = 3
"""After a longer pause the process may have been frozen, and a successor may have made the next call."""


class Fenced(Exception):
    """The turn was stopped or taken over."""


class Waiting(Exception):
    """The turn cannot go on until a person answers."""


class OutcomeUnknown(Exception):
    """An effect was begun and has no result, so it may or may not have happened."""


class EndOfLog(Exception):
    """A replay has come to work that was never recorded."""


class Journal:
    """With `is_replay`, it only hands out what is recorded: it does no work, and writes nothing."""

    def __init__(
        self, claim: Claim, database: Database, live: LiveTurn, budget: Budget, *, is_replay: bool = False
    ) -> None:
        self.steps = list(claim.recorded)
        self.memory: dict[str, Any] = json.loads(claim.conversation.memory or "{}")
        """What the conversation's turns leave for each other."""
        self.unconfirmed: list[Step] = []
        """Steps whose write was refused or cut short. Only the database can say which of them it holds."""
        self._unwritten: list[Step] = []
        self._has_new_memory = False
        self._fence = claim.fence
        self._confirmed_at = claim.taken_at
        self._database = database
        self._live = live
        self._budget = budget
        self.is_replay = is_replay
        self._first_new_position = next_position(self.steps)
        self._unread: defaultdict[StepKey, deque[Step]] = defaultdict(deque)
        for step in self.steps:
            self._unread[step.key].append(step)

    async def step(self, key: StepKey, do: Work[S]) -> S:
        """Return the recorded step, or do it. What was in flight at a crash is done again."""
        if recorded := self._read(key, Step):
            return cast(S, recorded)
        await self._before_work()
        return self._add(await do())

    async def effect(
        self, intent: IntentStep, when_ready: Callable[[Work[S]], Awaitable[S]], do: Work[S]
    ) -> S:
        """Like `step`, for work that must not be repeated unasked. It raises `OutcomeUnknown` instead.

        The intent is recorded inside `when_ready`, so a failure to get ready leaves no doubt behind.
        """

        async def after_intent() -> S:
            self._add(intent)
            await self.commit()
            return self._add(await do())

        was_begun = self._read(intent.key, IntentStep)
        unread = self._unread[intent.key]
        if unread and unread[0].is_result:
            return cast(S, unread.popleft())
        if was_begun:
            raise OutcomeUnknown
        await self._before_work()
        return await when_ready(after_intent)

    def wait(self, key: StepKey, answer: type[S], request: Step | None = None) -> S:
        """Return a person's answer, or raise `Waiting`. Without a `request`, the key's last step asks."""
        if request and not self._read(key, type(request)):
            self._add(request)
        if given := self._read(key, answer):
            return given
        raise Waiting

    async def gather(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        """Run jobs at once. If one fails the others still finish, since their calls are paid for.

        Call `commit` first, so that no job begins before the steps that it builds on are safe.
        """

        async def recorded(job: Awaitable[T]) -> T:
            result = await job
            await self.commit()  # the others may take much longer
            return result

        jobs = list(jobs)
        if len(jobs) < 2:
            return [await job for job in jobs]
        results = await asyncio.gather(*map(recorded, jobs), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return cast(list[T], results)

    def remember(self, name: str, value: object) -> None:
        """Keep a value for later turns. Call it from a step's work, and it is committed with that step."""
        self.memory = {**self.memory, name: value}
        self._has_new_memory = True

    def is_new(self, step: Step) -> bool:
        return step.position >= self._first_new_position

    async def confirm_ownership(self) -> None:
        """Raise `Fenced` if the turn was lost during a long wait."""
        if time.monotonic() - self._confirmed_at > SURE_OF_TURN_SECONDS:
            self._confirmed_at = time.monotonic()
            if not await self._database.write(steps.holds, self._fence):
                raise Fenced

    def take_unwritten(self) -> Entries:
        """Hand over what is not committed yet. It counts as unconfirmed until the caller knows better."""
        entries = Entries(self._unwritten, self.memory if self._has_new_memory else None)
        self.unconfirmed += self._unwritten
        self._unwritten, self._has_new_memory = [], False
        return entries

    def discard_unwritten(self) -> list[Step]:
        discarded, self._unwritten, self._has_new_memory = self._unwritten, [], False
        del self.steps[len(self.steps) - len(discarded) :]
        return discarded

    def _read(self, key: StepKey, kind: type[S]) -> S | None:
        """The key's next recorded step, if it is of this kind."""
        unread = self._unread.get(key)
        return cast(S, unread.popleft()) if unread and isinstance(unread[0], kind) else None

    def _add(self, step: S) -> S:
        # In place, since the step is new and nobody else has it yet.
        vars(step).update(position=next_position(self.steps), elapsed_ms=int(self._budget.elapsed * 1000))
        self.steps.append(step)
        self._unwritten.append(step)
        return step

    async def _before_work(self) -> None:
        await self.commit()
        if self.is_replay:
            raise EndOfLog

    async def commit(self) -> None:
        if not self._unwritten or self.is_replay:
            return
        entries, self._confirmed_at = self.take_unwritten(), time.monotonic()
        record = steps.record_only_steps if entries.memory is None else steps.record
        if not await self._database.keep(record, self._fence, entries):
            raise Fenced
        for step in entries.steps:
            self.unconfirmed.remove(step)
            self._live.publish(Event("step_end", "", step.key, step))
