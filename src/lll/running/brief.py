"""The brief of an attempt: all that a worker with no memory needs."""

from __future__ import annotations

from os.path import join

from lll.layout import Layout
from lll.store.folders import CONTRACT, read_handoff
from lll.store.rows import Row, attempts_allowed
from lll.texts import bullets, excerpt, fenced
from lll.workdir import Workdir

OUTPUT_LOGS = {
    "stdout.log": "The command's output",
    "stderr.log": "The command's errors",
    "verify.log": "The check's output",
    "verify.log.stderr": "The check's errors",
    "merge-verify.log": "The check's output after the merge",
    "merge-verify.log.stderr": "The check's errors after the merge",
}
_EXCERPT_BYTES = 4000
_DEPENDENCIES_SHOWN = 20


def run_folder(layout: Layout, task_id: str, run_id: str) -> str:
    return join(layout.task_folder(task_id), "artifacts", run_id)


def output_of(layout: Layout, task_id: str, run_id: str, size: int = _EXCERPT_BYTES) -> dict[str, str]:
    """Return the end of each log of an attempt that is not empty."""
    folder = run_folder(layout, task_id, run_id)
    return {name: text for name in OUTPUT_LOGS if (text := excerpt(join(folder, name), size, from_end=True))}


def write_brief(workdir: Workdir, task: Row, cwd: str) -> str:
    layout = workdir.layout
    folder = layout.task_folder(task["id"])
    check = task.get("claimed_check")
    facts = [
        f"Attempt {task.get('attempts') or 0} of {attempts_allowed(task)}",
        f"Work in: {cwd}",
        f"Task folder (read its task.md too): {folder}",
        f"Workdir, which the inputs are relative to: {layout.root}",
    ]
    mission = excerpt(layout.mission, _EXCERPT_BYTES)
    sections = {
        "Goal": task.get("goal") or "",
        "Acceptance": bullets(task.get("acceptance") or ()),
        "Check": check and f"The task is done only when this exits 0 where you work:\n\n{fenced(check)}",
        "Inputs": bullets(task.get("inputs") or ()),
        "The last attempt": _last_attempt(layout, task),
        "Results of the tasks that this one depends on": _dependencies(workdir, task),
        "The mission that this task serves": mission and fenced(mission),
        "Rules": CONTRACT,
    }
    body = "".join(f"\n## {heading}\n\n{text}\n" for heading, text in sections.items() if text)
    return f"# Task {task['id']}: {task.get('title') or ''}\n\n{bullets(facts)}\n{body}"


def _last_attempt(layout: Layout, task: Row) -> str:
    run_id = task.get("previous_run_id")
    if not run_id:
        return ""
    output = output_of(layout, task["id"], run_id)
    parts = [
        task.get("error") or "It was not finished.",
        f"Its files: {run_folder(layout, task['id'], run_id)}",
    ]
    return "\n\n".join(
        [*map(str, parts), *(f"{OUTPUT_LOGS[name]}:\n{fenced(text)}" for name, text in output.items())]
    )


def _dependencies(workdir: Workdir, task: Row) -> str:
    layout, parts = workdir.layout, []
    ids = task.get("depends_on") or []
    for row in filter(None, map(workdir.queue.rows.get, ids[:_DEPENDENCIES_SHOWN])):
        parts.append(
            f"### {row['id']}: {row.get('title') or ''}\n\nIts folder: {layout.task_folder(row['id'])}"
        )
        if handoff := read_handoff(layout, row, _EXCERPT_BYTES):
            parts.append(fenced(handoff))
        if run_id := row.get("run_id"):
            log = join(run_folder(layout, row["id"], run_id), "stdout.log")
            if output := excerpt(log, _EXCERPT_BYTES, from_end=True):
                parts.append(f"Its output:\n{fenced(output)}")
    if len(ids) > _DEPENDENCIES_SHOWN:
        parts.append(f"{len(ids) - _DEPENDENCIES_SHOWN:,} more have their folders in {layout.agents}.")
    return "\n\n".join(parts)
