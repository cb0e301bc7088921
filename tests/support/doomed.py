"""A turn with every kind of call, and a server that kills itself at a chosen point of it.

All that happens is appended to a file for each conversation, which outlives the process that wrote it.
"""

import asyncio
import json
import os
import signal
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import tomli_w

from lingloom import Loom, ToolContext, tool
from lingloom.engine.turns import approvals
from lingloom.errors import Conflict
from lingloom.providers.openai import OpenAIProvider
from lingloom.providers.reply import ReplyWriter
from tests.support.openai_service import Answer, Tool
from tests.support.waiting import eventually

ANSWER = "All done."
REPLIES = [
    Answer(Tool("lookup", order="A1"), Tool("lookup", order="B2"), Tool("add_note", order="A1")),
    Answer(Tool("refund", order="A1"), Tool("refund", order="B2")),
    Answer(Tool("ship", order="A1")),
    Answer("All ", "done."),
]
DENIED = "refund B2"

_passes_left = {}
"""The place where this process is to die, and how often it may pass there first."""


def point(place):
    if place in _passes_left:
        _passes_left[place] -= 1
        if _passes_left[place] < 0:
            os.kill(os.getpid(), signal.SIGKILL)


def note(conversation, *event):
    with Path(os.environ["EVENTS_FOLDER"], conversation).open("a") as file:
        file.write(json.dumps(event) + "\n")


def events(conversation, kind=None):
    path = Path(os.environ["EVENTS_FOLDER"], conversation)
    every = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    return [event for event in every if kind in (None, event[0])]


def _shop_tool(name, **rules):
    @tool(name=name, **rules)
    async def function(order: str, context: ToolContext) -> str:
        point(f"before {name} {order}")
        note(context.conversation, "ran", f"{name} {order}", context.idempotency_key)
        point(f"after {name} {order}")
        return "ok"

    return function


lookup = _shop_tool("lookup", read_only=True)
add_note, refund, ship = map(_shop_tool, ("add_note", "refund", "ship"))


def team_file(url):
    shop = {"kind": "python", "module": __name__, "allow": ["add_note", "ship"], "idempotent": ["ship"]}
    nodes = [{"id": "clerk", "role": "agent", "agent": "clerk"}]
    document = {
        "connections": {"main": {"kind": "openai", "base_url": url}},
        "tools": {"shop": shop},
        "agents": {"clerk": {"connection": "main", "model": "clerk", "tools": ["shop"]}},
        "teams": {"shop": {"template": "topic_auction", "nodes": nodes}},
    }
    return tomli_w.dumps(document)


def script(request):
    """Each conversation's message is its own name."""
    number = sum("tool_calls" in message for message in request.messages)
    note(request.messages[0]["content"], "ran", f"reply {number}", None)
    return REPLIES[number]


def _name(call):
    return f"{call.tool} {call.arguments['order']}"


def should_approve(approval):
    """As a careful person would, who looks whether a call that was cut off has acted."""
    has_run = _name(approval) in (event[1] for event in events(approval.conversation, "ran"))
    return _name(approval) != DENIED and not has_run


async def see_through(loom, name):
    """Send the message unless it is stored, and answer every approval."""
    live = await loom.submit("shop", name, conversation=name, message_id=name)
    while (turn := await live.result()).approvals:
        point("before an answer")
        approval = turn.approvals[0]
        approved = should_approve(approval)
        if approved:
            note(name, "approving", _name(approval))
        with suppress(Conflict):  # another process may have answered first
            await loom.decide(approval.id, approved=approved)
            note(name, "answered", approval.id, approved)
        point("after an answer")
        live = await loom.follow(name, 1)
    return turn


def note_recorded(turn):
    replies = [step for step in turn.steps if step.kind == "reply"]
    calls = [_name(step) for step in turn.steps if step.kind == "tool"]
    note(turn.conversation, "recorded", *calls, *(f"reply {number}" for number in range(len(replies))))


def check(turn):
    """Hold what happened in the turn's conversation to the promises. Return how often each call ran."""
    assert (turn.turn, turn.status, turn.text) == (1, "done", ANSWER)
    by_position = {step.position: step for step in turn.steps}
    recorded, approved, runs, keys = set(), set(), Counter(), set()
    for kind, *details in events(turn.conversation):
        if kind == "recorded":
            recorded.update(details)
        elif kind == "approving":
            approved.update(details)
        elif kind == "answered":
            request = by_position[int(details[0].partition("-")[2])]
            assert by_position[request.answer_position].approved == details[1]
        elif kind == "ran":
            call, key = details
            assert call not in recorded
            assert call in approved or not call.startswith("refund")
            runs[call] += 1
            keys.add((call, key))
    assert (runs["add_note A1"], runs["refund A1"], runs[DENIED]) == (1, 1, 0)
    assert len(keys) == len(runs) == 5 + len(REPLIES)  # all ran, and each always with one key
    asked = [_name(step) for step in turn.steps if step.kind == "request" and step.reason == "approval"]
    assert asked == ["refund A1", DENIED]
    return runs


def serve(environment, name, place, passes):
    """Run in a child process, which this changes for good."""
    os.environ.clear()
    os.environ.update(environment)
    asyncio.run(_serve(name, place, passes))


async def _serve(name, place, passes):
    async with Loom() as loom:
        recovering = asyncio.create_task(loom.keep_recovering())
        await asyncio.sleep(0)
        await eventually(lambda: loom.settings.is_sqlite or loom._member._is_connected)
        _add_points(loom.database._session)
        _passes_left[place] = passes
        await see_through(loom, name)
        _passes_left.clear()
        recovering.cancel()


def _add_points(session):
    transaction, complete = session.transaction, OpenAIProvider.complete
    answer = approvals.answer

    @contextmanager
    def doomed_transaction(**options):
        with transaction(**options) as connection:
            yield connection
            point("before a commit")
        point("after a commit")

    async def doomed_complete(self, call, reply):
        point("before a reply")
        await complete(self, call, reply)
        point("after a reply")

    def doomed(take):
        def doomed_take(self, piece):
            if not self.has_begun:
                point("during a reply")
            take(self, piece)

        return doomed_take

    def doomed_answer(*arguments):
        written = answer(*arguments)
        point("during an answer")  # inside its transaction
        return written

    session.transaction, approvals.answer = doomed_transaction, doomed_answer
    OpenAIProvider.complete = doomed_complete
    ReplyWriter.write = doomed(ReplyWriter.write)
    ReplyWriter.count_arguments = doomed(ReplyWriter.count_arguments)
