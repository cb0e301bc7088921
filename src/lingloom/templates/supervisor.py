"""A supervisor sends the request to one specialist after another, until it has an answer."""

from collections.abc import Collection
from functools import partial
from typing import Any

from lingloom.messages import Message
from lingloom.steps import ReplyStep
from lingloom.templates.base import Outcome, Question, Run, Template, from_user, roster, section
from lingloom.templates.control import END, as_text, match_name, split_control
from lingloom.templates.opening import answer_in, opening
from lingloom.templates.routing import DEFAULT_ROUNDS, object_schema, route, unusable

# No sample JSON here: small models copy its placeholders into their answers.
BRIEF = """You supervise these specialists:
{roster}

Reply with only a JSON object that has the keys "next_agent" and "response", in that order.
To give work to a specialist, set next_agent to their id, and tell them their task in response.
Once the request is met, set next_agent to "__end__", and put the full answer for the user in response.
If the last specialist's reply is that answer already, leave response empty."""
NEXT = 'If this meets the request, finish with "__end__". If not, choose who works next.'
FINISHING = opening("next_agent", END)


async def supervise(run: Run) -> Outcome:
    (lead,) = run.team.with_role("supervisor")
    specialists = {node.id: node for node in run.team.with_role("specialist")}
    targets = [*specialists, END]
    brief = BRIEF.format(roster=roster(run, specialists.values()))
    schema = object_schema(next_agent={"type": "string", "enum": targets}, response={"type": "string"})
    dialogue = [from_user(run.message)]
    work: list[ReplyStep] = []
    while True:
        round = len(work) + 1
        read = partial(_read, targets=targets, has_work=bool(work))
        question = Question(
            tuple(dialogue), brief, with_history=True, schema=schema, read=read, opening=FINISHING
        )
        step, decision = await route(run, lead, question, round, {"next_agent": END if work else targets[0]})
        chosen = decision.next_agent or END
        if chosen == END:
            return Outcome(step if step.text else work[-1])
        if len(work) == (run.team.max_rounds or DEFAULT_ROUNDS):
            return Outcome(work[-1], "max_rounds")
        parts = [section(f"Work by {earlier.node}", earlier.text) for earlier in work]
        if step.text:
            parts.append(section("Your task, from the supervisor", step.text))
        task = Question([from_user(run.message, *parts)], with_history=True, may_act=True)
        work.append(await run.ask(specialists[chosen], task, round))
        run.keep(work[-1])
        dialogue += (
            Message("assistant", as_text({"next_agent": chosen, "response": step.text})),
            from_user(section(f"Reply from {chosen}", work[-1].text), NEXT),
        )


def _read(reply: str, *, targets: Collection[str], has_work: bool) -> tuple[str, dict[str, Any]]:
    if answer := answer_in(reply, FINISHING):
        return answer, {"next_agent": END, "is_answer": True}
    fields = split_control(reply, ("next_agent", "response")).fields or {"next_agent": reply}
    response = as_text(fields.get("response"))
    chosen = match_name(fields.get("next_agent") or (END if response else None), targets)
    if chosen is None:
        return unusable("", reply, f"next_agent must be one of {', '.join(targets)}")
    if chosen == END and not (response or has_work):
        return unusable("", reply, "nobody has answered yet, so finishing needs a response")
    return response, {"next_agent": chosen}


TEMPLATE = Template(
    summary="A supervisor sends the request to specialists, one at a time, until it has an answer.",
    program=supervise,
    roles={"supervisor": (1, 1), "specialist": (1, 31)},
    edges=(("supervisor", "specialist"), ("specialist", "supervisor")),
)
