"""A turn's calls to tools. Reads run at once. Acts run in order, each once, and none unasked."""

import time
import uuid
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from lingloom.engine import observer
from lingloom.engine.run.client_tools import ClientTools
from lingloom.engine.run.context import Context
from lingloom.engine.run.earlier_acts import EarlierActs
from lingloom.engine.run.journal import OutcomeUnknown, Waiting, Work
from lingloom.engine.run.prompt import passages_text
from lingloom.engine.run.sources import SEARCH_TOOL, Sources
from lingloom.messages import ToolCall
from lingloom.records import Event
from lingloom.specs import AgentSpec, PublishedTool
from lingloom.steps import (
    CLIENT,
    ApprovalStep,
    ClientCallStep,
    IntentStep,
    ReplyStep,
    RequestReason,
    RequestStep,
    StepKey,
    ToolStatus,
    ToolStep,
)
from lingloom.text import parse_json
from lingloom.times import now_ms
from lingloom.tools.base import CutOff, ToolContext, Toolset

IDEMPOTENT_TRIES = 3
"""After so many calls without a result, even an idempotent tool waits for a person."""

_DENIALS: dict[RequestReason, tuple[ToolStatus, str]] = {
    "approval": ("denied", "A person denied this call, so it was not made."),
    "outcome_unknown": (
        "unknown",
        "This call was cut off, and may or may not have acted. A person chose not to repeat it.",
    ),
}


class _Call(NamedTuple):
    """A call that has passed its checks."""

    key: StepKey
    tool: PublishedTool
    arguments: dict[str, Any]

    @property
    def fields(self) -> dict[str, Any]:
        """What each of its steps holds."""
        tool = self.tool
        return {"key": self.key, "tool": tool.name, "toolset": tool.toolset, "arguments": self.arguments}

    def result(self, status: ToolStatus, text: str, **timing: Any) -> ToolStep:
        return ToolStep(**self.fields, status=status, text=text, is_act=not self.tool.reads, **timing)


