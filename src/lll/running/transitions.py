"""How a task changes when it is claimed and when its attempt ends. Callers are inside `queue.changing`."""

from __future__ import annotations

import math
import os
import time
from contextlib import suppress
from os.path import join

from lingbase.errors import Refusal
from lingbase.files import replace_file
from lingbase.jsonl import append_lines, encode_line
from lll.link import is_linked, with_news
from lll.questions import block
from lll.running import pause
from lll.running.attempt import Outcome
from lll.running.brief import OUTPUT_LOGS, output_of, run_folder
from lll.running.schedule import lane_of
from lll.statuses import ACTIVE
from lll.store.folders import add_to_handoff, log_step
from lll.store.logs import error_row
from lll.store.rows import DEFAULT_LEASE, UNCLAIMED, Row, attempts_allowed, cleared, own_question, uncounted
from lll.texts import fenced, json_bytes, one_line
from lll.times import now, stamp
from lll.workdir import Workdir

DEFAULT_RETRY_DELAY = 1.0
MAX_RETRY_DELAY = 300.0
_FREE_ATTEMPTS = 10


def new_run_id() -> str:
    return f"runner-run-{time.strftime('%Y%m%d%H%M%S')}-{os.urandom(3).hex()}"


def lease_length(row: Row) -> float:
    return row.get("lease_ttl_seconds") or DEFAULT_LEASE


def lease_for(seconds: float) -> str:
    return stamp(math.ceil(time.time() + seconds))


def holds(row: Row | None, claimed: Row) -> bool:
    """Tell whether a claim still stands."""
    return row is not None and row["status"] in ACTIVE and row.get("claim_id") == claimed["claim_id"]


def start_attempt(workdir: Workdir, row: Row, owner: str, *, runner: str | None = None) -> Row:
    queue = workdir.queue
    task = queue.put(
        row,
        status="running" if runner else "in_progress",
        attempts=(row.get("attempts") or 0) + 1,
        claim_id=f"{owner}:{os.urandom(5).hex()}",
        lease_until=lease_for(lease_length(row)),
        claimed_check=row.get("verify_cmd"),
        runner=runner,
        run_id=new_run_id(),
        previous_run_id=row.get("run_id"),
        workers=list(dict.fromkeys([*(row.get("workers") or ()), owner])),
    )
    queue.log("claimed", task_id=task["id"], run_id=task["run_id"], message=owner)
    queue.afterwards(lambda: log_step(workdir.layout, task, f"claimed by {owner}"))
    return task


def end_attempt(workdir: Workdir, claimed: Row, outcome: Outcome, *, note: str = "") -> Row:
    """Record an attempt's result and return it. It counts only if the attempt still holds the claim."""
    queue = workdir.queue
    row = queue.rows.get(claimed["id"])
    for event in outcome.events:
        queue.log(**event)
    if row is None or not holds(row, claimed):
        if row and row.get("runner") and row.get("run_id") == claimed["run_id"]:
            queue.put(row, **UNCLAIMED, runner=None)  # its processes are gone, so it may be claimed again
        message = f"The task is {row['status'] if row else 'removed'} and no longer held by this attempt."
        queue.log(
            "result_discarded",
            task_id=claimed["id"],
            run_id=claimed["run_id"],
            status="warning",
            message=message,
        )
        return _result(workdir, claimed, outcome, "discarded", message)
    if question := outcome.question or own_question(row):
        turn = {} if outcome.keeps_turn else cleared(row, "turn")
        row = block(workdir, row | outcome.place | turn | {"runner": None}, question, row["run_id"])
        return _result(workdir, row, outcome, "blocked", row["error"])
    if outcome.was_stopped:
        row = give_back(workdir, row, "The runner was stopped.")
        return _result(workdir, row, outcome, "stopped", "The runner was stopped.")
    changes = _failure(row, outcome) if outcome.failed_in else success(outcome)
    if changes["status"] != "failed_retryable" or not (outcome.keeps_turn or outcome.failed_in == "lost"):
        changes |= cleared(row, "turn")
    if (outcome.failed_in or row.get("error")) and is_linked(workdir.layout):
        changes |= _news(workdir, row, outcome, changes["status"])
    row = queue.put(row, **UNCLAIMED, runner=None, **outcome.place, **changes)
    result = _result(workdir, row, outcome, row["status"], outcome.error)
    status = "error" if outcome.failed_in else "ok"
    event = queue.log(
        "task_finished", task_id=row["id"], run_id=row.get("run_id"), status=status, message=row["status"]
    )
    queue.afterwards(lambda: _report(workdir, row, outcome, note))
    if (
        claimed.get("runner")
        and lane_of(claimed) == "agent"
        and outcome.failed_in in (None, "command", "check")
    ):
        with suppress(OSError, Refusal):  # now, since the next claim is part of this change
            _count_agent_result(workdir, row["id"], failed=bool(outcome.failed_in))
    return result | {"event": event}


