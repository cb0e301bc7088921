"""For agents that work by themselves: claim a task, keep it, then finish it or give it back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from lingbase.errors import Refusal
from lingbase.files import read_text
from lingbase.limits import check_text_length
from lll.definitions import check_runnable, require_approved
from lll.executors import executor_of
from lll.graph import Explainer
from lll.mail.exchange import exchange_mail
from lll.running.attempt import Attempt, Outcome
from lll.running.holds import lift_holds
from lll.running.hook import announce_requests
from lll.running.processes import Job, JobMonitor
from lll.running.reaper import reap_held
from lll.running.stages import Stages
from lll.running.transitions import (
    end_attempt,
    lease_for,
    lease_length,
    new_run_id,
    release_attempt,
    start_attempt,
    success,
)
from lll.statuses import ACTIVE, CLAIMABLE
from lll.store.rows import Row, cleared, is_unchanged, refund_attempt, timeout_of
from lll.store.runs import output_of
from lll.texts import explain, some
from lll.workdir import Workdir

_PASSED_OVER = 10


def claim_task(
    workdir: Workdir, owner: str, *, task_id: str | None = None, replaces_runner: bool = True
) -> Row | None:
    """Claim the named task, or else the next one that has no command and can start. None if there is none.

    Without `replaces_runner`, a named task that has a command or a team is refused.
    """
    if not owner.strip() or len(owner) > 100:
        raise Refusal("invalid_owner", "The owner must be a name of 1 to 100 characters.")
    exchange_mail(workdir)
    lift_holds(workdir)
    unfit: dict[str, Refusal] = {}  # these stay claimed until the end, so that the next task is tried
    try:
        while task := _take(workdir, owner.strip(), task_id, replaces_runner):
            try:
                with _attempt(workdir, task) as attempt, attempt.shell.job:
                    Stages(attempt).prepare()
            except (Refusal, OSError) as error:
                code = error.code if isinstance(error, Refusal) else "io_error"
                unfit[task["claim_id"]] = Refusal(code, f"{task['id']} cannot be started. {explain(error)}")
                if task_id or len(unfit) == _PASSED_OVER:
                    break
            else:
                for refusal in unfit.values():
                    workdir.warn(refusal.message)
                return _describe_start(attempt)
    finally:
        for claim_id, refusal in unfit.items():
            with suppress(Refusal):  # it was cancelled meanwhile
                release_claim(workdir, claim_id, note=refusal.message)
    if unfit:
        raise next(iter(unfit.values()))
    return None


def _take(workdir: Workdir, owner: str, task_id: str | None, replaces_runner: bool) -> Row | None:
    queue = workdir.queue
    with queue.changing():
        reap_held(workdir)
        row = queue.get(task_id) if task_id else workdir.schedule.first(["manual"])
        if row is None:
            return None
        explainer = Explainer(workdir.layout, queue.rows)
        reason = explainer.obstacle(row)
        if row["status"] not in CLAIMABLE:
            reason = explainer.why_waiting(row) or f"it is {row['status']}"
        if not reason and not replaces_runner and executor_of(row):
            reason = "it is for a runner to do"
        if reason:
            raise Refusal(
                "not_claimable", f"{row['id']} cannot be claimed: {reason.rstrip('.')}. See 'lll status'."
            )
        return start_attempt(workdir, row | cleared(row, "work_done"), owner)


def _describe_start(attempt: Attempt) -> Row:
    workdir, task = attempt.workdir, attempt.task
    worktree = attempt.outcome.place.get("worktree")
    return {
        **_describe(task),
        "attempt": task["attempts"],
        "cwd": attempt.outcome.cwd,
        "task_dir": attempt.variables["LLL_TASK_DIR"],
        "worktree": worktree and workdir.layout.resolve(worktree),
        "branch": attempt.outcome.place.get("branch"),
        "member": attempt.variables.get("LLL_MEMBER"),
        "prompt_file": attempt.prompt_file,
        "brief": read_text(attempt.prompt_file),
    }


def renew_claim(workdir: Workdir, claim_id: str) -> Row:
    with workdir.queue.changing():
        row = _claimed(workdir, claim_id)
        return _describe(workdir.queue.put(row, lease_until=lease_for(lease_length(row))))


def release_claim(workdir: Workdir, claim_id: str, *, note: str = "") -> Row:
    """Give a task back without using up an attempt."""
    check_text_length(note, "note")
    with workdir.queue.changing():
        return release_attempt(workdir, _claimed(workdir, claim_id), note or "Released by its owner.")


def release_task(workdir: Workdir, task_id: str, *, note: str = "") -> Row:
    """Like `release_claim`, for a supervisor who frees the task of an agent that has stopped."""
    with workdir.queue.reading():
        row = workdir.queue.get(task_id)
    if row["status"] not in ACTIVE or not row.get("claim_id"):
        raise Refusal("not_claimed", f"{task_id} is {row['status']}, and nobody has a claim on it.")
    return release_claim(workdir, row["claim_id"], note=note or "Released by hand.")


def finish_claim(workdir: Workdir, claim_id: str, *, note: str = "", error: str | None = None) -> Row:
    """End an attempt and return its result. The check decides, unless the worker reports an `error`."""
    check_text_length(note + (error or ""), "note")
    with workdir.queue.changing(fold=False):  # the result is folded below
        row = _claimed(workdir, claim_id)
        require_approved(row)
        task = workdir.queue.put(
            row, lease_until=_long_lease(row), **({} if row.get("run_id") else _as_attempt(row))
        )
    outcome = Outcome("worker", error) if error else _review(workdir, task)
    return _end(workdir, task, outcome, note)


def accept_task(workdir: Workdir, task_id: str, *, actor: str = "a person") -> Row:
    """Accept a blocked task's changes to protected files, then check and deliver its work. Return the result.

    Offer this to nothing on a network.
    """
    queue = workdir.queue
    with JobMonitor(workdir.layout) as monitor:
        with queue.changing():
            row = queue.get(task_id)
            if row["status"] != "blocked" or not row.get("to_accept"):
                message = f"{task_id} is {row['status']}, and has no changes to protected files to accept."
                raise Refusal("nothing_to_accept", message)
            queue.log("accepted", task_id=task_id, actor=actor, message=some(row["to_accept"]["files"]))
            # The same attempt goes on, under a runner's name so that any runner can finish it after a kill.
            accepted = {"accepted": row["to_accept"]["key"], "to_accept": None, "work_done": True}
            task = start_attempt(workdir, row | accepted | refund_attempt(row), "lll", runner=monitor.name)
            task = queue.put(task, lease_until=_long_lease(task), workers=row.get("workers"))
        outcome = Stages(Attempt(workdir, task, Job(monitor, task["run_id"]))).execute()
        return _end(workdir, task, outcome, f"{actor} accepted the changes to protected files.")


def _long_lease(row: Row) -> str:
    """A lease that outlasts the setup and every check, since nothing renews it while they run."""
    return lease_for(lease_length(row) + 8 * timeout_of(row))


def _end(workdir: Workdir, task: Row, outcome: Outcome, note: str) -> Row:
    with workdir.queue.changing():
        result = end_attempt(workdir, task, outcome, note=note)
    if result["status"] == "discarded":
        raise _lost(task["claim_id"])
    exchange_mail(workdir)
    announce_requests(workdir)
    return result


def check_work(workdir: Workdir, row: Row) -> Row:
    """Check and deliver a task that someone says is done. Return the fields that record its success."""
    check_runnable(row)
    task = {"claim_id": None, **row, **_as_attempt(row)}
    if row.get("claim_id") and row["status"] in ACTIVE and "claimed_check" in row:
        task["claimed_check"] = row["claimed_check"]
    outcome = _review(workdir, task, lambda current: is_unchanged(current, row))
    with workdir.queue.changing():
        for event in outcome.events:
            workdir.queue.log(**event)
        current = workdir.queue.get(row["id"])
        if outcome.failed_in and is_unchanged(current, row) and not row.get("claim_id"):
            # The next attempt is then given this check's output.
            workdir.queue.put(current, error=outcome.error, run_id=task["run_id"])
    if outcome.failed_in:
        output = output_of(workdir.layout, row["id"], task["run_id"], 1000)
        said = "".join(f"\n{text}" for text in output.values())
        message = (
            f"{row['id']} is not done. "
            f"{outcome.error} Mend the work, or use --force to record it as unchecked."
        )
        raise Refusal("check_failed", message + said, output=output)
    return {**outcome.place, **success(outcome), "run_id": task["run_id"]}


def _as_attempt(row: Row) -> Row:
    return {"run_id": new_run_id(), "claimed_check": row.get("verify_cmd")}


@contextmanager
def _attempt(
    workdir: Workdir, task: Row, still_holds: Callable[[Row], bool] | None = None
) -> Iterator[Attempt]:
    with JobMonitor(workdir.layout) as monitor:
        yield Attempt(workdir, task, Job(monitor, task["run_id"]), still_holds=still_holds)


def _review(workdir: Workdir, task: Row, still_holds: Callable[[Row], bool] | None = None) -> Outcome:
    with _attempt(workdir, task, still_holds) as attempt:
        return Stages(attempt).review()


def _claimed(workdir: Workdir, claim_id: str) -> Row:
    for row in workdir.queue.rows.values():
        if row.get("claim_id") == claim_id and row["status"] in ACTIVE:
            if row.get("runner"):
                message = (
                    f"A runner is doing {row['id']}, and ends the attempt itself. "
                    "Just exit when the work is done."
                )
                raise Refusal("held_by_runner", message)
            return row
    raise _lost(claim_id)


def _lost(claim_id: str) -> Refusal:
    message = (
        f"No task is held by the claim {claim_id[:120]!r}: it has ended, "
        "run out or been cancelled. Claim again."
    )
    return Refusal("claim_lost", message)


def _describe(task: Row) -> Row:
    return {"task_id": task["id"], "claim_id": task["claim_id"], "lease_until": task["lease_until"]}
