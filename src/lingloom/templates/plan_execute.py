"""A planner plans, an executor works, and a replanner accepts the result or plans again."""

from typing import Any

from lingloom.records import Step
from lingloom.templates.base import Outcome, Question, Run, Template, from_user, section
from lingloom.templates.control import as_text, split_control
from lingloom.templates.routing import object_schema, route, unusable

DEFAULT_ROUNDS = 4

PLAN = (
    "Write a short numbered plan for meeting the user's request. Do not carry it out. "
    "Include any earlier detail that it needs: whoever carries it out cannot see this conversation."
)
EXECUTE = "Carry out the plan, and give its result."
REPLAN = """Decide whether the results meet the request.
Reply with only a JSON object that has the keys "done", "response" and "next_plan".
If they do, set done to true, and put the full answer for the user in response.
If the last result is that answer already, leave response empty.
If they do not, set done to false, and say what to do next in next_plan."""
SCHEMA = object_schema(done={"type": "boolean"}, response={"type": "string"}, next_plan={"type": "string"})

_TRUTH = {"true": True, "yes": True, "1": True, "none": True, "false": False, "no": False, "0": False}


async def plan_and_execute(run: Run) -> Outcome:
    (planner,) = run.team.with_role("planner")
    (executor,) = run.team.with_role("executor")
    (replanner,) = run.team.with_role("replanner")
    first = await run.ask(planner, Question([from_user(run.message)], PLAN, with_history=True), round=0)
    run.keep(first)
    plan = first.text
    record = [section("Request", run.message)]
    best: Step = first
    for round in range(1, (run.team.max_rounds or DEFAULT_ROUNDS) + 1):
        record.append(section(f"Plan {round}", plan))
        result = await run.ask(executor, Question([from_user(*record, EXECUTE)]), round)
        run.keep(result)
        record.append(section(f"Result {round}", result.text))
        question = Question([from_user(*record)], REPLAN, may_be_last=True, schema=SCHEMA, read=_read)
        verdict, decision = await route(run, replanner, question, round, {"done": True})
        best = verdict if verdict.text else result
        if decision["done"]:
            return Outcome(best)
        plan = decision.get("next_plan") or plan
    return Outcome(best, "max_rounds")


def _read(reply: str) -> tuple[str, dict[str, Any]]:
    fields, prose, is_broken = split_control(reply, ("done", "response", "next_plan"))
    if fields is None:
        return unusable("" if is_broken else prose, reply, "it is not the JSON object that was asked for")
    next_plan = as_text(fields.get("next_plan"))
    done = _TRUTH.get(str(fields.get("done", not next_plan)).lower())
    if done is None:
        return unusable("", reply, "done must be true or false")
    return as_text(fields.get("response")), {"done": True} if done else {
        "done": False,
        "next_plan": next_plan,
    }


TEMPLATE = Template(
    summary="A planner plans, an executor works, and a replanner accepts the result or plans again.",
    program=plan_and_execute,
    roles={"planner": (1, 1), "executor": (1, 1), "replanner": (1, 1)},
    edges=(("planner", "executor"), ("executor", "replanner"), ("replanner", "executor")),
    workflow_roles=("executor",),
)
