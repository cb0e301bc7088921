"""A repository's worktrees and the workdir's integration branch. The user's own checkout is only read."""

from __future__ import annotations

import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count
from os.path import exists, join

from lingbase.errors import Refusal
from lingbase.locks import FileLock
from lll.git import branches
from lll.git.checkout import CACHES, Checkout
from lll.git.command import Git
from lll.layout import Layout
from lll.texts import excerpt, some


class Repository:
    def __init__(self, layout: Layout, stored_path: str, variables: Mapping[str, str] | None = None) -> None:
        self.path = layout.resolve(stored_path)
        self.git = Git(self.path, variables or {})
        self._layout, self._stored_path = layout, stored_path
        if not os.path.isdir(self.path) or not self.git.resolve("HEAD"):
            message = f"{self.path} is not a git repository with a commit. Mend the task's repo."
            raise Refusal("invalid_repo", message)
        self._git_folder = os.path.realpath(join(self.path, self.git("rev-parse", "--git-common-dir")))

    @cached_property
    def main(self) -> Checkout:
        """The user's own checkout."""
        top = self.git.ask("rev-parse", "--show-toplevel") or self.path
        return Checkout(os.path.realpath(top), self.git.variables, excluded=self._layout.root)

    @cached_property
    def prefix(self) -> str:
        return branches.prefix_of(self._layout)

    @property
    def integration(self) -> str:
        return f"{self.prefix}/integration"

    @property
    def tip(self) -> str | None:
        """The head of the integration branch, if there is one."""
        return self._head_of(self.integration)

    def start(self, *, merges: bool) -> str:
        """The commit that new work starts from. The first task that `merges` makes the integration branch."""
        if tip := self.tip:
            return tip
        start = self._inherited_start()
        if not start:
            self.require_committed()
            start = self.git("rev-parse", "HEAD")
            if merges:
                branches.note(self._layout, "started_from", self._stored_path, self.main.branch)
        if merges:  # another runner may be first to make the branch
            self.git.ask("update-ref", f"refs/heads/{self.integration}", start, "")
        return self.tip or start

    def require_committed(self) -> None:
        """Refuse if work would start from `HEAD`, and so lack what the user has not committed."""
        if self.tip or self._inherited_start():
            return
        entries = self.main.git.entries("status", "--porcelain", "--no-renames", "-uall", *self.main.scope)
        if paths := [entry[3:] for entry in entries if CACHES.isdisjoint(entry[3:].split("/"))]:
            message = (
                f"{self.path} has uncommitted changes ({some(paths, 3)}), which a worktree would not see. "
                "The task waits until you commit or stash them."
            )
            raise Refusal("dirty_repo", message)

    def require_movable(self) -> None:
        if folder := self.checked_out().get(self.integration):
            message = (
                f"{self.integration} is checked out in {folder}. "
                "Merges wait until you switch that checkout to another branch."
            )
            raise Refusal("branch_in_use", message)

    def checked_out(self) -> dict[str, str]:
        """The folder of each branch that is checked out."""
        found, folder = {}, ""
        for line in self.git("worktree", "list", "--porcelain").splitlines():
            key, _, value = line.partition(" ")
            if key == "worktree":
                folder = value
            elif key == "branch" and exists(folder):
                found[value.removeprefix("refs/heads/")] = folder
        return found

    def worktree(self, name: str) -> Checkout | None:
        """The worktree of a task, if it has a whole one."""
        folder = join(self._layout.worktrees, name)
        return Checkout(folder, self.git.variables) if self._repair_worktree(folder) else None

    def start_worktree(self, task_id: str, attempt: int, start: str) -> Checkout:
        """Give a task a clean worktree on a new branch."""
        return self._check_out(task_id, start, "-b", self._new_branch(task_id, attempt))

    @property
    def merge_checkout_name(self) -> str:
        return f"+integration-{zlib.crc32(os.fsencode(self._git_folder)):08x}"

    def merge_checkout(self, commit: str) -> Checkout:
        """The spare checkout in which merges are made and checked. Hold the merge lock while you use it."""
        return self._check_out(self.merge_checkout_name, commit, "--detach")

    def require_worktree(self, task_id: str) -> Checkout:
        checkout = self.worktree(task_id)
        if checkout is None:  # git would look upward, and might find the user's checkout
            folder = join(self._layout.worktrees, task_id)
            raise Refusal("lost_worktree", f"{folder} is no longer this task's worktree. Retry the task.")
        return checkout

    def commit(self, task_id: str, title: str, *options: str) -> str:
        """Commit every change in a task's worktree, always on a branch of that task's."""
        checkout = self.require_worktree(task_id)
        if not checkout.branch.startswith(self.stem(task_id)):  # the worker has switched, maybe to the user's
            checkout.git("branch", branch := self._new_branch(task_id, 1))
            checkout.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        return checkout.commit(title, *options)

    def base_of(self, checkout: Checkout, recorded: str | None) -> str:
        """The commit that a worktree's own changes are counted from. Its worker may have merged since."""
        shared = self.git.ask("merge-base", checkout.head, self.tip or "HEAD")
        if recorded and not (shared and self.git.contains(shared, recorded)):
            return recorded
        return shared or checkout.head

    def publish(self, tip: str, candidate: str) -> None:
        self.require_movable()
        self.git("update-ref", f"refs/heads/{self.integration}", candidate, tip)
        with suppress(OSError):  # the merge has happened, and must not be taken for a failure
            branches.note(self._layout, "merged", self._stored_path, candidate)

    def undo_direct_commits(self, checkout: Checkout) -> None:
        """If a worker has committed on the integration branch, move it back. The worktree keeps the work."""
        moves = self._reflog(self.git, f"refs/heads/{self.integration}")
        # Git logs such a move for the branch and for the worktree alike. Our own moves have no message.
        made_here = {move for move in self._reflog(checkout.git, "HEAD") if move[1]}
        earlier = next((move for move in moves if move not in made_here), None)
        if earlier and earlier != moves[0]:
            self.git("update-ref", f"refs/heads/{self.integration}", earlier[0], moves[0][0])

    @staticmethod
    def _reflog(git: Git, ref: str) -> list[tuple[str, str]]:
        """The commit and the message of each move, newest first."""
        lines = git.ask("log", "-g", "--no-show-signature", "--format=%H %gs", ref, "--") or ""
        return [line.partition(" ")[::2] for line in lines.splitlines()]

    def is_published(self, commit: str) -> bool:
        return self.git.contains(self.integration, commit)

    def remove_worktree(self, checkout: Checkout) -> None:
        with FileLock(self._git_folder):
            self.git("worktree", "remove", "--force", checkout.folder)  # git asks for that with submodules

    def stem(self, task_id: str) -> str:
        """How the names of a task's branches start."""
        return f"{self.prefix}/{task_id.replace('.', '+')}-attempt-"  # git forbids '..' and '.lock'

    def _inherited_start(self) -> str | None:
        """A copied workdir, or one whose branch was deleted, goes on from its last merge."""
        merged = branches.noted(self._layout, "merged", self._stored_path)
        return self.git.resolve(merged) if merged else None

    def _new_branch(self, task_id: str, first: int) -> str:
        return next(
            name for number in count(first) if not self._head_of(name := f"{self.stem(task_id)}{number}")
        )

    def _head_of(self, branch: str) -> str | None:
        return self.git.resolve(f"refs/heads/{branch}")

    def _check_out(self, name: str, commit: str, *options: str) -> Checkout:
        if checkout := self.worktree(name):
            checkout.reset(commit, *options)
            return checkout
        folder = join(self._layout.worktrees, name)
        if exists(folder):
            os.rename(folder, f"{folder}+kept-{os.urandom(3).hex()}")
        with FileLock(self._git_folder):  # git fails when two are added at once
            self.git("worktree", "add", "-q", "-f", "-f", *options, folder, commit)
        return Checkout(folder, self.git.variables)

    def _repair_worktree(self, folder: str) -> bool:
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
            self.git("worktree", "repair", folder)
        if exists(stale_lock := join(records, "index.lock")):
            os.unlink(stale_lock)
        return True
