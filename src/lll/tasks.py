"""What a supervisor does to queued tasks: set a status, retry and approve."""

from __future__ import annotations

from collections.abc import Iterable

from lingbase.errors import Refusal
from lingbase.limits import check_text_length
from lll.definitions import redefine, require_approved
from lll.mail.exchange import exchange_mail
from lll.mail.link import is_linked, with_news
from lll.pause import end_pauses
from lll.statuses import ACTIVE, DONE, FAILED, check_status
from lll.store.rows import UNCLAIMED, Row, cleared, delivery_of, is_unchanged, workers_with
from lll.workdir import Workdir

# What would let the last attempt go on where it stopped.
_UNFINISHED = ("work_done", "waits", "to_accept", "announced")


def set_status(
    workdir: Workdir,
    task_id: str,
    status: str,
    *,
    note: str = "",
    error: str | None = None,
    actor: str | None = None,
    force: bool = False,
    unless_done: bool = False,
) -> Row:
    """Move a task to any status. A status that means success needs the task's check to pass, or `force`.

    Taking a task from a runner ends its processes. `actor` names who did the work. `unless_done` is for a
    caller whose view may be out of date.
    """
    status = check_status(status)
    check_text_length(note + (error or ""), "note")
    queue = workdir.queue
    with queue.reading():
        before = queue.get(task_id)
    verdict = _check_and_deliver(workdir, before, force) if status in DONE else {}
    with queue.changing():
        row = queue.get(task_id)
        if (unless_done and row["status"] in DONE) or (verdict and not is_unchanged(row, before)):
            raise Refusal(
                "task_changed", "{} became {} meanwhile. Look at it, then try again.", task_id, row["status"]
            )
        changes = {**verdict, "status": status, "not_before": None}
        if status not in ACTIVE:
            changes |= UNCLAIMED | cleared(row, "turn", "question", *_UNFINISHED)
        if status not in DONE and row.get("checked"):
            changes["checked"] = False
        if error or (note and status in ("blocked", *FAILED)):
            changes["error"] = error or note
        if actor:
            changes["workers"] = workers_with(row, actor)
        message = note or error or status
        is_news = status in ("blocked", "cancelled", *FAILED) or (status in DONE and row.get("error"))
        if is_news and status != row["status"] and is_linked(workdir.layout):
            changes |= with_news(row, f"is {status}", f"Set by {actor or 'hand'}: {message}")
        changed = queue.put(row, **changes)
        queue.log(
            "status", task_id=task_id, actor=actor or "lll", message=message, new_status=status, forced=force
        )
        queue.log_step(changed, message)
    if status not in ACTIVE and row["status"] in ACTIVE and row.get("run_id"):
        from lll.running.guardian import end_processes
        from lll.running.processes import GRACE_SECONDS, marks_of

        # The runner does this too, but it may be frozen, and our caller expects them gone.
        end_processes(set(), marks_of(workdir.layout, row["run_id"]), grace=GRACE_SECONDS)
    if status not in ACTIVE and row.get("turn"):
        from lll.running.team import stop_turn

        stop_turn(workdir, row["turn"])
    exchange_mail(workdir)
    return changed


def retry_tasks(workdir: Workdir, task_ids: Iterable[str] = (), *, failed: bool = False) -> list[Row]:
    """Queue these tasks again, and with `failed` every failed one, each with a fresh set of attempts."""
    queue, retried = workdir.queue, []
    with queue.changing():
        all_failed = [key for key, row in queue.rows.items() if failed and row["status"] in FAILED]
        for row in map(queue.get, dict.fromkeys([*task_ids, *all_failed])):
            if row["status"] in ACTIVE | DONE:
                message = "{} is {}. To start it over, use 'lll task set-status' with pending."
                raise Refusal("not_retryable", message, row["id"], row["status"])
            fresh = {"extra_attempts": row.get("attempts") or 0, "not_before": None}
            retried.append(
                queue.put(row, status="pending", **fresh, **cleared(row, "question", *_UNFINISHED))
            )
            queue.log("retried", task_id=row["id"], message=f"was {row['status']}")
        queue.afterwards(lambda: end_pauses(workdir.layout))
    return retried


def list_proposals(workdir: Workdir, task_ids: Iterable[str] | None = None) -> list[Row]:
    """Show what these tasks propose to run (all that propose something, if None)."""
    with workdir.queue.reading():
        return [_proposal(row) for row in _proposing(workdir, task_ids)]


def approve_tasks(workdir: Workdir, task_ids: Iterable[str] | None = None) -> list[Row]:
    """Move what these tasks propose into place, and return it. Offer this to nothing on a network."""
    queue, approved = workdir.queue, []
    with queue.changing():
        for row in _proposing(workdir, task_ids):
            task = {name: value for name, value in row.items() if name != "proposed"}
            queue.put(redefine(task, row["proposed"]))
            queue.log("approved", task_id=row["id"], proposed=row["proposed"])
            approved.append(_proposal(row))
    return approved


def _check_and_deliver(workdir: Workdir, row: Row, force: bool) -> Row:
    """Return the fields that record a task's success, or refuse."""
    require_approved(row)
    if row["status"] in DONE and (row.get("checked") or force):
        return {}
    if row.get("runner") and row["status"] in ACTIVE and not force:
        message = f"A runner is doing {row['id']}, and its check decides. Wait for it, or cancel the task."
        raise Refusal("held_by_runner", message)
    delivers = delivery_of(row) != "handoff"
    if force and delivers:
        workdir.warn(f"The work of {row['id']} was not committed or merged, since --force skips the check.")
    if force or not (row.get("verify_cmd") or row.get("claimed_check") or delivers):
        return {"checked": False, "error": None}
    from lll.running.claims import check_work

    return check_work(workdir, row)


def _proposing(workdir: Workdir, task_ids: Iterable[str] | None) -> list[Row]:
    if task_ids is None:
        return [row for row in workdir.queue.rows.values() if row.get("proposed")]
    rows = [workdir.queue.get(task_id) for task_id in dict.fromkeys(task_ids)]
    for row in rows:
        if not row.get("proposed"):
            raise Refusal("nothing_proposed", f"{row['id']} proposes nothing, so it needs no approval.")
    return rows


def _proposal(row: Row) -> Row:
    """`verify_cmd` is the check that the task has once it is approved."""
    check = (row | row["proposed"]).get("verify_cmd")
    return {name: row.get(name) for name in ("id", "title", "goal", "proposed")} | {"verify_cmd": check}
