"""A script for the stand-in service that plays every part of a roundtable, and the planner."""

import json
import re

TOPIC = "When should the backup run?"
THREE = ["lingxi", "lingzhi", "zhibridge"]
PROPOSAL = "Move the backup to 03:00."
TASKS = [
    {
        "title": "Explain the change",
        "goal": "Say why the backup moves.",
        "acceptance": ["It names the new time"],
        "depends_on": [],
        "sources": [1],
        "worker": "team:supervisor",
    },
    {"title": "Shorten it", "goal": "Put it in one line.", "depends_on": [1], "worker": "team:supervisor"},
]


def purpose(request):
    asked = request.messages[1]["content"] if request.system else request.messages[0]["content"]
    marks = {
        "plan": 'key "tasks"',
        "pick": '"next_speakers"',
        "vote": 'keys "vote"',
        "proposal": "Write the one proposal",
        "opening": "what must be decided",
    }
    otherwise = "statement" if "roundtable" in request.system else "other"
    return next((name for name, mark in marks.items() if mark in asked), otherwise)


def speaker(request):
    found = re.search(r"roundtable as (\S+)\.", request.system)
    return found[1] if found else None


def pick(*names, goes_on=True):
    return json.dumps({"next_speakers": names, "should_continue": goes_on})


def vote(choice, reason="It suits me."):
    return json.dumps({"vote": choice, "reason": reason})


def plan(*tasks):
    return json.dumps({"tasks": tasks})


def team(request):
    """The starter team `supervisor`: its lead gives the work to the writer, and takes the answer."""
    if "You supervise" not in request.system:
        return "The backup runs at 03:00."
    return json.dumps(
        {"next_agent": "__end__" if "## Reply from" in request.last else "writer", "response": ""}
    )


def table(**changes):
    """Each change is the reply for one purpose, or a function of the request that gives it or None."""

    def usual(request):
        return {
            "opening": "The backup slows the shop.",
            "pick": pick(*re.findall(r"^- (\S+):", request.last, re.MULTILINE)),
            "statement": f"{speaker(request)} has read {len(request.last)} characters.",
            "proposal": PROPOSAL,
            "vote": vote("yes"),
            "plan": plan(*TASKS),
            "other": team(request),
        }[purpose(request)]

    def script(request):
        change = changes.get(purpose(request))
        return (change(request) if callable(change) else change) or usual(request)

    return script


def asked(service, wanted):
    return [request for request in service.requests if purpose(request) == wanted]


def told(mailbox, thread_id):
    return [f"{message.sender}:{message.message_type}" for message in mailbox.read(thread_id)]
