"""Writing a plan into a workdir. Each part is skipped if it is there, so a rerun doubles nothing."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import lll
from lingbase.errors import Refusal
from lingbase.files import create_file, make_folder
from lingbase.jsonl import read_rows
from lingloom.discuss.tasklist import AGENT, PERSON, SCRIPT, TEAM, Task
from lingloom.discuss.transcript import Entry
from lingmessage import Mailbox
from lingmessage.posting.voting import without_votes
from lingmessage.types import ThreadStatus
from lll.layout import Layout
from lll.store.rows import Row
from lll.texts import block, read_fields, read_markdown, to_bytes
from lll.times import now

MISSION = """# LLL Mission

{fields}

## Objective
{topic}

{decision}

## Success criteria

- The decision is carried out, and someone who did none of the work has confirmed it.

## Execution policy

- Save state to this folder after each step. Deliverables go beside this file.
"""


class PlanRequest(NamedTuple):
    """What is to be planned, and where. It is stored with the turn, whose message is the topic."""

    mailbox: str
    thread_id: str
    decision_id: str
    workdir: str
    code: Row | None = None
    """The fields of a `Codebase`, if the plan is for one."""

    @property
    def code_digest(self) -> str | None:
        return sha256(json.dumps(self.code, sort_keys=True).encode()).hexdigest()[:16] if self.code else None

    def address(self, message_id: str) -> str:
        return f"lingmessage:{self.thread_id}/{message_id}"


class PlanSources(NamedTuple):
    """The mail that a plan is made from."""

    decision: Entry
    proposal: Entry | None
    said: list[Entry]

    @classmethod
    def load(cls, data: Mapping[str, Any]) -> "PlanSources":
        proposal = Entry(*data["proposal"]) if data["proposal"] else None
        return cls(Entry(*data["decision"]), proposal, [Entry(*entry) for entry in data["said"]])

    @property
    def text(self) -> str:
        """The decision in full. It may only name its proposal, and it may overrule it."""
        decided = without_votes(self.decision.text)
        if self.proposal is None or self.proposal.text in decided:
            return decided
        return f"{decided}\n\nThe proposal that had been put to the vote: {self.proposal.text}"


def is_begun(request: PlanRequest) -> bool:
    """Whether the folder holds this plan's mission. Any other workdir is refused."""
    layout = Layout(request.workdir)
    if os.path.lexists(request.workdir) and not os.path.isdir(request.workdir):
        raise Refusal("invalid_workdir", f"{request.workdir} is a file. Give --workdir a folder.")
    if not os.path.exists(layout.mission) and layout.name == "lite":
        return False
    fields = read_fields(read_markdown(layout.mission))
    if fields.get("decision") != request.decision_id:
        raise Refusal("workdir_exists", f"{request.workdir} holds other work. Give --workdir a new folder.")
    if request.code and fields.get("planned_with") != request.code_digest:
        message = (
            f"{request.workdir} was planned with another repository, agent, check or setup. "
            "Change it with 'lll init --force' and 'lll task edit', or give --workdir a new folder."
        )
        raise Refusal("workdir_exists", message)
    return True


def planned_rows(request: PlanRequest) -> list[Row]:
    rows = lll.list_tasks(lll.Workdir(request.workdir))
    return [row for row in rows if row.get("decision") == request.decision_id]


def write_workdir(request: PlanRequest, topic: str, sources: PlanSources, tasks: Sequence[Task]) -> None:
    make_folder(request.workdir)
    if not is_begun(request):
        create_file(Layout(request.workdir).mission, to_bytes(_mission(request, topic, sources)))
        is_begun(request)  # another plan may have come first
    settings = {name: request.code[name] for name in ("repo", "verify", "setup")} if request.code else {}
    workdir = lll.create_workdir(
        request.workdir, force=True, delivery="merge" if request.code else None, **settings
    )
    rows = planned_rows(request) or lll.add_tasks(workdir, _rows(request, tasks))
    traced = {row.get("item") for _, row in read_rows(workdir.layout.traces) if isinstance(row, dict)}
    for trace in _traces(request, sources, rows):
        if trace["item"] not in traced:
            lll.append_audit(workdir, "trace", trace)
    if Mailbox(request.mailbox).thread(request.thread_id).status is not ThreadStatus.CLOSED:
        lll.link_thread(workdir, request.thread_id, mailbox=request.mailbox)


def _mission(request: PlanRequest, topic: str, sources: PlanSources) -> str:
    fields = {
        "mission_id": os.path.basename(request.workdir),
        **dict.fromkeys(("created_at", "updated_at"), now()),
        "status": "initialized",
        "thread": request.thread_id,
        "decision": request.decision_id,
        **({"planned_with": request.code_digest} if request.code else {}),
    }
    # Headings, their underlines and fences are indented, so that mail cannot add or hide a section.
    decision = re.sub(r"(?m)^(?= *(#|```|~~~|[-=]+ *$))", "    ", "\n".join(sources.text.splitlines()))
    return MISSION.format(
        fields=block(fields), topic=f"Carry out the decision on: {topic}", decision=decision
    )


def _task_id(number: int) -> str:
    return f"T{number:03}"


def _rows(request: PlanRequest, tasks: Sequence[Task]) -> Iterator[Row]:
    coding_agent = request.code["worker"] if request.code else {}
    for number, task in enumerate(tasks, 1):
        proposed = {"verify_cmd": task.check} if task.check else {}
        if task.worker == SCRIPT:
            proposed["command"] = task.command
        elif task.worker == AGENT:
            proposed |= coding_agent
        elif task.worker.startswith(TEAM):
            proposed |= {"executor": "team", "team": task.worker.removeprefix(TEAM)}
        yield {
            "id": _task_id(number),
            "title": task.title,
            "goal": task.goal,
            "acceptance": task.acceptance or None,
            "depends_on": list(map(_task_id, task.depends_on)),
            "cwd": None if request.code else ".",
            # What is left to a person beside a coding agent is seldom code.
            "allow_empty": True if coding_agent and task.worker == PERSON else None,
            "decision": request.decision_id,
            "messages": task.sources,
            "proposed": proposed or None,
        }


def _traces(request: PlanRequest, sources: PlanSources, rows: Sequence[Row]) -> Iterator[Row]:
    def trace(kind: str, item: str, message_ids: Sequence[str], notes: str) -> Row:
        evidence = [request.address(message_id) for message_id in dict.fromkeys(message_ids)]
        return {"type": kind, "item": item, "evidence": evidence, "notes": notes}

    decision = sources.decision
    cited = [decision.id, *(entry.id for entry in (sources.proposal, *sources.said[:1]) if entry)]
    author = f"the persona of {decision.sender}" if decision.is_persona else decision.sender
    yield trace("decision", "mission", cited, f"The decision was recorded by {author}.")
    for row in rows:
        cited = [decision.id, *(row.get("messages") or ())]
        yield trace("source", row["id"], cited, f"Planned by a model: {row.get('title')}")
