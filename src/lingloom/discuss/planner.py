"""The program that turns a decision into a workdir."""

from collections.abc import Mapping
from typing import Any

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.discuss.minutes import HEARD
from lingloom.discuss.outside import once, options_of, require_folder
from lingloom.discuss.questions import context_of
from lingloom.discuss.tasklist import Task, Terms, ask_for_tasks
from lingloom.discuss.transcript import Entry, fitting, read_ends, shortened
from lingloom.discuss.workdirs import Grounds, Order, write_workdir
from lingloom.templates.base import BudgetSpent, Outcome, Run
from lingloom.templates.routing import route
from lingmessage import Mailbox
from lingmessage.types import Message, MessageType

TEMPLATE = "planner"
NO_PLAN = "no_plan"
WRITTEN = "__written__"


async def plan(run: Run) -> Outcome:
    order = Order(**options_of(run))
    grounds = Grounds.load(await once(run, HEARD, 1, lambda: _read(order)))
    tasks = await _tasks(run, grounds)

    def write() -> dict[str, Any]:
        require_folder(Mailbox(order.mailbox))
        write_workdir(order, run.message, grounds, tasks)
        return {"workdir": order.workdir}

    await once(run, WRITTEN, 1, write)
    return Outcome(f"{len(tasks)} tasks are planned in {order.workdir}")


def _read(order: Order) -> Mapping[str, Any]:
    mailbox = require_folder(Mailbox(order.mailbox))
    _, messages = read_ends(mailbox, order.thread_id)
    decision = mailbox.get_message(order.decision_id)
    proposal = mailbox.get_message(decision.reply_to) if decision.reply_to else None
    if proposal and proposal.message_type is not MessageType.PROPOSAL:
        proposal = None
    said = [Entry.of(message) for message in messages if _bears_on_plan(message)]
    return Grounds(Entry.of(decision), Entry.of(proposal) if proposal else None, said)._asdict()


def _bears_on_plan(message: Message) -> bool:
    """The decision states the dissent, so votes only take up room. Other roundtables' would pass for it."""
    kind = message.message_type
    return kind is not MessageType.VOTE and not (kind is MessageType.DECISION and message.is_persona)


async def _tasks(run: Run, grounds: Grounds) -> list[Task]:
    (node,) = run.team.nodes
    config: dict[str, Any] = node.config
    room = context_of(run.agents[node.agent])
    shown = fitting([entry for entry in grounds.said if entry.id != grounds.decision.id], room * 2 // 3)
    question = ask_for_tasks(
        node, Terms(**config["terms"]), run.message, shown, shortened(grounds.text, room // 3)
    )
    try:
        _, decision = await route(run, node, question, 1, {})
    except BudgetSpent as spent:
        raise Refusal(NO_PLAN, "The planner reached its {} limit. Raise it.", spent.limit) from None
    if "tasks" not in (data := decision.data):
        cause = Phrase("The model gave no usable plan in two tries: {}.", data["fallback"])
        raise Refusal(NO_PLAN, "{} Run the command again, or choose another model.", cause)
    return [Task(**task) for task in data["tasks"]]
