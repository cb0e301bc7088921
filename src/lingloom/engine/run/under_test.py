"""A turn of a test run: nothing acts, and a call that an earlier run made is not bought again."""

import hashlib
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.engine.demands import CaseRules
from lingloom.engine.run.budget import Budget
from lingloom.errors import ProviderError
from lingloom.messages import Record, ToolCall
from lingloom.providers.base import Call
from lingloom.providers.gateway import Gateway
from lingloom.specs import PublishedTool
from lingloom.steps import ReplyStep, Reused, StepKey
from lingloom.store import replies
from lingloom.store.database import Database
from lingloom.templates.base import Question

Buy = Callable[[Question], Awaitable[ReplyStep]]

# Any other limit says more about the turn that was running than about the call.
_LIMITS_OF_THE_CALL = (None, "max_output_tokens", "max_tool_calls")
_OF_THE_CONNECTION = {"kind", "base_url", "headers", "extra_body"}
_OF_THE_AGENT = {"model", "temperature", "max_output_tokens", "extra_body"}


class _Kept(Record):
    text: str
    """As the model wrote it. The program reads it anew, since its reading may have changed."""
    was_read: bool
    reasoning: str
    model: str | None
    limit: str | None
    tool_calls: list[ToolCall]
    echo: dict[str, Any] | None
    price: Reused


class UnderTest:
    def __init__(self, rules: CaseRules, database: Database, gateway: Gateway, budget: Budget) -> None:
        self.variables = rules.variables
        self._rules = rules
        self._database = database
        self._gateway = gateway
        self._budget = budget
        self._tool_calls: Counter[str] = Counter()
        self._model_calls: Counter[str] = Counter()

    def answers(self, tool: PublishedTool) -> bool:
        """Whether the case stands in for this tool."""
        return not tool.reads or tool.name in self._rules.results

    def result_of(self, tool: PublishedTool) -> str:
        """Call this once for each call, also for one that is recorded."""
        given, earlier = self._rules.results.get(tool.name, ()), self._tool_calls[tool.name]
        self._tool_calls[tool.name] += 1
        if isinstance(given, str):
            return given
        if earlier < len(given):
            return given[earlier]
        raise Refusal(
            "no_test_result",
            'The team called {}, and the case has no result for {}. Nothing acts in a test: add "results": '
            "{} to the case.",
            tool.name,
            Phrase("call {} of it", earlier + 1) if given else Phrase("it"),
            f'{{"{tool.name}": "..."}}',
        )

    def reusing(
        self, key: StepKey, call: Call, question: Question, buy: Buy
    ) -> Callable[[], Awaitable[ReplyStep]]:
        """The work of a step. Call this once for each model call, also for one that is recorded."""
        if call.agent.model is None:
            self.allow_coze(key)
            return lambda: buy(question)  # its prompt and memory are at Coze, where they may have changed
        # Equal calls of one turn are separate samples, as when two reviewers are the same agent.
        sent = _digest(call)
        self._model_calls[sent] += 1
        sample = (self._rules.sample, self._model_calls[sent])

        async def reply() -> ReplyStep:
            try:
                digest = _digest(await self._gateway.resolve(call), sample)
            except ProviderError:  # a fallback may still answer
                return await buy(question)
            if not self._rules.is_fresh and (kept := await self._database.write(replies.use, digest)):
                return self._reused(key, question, _Kept.model_validate_json(kept))
            return await self._bought(digest, question, buy)

        return reply

    def allow_coze(self, key: StepKey) -> None:
        if not self._rules.calls_coze:
            message = Phrase(
                "Node {!r} is a Coze bot or workflow, which can act, so it was not called.", key.node
            )
            raise Refusal("coze_in_test", "{} To call it, run the test with --call-coze.", message)

    def _reused(self, key: StepKey, question: Question, kept: _Kept) -> ReplyStep:
        # It counts against the turn's limit as it did then, or the turn might get further than it really can.
        self._budget.check()
        self._budget.tokens_left -= kept.price.tokens
        fields = kept.model_dump(exclude={"was_read", "price"})
        if kept.was_read and question.read:
            text, data = question.read(kept.text)
            fields |= {"text": text, **data}
        return ReplyStep(key=key, reused=kept.price, **fields)

    async def _bought(self, digest: str, question: Question, buy: Buy) -> ReplyStep:
        written: list[str] = []
        if read := question.read:

            def noting(text: str) -> tuple[str, dict[str, Any]]:
                written.append(text)
                return read(text)

            question = question._replace(read=noting)
        step = await buy(question)
        if step.limit in _LIMITS_OF_THE_CALL and not step.fallback_connection:
            kept = _Kept(
                text=written[-1] if written else step.text,
                was_read=bool(written),
                price=Reused(tokens=step.usage.total, cost=step.cost, duration_ms=step.duration_ms),
                **step.model_dump(include={"reasoning", "model", "limit", "tool_calls", "echo"}),
            )
            # Not awaited, so that a stop cannot come between a reply and its record. Writes keep their order.
            self._database.write(replies.keep, digest, kept.model_dump_json()).cancel()
        return step


def _digest(call: Call, *more: object) -> str:
    sent = (
        call.endpoint.name,
        call.endpoint.spec.model_dump(mode="json", include=_OF_THE_CONNECTION),
        call.agent.model_dump(mode="json", include=_OF_THE_AGENT),
        [(tool.name, tool.description, tool.parameters) for tool in call.tools],
        call.prompt.as_chat(),
        call.schema and dict(call.schema),
        *more,
    )
    return hashlib.sha256(json.dumps(sent, sort_keys=True).encode()).hexdigest()
