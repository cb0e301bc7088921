"""One run of one turn: what its program is given, and how the turn ends."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from lingloom.engine.claim import Claim
from lingloom.engine.demands import NO_DEMANDS, Demands
from lingloom.engine.live import LiveTurn
from lingloom.engine.run.agents import AgentLoop
from lingloom.engine.run.budget import Budget
from lingloom.engine.run.context import Context, Services
from lingloom.engine.run.journal import Journal, Waiting
from lingloom.engine.run.shaping import Shaper
from lingloom.engine.run.terms import PriceList, Terms
from lingloom.engine.run.under_test import UnderTest
from lingloom.errors import ProviderError
from lingloom.records import Status
from lingloom.specs import AgentSpec, Blueprint, Node
from lingloom.steps import DecisionStep, ReplyStep, Step, StepKey
from lingloom.store.turns import Ending
from lingloom.templates.base import BudgetSpent, Outcome, Program, Question

T = TypeVar("T")


class TurnRun:
    """The `Run` of `templates.base`."""

    def __init__(
        self,
        claim: Claim,
        blueprint: Blueprint,
        services: Services,
        prices: PriceList,
        live: LiveTurn,
        *,
        is_replay: bool = False,
    ) -> None:
        self.team = blueprint.team
        self.agents: Mapping[str, AgentSpec] = blueprint.agents
        self.message = claim.row.input
        self.options: Mapping[str, Any] = json.loads(claim.row.options or "{}")
        self._budget = Budget(
            self.team, claim.recorded, claim.row.extra_input_tokens + claim.row.extra_output_tokens
        )
        self.journal = Journal(claim, services.database, live, self._budget, is_replay=is_replay)
        self._demands = Demands.model_validate(self.options) if self.options else NO_DEMANDS
        terms = Terms(claim, services.database, prices)
        case = self._demands.test_case
        test = UnderTest(case, services.database, services.gateway, self._budget) if case else None
        context = Context(services, claim, blueprint, live, self._budget, self.journal, terms, test)
        self._loop = AgentLoop(context, self._demands)
        self.prompts, self.account = self._loop.prompts, self._loop.models.account
        self.passages = self._loop.sources.passages
        self._attempts: dict[tuple[int, str], int] = {}
        self._kept: ReplyStep | None = None
        self._limit: str | None = None
        """One that an agent reached, and that still let the turn go on."""

    async def finish(self, program: Program) -> Ending:
        # Not an attribute: the cycle would keep each turn's history alive until the collector runs.
        loop, shaper = self._loop, Shaper(self, self.journal, self._demands)
        try:
            answer, limit = await self._outcome(program)
            answer = await shaper.as_call(answer, loop.client)
            if loop.schema:
                typed = await shaper.as_json(answer, loop.schema, was_asked=loop.has_asked_for_schema)
                return Ending(Status.DONE, typed.position, limit=limit)
        except Waiting:
            return self._ending(Status.WAITING, loop.said or "")
        finally:
            self._budget.close()
        return self._ending(Status.DONE, answer, limit)

    async def _outcome(self, program: Program) -> Outcome:
        try:
            await self._loop.begin()
            answer, limit = await program(self)
        except BudgetSpent as spent:
            answer, limit = Outcome(self._loop.said or self._kept or "", spent.limit)
        limit = limit or (answer.limit if isinstance(answer, ReplyStep) else None) or self._limit
        if not (limit or (answer.text if isinstance(answer, ReplyStep) else answer)):
            # Like an empty reply, this one stays out of the log, or a resume would only replay the failure.
            self.account.book(self.journal.discard_unwritten())
            raise ProviderError("no_answer", "The team ended without an answer. Try again.")
        return Outcome(answer, limit)

    async def ask(self, node: Node, question: Question, round: int = 1) -> ReplyStep:
        reply = await self._loop.ask(self._next_key(round, node.id), node, question)
        if reply.limit in ("max_tokens", "max_seconds"):
            if reply.text and self._kept is None and question.read is None:
                self.keep(reply)
            raise BudgetSpent(reply.limit)
        if reply.limit == "max_tool_calls":
            self._limit = reply.limit
        return reply

    async def decide(
        self, name: str, find: Callable[[], Awaitable[Mapping[str, Any]]], round: int = 1
    ) -> DecisionStep:
        key = self._next_key(round, name)

        async def do() -> DecisionStep:
            return DecisionStep(key=key, **await find())

        return await self.journal.step(key, do)

    async def gather(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        await self.journal.commit()
        jobs = list(jobs)
        with self._budget.shared_by(len(jobs)):
            return await self.journal.gather(jobs)

    def is_new(self, step: Step) -> bool:
        return self.journal.is_new(step)

    def recall(self, name: str) -> Any:
        return self.journal.memory.get(name)

    def remember(self, name: str, value: object) -> None:
        self.journal.remember(name, value)

    def keep(self, step: ReplyStep) -> None:
        self._kept = step

    def _next_key(self, round: int, node: str) -> StepKey:
        attempt = self._attempts[round, node] = self._attempts.get((round, node), -1) + 1
        return StepKey(round, node, attempt)

    def _ending(self, status: Status, answer: ReplyStep | str, limit: str | None = None) -> Ending:
        """An answer that is one step's text is stored as a pointer to that step."""
        if isinstance(answer, ReplyStep) and answer.text and answer in reversed(self.journal.steps):
            return Ending(status, answer.position, limit=limit)
        return Ending(status, text=(answer if isinstance(answer, str) else answer.text) or None, limit=limit)
