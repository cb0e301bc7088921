"""Failures that are not the task's fault, and so cost it no attempt. Callers are inside `queue.changing`."""

from __future__ import annotations

import time
from contextlib import suppress

from lingbase.errors import Refusal
from lll.executors import lane_of
from lll.graph import describe_pause
from lll.pause import Pause, after_failure, after_limit, read_pauses, seconds_to_wait, store_pause
from lll.running.attempt import Outcome
from lll.store.logs import log_error
from lll.store.rows import MAX_RETRY_DELAY, Row, retry_delay_of
from lll.times import stamp
from lll.workdir import Workdir

_NOT_STARTED = (126, 127)  # how a shell says that it found no such program


def wait_after(workdir: Workdir, row: Row, claimed: Row, outcome: Outcome) -> Row | None:
    """The changes that make a task wait, if it should. This also starts and ends the pauses of agents."""
    if outcome.hold:
        return {"waits": {"for": outcome.hold, "why": outcome.error}}
    lane = lane_of(claimed)
    if not claimed.get("runner") or (lane == "script" and not outcome.limit):
        return None
    waited = (row.get("waits") or {}).get("seconds", 0)
    settings = {}
    with suppress(Refusal):  # a damaged configuration must not lose the result
        settings = workdir.settings()
    if lane == "script" and outcome.limit:
        step = min(waited + retry_delay_of(row), MAX_RETRY_DELAY)
        if (seconds := seconds_to_wait(outcome.limit, waited, step, settings)) is None:
            return None
        waits = {"for": "limit", "why": outcome.error, "seconds": waited + seconds}
        return {"waits": waits, "not_before": stamp(time.time() + seconds), "work_done": None}
    before = read_pauses(workdir.layout).get(lane)
    pause = _next_pause(before, row["id"], outcome, waited, settings)
    if pause != before:
        with suppress(OSError):
            store_pause(workdir.layout, lane, pause)
            if pause and pause.is_on and not (before and before.is_on):
                _report_pause(workdir, lane, pause)
    was_paused = before is not None and before.until > 0 and outcome.failed_in == "command"
    if not (pause and pause.is_on and (outcome.limit or was_paused)):
        return None
    waits = {"for": "limit", "why": outcome.error, "seconds": waited + pause.until - time.time()}
    return {"waits": waits, "work_done": None}


def _next_pause(
    before: Pause | None, task_id: str, outcome: Outcome, waited: float, settings: Row
) -> Pause | None:
    if outcome.limit:
        return after_limit(before or Pause(), task_id, outcome.limit, waited, settings)
    if outcome.command and outcome.command.ok:  # the agent works, whatever became of its task
        return None
    if outcome.failed_in == "command" and not (outcome.command and outcome.command.code in _NOT_STARTED):
        return after_failure(before or Pause(), task_id, outcome.error or "", settings)
    return before and before._replace(until=before.until if before.is_on else 0.0)


def _report_pause(workdir: Workdir, lane: str, pause: Pause) -> None:
    workdir.warn(message := describe_pause(lane, pause))
    log_error(
        workdir.layout, {"severity": "warning", "what_happened": message, "impact": "Agent tasks wait."}
    )
