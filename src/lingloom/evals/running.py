"""Running cases, several at once, within a budget."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.catalog.catalog import Catalog
from lingloom.documents.reader import Reader
from lingloom.engine.demands import CaseRules
from lingloom.errors import CAP_CODES, OverLimit, TurnFailed
from lingloom.evals import rubrics, runs
from lingloom.evals.cases import PlacedCase
from lingloom.evals.checks import Failure, failures_of, why_unanswered
from lingloom.evals.planning import DEFAULT_PARALLEL, Running
from lingloom.evals.results import Result
from lingloom.evals.runs import Run
from lingloom.records import EVAL_SOURCE, Caller, Status, Turn
from lingloom.store.database import Database

BUSY_TRIES = 30
_CAPS = frozenset(CAP_CODES.values())

OnResult = Callable[[Run, int, Result], None]
"""Hears each new result, with its run as that began and the number of its cases that are done now."""


class Host(Protocol):
    """What this package needs of `Loom`, which lies above it."""

    database: Database
    catalog: Catalog
    reader: Reader

    @property
    def ask(self) -> Callable[..., Awaitable[Turn]]: ...
    async def resume(self, conversation: str) -> list[Turn]: ...
    async def delete(self, conversation: str) -> None: ...


class Job(NamedTuple):
    runs: Sequence[tuple[Run, int]]
    """Each with the id of its revision. The one under test is last."""
    cases: Sequence[PlacedCase]
    judges: Mapping[str, int]
    """The id of each one's revision, by agent."""
    caller: Caller
    how: Running


class Runner:
    def __init__(self, host: Host, job: Job, on_result: OnResult | None = None) -> None:
        self._host = host
        self._job = job
        self._on_result = on_result
        self._done: dict[int, set[int]] = {}
        self._tokens, self._cost = 0, 0.0
        self._stopped: str | None = None

    async def run(self) -> None:
        """Cancelling this stops the cases in flight. The same job goes on from there."""
        database, ids = self._host.database, [run.id for run, _ in self._job.runs]
        stopped: str | None = Phrase("It was interrupted.")
        workers: list[asyncio.Task[None]] = []
        try:
            for run_id in ids:
                self._done[run_id] = await database.read(runs.positions, run_id)
            waiting, parallel = iter(self._job.cases), self._job.how.get("parallel", DEFAULT_PARALLEL)
            workers += (asyncio.create_task(self._work(waiting)) for _ in range(parallel))
            await asyncio.gather(*workers)
            is_whole = all(len(done) == len(self._job.cases) for done in self._done.values())
            stopped = None if is_whole else self._stopped
        except Refusal as refusal:
            stopped = refusal.message
            raise
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            await database.write(runs.release, ids, stopped)

    async def _work(self, waiting: Iterator[PlacedCase]) -> None:
        for placed in waiting:
            # One revision after the other, so that the second reuses the calls that they share.
            for run, revision_id in self._job.runs:
                if placed.position not in self._done[run.id] and not self._stopped:
                    await self._settle_patiently(run, revision_id, placed)

    async def _settle_patiently(self, run: Run, revision_id: int, placed: PlacedCase) -> None:
        """A busy server is waited for. A cap stops the run, and fails no case."""
        for tries in range(1, BUSY_TRIES + 1):
            try:
                await self._settle(run, revision_id, placed)
                break
            except OverLimit as limit:
                if limit.code in _CAPS or tries == BUSY_TRIES or self._stopped:
                    self._stopped = self._stopped or limit.message
                    break
                await asyncio.sleep(limit.retry_after)

    async def _settle(self, run: Run, revision_id: int, placed: PlacedCase) -> None:
        names = [f"{run.prefix}-{placed.position}", f"{run.prefix}-{placed.position}-rubric"]
        result = await self._result(run, revision_id, placed, *names)
        asked_to_stop = await self._host.database.write(runs.record, run.id, result, names)
        self._done[run.id].add(placed.position)
        self._tokens += result.spent.bought_tokens
        self._cost += result.spent.bought_cost
        self._stopped = self._stopped or asked_to_stop or self._spent_budget()
        if self._on_result:
            self._on_result(run, len(self._done[run.id]), result)

    def _spent_budget(self) -> str | None:
        if (most := self._job.how.get("max_tokens")) and self._tokens >= most:
            return Phrase("The budget of {:,} tokens is spent.", most)
        if (budget := self._job.how.get("max_cost")) and self._cost >= budget:
            return Phrase("The budget of {:g} is spent.", budget)
        return None

    async def _result(
        self, run: Run, revision_id: int, placed: PlacedCase, name: str, judging: str
    ) -> Result:
        case = placed.case
        how = {"system": case.system, "history": case.exchanges, "output": case.output_schema}
        turn = await self._ask(run, placed, name, case.input, revision_id=revision_id, **how)
        failures = list(failures_of(case, turn))
        if not case.rubric or why_unanswered(turn):
            return Result.of(placed, turn, failures, None, ())
        text = rubrics.to_judge(case, turn.text)
        judged = await self._ask(run, placed, judging, text, revision_id=self._job.judges[case.judge])
        if not judged.is_typed:
            failures.append(Failure("judge", case.judge, why_unanswered(judged) or judged.text[:500]))
            return Result.of(placed, turn, failures, None, judged.steps)
        model = next((step.model for step in judged.steps if step.model), None)
        verdict = {**judged.output, "by": "model", "agent": case.judge, "model": model, "rubric": case.rubric}
        if not verdict["passed"]:
            failures.append(Failure("rubric", case.judge, verdict["reason"]))
        return Result.of(placed, turn, failures, verdict, judged.steps)

    async def _ask(self, run: Run, placed: PlacedCase, name: str, text: str, **how: Any) -> Turn:
        """Start the turn, or join the one that a killed run has left."""
        case, identity = placed.case, run.identity
        variables = {"date": case.date or identity.date, "user": case.user, "group": case.group}
        rules = CaseRules(
            variables={key: value for key, value in variables.items() if value is not None},
            results=case.tool_results,
            sample=placed.sample,
            is_fresh=identity.is_fresh,
            calls_coze=identity.calls_coze,
        )
        how |= {"conversation": name, "message_id": name, "source": EVAL_SOURCE, "caller": self._job.caller}
        try:
            turn = await self._host.ask(identity.team, text, options={"test_case": rules.model_dump()}, **how)
            # Resuming a turn would also approve repeating a workflow that was cut off in it.
            if turn.status is Status.STOPPED and not identity.calls_coze:
                turn = next(iter(await self._host.resume(name)), turn)
        except TurnFailed as failed:
            turn = failed.turn
        if (code := turn.error.code if turn.error else turn.limit) and code in _CAPS:
            await self._host.delete(name)
            cause = turn.error.message if turn.error else Phrase("A spending cap is reached.")
            raise OverLimit(code, cause, retry_after=0)
        return turn
