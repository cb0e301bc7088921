"""Views of a workdir: its tasks, its state, and the brief for whoever takes over."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import islice

from lingbase.errors import Refusal
from lll.graph import obstacle, unmet_dependency, why_waiting
from lll.link import read_link
from lll.records import PASSING, add_handoff, read_recovery, read_validation
from lll.running.brief import output_of, run_folder
from lll.running.executors import executor_of
from lll.running.pause import read_streak
from lll.statuses import ACTIVE, ALL, CLAIMABLE, CLOSED, FAILED, OPEN
from lll.store.folders import read_handoff
from lll.store.presence import is_alive
from lll.store.rows import Row, attempts_allowed, is_waiting_for_answer
from lll.store.table import Table, batches
from lll.texts import bullets, excerpt, find_section, one_line, read_fields, read_markdown
from lll.workdir import Workdir

_REASONS_SHOWN = 100
_SHOWN_IN_BRIEF = 8
_COMPACT_FIELDS = ("id", "title", "status", "out", "depends_on")


def list_tasks(workdir: Workdir, *, include_closed: bool = True) -> list[Row]:
    """Return the rows in the order in which they would be claimed. Do not change them."""
    with workdir.queue.reading() as rows:
        return rows.pick(_survey(rows, ALL if include_closed else ALL - CLOSED)[1])


def waiting_reasons(workdir: Workdir, tasks: Iterable[Row]) -> dict[str, str]:
    """Say why each of the first hundred waiting tasks among these is waiting."""
    paused_until, rows = read_streak(workdir.layout).paused_until, workdir.queue.rows
    reasons = ((row["id"], why_waiting(row, rows, paused_until)) for row in tasks if row["status"] in OPEN)
    return dict(islice(((task_id, why) for task_id, why in reasons if why), _REASONS_SHOWN))


def show_task(workdir: Workdir, task_id: str) -> Row:
    """One task: its row, why it waits, its handoff and the end of its last attempt's output."""
    layout = workdir.layout
    with workdir.queue.reading():
        row = workdir.queue.get(task_id)
    run_id = row.get("run_id")
    return {
        "task": row,
        "waiting": waiting_reasons(workdir, [row]).get(task_id),
        "task_dir": layout.task_folder(task_id),
        "handoff": read_handoff(layout, row, 4000),
        "run_dir": run_id and run_folder(layout, task_id, run_id),
        "output": output_of(layout, task_id, run_id, 2000) if run_id else {},
    }


def read_status(
    workdir: Workdir, *, compact: bool = False, limit: int | None = None, fields: Collection[str] = ()
) -> Row:
    """Count the tasks and list them. `compact` lists the open ones, briefly.

    With `limit`, only the first unfinished ones are listed. With `fields`, only these are kept of each.
    """
    layout, fields = workdir.layout, fields or (_COMPACT_FIELDS if compact else ())
    waiting: dict[str, str] = {}
    listed: list[Row] = []
    with workdir.queue.reading() as rows:
        counts, ids = _survey(rows, OPEN if compact else ALL if limit is None else ALL - CLOSED)
        for batch in batches((rows.stream if fields else rows.pick)(ids[:limit])):
            if len(waiting) < _REASONS_SHOWN:
                waiting |= waiting_reasons(workdir, batch)
            listed += [{name: row.get(name) for name in fields} for row in batch] if fields else batch
    return {
        "layout": "current_internal_root_outputs" if layout.is_current else "legacy_or_transitional",
        "layout_name": layout.name,
        "counts": counts,
        "waiting": dict(islice(waiting.items(), _REASONS_SHOWN)),
        "recovery": _read_if_whole(workdir, read_recovery),
        "validation": _read_if_whole(workdir, read_validation),
        "active_tasks" if compact else "tasks": listed,
    }


def read_mission(workdir: Workdir) -> Row:
    page = read_markdown(workdir.layout.mission)
    section = find_section(page, "Objective")
    return {"objective": (section[1] if section else page).strip(), "status": read_fields(page).get("status")}


