"""What is written about an attempt that has ended: its result, its handoff, its error and its mail."""

from __future__ import annotations

import os
from os.path import join

from lingbase.files import replace_file
from lll.mail.link import with_news
from lll.running.attempt import Outcome
from lll.store.folders import add_to_handoff, log_step
from lll.store.logs import log_error
from lll.store.rows import Row
from lll.store.runs import OUTPUT_LOGS, output_of, run_folder
from lll.texts import fenced, json_bytes, one_line
from lll.times import now
from lll.workdir import Workdir

# For each status that a failed attempt leaves: what the thread is told, the impact, and what happens next.
_AFTER_FAILURE = {
    "failed_retryable": ("failed an attempt", "The task is not done yet.", "It will be retried."),
    "failed_terminal": (
        "has failed",
        "The task has failed, and its dependants wait.",
        "Its dependants wait. Mend the cause, then use 'lll task retry'.",
    ),
    "blocked": (
        "needs review",
        "The task is blocked.",
        "Read the changes, then use 'lll task accept' or 'lll task retry'.",
    ),
}


def news_of(workdir: Workdir, row: Row, outcome: Outcome, status: str) -> Row:
    """The thread is told of each failure, and of a success that follows one."""
    attempt = f"Attempt {row.get('attempts') or 0}"
    if not outcome.failed_in:
        return with_news(row, "is done", f"{attempt}: {_summary(outcome)}")
    output = output_of(workdir.layout, row["id"], row["run_id"], 1000) if row.get("run_id") else {}
    happening, _, advice = _AFTER_FAILURE[status]
    parts = [
        f"{attempt}: {one_line(outcome.error, 1000)}",
        advice,
        *(f"{OUTPUT_LOGS[name]}:\n{fenced(text)}" for name, text in output.items()),
    ]
    return with_news(row, happening, "\n\n".join(parts))


def _summary(outcome: Outcome) -> str:
    return outcome.error or ("The check passed." if outcome.check else "It ended without a check.")


def record_result(workdir: Workdir, row: Row, outcome: Outcome, status: str, error: str | None) -> Row:
    layout, run_id = workdir.layout, row.get("run_id")
    result = {
        "run_id": run_id,
        "task_id": row["id"],
        "status": status,
        "error": error,
        "exit_code": outcome.command.code if outcome.command else None,
        "timed_out": any(step and step.timed_out for step in (outcome.command, outcome.check)),
        "verify_exit_code": outcome.check.code if outcome.check else None,
        "checked": status == "succeeded" and outcome.check is not None,
        "cwd": outcome.cwd,
        **{name: outcome.place.get(name) for name in ("branch", "commit", "integration_branch")},
        "updated_at": now(),
    }
    path = join(run_folder(layout, row["id"], run_id), "result.json") if run_id else None
    if path:
        workdir.queue.afterwards(lambda: _write_result(path, result))
    reply = {"task_id": row["id"], "run_id": run_id, "status": status, "result": result, "result_path": path}
    if run_id and outcome.failed_in:
        reply["output"] = output_of(layout, row["id"], run_id, 1000)
    return reply | {"handoff": join(layout.task_folder(row["id"]), "handoff.md")}


def _write_result(path: str, result: Row) -> None:
    if os.path.isdir(os.path.dirname(path)):  # an attempt may be lost before it has a folder
        replace_file(path, json_bytes(result), sync=False)


def write_reports(workdir: Workdir, row: Row, outcome: Outcome, note: str) -> None:
    layout = workdir.layout
    summary = _summary(outcome)
    log_step(layout, row, summary)
    folder = (
        run_folder(layout, row["id"], row["run_id"]) if row.get("run_id") else layout.task_folder(row["id"])
    )
    add_to_handoff(layout, row, {"run": layout.relative(folder)}, f"{summary}\n\n{note}".strip())
    if outcome.failed_in:
        _, impact, advice = _AFTER_FAILURE[row["status"]]
        failure = {
            "severity": "error" if row["status"] == "failed_terminal" else "warning",
            "task_id": row["id"],
            "what_happened": f"{row['id']} attempt {row.get('attempts')}: {one_line(summary)}",
            "evidence": [layout.relative(folder)] if os.path.isdir(folder) else [],
            "impact": impact,
            "fix_or_fallback": advice,
            "self_maintenance": "n/a",
        }
        log_error(layout, failure)
