"""The stages of an attempt that has a repository: its checkout, the tests of its work, and delivery."""

from __future__ import annotations

import os
from hashlib import sha256
from os.path import join

from lingbase.errors import Refusal
from lll.definitions import uses_worktree
from lll.executors import is_agents_work
from lll.git.checkout import Checkout
from lll.git.protected import Change, Check, Protection, Touched
from lll.git.repository import Repository
from lll.git.submodules import edited_submodules
from lll.running.attempt import Attempt
from lll.running.checker import Checker
from lll.running.merging import Integration, repository_settings
from lll.running.shell import failure
from lll.running.worktrees import open_worktree
from lll.statuses import DONE
from lll.store.rows import delivery_of, without_none
from lll.texts import some, write_text


def open_code(attempt: Attempt, *, is_new: bool) -> Code | None:
    """None if the attempt works on no repository's code. In the user's checkout, only agents count."""
    task = attempt.task
    if uses_worktree(task):
        return Code(attempt, _repository(attempt), is_new)
    if is_agents_work(task):
        try:
            repository = _repository(attempt)
        except Refusal:  # without a worktree, `repo` may be any folder
            return None
        if (os.path.realpath(attempt.cwd) + os.sep).startswith(repository.main.folder + os.sep):
            return Code(attempt, repository, is_new)
    return None


def _repository(attempt: Attempt) -> Repository:
    return Repository(attempt.workdir.layout, attempt.task["repo"], dict(attempt.variables))


