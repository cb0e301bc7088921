"""Views of a workdir: its tasks, its state and its mission."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import islice

from lingbase.errors import Refusal
from lll.agents import transcript
from lll.graph import Explainer
from lll.layout import Layout
from lll.records import read_recovery, read_validation
from lll.statuses import ACTIVE, ALL, CLOSED, OPEN
from lll.store.folders import read_handoff
from lll.store.presence import is_alive
from lll.store.rows import Row, priority_of
from lll.store.runs import EVENTS_LOG, latest_log, output_of, read_log, run_folder
from lll.store.table import Table
from lll.texts import find_section, one_line, read_fields, read_markdown
from lll.times import moment_of
from lll.workdir import Workdir

_REASONS_SHOWN = 100
_COMPACT_FIELDS = ("id", "title", "status", "out", "depends_on")


def list_tasks(workdir: Workdir, *, include_closed: bool = True) -> list[Row]:
    """Return the rows in the order in which they would be claimed. Do not change them."""
    with workdir.queue.reading() as rows:
        return count_and_select(rows, ALL if include_closed else ALL - CLOSED)[1]


def waiting_reasons(workdir: Workdir, tasks: Iterable[Row]) -> dict[str, str]:
    """Say why each of the first hundred waiting tasks among these is waiting."""
    explainer = Explainer(workdir.layout, workdir.queue.rows)
    reasons = ((row["id"], explainer.why_waiting(row)) for row in tasks if row["status"] in OPEN)
    return dict(islice(((task_id, why) for task_id, why in reasons if why), _REASONS_SHOWN))


def first_waiting(workdir: Workdir, count: int) -> dict[str, str]:
    """Say why the first waiting tasks of the queue wait."""
    with workdir.queue.reading() as rows:
        return dict(islice(waiting_reasons(workdir, count_and_select(rows, OPEN)[1]).items(), count))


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


def read_status(workdir: Workdir, *, compact: bool = False, limit: int | None = None) -> Row:
    """Count the tasks and list them. `compact` lists the open ones, briefly.

    With `limit`, only the first unfinished ones are listed.
    """
    layout = workdir.layout
    with workdir.queue.reading() as rows:
        counts, tasks = count_and_select(rows, OPEN if compact else ALL if limit is None else ALL - CLOSED)
    running = [row for row in tasks if row["status"] in ACTIVE and row.get("runner")]
    tasks = tasks[:limit]
    waiting = waiting_reasons(workdir, tasks)
    listed = [{name: row.get(name) for name in _COMPACT_FIELDS} for row in tasks] if compact else tasks
    return {
        "layout": "current_internal_root_outputs" if layout.is_current else "legacy_or_transitional",
        "layout_name": layout.name,
        "counts": counts,
        "waiting": waiting,
        "running": {row["id"]: progress_of(workdir.layout, row) for row in running},
        "recovery": read_or_warn(workdir, read_recovery),
        "validation": read_or_warn(workdir, read_validation),
        "active_tasks" if compact else "tasks": listed,
    }


def progress_of(layout: Layout, row: Row) -> Row:
    """How long a runner has had a task, and what its commands last printed."""
    now, started = time.time(), moment_of(row.get("claimed_at"))
    path, written = latest_log(run_folder(layout, row["id"], str(row.get("run_id")))) or ("", started)
    lines = read_log(path, 64_000).splitlines() if path else []
    if path.endswith(EVENTS_LOG):
        lines = list(transcript(line for line in lines if line.startswith('{"type"')))
    return {
        "seconds": round(now - started) if started else None,
        "silent_seconds": max(0, round(now - max(written, started))) if written else None,
        "last_output": one_line(next((line for line in reversed(lines) if line.strip()), ""), 200),
        "runner_alive": is_alive(layout, row["runner"]),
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


def describe_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number} {status}" for status, number in counts.items()) or "none"


def count_and_select(rows: Table, statuses: Collection[str]) -> tuple[dict[str, int], list[Row]]:
    """Count every status, and return the tasks with one of these, in the order of claiming."""
    counts = Counter(row["status"] for row in rows.values())
    tasks = [row for row in rows.values() if row["status"] in statuses]
    return dict(sorted(counts.items())), sorted(tasks, key=priority_of, reverse=True)


def read_or_warn(workdir: Workdir, read: Callable[[Workdir], Row]) -> Row:
    try:
        return read(workdir)
    except Refusal as damage:
        workdir.warn(damage.message)
        return {}
