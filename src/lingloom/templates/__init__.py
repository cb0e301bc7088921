"""The shapes that a team can take. A new template is one module and one line here."""

from lingloom.templates import handoff, parallel_review, plan_execute, supervisor, topic_auction
from lingloom.templates.base import Template

TEMPLATES: dict[str, Template] = {
    "topic_auction": topic_auction.TEMPLATE,
    "supervisor": supervisor.TEMPLATE,
    "handoff": handoff.TEMPLATE,
    "parallel_review": parallel_review.TEMPLATE,
    "plan_execute": plan_execute.TEMPLATE,
}