def give_back(workdir: Workdir, row: Row, reason: str) -> Row:
    """Return a claimed task to the queue without using up an attempt."""
    workdir.queue.log("released", task_id=row["id"], run_id=row.get("run_id"), status="info", message=reason)
    row = workdir.queue.put(row, **UNCLAIMED, **uncounted(row), runner=None, status="pending")
    workdir.queue.afterwards(lambda: log_step(workdir.layout, row, reason))
    return row


def success(outcome: Outcome) -> Row:
    emptied = dict.fromkeys(("error", "failed_in", "not_before"))
    return {"status": "succeeded", "checked": outcome.check is not None, **emptied}


def _failure(row: Row, outcome: Outcome) -> Row:
    attempts, extra = row.get("attempts") or 0, row.get("extra_attempts") or 0
    changes: Row = {"error": outcome.error, "failed_in": outcome.failed_in, "not_before": None}
    # In a conflict, another task was merely first. A team's turn goes on where it was lost.
    is_free = outcome.failed_in == "conflict" or (outcome.failed_in == "lost" and row.get("turn"))
    if is_free and attempts <= _FREE_ATTEMPTS:
        return changes | {"status": "failed_retryable", "extra_attempts": extra + 1}
    if attempts >= attempts_allowed(row):
        return changes | {"status": "failed_terminal"}
    if row.get("runner") and outcome.failed_in != "lost":
        first = DEFAULT_RETRY_DELAY if row.get("retry_delay_seconds") is None else row["retry_delay_seconds"]
        delay = min(first * 2 ** min(max(0, attempts - extra - 1), 30), max(first, MAX_RETRY_DELAY))
        changes["not_before"] = stamp(time.time() + delay)
    return changes | {"status": "failed_retryable"}


def _news(workdir: Workdir, row: Row, outcome: Outcome, status: str) -> Row:
    """The thread hears of each failure, and of the success that ends a task's trouble."""
    attempt = f"Attempt {row.get('attempts') or 0}"
    if not outcome.failed_in:
        return with_news(row, "is done", f"{attempt}: {_summary(outcome)}")
    output = output_of(workdir.layout, row["id"], row["run_id"], 1000) if row.get("run_id") else {}
    is_final = status == "failed_terminal"
    parts = [
        f"{attempt}: {one_line(outcome.error, 1000)}",
        "Its dependants wait. Mend the cause, then use 'lll task retry'."
        if is_final
        else "It will be retried.",
        *(f"{OUTPUT_LOGS[name]}:\n{fenced(text)}" for name, text in output.items()),
    ]
    return with_news(row, "has failed" if is_final else "failed an attempt", "\n\n".join(parts))


def _summary(outcome: Outcome) -> str:
    return outcome.error or ("The check passed." if outcome.check else "It ended without a check.")


def _result(workdir: Workdir, row: Row, outcome: Outcome, status: str, error: str | None) -> Row:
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


def _report(workdir: Workdir, row: Row, outcome: Outcome, note: str) -> None:
    layout = workdir.layout
    summary = _summary(outcome)
    log_step(layout, row, summary)
    folder = (
        run_folder(layout, row["id"], row["run_id"]) if row.get("run_id") else layout.task_folder(row["id"])
    )
    add_to_handoff(layout, row, {"run": layout.relative(folder)}, f"{summary}\n\n{note}".strip())
    if outcome.failed_in:
        is_final = row["status"] == "failed_terminal"
        failure = {
            "severity": "error" if is_final else "warning",
            "task_id": row["id"],
            "what_happened": f"{row['id']} attempt {row.get('attempts')}: {one_line(summary)}",
            "evidence": [layout.relative(folder)] if os.path.isdir(folder) else [],
            "impact": "The task has failed, and its dependants wait."
            if is_final
            else "The task is not done yet.",
            "fix_or_fallback": "Mend the cause, then use 'lll task retry'."
            if is_final
            else "It will be retried.",
            "self_maintenance": "n/a",
        }
        append_lines(layout.errors, [encode_line(error_row(failure))], sync=False)


def _count_agent_result(workdir: Workdir, task_id: str, *, failed: bool) -> None:
    if not failed:
        pause.end_streak(workdir.layout)
        return
    first_pause = workdir.settings().get("agent_pause_seconds", pause.DEFAULT_PAUSE_SECONDS)
    if until := pause.extend_streak(workdir.layout, task_id, first_pause):
        message = f"Several agent tasks failed in a row, so agent tasks are paused until {until}."
        workdir.warn(message)
        record = error_row({"severity": "warning", "what_happened": message, "impact": "Agent tasks wait."})
        append_lines(workdir.layout.errors, [encode_line(record)], sync=False)
