"""Giving a team's answer the shape that was demanded: JSON that fits a schema, or a call of a client's tool.

Where the template's last step could not be asked for that shape, one more call converts its answer.
"""

import asyncio
import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.engine.demands import Demands
from lingloom.engine.run.client_tools import ClientTools
from lingloom.engine.run.journal import Journal
from lingloom.messages import Message
from lingloom.specs import Node
from lingloom.steps import OutputStep, ReplyStep, StepKey
from lingloom.templates.base import BudgetSpent, Question, Run, from_user, section
from lingloom.text import parse_json

OUTPUT = "__output__"
CONVERT = "Give this answer in the form that is required. Keep its content, and add none."
CALL = "Hand the answer over by calling one of the tools."

_FENCED = re.compile(r"\s*```(?:json)?\s*(.*?)```\s*", re.DOTALL | re.IGNORECASE)


class Shaper:
    def __init__(self, run: Run, journal: Journal, demands: Demands) -> None:
        self._run = run
        self._journal = journal
        self._demands = demands

    async def as_call(self, answer: ReplyStep | str, client: ClientTools) -> ReplyStep | str:
        """A call makes the turn wait, so this returns only once the client no longer requires one."""
        for tries in count(1):
            if not client.choice.is_required:
                break
            reply = await self._ask(answer, [self._request(answer, CALL)], "no_tool_call")
            if client.choice.is_required and tries >= 2 and self._journal.is_new(reply):
                raise Refusal("no_tool_call", "A call of your tools was required, and the model made none.")
            answer = answer if client.choice.is_required else reply
        return answer

    async def as_json(
        self, answer: ReplyStep | str, schema: Mapping[str, Any], *, was_asked: bool
    ) -> OutputStep:
        """An answer that `was_asked` for this schema gets one retry. Each resume asks once more."""
        messages = [self._request(answer, CONVERT)]
        text = _text(answer)
        for attempt in count():
            checked = await self._checked(StepKey(0, OUTPUT, attempt), text, schema)
            if not checked.fault:
                break
            if attempt >= (1 if was_asked else 2) and self._journal.is_new(checked):
                raise Refusal("invalid_output", "The answer does not fit its schema. {}", checked.fault)
            complaint = from_user(f"That does not fit the schema. {checked.fault}", "Reply again.")
            retry = [Message("assistant", text), complaint] if attempt or was_asked else []
            text = (await self._ask(answer, messages + retry, "invalid_output")).text
        return checked

    async def _checked(self, key: StepKey, text: str, schema: Mapping[str, Any]) -> OutputStep:
        """Recorded, since a process that resumes the turn may lack the pydantic model that judged it."""

        def check() -> OutputStep:
            from lingloom.tools.arguments import find_faults  # jsonschema is slow to import

            bare = (fenced[1] if (fenced := _FENCED.fullmatch(text)) else text).strip()
            try:
                value = parse_json(bare)
            except ValueError as error:
                return OutputStep(key=key, fault=Phrase("It is not JSON: {}.", error))
            fault = find_faults(schema, value) or self._demands.model_fault(bare)
            return OutputStep(key=key, fault=fault, text="" if fault else bare)

        return await self._journal.step(key, lambda: asyncio.to_thread(check))

    def _request(self, answer: ReplyStep | str, task: str) -> Message:
        return from_user(section("Request", self._run.message), section("Answer", _text(answer)), task)

    async def _ask(self, answer: ReplyStep | str, messages: list[Message], code: str) -> ReplyStep:
        node = self._converter(answer.node if isinstance(answer, ReplyStep) else "")
        if node is None:
            raise Refusal(
                code, "The workflow's answer does not have the required form, and no agent can mend it."
            )
        try:
            return await self._run.ask(node, Question(messages, is_last=True, is_converting=True), round=0)
        except BudgetSpent as spent:
            message = "The turn reached its {} limit before the answer had the required form."
            raise Refusal(code, message, spent.limit) from None

    def _converter(self, author: str) -> Node | None:
        """A model before a Coze bot, and the answer's author first. A workflow would act again."""
        agents = self._run.agents
        nodes = [node for node in self._run.team.nodes if not agents[node.agent].workflow_id]
        return max(nodes, key=lambda node: (bool(agents[node.agent].model), node.id == author), default=None)


def _text(answer: ReplyStep | str) -> str:
    return answer if isinstance(answer, str) else answer.text
