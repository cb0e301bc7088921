"""Seeing turns through: in order, across processes, and past the death of their owners.

Each conversation with a followed turn has one task. It alone runs that conversation's turns in this process.
"""

import asyncio
import itertools
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lingbase.errors import Refusal
from lingloom.engine.claim import Claim
from lingloom.engine.live import LiveTurn
from lingloom.engine.turns import approvals, client_calls, commands, forks
from lingloom.engine.turns.admission import Admitted, Request, admit
from lingloom.engine.turns.ownership import QUEUE, claim_next, claim_queued
from lingloom.engine.turns.room import Shares
from lingloom.engine.turns.runner import Runner
from lingloom.engine.turns.watch import Watcher
from lingloom.errors import Unavailable
from lingloom.records import Caller, Turn
from lingloom.store.database import Database
from lingloom.store.liveness import Liveness
from lingloom.store.writer import Job

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger("lingloom.engine")

RECOVERY_SECONDS = 1.0
EXPIRY_ROUNDS = 20


@dataclass
class _Queue:
    """What the task of one conversation has to see through. Both tables are by turn id."""

    turns: dict[int, LiveTurn] = field(default_factory=dict)
    claims: dict[int, Claim] = field(default_factory=dict)
    """Of turns that were claimed as they arrived, which saves each a commit."""
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class Engine:
    def __init__(self, database: Database, liveness: Liveness, runner: Runner, max_turns: int) -> None:
        self.is_closing = False
        self.is_running = runner.is_running
        self.watcher = Watcher(database, liveness, runner, self._wake)
        self.followed = self.watcher.followed
        self._database = database
        self._liveness = liveness
        self._runner = runner
        self._max_turns = max_turns
        self._shares = Shares(max_turns)
        self._queues: dict[str, _Queue] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._arriving: set[asyncio.Future[Any]] = set()
        """Writes that will each bring a turn."""
        self._handed_out: set[int | asyncio.Future[Any]] = set()
        """Turns that are left to the job queue: by id, or by their write while they arrive."""

    @property
    def room(self) -> int:
        """How many more turns this process would accept."""
        return max(0, self.room_to_run - len(self._handed_out))

    @property
    def running(self) -> int:
        """The turns that this process runs or is about to run."""
        return len(self._arriving) + len(self.followed) - len(self._handed_out)

    @property
    def room_to_run(self) -> int:
        """How many turns it would take from the job queue, where those that it handed out may be."""
        return 0 if self.is_closing else max(0, self._max_turns - self.running)

    def submit(self, request: Request, *, for_job_queue: bool = False) -> asyncio.Future[LiveTurn]:
        """Store a message and see its turn through, whatever becomes of the caller."""
        return self._accept(admit, request, for_job_queue)

    def resubmit(self, again: forks.Resubmitting) -> asyncio.Future[LiveTurn]:
        return self._accept(forks.resubmit, again, for_job_queue=False)

    def _accept(
        self, job: Job[Admitted], request: Request | forks.Resubmitting, for_job_queue: bool
    ) -> asyncio.Future[LiveTurn]:
        if self.is_closing:
            raise _shutting_down()
        user = request.caller.user
        self._shares.check(user, len(self._arriving) + len(self.followed))
        me = self._liveness.me
        write = self._database.write(job, request, me, QUEUE if for_job_queue else me)
        self._shares.add(user)
        write.add_done_callback(lambda _: self._shares.remove(user))
        if for_job_queue:
            self._handed_out.add(write)
        return self._on_arrival(write, self._admitted)

    def is_handed_out(self, live: LiveTurn) -> bool:
        return live.turn.id in self._handed_out

    def take(self, conversation: str, turn_id: int) -> asyncio.Future[LiveTurn | None]:
        """Run a turn from the job queue, unless another process has it by now."""
        write = self._database.write(claim_queued, turn_id, conversation, self._liveness.me)
        return self._on_arrival(write, lambda claim: self._follow_claimed(claim) if claim else None)

    def follow(self, turn: Turn) -> LiveTurn:
        """Follow a stored turn, and run it if nobody else does."""
        live = self.followed.get(turn.id) if turn.status.is_active else None
        if live is None:
            live = LiveTurn(turn, on_end=self._forget)
            if turn.status.is_active:
                self._enqueue(live)
        live.catch_up(turn)
        return live

    def decide(self, approval: str, caller: Caller, approved: bool, reason: str) -> asyncio.Future[LiveTurn]:
        write = self._database.write(approvals.answer, approval, caller, approved, reason, self._liveness.me)
        return self._on_arrival(write, self.follow)

    def deliver(self, results: client_calls.Results, caller: Caller) -> asyncio.Future[LiveTurn | None]:
        write = self._database.write(client_calls.deliver, results, caller, self._liveness.me)
        return self._on_arrival(write, lambda turn: self.follow(turn) if turn else None)

    async def stop(self, job: Job[list[Turn]], name: str, caller: Caller, number: int | None) -> list[Turn]:
        """Run `commands.stop` with what followers here have been sent, and end the local runs at once."""
        lives = self._queues[name].turns.values() if name in self._queues else ()
        begun = {live.turn.id: live.answer_so_far() for live in lives}
        stopped = await self._database.write(job, name, caller, number, begun)
        for turn in stopped:
            if live := self.followed.get(turn.id):
                live.catch_up(turn)
        return stopped

    async def adopt_abandoned(self) -> list[LiveTurn]:
        found = await self._database.read(commands.abandoned, self._liveness, set(self.followed), self.room)
        return [] if self.is_closing else [self.follow(turn) for turn in found]

    async def keep_adopting(self) -> None:
        """Also end the turns whose clients never sent their results. Runs until cancelled."""
        is_failing = False
        for round in itertools.count():
            try:
                await self.adopt_abandoned()
                if round % EXPIRY_ROUNDS == 0:
                    await self._database.write(client_calls.expire)
                is_failing = False
            except Unavailable as error:
                if not is_failing:
                    log.warning("%s", error)
                is_failing = True
            await asyncio.sleep(RECOVERY_SECONDS)

    async def close(self, grace_seconds: float = 0) -> None:
        """Accept no more turns, and let the others finish for a while. The rest stay in the log."""
        self.is_closing = True
        if grace_seconds and (count := len(self._arriving) + len(self.followed)):
            log.info("stopping once %d turns have ended, or in %g s", count, grace_seconds)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(grace_seconds):
                    while self._tasks or self._arriving:
                        await asyncio.wait(self._tasks | self._arriving)
        finally:  # also when a second signal ends the wait
            work = [*self._arriving, *self._tasks, *filter(None, [self.watcher.task])]
            for each in work:
                each.cancel()
            for live in list(self.followed.values()):
                live.abort(_shutting_down())
        await asyncio.gather(*work, return_exceptions=True)

    def _on_arrival(self, write: asyncio.Future[T], follow: Callable[[T], R]) -> asyncio.Future[R]:
        """Follow the turn that a write brings, even if nobody waits for the result any more."""
        result: asyncio.Future[R] = asyncio.get_running_loop().create_future()

        def arrive(_: object) -> None:
            self._arriving.discard(write)
            self._handed_out.discard(write)
            try:
                followed = follow(write.result())
            except (Exception, asyncio.CancelledError) as error:
                if not result.cancelled():
                    result.set_exception(error if isinstance(error, Exception) else _shutting_down())
            else:
                if not result.cancelled():
                    result.set_result(followed)

        self._arriving.add(write)
        write.add_done_callback(arrive)
        return result

    def _admitted(self, admitted: Admitted) -> LiveTurn:
        if admitted.claim:
            return self._follow_claimed(admitted.claim, admitted.turn)
        if admitted.is_for_queue:
            self._handed_out.add(admitted.turn.id)
        return self.follow(admitted.turn)

    def _follow_claimed(self, claim: Claim, turn: Turn | None = None) -> LiveTurn:
        live = self.follow(turn or claim.describe())
        self._queues[claim.conversation.name].claims[claim.row.id] = claim
        self._wake(live)
        return live

    def _enqueue(self, live: LiveTurn) -> None:
        name = live.turn.conversation
        if name not in self._queues:
            self._queues[name] = _Queue()
            task = asyncio.create_task(self._work(name, self._queues[name]))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        queue = self._queues[name]
        if queue.turns:
            live.announce_wait()
        queue.turns[live.turn.id] = live
        queue.changed.set()
        self.watcher.add(live)
        self._shares.add(live.turn.user)

    def _wake(self, live: LiveTurn) -> None:
        """The turn, or one ahead of it, may be free to run here."""
        self._handed_out.discard(live.turn.id)
        self._queues[live.turn.conversation].changed.set()

    def _forget(self, live: LiveTurn) -> None:
        turn = live.turn
        if self.followed.get(turn.id) is live:
            self._wake(live)
            self._runner.cancel(turn.id)
            queue = self._queues[turn.conversation]
            queue.claims.pop(turn.id, None)
            del queue.turns[turn.id], self.followed[turn.id]
            self._shares.remove(turn.user)

    async def _work(self, name: str, queue: _Queue) -> None:
        error: Exception | None = None
        try:
            while queue.turns:
                queue.changed.clear()
                if not (claim := await self._next_claim(name, queue)):
                    await queue.changed.wait()
                elif live := queue.turns.get(claim.row.id):
                    # In the context of the request that brought the turn, whose trace it belongs to.
                    await asyncio.create_task(self._runner.run(claim, live), context=live.context)
        except Exception as fault:
            log.warning("turn abandoned: %s", fault, extra={"conversation": name})
            self.watcher.dropped.update(queue.turns)
            error = fault
        finally:
            for live in list(queue.turns.values()):
                live.abort(error or _shutting_down())
            del self._queues[name]

    async def _next_claim(self, name: str, queue: _Queue) -> Claim | None:
        wanted = [live for live in queue.turns.values() if not self.is_handed_out(live)]
        if wanted and not queue.claims:
            up_to = max(live.turn.turn for live in wanted)
            if claim := await self._database.write(claim_next, name, up_to, self._liveness):
                self._follow_claimed(claim)
            for live in wanted:
                if live.turn.id not in queue.claims:
                    live.announce_wait()
        return queue.claims.pop(min(queue.claims)) if queue.claims else None


def _shutting_down() -> Refusal:
    return Unavailable("shutting_down", "Lingloom is shutting down. Accepted turns go on after a restart.")
