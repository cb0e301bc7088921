"""The program that turns a decision into a workdir."""

from collections.abc import Mapping
from typing import Any

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.discuss.file_steps import options_of, require_folder, run_once
from lingloom.discuss.questions import context_of
from lingloom.discuss.tasklist import PlanRules, Task, ask_for_tasks
from lingloom.discuss.thread_log import READ
from lingloom.discuss.transcript import Entry, fitting, read_ends, shortened
from lingloom.discuss.workdirs import PlanRequest, PlanSources, write_workdir
from lingloom.templates.base import BudgetSpent, Outcome, Run
from lingloom.templates.routing import route
from lingmessage import Mailbox
from lingmessage.types import Message, MessageType

TEMPLATE = "planner"
NO_PLAN = "no_plan"
WRITTEN = "__written__"


async def plan(run: Run) -> Outcome:
    request = PlanRequest(**options_of(run))
    sources = PlanSources.load(await run_once(run, READ, 1, lambda: _read(request)))
    tasks = await _tasks(run, sources)

    def write() -> dict[str, Any]:
        require_folder(Mailbox(request.mailbox))
        write_workdir(request, run.message, sources, tasks)
        return {"workdir": request.workdir}

    await run_once(run, WRITTEN, 1, write)
    return Outcome(f"{len(tasks)} tasks are planned in {request.workdir}")


def _read(request: PlanRequest) -> Mapping[str, Any]:
    mailbox = require_folder(Mailbox(request.mailbox))
    _, messages = read_ends(mailbox, request.thread_id)
    decision = mailbox.get_message(request.decision_id)
    proposal = mailbox.get_message(decision.reply_to) if decision.reply_to else None
    if proposal and proposal.message_type is not MessageType.PROPOSAL:
        proposal = None
    said = [Entry.of(message) for message in messages if _is_relevant(message)]
    return PlanSources(Entry.of(decision), Entry.of(proposal) if proposal else None, said)._asdict()


def _is_relevant(message: Message) -> bool:
    """The decision states the dissent, so votes only take up room. Other roundtables' would pass for it."""
    kind = message.message_type
    return kind is not MessageType.VOTE and not (kind is MessageType.DECISION and message.is_persona)


async def _tasks(run: Run, sources: PlanSources) -> list[Task]:
    (node,) = run.team.nodes
    config: dict[str, Any] = node.config
    room = context_of(run.agents[node.agent])
    shown = fitting([entry for entry in sources.said if entry.id != sources.decision.id], room * 2 // 3)
    question = ask_for_tasks(
        node, PlanRules(**config["terms"]), run.message, shown, shortened(sources.text, room // 3)
    )
    try:
        _, decision = await route(run, node, question, 1, {})
    except BudgetSpent as spent:
        raise Refusal(NO_PLAN, "The planner reached its {} limit. Raise it.", spent.limit) from None
    if "tasks" not in (data := decision.data):
        cause = Phrase("The model gave no usable plan in two tries: {}.", data["fallback"])
        raise Refusal(NO_PLAN, "{} Run the command again, or choose another model.", cause)
    return [Task(**task) for task in data["tasks"]]
