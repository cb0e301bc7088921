"""Asking a router: one retry for a reply that cannot be used, then the template's fallback."""

from collections.abc import Mapping
from typing import Any

from lingloom.messages import Message
from lingloom.specs import Node
from lingloom.steps import ReplyStep, RoutingStep
from lingloom.templates.base import Question, Run, from_user

DEFAULT_ROUNDS = 8


def unusable(prose: str, reply: str, reason: str) -> tuple[str, dict[str, Any]]:
    return prose, {"unusable": reason} if prose == reply else {"unusable": reason, "reply": reply}


async def route(
    run: Run, node: Node, question: Question, round: int, fallback: Mapping[str, Any]
) -> tuple[ReplyStep, RoutingStep]:
    """Return the router's last reply, and the step whose decision stands."""
    question = question._replace(is_routing=True)
    step = await run.ask(node, question, round)
    if step.unusable:
        said = Message("assistant", step.reply or step.text)
        complaint = from_user(f"That reply cannot be used: {step.unusable}. Reply again, in the format.")
        step = await run.ask(node, question._replace(messages=[*question.messages, said, complaint]), round)
    if not step.unusable:
        return step, step

    async def fall_back() -> Mapping[str, Any]:
        return {**fallback, "fallback": step.unusable}

    return step, await run.decide(node.id, fall_back, round)


def object_schema(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """A schema in the strict form that OpenAI demands: every key required, and no others."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
