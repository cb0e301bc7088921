"""Giving a task a worktree that has its dependencies' code, and keeps its own earlier work."""

from __future__ import annotations

from collections.abc import Iterator

from lingbase.errors import Refusal
from lll.definitions import uses_worktree
from lll.executors import is_agents_work
from lll.git.checkout import Checkout
from lll.git.repository import Repository
from lll.running.attempt import Attempt
from lll.store.rows import delivery_of
from lll.texts import some


def open_worktree(attempt: Attempt, repository: Repository, *, may_restart: bool) -> Checkout:
    """A retry continues in the task's worktree, unless that lacks code which the task now needs."""
    task = attempt.task
    if checkout := repository.worktree(task["id"]):
        checkout.swap_back(task["id"])
    if checkout and not may_restart:
        return checkout
    needed = dict(_dependencies_work(attempt, repository))
    is_behind = task.get("restart") or task.get("failed_in") in ("conflict", "merge")
    if checkout and not is_behind and all(checkout.git.contains("HEAD", x) for x in needed.values()):
        return checkout
    start = repository.start(merges=task.get("delivery") == "merge")
    if not task.get("restart"):
        work = checkout and repository.commit(task["id"], f"Keep the work of {task['id']}", "--no-verify")
        # A script would do its work a second time on top of the first. An agent can go on from it.
        attempt.record(restart={"work": work if is_agents_work(task) else None}, work_done=None)
    return _restart(attempt, repository, start, needed)


def _restart(attempt: Attempt, repository: Repository, start: str, needed: dict[str, str]) -> Checkout:
    """Begin a new branch. The row's `restart` names the earlier work until then, so a kill loses none."""
    task = attempt.task
    checkout = repository.start_worktree(task["id"], task.get("attempts") or 1, start)
    for task_id, commit in needed.items():
        if conflicts := checkout.merge(commit, f"the work of {task_id}"):
            message = (
                f"The work of {task_id} conflicts with the rest that this task needs, in {some(conflicts)}. "
                "Have its dependencies delivered by merge, or make one of them depend on the other."
            )
            raise Refusal("dependencies_conflict", message)
    baseline, work = checkout.head, task["restart"]["work"]
    conflicts = checkout.merge(work, task.get("title") or task["id"]) if work else []
    unresolved = checkout.with_conflict_markers(task.get("conflicts") or ())
    conflicts = sorted({*conflicts, *unresolved})
    is_done = bool(work and task.get("failed_in") == "conflict" and not conflicts)
    attempt.record(
        restart=None,
        failed_in=None,
        baseline=baseline,
        conflicts=conflicts or None,
        work_done=is_done or None,
    )
    return checkout


def _dependencies_work(attempt: Attempt, repository: Repository) -> Iterator[tuple[str, str]]:
    """A commit with the work of each dependency in this repository, also through tasks that are not in it."""
    rows, resolve = attempt.workdir.queue.rows, attempt.workdir.layout.resolve
    ids = list(attempt.task.get("depends_on") or ())
    seen = set(ids)
    for row in filter(None, map(rows.get, ids)):
        if uses_worktree(row) and resolve(row["repo"]) == repository.path:
            is_committed = row.get("commit") and delivery_of(row) != "handoff"
            if commit := is_committed and repository.git.resolve(row["commit"]):
                yield row["id"], commit
                continue
            if checkout := repository.worktree(row["id"]):
                yield row["id"], checkout.as_commit(row.get("title") or row["id"])
                continue
        ids += [other for other in row.get("depends_on") or () if other not in seen]
        seen.update(row.get("depends_on") or ())
