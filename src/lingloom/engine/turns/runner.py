"""Running a claimed turn and storing how it ended."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lingbase.errors import Refusal, describe_os_error
from lingloom.engine import observer
from lingloom.engine.claim import Claim
from lingloom.engine.live import LiveTurn
from lingloom.engine.run.context import Services
from lingloom.engine.run.journal import EndOfLog, Fenced
from lingloom.engine.run.run import TurnRun
from lingloom.engine.run.terms import PriceList
from lingloom.engine.turns.ownership import book_cut_off_calls, finish
from lingloom.errors import Unavailable, own_fault
from lingloom.providers.base import Prompt
from lingloom.records import Problem, Status, Turn
from lingloom.specs import Blueprint
from lingloom.steps import ReplyStep, StepKey
from lingloom.store import revisions, turns
from lingloom.store.turns import EXTRA_COLUMNS, Ending
from lingloom.templates.base import Program
from lingloom.text import storable

log = logging.getLogger("lingloom.engine")

CACHED_REVISIONS = 64


class Runner:
    def __init__(self, services: Services, program_for: Callable[[str], Program]) -> None:
        self._services = services
        self._database = services.database
        self._prices = PriceList(services.database)
        self._program_for = program_for
        self._blueprints: OrderedDict[int, Blueprint] = OrderedDict()
        self._running: dict[int, tuple[int, asyncio.Timeout]] = {}
        """The epoch and the scope of each run, by turn id."""

    def is_running(self, turn_id: int) -> bool:
        return turn_id in self._running

    def cancel(self, turn_id: int, before_epoch: int | None = None) -> None:
        """End the calls of a run that has lost its turn."""
        epoch, scope = self._running.get(turn_id, (0, None))
        if scope and (before_epoch is None or epoch < before_epoch) and not scope.expired():
            scope.reschedule(0)

    async def run(self, claim: Claim, live: LiveTurn) -> None:
        """Afterwards `live` has ended, unless the turn was lost, or was answered meanwhile and goes on."""
        token = observer.running_claim.set(claim)
        try:
            with observer.current.turn(claim) as observe:
                await self._run(claim, live)
                observe(live.turn)
                if log.isEnabledFor(logging.INFO):
                    _log_ending(live.turn)
        finally:
            observer.running_claim.reset(token)

    async def prompts(self, claim: Claim) -> dict[StepKey, Prompt]:
        """What each reply was sent. Steps do not copy their prompts, so this replays the program."""
        blueprint = await self.blueprint(claim.conversation.revision_id)
        unfollowed = LiveTurn(claim.describe())
        if unfollowed.turn.revision != claim.conversation.version:
            return {}
        run = TurnRun(claim, blueprint, self._services, self._prices, unfollowed, is_replay=True)
        with suppress(EndOfLog, Refusal):
            await run.finish(self._program_for(run.team.template))
        for step in claim.recorded:
            room = step.history_room if isinstance(step, ReplyStep) else None
            if room is not None and (prompt := run.prompts.get(step.key)):
                run.prompts[step.key] = prompt.with_history_cut(room)
        return run.prompts

    async def blueprint(self, revision_id: int, *, patiently: bool = False) -> Blueprint:
        """Only the writer waits for a database that is restarting, so a patient read goes through it."""
        read = self._database.write if patiently else self._database.read
        blueprint = self._blueprints.pop(revision_id, None) or await read(revisions.load, revision_id)
        self._blueprints[revision_id] = blueprint
        if len(self._blueprints) > CACHED_REVISIONS:
            self._blueprints.popitem(last=False)
        return blueprint

    async def _run(self, claim: Claim, live: LiveTurn) -> None:
        blueprint = await self.blueprint(claim.conversation.revision_id, patiently=True)
        run = TurnRun(claim, blueprint, self._services, self._prices, live)
        journal, account = run.journal, run.account
        try:
            ending = None if live.has_ended else await self._attempt(claim, run, live)
            await account.until_booked()
            stored = (claim, journal.steps, ending, journal.take_unwritten())
            extra = None if ending is None else await self._database.keep(finish, *stored)
        except BaseException:
            journal.take_unwritten()
            # Cancelled, the write still runs. A process that is leaving must not wait out an outage.
            self._database.write(book_cut_off_calls, claim, account.dropped, journal.unconfirmed).cancel()
            raise
        doubtful = [] if extra else journal.unconfirmed
        if account.dropped or doubtful:
            await self._database.keep(book_cut_off_calls, claim, account.dropped, doubtful)
        if ending and extra:
            spent: dict[str, Any] = dict(zip(EXTRA_COLUMNS, extra, strict=True))
            row = claim.row._replace(**ending.columns(), **spent)
            live.catch_up(turns.describe(claim.conversation, row, journal.steps, lambda _: run.passages))

    async def _attempt(self, claim: Claim, run: TurnRun, live: LiveTurn) -> Ending | None:
        scope = asyncio.timeout(None)  # never due by itself: it lets `cancel` end this part of the task alone
        try:
            async with scope:
                self._running[claim.row.id] = claim.row.epoch, scope
                return await run.finish(self._program_for(run.team.template))
        except Unavailable:
            raise
        except Exception as error:
            if scope.expired() or isinstance(error, Fenced):
                return None
            live.cause = error
            return Ending(Status.FAILED, error=_problem(error, claim))
        finally:
            del self._running[claim.row.id]


def _log_ending(turn: Turn) -> None:
    if turn.status.is_active:
        log.info("turn stopped, or goes on in another run")
        return
    code, message = turn.error or (None, None)
    facts = {"status": turn.status.value, "limit": turn.limit, "error_code": code, "error": message}
    running_ms = max((step.elapsed_ms for step in turn.steps), default=0)
    log.info("turn %s", turn.status, extra={**facts, **turn.usage._asdict(), "duration_ms": running_ms})


def _problem(error: Exception, claim: Claim) -> Problem:
    if isinstance(error, OSError):
        error = describe_os_error(error)
    if not isinstance(error, Refusal):
        log.error("turn crashed", exc_info=error, extra={"conversation": claim.conversation.name})
        error = own_fault(error)
    return Problem(error.code, storable(error.message))
