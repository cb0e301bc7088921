"""A planner plans, an executor works, and a replanner accepts the result or plans again."""

import re
from collections.abc import Mapping
from typing import Any

from lingbase.errors import Refusal
from lingloom.specs import Node
from lingloom.steps import ReplyStep
from lingloom.templates.base import Outcome, Question, Run, Template, from_user, section
from lingloom.templates.control import as_text, split_control
from lingloom.templates.opening import answer_in, opening
from lingloom.templates.routing import object_schema, route, unusable

DEFAULT_ROUNDS = 4
QUOTED_CHARS = 300

PLAN = (
    "Write a short numbered plan for meeting the user's request. Do not carry it out. "
    "Include any earlier detail that it needs: whoever carries it out cannot see this conversation."
)
EXECUTE = "Carry out the plan, and give its result."
REPLAN = """Decide whether the results meet the request.
Reply with only a JSON object that has the keys "done", "response" and "next_plan", in that order.
If they do, set done to true, and put the full answer for the user in response.
If the last result is that answer already, leave response empty.
If they do not, set done to false, and say what to do next in next_plan."""
SCHEMA = object_schema(done={"type": "boolean"}, response={"type": "string"}, next_plan={"type": "string"})
ACCEPTING = opening("done", True)

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_OPENS_WITH_YES = re.compile(r'\s*(?:```\w*\s*)?\{\s*"done"\s*:\s*true\b')


async def plan_and_execute(run: Run) -> Outcome:
    (planner,) = run.team.with_role("planner")
    (executor,) = run.team.with_role("executor")
    (replanner,) = run.team.with_role("replanner")
    first = await run.ask(planner, Question([from_user(run.message)], PLAN, with_history=True), round=0)
    run.keep(first)
    plan = first.text
    record = [section("Request", run.message)]
    for round in range(1, (run.team.max_rounds or DEFAULT_ROUNDS) + 1):
        record.append(section(f"Plan {round}", plan))
        result = await run.ask(executor, Question([from_user(*record, EXECUTE)], may_act=True), round)
        run.keep(result)
        record.append(section(f"Result {round}", result.text))
        question = Question([from_user(*record)], REPLAN, schema=SCHEMA, read=_read, opening=ACCEPTING)
        verdict, decision = await _verdict(run, replanner, question, round)
        if decision["done"]:
            return Outcome(verdict if verdict.text else result)
        plan = decision.get("next_plan") or plan
    return Outcome(result, "max_rounds")


async def _verdict(
    run: Run, node: Node, question: Question, round: int
) -> tuple[ReplyStep, Mapping[str, Any]]:
    """An unreadable verdict may be a rejection, so the turn fails. Each resume asks for it afresh."""
    while True:
        step, decision = await route(run, node, question, round, {})
        if "done" in decision.data:
            return step, decision.data
        reply = step.reply or step.text
        # Only the response is lost. No resume would mend that.
        if _OPENS_WITH_YES.match(reply):
            return step, {"done": True}
        if run.is_new(step):
            said = " ".join(reply[:QUOTED_CHARS].split())
            raise Refusal(
                "no_verdict",
                "The replanner gave no usable verdict in two tries, so the result is not accepted. It said: "
                "{!r}. Resume the turn to ask it again, or give it a model that writes JSON.",
                said,
            )


def _read(reply: str) -> tuple[str, dict[str, Any]]:
    """Only a plain yes accepts the work."""
    if answer := answer_in(reply, ACCEPTING):
        return answer, {"done": True, "is_answer": True}
    fields = split_control(reply, ("done", "response", "next_plan")).fields
    if fields is None:
        return unusable("", reply, "it is not the JSON object that was asked for")
    next_plan = as_text(fields.get("next_plan"))
    done = _TRUTH.get(str(fields.get("done", "no" if next_plan else "")).lower())
    if done is None:
        return unusable("", reply, "done must be true or false")
    decision = {"done": True} if done else {"done": False, "next_plan": next_plan}
    return as_text(fields.get("response")), decision


TEMPLATE = Template(
    summary="A planner plans, an executor works, and a replanner accepts the result or plans again.",
    program=plan_and_execute,
    roles={"planner": (1, 1), "executor": (1, 1), "replanner": (1, 1)},
    edges=(("planner", "executor"), ("executor", "replanner"), ("replanner", "executor")),
    workflow_roles=("executor",),
)
