"""Seeing turns through: in order, across processes, and past the death of their owners."""

import asyncio
import logging
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from lingbase.errors import Refusal
from lingloom.engine import commands
from lingloom.engine.admission import Request, admit
from lingloom.engine.live import LiveTurn
from lingloom.engine.ownership import Claim, claim_next
from lingloom.engine.runner import Runner
from lingloom.errors import NotFound, OverLimit, Unavailable
from lingloom.records import OPERATOR, Status, Turn
from lingloom.store import turns
from lingloom.store.database import Database
from lingloom.store.liveness import Liveness

log = logging.getLogger("lingloom.engine")

WATCH_SECONDS = 0.1
"""How soon a stop, a step or an ending in another process is noticed."""


class Engine:
    def __init__(self, database: Database, liveness: Liveness, runner: Runner, max_turns: int) -> None:
        self._database = database
        self._liveness = liveness
        self._runner = runner
        self._max_turns = max_turns
        self._live: dict[int, LiveTurn] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        # Whoever holds a conversation's lock claims and runs its turns for this process.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._watcher: asyncio.Task[None] | None = None
        self._tick = asyncio.Event()
        # Turns that a database fault made us drop. They still bear our name, and we are alive.
        self._unreleased: set[int] = set()

    @property
    def room(self) -> int:
        return self._max_turns - len(self._tasks)

    def submit(self, request: Request) -> asyncio.Future[LiveTurn]:
        """Store a message and see its turn through, whatever becomes of the caller."""
        if self.room <= 0:
            message = f"This server is busy with {self._max_turns:,} turns. Try again shortly."
            raise OverLimit("overloaded", message, retry_after=2)
        accepted: asyncio.Future[LiveTurn] = asyncio.get_running_loop().create_future()
        self._spawn(self._accept(request, accepted))
        return accepted

    def attend(self, turn: Turn) -> LiveTurn:
        """Follow a stored turn, and run it if nobody else does."""
        if known := self._following(turn):
            return known
        live = self._track(turn)
        if not live.has_ended:
            self._spawn(self._see_through(live))
        return live

    def notice(self, ended: list[Turn]) -> None:
        """Act at once on turns that this process has just stopped."""
        for turn in ended:
            self._runner.cancel(turn.id)
            if live := self._live.get(turn.id):
                live.catch_up(turn)

    async def adopt_abandoned(self) -> list[LiveTurn]:
        found = await self._database.read(commands.abandoned, self._liveness, self.room)
        return [self.attend(turn) for turn in found]

    async def close(self, grace_seconds: float = 0) -> None:
        """Let turns finish for a while. The rest stay in the log for the next process."""
        if self._tasks and grace_seconds:
            await asyncio.wait(self._tasks, timeout=grace_seconds)
        tasks = [*self._tasks, *filter(None, [self._watcher])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _following(self, turn: Turn) -> LiveTurn | None:
        live = self._live.get(turn.id)
        return live if live and not live.has_ended and turn.status.is_active else None

    def _track(self, turn: Turn) -> LiveTurn:
        live = LiveTurn(turn)
        live.catch_up(turn)
        if not live.has_ended:
            self._live[turn.id] = live
            self._watcher = self._watcher or asyncio.create_task(self._watch())
        return live

    def _spawn(self, job: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _lock(self, conversation: str) -> asyncio.Lock:
        return self._locks.get(conversation) or self._locks.setdefault(conversation, asyncio.Lock())

    async def _accept(self, request: Request, accepted: asyncio.Future[LiveTurn]) -> None:
        # A lock that nobody refers to is gone, so a missing one is free and has no queue.
        is_first = request.conversation not in self._locks
        lock = self._lock(request.conversation)
        if is_first:
            await lock.acquire()
        try:
            turn, claim = await self._database.write(admit, request, self._liveness.me, is_first)
        except BaseException as error:
            if is_first:
                lock.release()
            if not accepted.done():
                accepted.set_exception(error if isinstance(error, Exception) else _shutting_down())
            return
        known = self._following(turn)
        live = known or self._track(turn)
        if not accepted.done():
            accepted.set_result(live)
        if is_first and claim is None:
            lock.release()
        if claim or not known:
            await self._see_through(live, claim)

    async def _see_through(self, live: LiveTurn, claim: Claim | None = None) -> None:
        """With a claim, the caller already holds the conversation's lock."""
        turn = live.turn
        lock = self._lock(turn.conversation)
        try:
            if claim:
                try:
                    await self._runner.run(claim, live)
                finally:
                    lock.release()
            while not live.has_ended:
                if lock.locked():
                    live.announce_wait()
                async with lock:
                    has_run = live.has_ended or await self._run_next(turn)
                if not has_run:
                    live.announce_wait()
                    await self._tick.wait()
        except Exception as error:
            log.warning(
                "turn abandoned: %s", error, extra={"conversation": turn.conversation, "turn": turn.turn}
            )
            live.abort(error)
            self._unreleased.add(turn.id)
        finally:
            live.abort(_shutting_down())
            if self._live.get(turn.id) is live:
                del self._live[turn.id]

    async def _run_next(self, wanted: Turn) -> bool:
        claim = await self._database.write(claim_next, wanted.conversation, wanted.turn, self._liveness)
        if claim is None:
            return False
        turn = turns.describe(claim.conversation, claim.row._replace(status=Status.RUNNING), claim.recorded)
        live = self.attend(turn)
        live.catch_up(turn)
        await self._runner.run(claim, live)
        return True

    async def _watch(self) -> None:
        """Bring in what other processes did to the turns that are followed here."""
        try:
            while self._live or self._unreleased:
                await asyncio.sleep(WATCH_SECONDS)
                with suppress(Unavailable):  # the next tick tries again
                    await self._refresh(dict(self._live))
                    await self._release_dropped()
                tick, self._tick = self._tick, asyncio.Event()
                tick.set()
        finally:
            self._watcher = None

    async def _refresh(self, followed: Mapping[int, LiveTurn]) -> None:
        states = {row.id: row for row in await self._database.read(turns.states, list(followed))}
        for turn_id, live in followed.items():
            state = states.get(turn_id)
            if self._runner.is_running(turn_id):
                self._runner.cancel(turn_id, before_epoch=state.epoch if state else None)
            elif not live.has_ended and (state is None or _has_news(state, live)):
                await self._reload(live)

    async def _release_dropped(self) -> None:
        for turn_id in list(self._unreleased):
            if turn_id not in self._live:
                await self._database.write(turns.release, turn_id, self._liveness.me)
            self._unreleased.discard(turn_id)

    async def _reload(self, live: LiveTurn) -> None:
        name, number = live.turn.conversation, live.turn.turn
        try:
            live.catch_up(await self._database.read(commands.one_turn, name, number, OPERATOR))
        except NotFound as error:
            live.abort(error)


def _has_news(state: Any, live: LiveTurn) -> bool:
    return not Status(state.status).is_active or state.step_count > live.steps_seen


def _shutting_down() -> Refusal:
    return Unavailable("shutting_down", "Lingloom is shutting down. Accepted turns go on after a restart.")
