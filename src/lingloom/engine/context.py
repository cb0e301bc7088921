"""What an agent sees, and the parts of a run that only read the log."""

import asyncio
import json
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from lingbase.errors import Refusal
from lingloom.engine.ownership import Claim
from lingloom.providers.base import Prompt
from lingloom.records import Exchange, Step, StepKey
from lingloom.specs import AgentSpec, Blueprint, Node
from lingloom.templates.base import Program, Question

T = TypeVar("T")


class Context:
    """The shared half of `templates.base.Run`: a live run and a replay differ only in `ask` and `decide`."""

    def __init__(self, claim: Claim, blueprint: Blueprint) -> None:
        self.team = blueprint.team
        self.agents: Mapping[str, AgentSpec] = blueprint.agents
        self.message: str = claim.row.input
        self.options: Mapping[str, Any] = json.loads(claim.row.options or "{}")
        self.kept: Step | None = None
        self._client_system = claim.client_system
        self._history = claim.history
        self._history_tokens = claim.conversation.context_tokens
        self._memory: dict[str, Any] = json.loads(claim.conversation.memory or "{}")
        self._by_key = {step.key: step for step in claim.recorded.values()}

    def recall(self, name: str) -> Any:
        return self._memory.get(name)

    def keep(self, step: Step) -> None:
        self.kept = step

    async def gather(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        results = await asyncio.gather(*jobs, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return results  # type: ignore[return-value]

    def prompt(self, node: Node, question: Question) -> Prompt:
        agent = self.agents[node.agent]
        parts = (agent.instructions, node.config.get("instructions"), self._client_system, question.brief)
        history = self._history if question.with_history else []
        if agent.context_tokens < self._history_tokens:
            history = latest_that_fit(history, agent.context_tokens)
        return Prompt("\n\n".join([str(part) for part in parts if part]), history, question.messages)


def latest_that_fit(history: Sequence[Exchange], budget: int) -> list[Exchange]:
    start = len(history)
    while start and (budget := budget - history[start - 1].tokens) >= 0:
        start -= 1
    return list(history[start:])


class _EndOfLog(Exception):
    pass


class _Replay(Context):
    def __init__(self, claim: Claim, blueprint: Blueprint) -> None:
        super().__init__(claim, blueprint)
        self.prompts: dict[StepKey, Prompt] = {}

    async def ask(self, node: Node, question: Question, round: int = 1, attempt: int = 0) -> Step:
        key = StepKey(round, node.id, attempt)
        self.prompts[key] = self.prompt(node, question)
        while (step := await self.decide(key, {})).data.get("question"):
            key = key._replace(attempt=key.attempt + 2)
        return step

    def is_due(self, key: StepKey) -> bool:
        return False

    async def decide(self, key: StepKey, data: object, remember: object = None) -> Step:
        if key not in self._by_key:
            raise _EndOfLog
        return self._by_key[key]


async def replay_prompts(program: Program, claim: Claim, blueprint: Blueprint) -> dict[StepKey, Prompt]:
    """What each step was sent. Steps do not copy their inputs, so this runs the program over the log."""
    replay = _Replay(claim, blueprint)
    with suppress(_EndOfLog, Refusal):
        await program(replay)
    return replay.prompts
