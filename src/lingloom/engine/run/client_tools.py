"""A client's own tools. The turn waits while the client runs them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from lingbase.limits import MAX_TEXT_CHARS
from lingloom.engine.demands import Demands
from lingloom.engine.run.journal import Journal, Waiting
from lingloom.messages import ToolChoice
from lingloom.providers.base import Call
from lingloom.specs import PublishedTool
from lingloom.steps import CLIENT, ClientCallStep, Step, ToolStep
from lingloom.templates.base import Question

_NO_CHOICE = ToolChoice.model_construct()


class ClientTools:
    def __init__(self, journal: Journal, demands: Demands, recorded: Iterable[Step]) -> None:
        self.choice = demands.tool_choice or _NO_CHOICE
        """The client's latest, as far as this run has come."""
        self.unread = sum(isinstance(step, ToolStep) and step.toolset == CLIENT for step in recorded)
        """The recorded results that this run has yet to come to."""
        self._journal = journal
        self._tools = {
            tool.name: PublishedTool(**dict(tool), toolset=CLIENT, max_result_chars=MAX_TEXT_CHARS)
            for tool in demands.tools
        }
        # A client that requires a call takes it for the answer, so no agent may make it before the last.
        self._are_for_answer = self.choice.is_required

    def offered(self, question: Question, call: Call) -> list[PublishedTool]:
        """Where names clash, the agent's own tool is the one that is offered."""
        if not (self.choice.names and call.agent.model):
            return []
        is_due = question.is_converting and self.choice.is_required
        if not (question.is_last if self._are_for_answer else question.may_act or is_due):
            return []
        taken = {tool.name for tool in call.tools}
        return [self._tools[name] for name in self.choice.names if name not in taken]

    def results(self, calls: Sequence[ClientCallStep]) -> list[ToolStep]:
        """Raises `Waiting` once all the calls are recorded, so that the client gets them at once."""
        results = []
        for call in calls:
            with suppress(Waiting):
                results.append(self._journal.wait(call.key, ToolStep, call))
        if len(results) < len(calls):
            raise Waiting
        for result in results:
            self.choice, self.unread = result.choice or self.choice, self.unread - 1
        return results