class ToolCalls:
    def __init__(self, context: Context, sources: Sources, client: ClientTools) -> None:
        self.calls_left = context.blueprint.team.max_tool_calls
        self.acts: list[ToolStep] = []
        """The results of the turn's acts so far."""
        self._sources = sources
        self._client = client
        self._context = context
        self._journal = context.journal
        self._toolsets: dict[str, Toolset] = {}
        self._earlier = EarlierActs(context.journal)

    async def begin(self) -> None:
        self.acts += await self._earlier.record(self._context.claim.row.number)

    async def results(
        self, reply: ReplyStep, agent: AgentSpec, tools: Mapping[str, PublishedTool]
    ) -> list[ToolStep]:
        """One for each call of the reply. Raises `Waiting` once all that can be done without a person is."""
        if self._journal.is_new(reply):
            self._context.budget.check()  # nobody is asked to approve what the turn can no longer afford
        calls = [
            self._checked(reply.key.later(number), call, tools)
            for number, call in enumerate(reply.tool_calls, 1)
        ]
        for_client = [call for call in calls if isinstance(call, ClientCallStep)]
        ours = [call for call in calls if not isinstance(call, ClientCallStep)]
        acts = [call for call in ours if isinstance(call, _Call) and not call.tool.reads]
        harmless = [call for call in ours if not isinstance(call, _Call) or call.tool.reads]
        await self._journal.commit()
        results = await self._journal.gather(self._harmless(call, agent) for call in harmless)
        is_waiting = False
        for call in acts:
            try:
                results.append(await self._act(call, is_held_up=is_waiting))
                self.acts.append(results[-1])
            except Waiting:
                is_waiting = True  # the later acts still ask, so that a person sees them all at once
        if is_waiting:
            raise Waiting
        return sorted(results + self._client.results(for_client), key=lambda result: result.key)

    def _checked(
        self, key: StepKey, call: ToolCall, tools: Mapping[str, PublishedTool]
    ) -> _Call | ClientCallStep | ToolStep:
        """The call, or else the result that tells the model what is wrong with it."""
        tool, arguments = tools.get(call.name), _parsed(call.arguments)
        if tool and tool.toolset == CLIENT and arguments is not None:
            return ClientCallStep(**_Call(key, tool, arguments).fields)  # its client checks and counts it
        self.calls_left -= 1
        if self.calls_left < 0:
            problem = "The limit on tool calls for this request is reached."
        elif tool is None:
            known = f"Your tools are: {', '.join(tools)}." if tools else "You have no tools."
            problem = f"There is no such tool as {call.name!r}. {known}"
        elif arguments is None:
            problem = f"The arguments must be one JSON object, and these are not: {call.arguments[:200]}"
        elif not (problem := self._context.services.toolbox.check(tool, arguments) or ""):
            return _Call(key, tool, arguments)
        text = f"{problem}\nThe call was not made."
        return ToolStep(key=key, tool=call.name, arguments=arguments or {}, status="error", text=text)

    async def _harmless(self, call: _Call | ToolStep, agent: AgentSpec) -> ToolStep:
        if isinstance(call, _Call) and call.tool is SEARCH_TOOL:
            # The search is the recorded step. This result, which holds the passages' text, is never stored.
            found = await self._sources.search(call.key, agent, call.arguments["query"])
            return call.result("ok", passages_text(found))
        given = await self._given_by_case(call) if isinstance(call, _Call) else None
        return given or await self._journal.step(call.key, partial(self._read, call))

    async def _given_by_case(self, call: _Call) -> ToolStep | None:
        """In a test run, the result that takes the place of the call."""
        if not (self._context.test and self._context.test.answers(call.tool)):
            return None
        result = call.result("ok", self._context.test.result_of(call.tool))
        return await self._journal.step(call.key, partial(self._read, result))

    async def _read(self, call: _Call | ToolStep) -> ToolStep:
        if isinstance(call, ToolStep):
            return call
        try:
            return await self._when_ready(call, lambda: self._context.budget.in_time(self._send(call)))
        except CutOff as cut:
            return call.result("error", str(cut))

    async def _act(self, call: _Call, *, is_held_up: bool) -> ToolStep:
        """The turn's time limit never cuts an act short, which would leave its outcome unknown."""
        if given := await self._given_by_case(call):
            return given
        if repeated := self._earlier.in_place_of(call.key, call.tool.toolset, call.tool.name, call.arguments):
            return await self._journal.step(call.key, partial(self._read, repeated))
        if not call.tool.is_allowed and (denial := await self._ask_approver(call, "approval")):
            return denial
        if is_held_up:
            raise Waiting
        tries = 0
        while True:
            try:
                intent = IntentStep(**call.fields)
                send = partial(self._send, call, is_repeat=tries > 0)
                return await self._journal.effect(intent, partial(self._when_ready, call), send)
            except CutOff as cut:
                cause = str(cut)
            except OutcomeUnknown:
                cause = f"The turn was interrupted while {call.tool.name} ran."
            tries += 1
            may_repeat = call.tool.is_idempotent and tries < IDEMPOTENT_TRIES
            if not may_repeat and (denial := await self._ask_approver(call, "outcome_unknown", cause)):
                return denial

    async def _ask_approver(self, call: _Call, reason: RequestReason, cause: str = "") -> ToolStep | None:
        """None for a yes, and the call's result for a no."""
        request = RequestStep(**call.fields, reason=reason, approver=call.tool.approver, text=cause)
        answer = self._journal.wait(call.key, ApprovalStep, request)
        if answer.approved:
            return None

        async def denial() -> ToolStep:
            status, text = _DENIALS[reason]
            return call.result(status, f"{text} Their reason: {answer.text}" if answer.text else text)

        return await self._journal.step(call.key, denial)

    async def _when_ready(self, call: _Call, send: Work[ToolStep]) -> ToolStep:
        services = self._context.services
        if not self._toolsets:
            self._toolsets = {row[0]: services.vault.toolset(*row) for row in self._context.claim.toolsets}
        await services.toolbox.prepare(self._toolsets[call.tool.toolset], call.tool)
        with self._context.budget:
            return await send()

    async def _send(self, call: _Call, *, is_repeat: bool = False) -> ToolStep:
        conversation, row = self._context.claim.conversation, self._context.claim.row
        identity = repr((conversation.name, row.id, row.created_ms, *call.key))
        context = ToolContext(
            conversation.user_name, conversation.name, str(uuid.uuid5(uuid.NAMESPACE_OID, identity))
        )
        self._context.live.publish(Event("tool_start", call.tool.name, call.key))
        started = time.monotonic()
        with observer.current.tool(call.tool, call.key) as observe:
            toolset = self._toolsets[call.tool.toolset]
            text, is_error = await self._context.services.toolbox.call(
                toolset, call.tool, call.arguments, context, is_repeat=is_repeat
            )
            took = int((time.monotonic() - started) * 1000)
            step = call.result(
                "error" if is_error else "ok", text, started_ms=now_ms() - took, duration_ms=took
            )
            observe(step)
        return step


def _parsed(arguments: str) -> dict[str, Any] | None:
    try:
        parsed = parse_json(arguments.strip() or "{}")
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None
