"""The brief and the handoff for whoever takes a workdir over."""

from __future__ import annotations

import os
from itertools import islice

from lll.executors import lane_of
from lll.graph import Explainer, unmet_dependency
from lll.mail.link import read_link
from lll.overview import (
    count_and_select,
    describe_counts,
    list_deliverables,
    read_mission,
    read_or_warn,
    waiting_reasons,
)
from lll.records import PASSING, add_handoff, read_recovery, read_validation
from lll.statuses import ACTIVE, ALL, CLAIMABLE, CLOSED, FAILED, OPEN
from lll.store.presence import is_alive
from lll.store.rows import Row, attempts_allowed, is_on_hold, is_waiting_for_answer, request_of
from lll.store.runs import output_of
from lll.store.table import Table
from lll.texts import bullets, excerpt, one_line
from lll.workdir import Workdir

_SHOWN_IN_BRIEF = 8


def resume_brief(workdir: Workdir) -> Row:
    """The one short brief that a new agent needs. `brief` holds the other fields as text."""
    with workdir.queue.reading() as rows:
        counts, tasks = count_and_select(rows, ALL - CLOSED)
    waiting, explainer = waiting_reasons(workdir, tasks), Explainer(workdir.layout, rows)
    recovery = read_or_warn(workdir, read_recovery)
    mission = read_mission(workdir)
    failed = [row for row in tasks if row["status"] in FAILED or row["status"] == "failed_retryable"]
    ready = (row for row in tasks if _can_start(row, rows, explainer) and lane_of(row) != "manual")
    held_up = (row for row in tasks if row["id"] in waiting and row["status"] not in ACTIVE)
    state = {
        "objective": one_line(mission["objective"], 1500),
        "mission_status": mission["status"],
        "counts": counts,
        "checkpoint": one_line(recovery.get("checkpoint") or "", 500),
        "next_action": one_line(recovery.get("next_action") or "", 500) if recovery.get("checkpoint") else "",
        "verdict": read_or_warn(workdir, read_validation).get("verdict"),
        "failed": [_failure(workdir, row) for row in failed[:_SHOWN_IN_BRIEF]],
        "active": [
            _entry(row, explainer.why_waiting(row) or _holder(workdir, row))
            for row in tasks
            if row["status"] in ACTIVE
        ][:_SHOWN_IN_BRIEF],
        "ready": [_entry(row, "") for row in islice(ready, _SHOWN_IN_BRIEF)],
        "waiting": [_entry(row, waiting[row["id"]]) for row in islice(held_up, _SHOWN_IN_BRIEF)],
        "deliverables": list_deliverables(workdir)[:20],
        "thread_id": read_or_warn(workdir, lambda _: read_link(workdir) or {}).get("thread_id"),
        "notes": _latest_notes(workdir),
    }
    state["next"] = _next_steps(workdir, tasks, state, explainer)
    return state | {"brief": _render(workdir, state)}


def write_handoff(
    workdir: Workdir, *, summary: str = "", next_action: str = "", status: str = "handed_off"
) -> Row:
    """Add the supervisor's words and the present state to the handoff, for whoever comes next."""
    state = resume_brief(workdir)
    open_tasks = [
        f"{entry['id']} ({entry['status']})" for name in ("failed", "active") for entry in state[name]
    ]
    facts = [
        f"Tasks: {describe_counts(state['counts'])}",
        f"Failed or active: {', '.join(open_tasks) or 'none'}",
        f"Deliverables: {', '.join(state['deliverables']) or 'none'}",
        f"Verdict: {state['verdict']}",
        f"Next: {next_action or state['next_action'] or state['next'][0]}",
    ]
    return add_handoff(workdir, f"{summary}\n\n{bullets(facts)}", status)


def _can_start(row: Row, rows: Table, explainer: Explainer) -> bool:
    # Most tasks of a long queue wait for another, and finding that is quicker than `obstacle`.
    return row["status"] in CLAIMABLE and not unmet_dependency(row, rows) and not explainer.obstacle(row)


def _entry(row: Row, why: str) -> Row:
    return {
        "id": row["id"],
        "title": one_line(row.get("title") or "", 80),
        "status": row["status"],
        "why": one_line(why, 500),
    }


