"""Recovering the tasks of runners that died and of claims that ran out."""

from __future__ import annotations

from lll.mail.exchange import exchange_mail
from lll.running.attempt import Outcome
from lll.running.guardian import CRASH_GRACE_SECONDS, end_processes
from lll.running.processes import has_cleaned_up, marks_of
from lll.running.stages import merged_outcome
from lll.running.transitions import end_attempt
from lll.statuses import ACTIVE
from lll.store.presence import is_alive
from lll.store.rows import Row, has_lease_expired
from lll.workdir import Workdir

_GUARDIAN_SECONDS = 5.0


def reap(workdir: Workdir) -> list[Row]:
    """Recover every abandoned task, and return a `reaped` event for each."""
    with workdir.queue.changing():
        events = reap_held(workdir)
    exchange_mail(workdir)
    return events


def reap_held(workdir: Workdir, *, own_runner: str | None = None) -> list[Row]:
    """Like `reap`, inside `queue.changing`."""
    events = []
    for row in workdir.schedule.held():
        if own_runner and row.get("runner") == own_runner:
            continue
        cause = _why_abandoned(workdir, row)
        if not cause or not _has_no_processes(workdir, row):
            continue
        if row["status"] not in ACTIVE:
            workdir.queue.put(row, runner=None)
            continue
        message = f"The attempt was lost: {cause}."
        events.append(
            workdir.queue.log(
                "reaped", task_id=row["id"], run_id=row.get("run_id"), status="warning", message=message
            )
        )
        lost = {"claim_id": None, **row, "claimed_at": None}  # nobody knows how long it ran
        end_attempt(workdir, lost, merged_outcome(workdir, row) or Outcome("lost", message))
    return events


def _why_abandoned(workdir: Workdir, row: Row) -> str | None:
    if row.get("runner") and not is_alive(workdir.layout, row["runner"]):
        return "its runner died"
    if has_lease_expired(row):
        return f"its lease ran out at {row['lease_until']}"
    return None


def _has_no_processes(workdir: Workdir, row: Row) -> bool:
    layout, runner = workdir.layout, row.get("runner")
    if not runner:
        return True
    if not is_alive(layout, runner) and not has_cleaned_up(layout, runner, _GUARDIAN_SECONDS):
        return False
    # The guardian may have been killed along with its runner, or the runner may only be frozen.
    marks = marks_of(layout, str(row.get("run_id")))
    return end_processes(set(), marks, grace=CRASH_GRACE_SECONDS, patience=_GUARDIAN_SECONDS)
