"""How a task changes when it is claimed and when its attempt ends. Callers are inside `queue.changing`."""

from __future__ import annotations

import math
import os
import time
from typing import Any

from lll.blocking import block_task
from lll.mail.link import is_linked
from lll.running.attempt import Outcome
from lll.running.reports import news_of, record_result, write_reports
from lll.running.waits import wait_after
from lll.store.rows import (
    DEFAULT_LEASE,
    MAX_RETRY_DELAY,
    UNCLAIMED,
    Row,
    attempts_allowed,
    cleared,
    has_claim,
    own_question,
    refund_attempt,
    retry_delay_of,
    workers_with,
)
from lll.times import moment_of, stamp
from lll.workdir import Workdir

_FREE_ATTEMPTS = 10


def new_run_id() -> str:
    return f"runner-run-{time.strftime('%Y%m%d%H%M%S')}-{os.urandom(3).hex()}"


def lease_length(row: Row) -> float:
    return row.get("lease_ttl_seconds") or DEFAULT_LEASE


def lease_for(seconds: float) -> str:
    return stamp(math.ceil(time.time() + seconds))


def start_attempt(workdir: Workdir, row: Row, owner: str, *, runner: str | None = None) -> Row:
    queue = workdir.queue
    # An attempt whose work is done goes on in its own folder. One that only waited left no output.
    resumes = bool(row.get("work_done") and row.get("run_id"))
    previous = row.get("previous_run_id" if resumes or row.get("waits") else "run_id")
    task = queue.put(
        row,
        status="running" if runner else "in_progress",
        attempts=(row.get("attempts") or 0) + 1,
        claim_id=f"{owner}:{os.urandom(5).hex()}",
        lease_until=lease_for(lease_length(row)),
        claimed_check=row.get("verify_cmd"),
        runner=runner,
        claimed_at=stamp(time.time()),
        run_id=row["run_id"] if resumes else new_run_id(),
        previous_run_id=previous,
        workers=workers_with(row, owner),
    )
    queue.log("claimed", task_id=task["id"], run_id=task["run_id"], message=owner)
    queue.log_step(task, f"claimed by {owner}")
    return task


def end_attempt(workdir: Workdir, claimed: Row, outcome: Outcome, *, note: str = "") -> Row:
    """Record an attempt's result and return it. It counts only if the attempt still holds the claim."""
    queue = workdir.queue
    row = queue.rows.get(claimed["id"])
    for event in outcome.events:
        queue.log(**event)
    if row is None or not has_claim(row, claimed):
        is_ours = row and all(row.get(name) == claimed.get(name) for name in ("runner", "run_id"))
        if row and is_ours and row.get("runner"):
            queue.put(row, **UNCLAIMED, runner=None)  # its processes are gone, so it may be claimed again
        message = f"The task is {row['status'] if row else 'removed'} and no longer held by this attempt."
        queue.log(
            "result_discarded",
            task_id=claimed["id"],
            run_id=claimed["run_id"],
            status="warning",
            message=message,
        )
        return record_result(workdir, claimed, outcome, "discarded", message)
    row = row | outcome.place | _time_spent(row, claimed)
    turn = {} if outcome.keeps_turn else cleared(row, "turn")
    if question := outcome.question or own_question(row):
        row = block_task(workdir, row | turn | {"runner": None}, question, row["run_id"])
        return record_result(workdir, row, outcome, "blocked", row["error"])
    if outcome.was_stopped:
        row = release_attempt(workdir, row, "The runner was stopped.")
        return record_result(workdir, row, outcome, "stopped", "The runner was stopped.")
    if wait := wait_after(workdir, row, claimed, outcome):
        finished = {"work_done": True} if outcome.hold == "branch_in_use" else {}
        row = release_attempt(workdir, row, str(outcome.error), **finished, **turn, **wait)
        return record_result(workdir, row, outcome, "waiting", outcome.error)
    return _finish(workdir, row, outcome, note)


def _finish(workdir: Workdir, row: Row, outcome: Outcome, note: str) -> Row:
    queue = workdir.queue
    changes = cleared(row, "waits", *(() if outcome.failed_in == "lost" else ("work_done",)))
    if outcome.review:
        blocked = {"status": "blocked", "error": outcome.error, "failed_in": outcome.failed_in}
        changes |= blocked | {"to_accept": outcome.review, "not_before": None}
    else:
        changes |= _failure(row, outcome) if outcome.failed_in else success(outcome)
    if changes["status"] != "failed_retryable" or not (outcome.keeps_turn or outcome.failed_in == "lost"):
        changes |= cleared(row, "turn")
    if (outcome.failed_in or row.get("error")) and is_linked(workdir.layout):
        changes |= news_of(workdir, row, outcome, changes["status"])
    row = queue.put(row, **UNCLAIMED, runner=None, **changes)
    result = record_result(workdir, row, outcome, row["status"], outcome.error)
    status = "error" if outcome.failed_in else "ok"
    event = queue.log(
        "task_finished", task_id=row["id"], run_id=row.get("run_id"), status=status, message=row["status"]
    )
    queue.afterwards(lambda: write_reports(workdir, row, outcome, note))
    return result | {"event": event}


def _time_spent(row: Row, claimed: Row) -> Row:
    if not claimed.get("claimed_at"):
        return {}
    seconds = max(0.0, time.time() - moment_of(claimed["claimed_at"]))
    return {"seconds_spent": round((row.get("seconds_spent") or 0) + seconds, 1)}


def release_attempt(workdir: Workdir, row: Row, reason: str, **changes: Any) -> Row:
    """Return a claimed task to the queue without using up an attempt."""
    workdir.queue.log("released", task_id=row["id"], run_id=row.get("run_id"), status="info", message=reason)
    row = workdir.queue.put(row, **UNCLAIMED, **refund_attempt(row), runner=None, status="pending", **changes)
    workdir.queue.log_step(row, reason)
    return row


def success(outcome: Outcome) -> Row:
    emptied = dict.fromkeys(("error", "failed_in", "not_before"))
    return {"status": "succeeded", "checked": outcome.check is not None, **emptied}


def _failure(row: Row, outcome: Outcome) -> Row:
    attempts, extra = row.get("attempts") or 0, row.get("extra_attempts") or 0
    changes: Row = {"error": outcome.error, "failed_in": outcome.failed_in, "not_before": None}
    # A merge conflict is not the task's fault, and a lost attempt that can be resumed has not failed.
    can_resume = row.get("turn") or row.get("work_done")
    is_free = outcome.failed_in == "conflict" or (outcome.failed_in == "lost" and can_resume)
    if is_free and attempts <= _FREE_ATTEMPTS:
        return changes | {"status": "failed_retryable", "extra_attempts": extra + 1}
    if attempts >= attempts_allowed(row):
        return changes | {"status": "failed_terminal"}
    if row.get("runner") and outcome.failed_in != "lost":
        first = retry_delay_of(row)
        delay = min(first * 2 ** min(max(0, attempts - extra - 1), 30), max(first, MAX_RETRY_DELAY))
        changes["not_before"] = stamp(time.time() + delay)
    return changes | {"status": "failed_retryable"}
