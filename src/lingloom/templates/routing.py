"""Asking a router: one retry for a reply that cannot be used, then the template's fallback."""

from collections.abc import Mapping
from typing import Any

from lingloom.providers.base import Message
from lingloom.records import Step, StepKey
from lingloom.specs import Node
from lingloom.templates.base import Question, Run, from_user

UNUSABLE = "unusable"
"""The key of a step's data that says what was wrong with the reply."""

FALLBACK_ATTEMPT = 2
ATTEMPTS = FALLBACK_ATTEMPT + 1
"""How many attempts of its node one routing takes up: a reply, a retry and the fallback."""


def unusable(prose: str, reply: str, reason: str) -> tuple[str, dict[str, Any]]:
    return prose, {UNUSABLE: reason} if prose == reply else {UNUSABLE: reason, "reply": reply}


async def route(
    run: Run, node: Node, question: Question, round: int, fallback: Mapping[str, Any], first: int = 0
) -> tuple[Step, Mapping[str, Any]]:
    """Return the router's last reply and the decision that stands. Attempts count from `first`."""
    step = await run.ask(node, question, round, first)
    if UNUSABLE in step.data:
        said = Message("assistant", step.data.get("reply") or step.text)
        complaint = from_user(
            f"That reply cannot be used: {step.data[UNUSABLE]}. Reply again, in the format."
        )
        retry = question._replace(messages=[*question.messages, said, complaint])
        step = await run.ask(node, retry, round, first + 1)
    if UNUSABLE not in step.data:
        return step, step.data
    key = StepKey(round, node.id, first + FALLBACK_ATTEMPT)
    return step, (await run.decide(key, {**fallback, "fallback": step.data[UNUSABLE]})).data


def object_schema(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """A schema in the strict form that OpenAI demands: every key required, and no others."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