def list_deliverables(workdir: Workdir) -> list[str]:
    layout = workdir.layout
    folder = layout.deliverables
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    paths = (os.path.join(folder, name) for name in names if not name.startswith(".") and name != "notes.md")
    return [layout.relative(path) for path in paths if path not in (layout.mission, layout.state)]


def resume_brief(workdir: Workdir) -> Row:
    """The one short brief that a new agent needs. `brief` is all the rest, as text."""
    with workdir.queue.reading() as rows:
        counts, ids = _survey(rows, ALL - CLOSED)
        tasks = rows.pick(ids)
    waiting = waiting_reasons(workdir, tasks)
    recovery = _read_if_whole(workdir, read_recovery)
    mission = read_mission(workdir)
    failed = [row for row in tasks if row["status"] in FAILED or row["status"] == "failed_retryable"]
    ready = (row for row in tasks if _can_start(row, rows) and executor_of(row))
    state = {
        "objective": one_line(mission["objective"], 1500),
        "mission_status": mission["status"],
        "counts": counts,
        "checkpoint": one_line(recovery.get("checkpoint") or "", 500),
        "next_action": one_line(recovery.get("next_action") or "", 500) if recovery.get("checkpoint") else "",
        "verdict": _read_if_whole(workdir, read_validation).get("verdict"),
        "failed": [_failure(workdir, row) for row in failed[:_SHOWN_IN_BRIEF]],
        "active": [_entry(row, _holder(workdir, row)) for row in tasks if row["status"] in ACTIVE][
            :_SHOWN_IN_BRIEF
        ],
        "ready": [_entry(row, "") for row in islice(ready, _SHOWN_IN_BRIEF)],
        "waiting": [
            _entry(workdir.queue.rows[key], why) for key, why in islice(waiting.items(), _SHOWN_IN_BRIEF)
        ],
        "deliverables": list_deliverables(workdir)[:20],
        "thread_id": _read_if_whole(workdir, lambda _: read_link(workdir) or {}).get("thread_id"),
        "notes": _latest_notes(workdir),
    }
    state["next"] = _next_steps(workdir, tasks, state)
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


def describe_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number} {status}" for status, number in counts.items()) or "none"


def _survey(rows: Table, statuses: Collection[str]) -> tuple[dict[str, int], list[str]]:
    """Count every status, and return the ids of the tasks with one of these, in the order of claiming."""
    standings = rows.standings()
    ids = [task_id for task_id, (status, _) in standings.items() if status in statuses]
    ids.sort(key=lambda task_id: -standings[task_id].priority)
    return dict(sorted(Counter(status for status, _ in standings.values()).items())), ids


def _can_start(row: Row, rows: Table) -> bool:
    # Most tasks of a long queue wait for another, and spelling that out takes longer than finding it.
    return row["status"] in CLAIMABLE and not unmet_dependency(row, rows) and not obstacle(row, rows)


def _read_if_whole(workdir: Workdir, read: Callable[[Workdir], Row]) -> Row:
    try:
        return read(workdir)
    except Refusal as damage:
        workdir.warn(damage.message)
        return {}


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
    return f"held by {owner} until {row.get('lease_until')}" if owner else "set by hand, with no lease"


def _latest_notes(workdir: Workdir) -> str:
    if workdir.layout.name == "lite":
        return (
            excerpt(os.path.join(workdir.root, "notes.md"), 1500, from_end=True)
            .removeprefix("# Notes")
            .strip()
        )
    _, heading, latest = excerpt(workdir.layout.handoff, 64_000, from_end=True).rpartition("\n## ")
    return latest[:1500] if heading else ""


def _next_steps(workdir: Workdir, tasks: list[Row], state: Row) -> list[str]:
    statuses, rows = state["counts"].keys(), workdir.queue.rows
    needs_agent = (_can_start(row, rows) and not executor_of(row) for row in tasks)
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
        "Resolve what is blocked, then: lll task retry W ID": any(
            row["status"] == "blocked" and not row.get("question") for row in tasks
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
