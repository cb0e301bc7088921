"""A turn's calls to models: each within the budget, and each recorded or else booked by itself."""

import asyncio
import time
from functools import partial
from typing import Any, NamedTuple

from lingloom.engine import observer
from lingloom.engine.run.account import Account
from lingloom.engine.run.charges import cost_of, estimate_usage
from lingloom.engine.run.context import Context
from lingloom.engine.run.fallback import Alternatives, all_failed
from lingloom.engine.run.journal import OutcomeUnknown, Waiting, Work
from lingloom.engine.run.stream import StepListener, StopReached
from lingloom.errors import ProviderError
from lingloom.providers.base import Call, Reply
from lingloom.providers.failures import OF_THE_REQUEST, SILENT, TOO_LONG, Failure
from lingloom.providers.gateway import PassedOver
from lingloom.steps import ApprovalStep, IntentStep, ReplyStep, StepKey
from lingloom.templates.base import BudgetSpent, Question
from lingloom.times import now_ms


class ModelRequest(NamedTuple):
    key: StepKey
    agent: str
    call: Call
    question: Question
    paragraphs: str
    """What the agent has written of the answer before its earlier calls."""
    is_out_of_calls: bool
    is_fallback: bool = False


class ModelCalls:
    def __init__(self, context: Context) -> None:
        self.account = Account(context)
        self._context = context
        self._budget = context.budget
        self._gateway = context.services.gateway
        vault = context.services.vault
        self.endpoints = {stored[0]: vault.endpoint(*stored) for stored in context.claim.connections}
        self._alternatives = Alternatives(self.endpoints)

    async def reply(self, request: ModelRequest) -> ReplyStep:
        key, call = request.key, request.call
        if call.agent.workflow_id:
            return await self._run_workflow(request)
        ask: Work[ReplyStep] = partial(self._ask_each, request)
        if test := self._context.test:
            ask = test.reusing(
                key, call, request.question, lambda asked: self._ask_each(request._replace(question=asked))
            )
        step = await self._context.journal.step(key, ask)
        self._alternatives.note(call, step)
        return step

    async def _run_workflow(self, request: ModelRequest) -> ReplyStep:
        key = request.key
        if self._context.test:
            self._context.test.allow_coze(key)
        call = await self._context.terms.priced(request.agent, request.call)
        when_permitted = partial(self.account.when_permitted, key, call)
        while True:
            try:
                send = partial(self._send, request, call)
                return await self._context.journal.effect(IntentStep(key=key), when_permitted, send)
            except OutcomeUnknown:
                self._require_resume(key)

    async def _ask_each(self, request: ModelRequest) -> ReplyStep:
        """Ask the agent's models in turn. Those that keep failing come last."""
        was_lost = self.account.was_in_flight(request.key)
        calls = self._alternatives.of(request.call)
        for index, call in enumerate(calls):
            calls[index] = await self._context.terms.priced(request.agent, call)
        if was_lost:  # to a crash, and how much of its reply was written, nobody knows
            self.account.book([self._spend(request.key, calls[0], Reply(""), time.monotonic(), {})])
        if len(calls) == 1:
            return await self._ask(request, calls[0])
        said = self._context.live.answer_so_far()
        calls = [call._replace(has_fallback=True) for call in calls]
        errors: list[tuple[Call, ProviderError]] = []
        while calls:
            call = calls.pop(0)
            as_last = call._replace(has_fallback=False)
            is_fallback = call.agent.served != request.call.agent.served
            try:
                return await self._ask(request._replace(is_fallback=is_fallback), call if calls else as_last)
            except PassedOver:
                calls.append(as_last)
            except ProviderError as error:
                errors.append((call, error))
                if error.code in OF_THE_REQUEST or self._context.live.answer_so_far() != said:
                    break
        raise all_failed(errors)

    async def _ask(self, request: ModelRequest, call: Call) -> ReplyStep:
        call = await self._gateway.resolve(call)
        if self._gateway.passes_over(call):
            raise PassedOver  # at once, without waiting for a slot there
        send = self._send_what_fits if call.agent.model else self._send  # Coze keeps the history itself
        return await self.account.when_permitted(request.key, call, partial(send, request, call))

    async def _send_what_fits(self, request: ModelRequest, call: Call) -> ReplyStep:
        """While the service says that the prompt is too long, ask again with less history."""
        said = self._context.live.answer_so_far()
        size = known = await self._gateway.prompt_limit(call)
        while True:
            room = None if size is None or size >= call.tokens() else max(0, size - call.request_tokens())
            sent = call if room is None else call._replace(prompt=call.prompt.with_history_cut(room))
            try:
                step = await self._send(request, sent, room)
                break
            except ProviderError as error:
                may_fit = error.code == TOO_LONG.code and sent.prompt.history
                if not may_fit or self._context.live.answer_so_far() != said:
                    raise
            size = sent.tokens() * 3 // 4
        if size is not None and size != known:  # only success proves that the history was the cause
            self._gateway.note_prompt_limit(call, size)
        return step

    def _require_resume(self, key: StepKey) -> None:
        """`resume ID` is the approval to run an interrupted workflow again."""
        try:
            self._context.journal.wait(key, ApprovalStep)
        except Waiting:
            raise ProviderError(
                "workflow_interrupted",
                "The workflow of {!r} was interrupted and may have acted already. To run it again: lingloom "
                "resume {}",
                key.node,
                self._context.claim.conversation.name,
            ) from None

    async def _send(self, request: ModelRequest, call: Call, history_room: int | None = None) -> ReplyStep:
        key, question = request.key, request.question
        state_name = f"state:{key.node}"
        output_limit = self._budget.output_limit(call.agent.max_output_tokens)
        if (state := self._context.journal.memory.get(state_name)) is not None or output_limit:
            call = call._replace(max_output_tokens=output_limit, state=state)
        listener = StepListener(self._context.live, key, question, request.paragraphs, self._budget.share)
        started = time.monotonic()
        with observer.current.call(call, key) as observe:
            reply, limit = await self._complete(key, call, listener, started)
            fields: dict[str, Any] = {
                "limit": limit or ("max_tool_calls" if request.is_out_of_calls else None)
            }
            if history_room is not None:
                fields["history_room"] = history_room
            if request.is_fallback:
                fields["fallback_connection"] = call.agent.connection
            goes_on = reply.is_question or (reply.tool_calls and not fields["limit"])
            if question.read and (question.is_last or not goes_on):
                text, data = question.read(reply.text)
                fields |= {"text": text, **data}
            step = self._spend(key, call, reply, started, fields)
            observe(step)
        if reply.state is not None:
            self._context.journal.remember(state_name, reply.state)
        return step

    async def _complete(
        self, key: StepKey, call: Call, listener: StepListener, started: float
    ) -> tuple[Reply, str | None]:
        """The reply, and the limit that cut it short."""
        try:
            reply = await self._budget.in_time(self._gateway.complete(call, listener))
        except BudgetSpent as spent:
            return listener.heard(), spent.limit
        except StopReached:
            return listener.heard(), None
        except TimeoutError as timeout:  # from a provider's own client library
            raise Failure(SILENT).explain(call.endpoint) from timeout
        except asyncio.CancelledError:
            # A service charges for the prompt of a call that is dropped, even before its first token.
            self.account.dropped.append(self._spend(key, call, listener.heard(), started, {}))
            raise
        finally:
            for lost in listener.lost:
                self.account.book([self._spend(key, call, lost, started, {})])
        if not reply.truncated:
            return reply, None
        is_own_limit = call.max_output_tokens == call.agent.max_output_tokens
        return reply, "max_output_tokens" if is_own_limit else "max_tokens"

    def _spend(
        self, key: StepKey, call: Call, reply: Reply, started: float, fields: dict[str, Any]
    ) -> ReplyStep:
        """Take the reply's tokens from the budget, and return it as a step with these further fields."""
        usage = reply.usage or estimate_usage(call, reply)
        self._budget.tokens_left -= usage.total
        agent, took = call.agent, int((time.monotonic() - started) * 1000)
        cost = cost_of(agent.prices, usage, reply.cached_tokens)
        return ReplyStep(
            key=key,
            reasoning=reply.reasoning,
            model=agent.target,
            usage=usage,
            cost=cost,
            free=bool(agent.prices) and not cost,
            started_ms=now_ms() - took,
            duration_ms=took,
            estimated=reply.usage is None,
            question=reply.is_question,
            cached_tokens=reply.cached_tokens,
            tool_calls=tuple(reply.tool_calls),
            echo=dict(reply.echo) if reply.echo else None,
            suggestions=tuple(reply.suggestions),
            **{"text": reply.text, **fields},
        )