def _failure(workdir: Workdir, row: Row) -> Row:
    why = (
        f"Attempt {row.get('attempts') or 0} of {attempts_allowed(row)}: "
        f"{row.get('error') or 'no reason recorded'}"
    )
    if row.get("run_id") and (output := output_of(workdir.layout, row["id"], row["run_id"], 2000)):
        why = f"{one_line(why, 250)} It said: {one_line(list(output.values())[-1])[-200:]}"
    return _entry(row, why)


def _holder(workdir: Workdir, row: Row) -> str:
    owner = (row.get("claim_id") or "").rpartition(":")[0]
    if row.get("runner"):
        return f"run by {owner}" if is_alive(workdir.layout, row["runner"]) else f"its runner {owner} is dead"
    return "set by hand, with no lease"


def _latest_notes(workdir: Workdir) -> str:
    if workdir.layout.name == "lite":
        notes = excerpt(os.path.join(workdir.root, "notes.md"), 1500, from_end=True)
        return notes.removeprefix("# Notes").strip()
    _, heading, latest = excerpt(workdir.layout.handoff, 64_000, from_end=True).rpartition("\n## ")
    return latest[:1500] if heading else ""


def _next_steps(workdir: Workdir, tasks: list[Row], state: Row, explainer: Explainer) -> list[str]:
    statuses, rows = state["counts"].keys(), workdir.queue.rows
    needs_agent = (_can_start(row, rows, explainer) and lane_of(row) == "manual" for row in tasks)
    if workdir.layout.name == "lite":
        return ["Go on from mission.md and notes.md."]
    if not statuses:
        return ["Split the mission into tasks: lll task add W --title T --goal G"]
    steps = {
        "Mend what failed, then: lll task retry W --failed": not FAILED.isdisjoint(statuses),
        "Review the proposed commands: lll task approve W --dry-run": any(
            row.get("proposed") for row in tasks
        ),
        "Run the queue: lll run drain W": state["ready"] or "failed_retryable" in statuses,
        "Take a task that has no command: lll task claim W --owner NAME": any(needs_agent),
        "Wait for the active tasks, or recover abandoned ones: lll run reaper W": state["active"],
        "Answer what was asked: lll task answer W ID TEXT": any(map(is_waiting_for_answer, tasks)),
        "Have the user read the changes to protected files: lll task show W ID": any(
            row.get("to_accept") for row in tasks
        ),
        "Fix the repository as the waiting tasks say, then: lll run drain W": any(map(is_on_hold, tasks)),
        "Resolve what is blocked, then: lll task retry W ID": any(
            row["status"] == "blocked" and not request_of(row) for row in tasks
        ),
    }
    if needed := [step for step, applies in steps.items() if applies]:
        return needed
    if not OPEN.isdisjoint(statuses):
        return ["Mend the dependencies of the waiting tasks, or cancel them: lll validate W"]
    if state["verdict"] == "FAIL":
        return ["Add tasks for what the validator found, then ask again: lll validation show W"]
    if state["verdict"] in PASSING:
        return ["Close the work: lll closeout W"]
    return [
        "Have someone who did none of the work judge it: lll validation set W --verdict V --validator NAME"
    ]


def _render(workdir: Workdir, state: Row) -> str:
    def entries(name: str) -> str:
        return bullets(f"{x['id']} {x['title']} ({x['status']}) {x['why']}".rstrip() for x in state[name])

    facts = {
        "Workdir (W)": workdir.root,
        "Mission": state["mission_status"],
        "Tasks": describe_counts(state["counts"]),
        "Verdict": state["verdict"],
        "Mail thread": state["thread_id"],
        "Checkpoint": state["checkpoint"],
        "Planned next": state["next_action"],
        "Deliverables": ", ".join(state["deliverables"]),
    }
    sections = {
        "Mission": f"{state['objective']}\n(Its criteria and limits are in mission.md.)",
        "State": bullets(f"{name}: {value}" for name, value in facts.items() if value),
        **{name.capitalize(): entries(name) for name in ("failed", "active", "ready", "waiting")},
        "Latest notes": state["notes"],
        "Next": bullets(state["next"]),
    }
    return "\n\n".join(f"## {heading}\n{text}" for heading, text in sections.items() if text)
