"""Worktrees, commits and the workdir's integration branch. The user's own checkout is only read."""

from __future__ import annotations

import os
import subprocess
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count
from os.path import exists, join

from lingbase.errors import Refusal
from lingbase.locks import FileLock
from lll.layout import Layout
from lll.running import branches
from lll.running.processes import inherited_environment
from lll.texts import excerpt, one_line, some

_GIT_SECONDS = 600
# Upkeep would go on in the background, and be ended with the attempt.
_SETTINGS = ("-c", "core.quotePath=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false")


class Repository:
    def __init__(self, layout: Layout, stored_path: str, variables: Mapping[str, str]) -> None:
        self.path = layout.resolve(stored_path)
        self._layout, self._stored_path = layout, stored_path
        quiet = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
        self._environment = {**inherited_environment(), **variables, **quiet}
        if not os.path.isdir(self.path) or not self._ask(self.path, "rev-parse", "-q", "--verify", "HEAD"):
            message = f"{self.path} is not a git repository with a commit. Mend the task's repo."
            raise Refusal("invalid_repo", message)
        self._git_folder = os.path.realpath(
            join(self.path, self._git(self.path, "rev-parse", "--git-common-dir"))
        )

    @cached_property
    def _prefix(self) -> str:
        return branches.prefix_of(self._layout)

    @property
    def integration(self) -> str:
        return f"{self._prefix}/integration"

    def prepare_worktree(self, task_id: str, attempt: int, *, merges: bool, afresh: bool) -> tuple[str, str]:
        """Return a task's worktree and branch. A retry continues in it, unless it must start `afresh`."""
        folder = join(self._layout.worktrees, task_id)
        is_reused = self._adopt(folder)
        if not is_reused or afresh:
            start = self._start(merges)
            if is_reused:
                self.commit(folder, f"Keep the work of {task_id}")
                self._git(folder, "checkout", "-q", "-b", self._new_branch(folder, attempt), start)
            else:
                self._add_worktree(folder, start, "-b", self._new_branch(folder, attempt))
        return folder, self._branch_of(folder)

    def commit(self, folder: str, title: str) -> tuple[str, str]:
        """Commit every change in a task's worktree, and return its branch and head."""
        if not self._adopt(folder):  # git would look upward, and might find the user's checkout
            raise Refusal("lost_worktree", f"{folder} is no longer this task's worktree. Retry the task.")
        branch = self._branch_of(folder)
        if not branch.startswith(
            self._stem(folder)
        ):  # the worker has switched, maybe to a branch of the user's
            self._git(folder, "branch", branch := self._new_branch(folder, 1))
            self._git(folder, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
        self._git(folder, "add", "-A")
        if self._git(folder, "diff", "--cached", "--name-only"):
            self._git(folder, *self._identity, "commit", "-q", "-m", f"agent-loop: {one_line(title, 72)}")
        return branch, self._git(folder, "rev-parse", "HEAD")

    def merge(self, commit: str, title: str) -> tuple[str, str, str]:
        """Merge on a spare checkout. Return its folder, the branch's tip and the candidate for the next."""
        tip = self._start(merges=True)
        folder = join(self._layout.worktrees, f"+integration-{zlib.crc32(os.fsencode(self._git_folder)):08x}")
        if self._adopt(folder):
            self._git(folder, "checkout", "-q", "--force", "--detach", tip)
            self._git(folder, "clean", "-q", "-f", "-d")
        else:
            self._add_worktree(folder, tip, "--detach")
        message = f"agent-loop: merge {one_line(title, 66)}"
        try:
            self._git(folder, *self._identity, "merge", "-q", "--ff", "--no-edit", "-m", message, commit)
        except Refusal:
            if files := self._git(folder, "diff", "--name-only", "--diff-filter=U"):
                message = (
                    f"Its commit {commit[:12]} conflicts with {self.integration} in "
                    f"{some(files.splitlines())}."
                )
                raise Refusal("merge_conflict", message) from None
            raise
        return folder, tip, self._git(folder, "rev-parse", "HEAD")

    def publish(self, tip: str, candidate: str) -> None:
        checkouts = self._git(self.path, "worktree", "list", "--porcelain").splitlines()
        if f"branch refs/heads/{self.integration}" in checkouts:
            message = (
                f"{self.integration} is checked out, so it cannot be moved. "
                "Switch that checkout to another branch."
            )
            raise Refusal("branch_in_use", message)
        self._git(self.path, "update-ref", f"refs/heads/{self.integration}", candidate, tip)
        with suppress(OSError):  # the merge has happened, and must not be taken for a failure
            branches.note_merge(self._layout, self._stored_path, candidate)

    def lacks(self, task_id: str, commits: Iterable[str]) -> bool:
        """Tell whether a task has a worktree that is without one of these commits."""
        folder = join(self._layout.worktrees, task_id)
        return exists(folder) and any(
            self._ask(folder, "merge-base", "--is-ancestor", commit, "HEAD") is None for commit in commits
        )

    def is_published(self, commit: str) -> bool:
        return self._ask(self.path, "merge-base", "--is-ancestor", commit, self.integration) is not None

    def _stem(self, folder: str) -> str:
        task = os.path.basename(folder).replace(".", "+")  # git forbids '..' and '.lock'
        return f"{self._prefix}/{task}-attempt-"

    def _new_branch(self, folder: str, first: int) -> str:
        return next(name for number in count(first) if not self._tip(name := f"{self._stem(folder)}{number}"))

    def _branch_of(self, folder: str) -> str:
        return self._ask(folder, "symbolic-ref", "-q", "--short", "HEAD") or "HEAD"

    def _start(self, merges: bool) -> str:
        """The commit that new work starts from."""
        if tip := self._tip(self.integration):
            return tip
        inherited = branches.last_merge(self._layout, self._stored_path)
        start = inherited and self._ask(self.path, "rev-parse", "-q", "--verify", f"{inherited}^{{commit}}")
        if start and not merges:
            return start
        start = start or self._git(self.path, "rev-parse", "HEAD")
        if merges:  # another runner may be first to make the branch
            self._ask(self.path, "update-ref", f"refs/heads/{self.integration}", start, "")
            return self._tip(self.integration) or start
        is_inside = self._layout.root.startswith(os.path.realpath(self.path) + os.sep)
        outside = ["--", ".", f":(exclude,literal){self._layout.root}"] if is_inside else []
        if self._git(self.path, "status", "--porcelain", *outside):
            message = (
                f"{self.path} has uncommitted changes, which a worktree would not see. Commit or stash them."
            )
            raise Refusal("dirty_repo", message)
        return start

    def _adopt(self, folder: str) -> bool:
        """Tell whether the folder is a whole worktree of ours, mending what a move or a kill left behind."""
        link = join(folder, ".git")
        records = excerpt(link, 8192).removeprefix("gitdir: ")
        records = records and os.path.realpath(join(folder, records))
        if os.path.dirname(os.path.dirname(records)) != self._git_folder or not exists(
            join(records, "index")
        ):
            return False
        registered = os.path.realpath(join(records, excerpt(join(records, "gitdir"), 8192)))
        if registered != os.path.realpath(link):
            if exists(registered):  # this workdir is a copy, and the worktree is the original's
                return False
            self._git(self.path, "worktree", "repair", folder)
        if exists(stale_lock := join(records, "index.lock")):
            os.unlink(stale_lock)
        return True

    def _add_worktree(self, folder: str, start: str, *options: str) -> None:
        if exists(folder):
            os.rename(folder, f"{folder}+kept-{os.urandom(3).hex()}")
        with FileLock(self._git_folder):  # git fails when two are added at once
            self._git(self.path, "worktree", "add", "-q", "-f", "-f", *options, folder, start)

    @cached_property
    def _identity(self) -> list[str]:
        defaults = {"user.name": "lll", "user.email": "lll@localhost"}
        missing = [
            f"{key}={value}" for key, value in defaults.items() if not self._ask(self.path, "config", key)
        ]
        return [word for setting in missing for word in ("-c", setting)]

    def _tip(self, branch: str) -> str | None:
        return self._ask(self.path, "rev-parse", "-q", "--verify", f"refs/heads/{branch}")

    def _ask(self, folder: str, *arguments: str) -> str | None:
        """Run a command for which failing is an answer."""
        try:
            return self._git(folder, *arguments)
        except Refusal as error:
            if error.code != "git_failed":
                raise
            return None

    def _git(self, folder: str, *arguments: str) -> str:
        try:
            done = subprocess.run(
                ["git", "-C", folder, *_SETTINGS, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=self._environment,
                timeout=_GIT_SECONDS,
                start_new_session=True,  # Ctrl-C is for the runner, which stops between git commands
            )
        except (FileNotFoundError, subprocess.TimeoutExpired) as error:
            raise Refusal(
                "git_unusable", f"git could not be run: {error}. Check that it is installed."
            ) from None
        if done.returncode:
            said = one_line((done.stderr or done.stdout).decode(errors="replace"), 1000)
            raise Refusal(
                "git_failed", f"'git {one_line(' '.join(arguments), 100)}' failed in {folder}: {said}"
            )
        return os.fsdecode(done.stdout).strip()
