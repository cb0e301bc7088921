"""A run's account: permission under the caps for each call, and the booking of calls that leave no step."""

import asyncio
from collections.abc import Sequence
from functools import partial, reduce

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.engine.caps import PlannedCall, ask_permission
from lingloom.engine.run.charges import planned_call
from lingloom.engine.run.context import Context
from lingloom.engine.run.journal import Work
from lingloom.errors import OverLimit
from lingloom.providers.base import Call
from lingloom.records import Event
from lingloom.steps import ReplyStep, Step, StepKey
from lingloom.store import flights, usage
from lingloom.store.spending import Amount
from lingloom.templates.base import BudgetSpent

NOTE_WAIT_SECONDS = 0.25
"""A call that waits longer is noted as unsent. A shorter wait is not worth two writes."""
CAP_PAUSES = (0.05, 0.1, 0.25, 0.5, 1.0)


class Account:
    def __init__(self, context: Context) -> None:
        self.dropped: list[Step] = []
        """Calls that were in flight when the run was ended."""
        self._context = context
        self._journal = context.journal
        self._database = context.services.database
        self._gateway = context.services.gateway
        self._in_flight: dict[StepKey, Amount] = {}
        self._unsent: set[StepKey] = set()
        self._waits: dict[StepKey, asyncio.TimerHandle] = {}
        self._asking = asyncio.Lock()
        self._bookings: list[asyncio.Future[None]] = []

    def book(self, steps: Sequence[Step]) -> None:
        """Book calls that will not be recorded. This goes on even if the run is cancelled."""
        if steps:
            charge = usage.charge_of(steps)
            self._bookings.append(self._database.keep(usage.book_extra, self._context.claim.payer, charge))

    async def until_booked(self) -> None:
        while self._bookings:
            await asyncio.shield(self._bookings.pop())

    def was_in_flight(self, key: StepKey) -> bool:
        """Whether the turn's last owner had sent this call when it crashed, as far as can be known."""
        claim = self._context.claim
        is_first = claim.follows_crash and len(self._journal.steps) == len(claim.recorded)
        return is_first and flights.was_sent(claim.row.unsent, key)

    async def when_permitted(self, key: StepKey, call: Call, send: Work[ReplyStep]) -> ReplyStep:
        """Send once there is a place at the connection and room under the caps, holding none meanwhile."""
        await self._gateway.prepare(call.endpoint, call.agent)
        pauses = iter(CAP_PAUSES)
        try:
            while True:
                async with self._gateway.slot(call.endpoint, partial(self._announce_wait, key), call.user):
                    await self._journal.confirm_ownership()
                    if await self._may_send(key, call):
                        if key in self._unsent:
                            self._note_unsent(self._unsent - {key})
                        self._end_wait(key)
                        with self._context.budget:
                            return await send()
                self._begin_wait(key)
                await asyncio.sleep(next(pauses, CAP_PAUSES[-1]))
        finally:
            self._end_wait(key)
            self._in_flight.pop(key, None)

    async def _may_send(self, key: StepKey, call: Call) -> bool:
        await self._context.terms.refresh()
        if not self._context.terms.conversation.may_be_capped:
            return True
        planned = planned_call(call, self._context.budget.output_limit(call.agent.max_output_tokens))
        async with self._asking:  # so that each of a turn's parallel calls sees those before it
            permission = await self._ask(planned)
            if permission is True:
                self._in_flight[key] = planned.whole
        if isinstance(permission, OverLimit) and any(isinstance(s, ReplyStep) for s in self._journal.steps):
            raise BudgetSpent(permission.code)  # the turn keeps the work that it has paid for
        if isinstance(permission, Refusal):
            raise permission
        return permission

    async def _ask(self, planned: PlannedCall) -> bool | Refusal:
        await self.until_booked()
        claim = self._context.claim._replace(conversation=self._context.terms.conversation)
        unbooked = usage.charge_of(step for step in self._journal.steps if step.position >= claim.row.booked)
        in_flight = reduce(Amount.plus, self._in_flight.values(), Amount())
        return await self._database.write(ask_permission, claim, planned, Amount.charged(unbooked), in_flight)

    def _announce_wait(self, key: StepKey) -> None:
        self._context.live.publish(Event("queued", Phrase("The model is busy with other requests.")))
        self._begin_wait(key)

    def _begin_wait(self, key: StepKey) -> None:
        """Note a long wait in the log, so that a crash meanwhile books nothing for this call."""
        if key not in self._waits:
            later = asyncio.get_running_loop().call_later
            self._waits[key] = later(NOTE_WAIT_SECONDS, lambda: self._note_unsent(self._unsent | {key}))

    def _end_wait(self, key: StepKey) -> None:
        if timer := self._waits.pop(key, None):
            timer.cancel()

    def _note_unsent(self, unsent: set[StepKey]) -> None:
        if self._database.is_open:
            self._unsent = unsent
            self._database.write(flights.note_unsent, self._context.claim.fence, unsent).cancel()