class Code:
    def __init__(self, attempt: Attempt, repository: Repository, is_new: bool) -> None:
        self._attempt, self._repository = attempt, repository
        task = attempt.task
        self._is_agents = is_agents_work(task)
        # Read before the worker starts, which could edit them.
        settings = repository_settings(attempt.workdir, task["repo"])
        protect = [*settings.get("protect", ()), *(task.get("protect") or ())]
        settings |= without_none({"setup_cmd": task.get("setup_cmd")})
        self._integration = Integration(attempt.shell, repository, settings, attempt.workdir.warn)
        self._checkout = checkout = self._enter_worktree(is_new) if uses_worktree(task) else repository.main
        folder = os.path.relpath(os.path.realpath(attempt.cwd), os.path.realpath(checkout.folder))
        self._check = Check(task["claimed_check"], folder) if task.get("claimed_check") else None
        shared = self._integration.check if task.get("delivery") == "merge" else None
        self.checks = list(dict.fromkeys(filter(None, (self._check, shared))))
        checkout.protection = Protection(self.checks, protect)
        if uses_worktree(task):
            self._prepare_worktree(settings.get("setup_cmd"), is_new)
        else:
            self._prepare_main_checkout(is_new)
        for check in self.checks:
            self._checker.refuse_other_checkout(check)

    def _enter_worktree(self, is_new: bool) -> Checkout:
        attempt = self._attempt
        checkout = open_worktree(attempt, self._repository, may_restart=is_new)
        place = {"worktree": attempt.workdir.layout.relative(checkout.folder), "branch": checkout.branch}
        attempt.outcome.place = place
        attempt.record(**place)
        attempt.cwd = os.path.normpath(join(checkout.folder, attempt.task.get("cwd") or ""))
        return checkout

    def _prepare_worktree(self, setup: str | None, is_new: bool) -> None:
        attempt = self._attempt
        self._checker = Checker(attempt.shell, self._repository, self._checkout, setup)
        if is_new or setup:
            self._checker.set_up("setup.log")
        attempt.variables |= self._checker.variables
        attempt.variables["LLL_CONFLICTS"] = "\n".join(attempt.task.get("conflicts") or ())

    def _prepare_main_checkout(self, is_new: bool) -> None:
        attempt = self._attempt
        self._checkout.swap_back(attempt.task["id"])
        self._checker = Checker(attempt.shell, self._repository, self._checkout, None)
        if is_new and not attempt.task.get("baseline"):
            attempt.record(baseline=self._checkout.snapshot())

    def check(self) -> None:
        """Refuse work that is missing, unfinished or failing, and block work that changed its own check."""
        attempt, checkout = self._attempt, self._checkout
        base = attempt.task.get("baseline")
        if self._checker.is_worktree:
            self._repository.require_worktree(attempt.task["id"])
            self._repository.undo_direct_commits(checkout)
            base = self._repository.base_of(checkout, base)
            self._require_deliverable()
        if base and self._is_agents:
            self._require_change(base)
        if self._check:
            attempt.stage = "check"
            self._checker.require(self._check, "verify.log", "The check")
        if base:
            tree = checkout.snapshot()
            changes = checkout.measure(base, tree)
            if self._is_agents and self.checks:
                changes["protected"] = self._check_protected_files(base, tree)
            attempt.record(diffstat=changes)

    def deliver(self) -> None:
        attempt, task = self._attempt, self._attempt.task
        if not self._checker.is_worktree:
            attempt.outcome.place["baseline"] = None  # if it is done again, it must change something again
        if delivery_of(task) == "handoff":
            return
        attempt.stage = "commit"
        title = task.get("title") or task["id"]
        commit = self._repository.commit(task["id"], title)
        attempt.outcome.place |= {"branch": self._checkout.branch, "commit": commit}
        if task["delivery"] == "merge":
            with attempt.shell.holding("merge"):
                attempt.stage = "merge"
                tip, candidate = self._integration.try_merge(commit, title, self._check)
                # If we die once the branch has moved, this tells the reaper that the task is done.
                attempt.record(merging=candidate, **attempt.outcome.place)
                self._repository.publish(tip, candidate)
            attempt.outcome.place["integration_branch"] = self._repository.integration

    def _require_deliverable(self) -> None:
        task = self._attempt.task
        self._attempt.stage = "commit"
        conflicts = {*(task.get("conflicts") or ()), *self._checkout.unmerged()}  # the worker may merge too
        if marked := self._checkout.with_conflict_markers(sorted(conflicts)):
            raise failure(f"Conflict markers are left in {some(marked)}.")
        if task.get("conflicts"):
            self._attempt.record(conflicts=None)
        is_committed = delivery_of(task) != "handoff"
        if is_committed and (edited := edited_submodules(self._checkout.git)):
            message = f"Files in the submodule {some(edited)} were changed, and no commit here can hold them."
            raise failure(f"{message} Give that repository a task of its own.")

    def _require_change(self, base: str) -> None:
        task, checkout = self._attempt.task, self._checkout
        if task.get("allow_empty") or task.get("preset") == "critic" or task["status"] in DONE:
            return
        self._attempt.stage = "empty"
        # The base of a worktree is a commit. That of the user's checkout is a snapshot.
        tree = checkout.snapshot(with_ignored=not self._checker.is_worktree)
        is_as_set_up = tree == checkout.read_setup().get("tree") and checkout.head == base
        if is_as_set_up or not checkout.changes(base, tree):
            found = "Nothing changed in the repository"
        elif checkout.differs_only_in_spacing(base, tree):
            found = "Nothing changed in the repository but blank lines and trailing spaces"
        else:
            return
        raise failure(
            f"{found}, so the work was not done. If this task needs no change, give it --allow-empty."
        )

    def _check_protected_files(self, base: str, tree: str) -> list[str]:
        """Require the checks to pass with the protected files as they were. Return those that changed."""
        attempt, task = self._attempt, self._attempt.task
        attempt.stage = "protected"
        before, after = self._checkout.as_set_up(base), self._checkout.snapshot(with_setup=True)
        changes = self._checkout.changes(before, after)
        touched = self._checkout.protection.touched(changes, task.get("may_edit") or ())
        paths = [change.path for change in touched.protected]
        digest = sha256(ascii(touched.protected).encode()).hexdigest()[:32]
        if not paths or task.get("accepted") == digest:
            return paths[:20]
        if any(self._needs_the_changes(check, touched, before, after) for check in self.checks):
            cause = "The check passes only with its changes to protected files"
        elif self._may_weaken(touched, base, tree):
            cause = "Its only work is to cut or configure the check"
        else:
            return paths[:20]
        write_text(
            join(attempt.folder, "protected.diff"), self._checkout.diff(before, after, paths), how=os.O_TRUNC
        )
        attempt.outcome.review = {"key": digest, "files": paths[:20]}
        raise failure(f"{cause}: {some(paths)}.")

    def _needs_the_changes(self, check: Check, touched: Touched, base: str, tree: str) -> bool:
        if self._passes_with_originals(check, touched, base, tree):
            return False
        # The task's own check is known to pass. If the workdir's fails either way, the merge judges it.
        return check == self._check or self._checker.passes(check, "workdir-verify.log")

    def _may_weaken(self, touched: Touched, base: str, tree: str) -> bool:
        """With only protected files changed, the originals pass, but later tasks may get a weaker check."""
        changes = self._checkout.changes(base, tree)
        if not set(changes) <= set(touched.protected):
            return False
        lines = self._checkout.measure(base, tree)
        return lines["removed"] > lines["added"] or any(change.is_added for change in changes)

    def _passes_with_originals(self, check: Check, touched: Touched, base: str, tree: str) -> bool:
        """New tests may need a new fixture. So if the check fails with them, it is tried without them."""
        tries = [touched.protected, *([touched.protected + touched.new_tests] if touched.new_tests else [])]
        return any(self._passes_without(changes, check, base, tree) for changes in tries)

    def _passes_without(self, changes: list[Change], check: Check, base: str, tree: str) -> bool:
        checkout, paths = self._checkout, [change.path for change in changes]
        with checkout.swapped(self._attempt.task["id"], paths, theirs=base, ours=tree):
            has_passed = self._checker.passes(check, "originals-verify.log")
        if self._checker.is_worktree:  # the check may have rewritten a file, such as a lock file
            rewritten = checkout.changes(tree, checkout.snapshot(with_setup=True))
            checkout.restore(tree, [change.path for change in rewritten])
        return has_passed
