"""The stages of an attempt, in order: prepare a place, do the work, check it and deliver it."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from lingbase.errors import Refusal
from lll.definitions import uses_worktree
from lll.executors import executor_of
from lll.git.repository import Repository
from lll.mail.link import load_link
from lll.running.attempt import Attempt, Outcome
from lll.running.brief import compose_brief
from lll.running.code import Code, open_code
from lll.running.holds import HOLDS
from lll.running.processes import Exit
from lll.running.workers import run_worker, usage_limit_of
from lll.store.folders import make_task_folder
from lll.store.rows import Row
from lll.texts import explain, write_text
from lll.workdir import Workdir

if TYPE_CHECKING:
    from lll.mail.thread import LinkedThread

# These are no task's fault, and would use up the attempts of every other task too.
_MACHINE_FAULTS = frozenset(
    getattr(errno, name)
    for name in ("ENOSPC", "EDQUOT", "EROFS", "EIO", "EMFILE", "ENFILE", "ENOMEM", "EAGAIN")
)
_CHECK_LOGS = ("verify.log", "merge-verify.log", "workdir-verify.log")


def merged_outcome(workdir: Workdir, row: Row) -> Outcome | None:
    """An attempt that was cut off after its merge has succeeded, and must not be made again."""
    if row.get("merging") and row.get("repo"):
        with suppress(Refusal):
            repository = Repository(workdir.layout, row["repo"])
            if repository.is_published(str(row["merging"])):
                place = {"integration_branch": repository.integration}
                return Outcome(check=Exit(0) if row.get("claimed_check") else None, place=place)
    return None


class Stages:
    """Only a fault of the machine, such as a full disk, is raised by `execute` and `review`."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._code: Code | None = None
        self._thread: LinkedThread | None = None
        self._locks = ExitStack()

    def execute(self) -> Outcome:
        """Do all of it, as the runner does."""
        return self._run_steps(
            self._lock_for_conflicts, self.prepare, self._work, self._check_and_deliver, self._acknowledge
        )

    def review(self) -> Outcome:
        """Check and deliver work that an agent did by itself."""
        merged = merged_outcome(self._attempt.workdir, self._attempt.task)
        return merged or self._run_steps(lambda: self.prepare(is_new=False), self._check_and_deliver)

    def prepare(self, *, is_new: bool = True) -> None:
        """Make the attempt's folder, its working directory and its brief."""
        attempt = self._attempt
        task, layout = attempt.task, attempt.workdir.layout
        try:
            os.mkdir(attempt.folder)
        except (FileNotFoundError, FileExistsError):
            make_task_folder(layout, task)
            os.makedirs(attempt.folder, exist_ok=True)
        if stored := task.get("cwd") or task.get("repo"):
            attempt.cwd = layout.resolve(stored)
        if task.get("repo"):
            self._code = open_code(attempt, is_new=is_new)
        if not os.path.isdir(attempt.cwd):
            message = f"The working directory {attempt.cwd} does not exist. Create it, or mend the task."
            raise Refusal("missing_cwd", message)
        attempt.outcome.cwd = attempt.cwd
        needs_brief = (is_new and not attempt.task.get("work_done")) or not os.path.exists(
            attempt.prompt_file
        )
        mail = self._fetch_mail(needs_brief)
        if needs_brief:
            brief = compose_brief(
                attempt.workdir, attempt.task, attempt.cwd, attempt.variables.get("LLL_MEMBER"), mail
            )
            write_text(attempt.prompt_file, brief, how=os.O_TRUNC)

    def _run_steps(self, *steps: Callable[[], None]) -> Outcome:
        attempt, outcome = self._attempt, self._attempt.outcome
        with self._locks, attempt.shell.job as job:
            try:
                for step in steps:
                    step()
            except OSError as error:
                if error.errno in _MACHINE_FAULTS:
                    raise
                outcome.failed_in, outcome.error = attempt.stage, explain(error)
            except Refusal as refusal:
                outcome.failed_in = "conflict" if refusal.code == "merge_conflict" else attempt.stage
                outcome.error = refusal.message
                outcome.hold = refusal.code if refusal.code in HOLDS else None
        self._note_checks()
        if outcome.failed_in:
            outcome.was_stopped, outcome.limit = job.is_stopped, usage_limit_of(attempt)
        return outcome

    def _lock_for_conflicts(self) -> None:
        """Tasks that resolved their conflicts side by side would only conflict with each other again."""
        task = self._attempt.task
        if task.get("failed_in") == "conflict" or task.get("conflicts"):
            self._locks.enter_context(self._attempt.shell.holding("resolve"))

    def _work(self) -> None:
        attempt, task = self._attempt, self._attempt.task
        if task.get("work_done"):
            return
        attempt.stage = "command"
        attempt.note("executor_started", status="info", message=executor_of(task))
        checks = (
            [each.command for each in self._code.checks] if self._code else [task.get("claimed_check") or ""]
        )
        attempt.outcome.command = run_worker(attempt, checks)
        attempt.shell.require(attempt.outcome.command, "The command")

    def _check_and_deliver(self) -> None:
        attempt, task = self._attempt, self._attempt.task
        attempt.stage = "check"
        if task.get("runner") and (self._code or task.get("claimed_check")):
            # The work is safe in its worktree, so whatever happens from here on, it is not done again.
            attempt.record(status="verifying", **({"work_done": True} if uses_worktree(task) else {}))
        if self._code:
            self._code.check()
            self._code.deliver()
        elif task.get("claimed_check"):
            attempt.shell.require(
                attempt.shell.run(task["claimed_check"], attempt.cwd, "verify.log"), "The check"
            )

    def _note_checks(self) -> None:
        attempt = self._attempt
        for result in attempt.shell.exits:
            if result.logs and os.path.basename(result.logs[0]) in _CHECK_LOGS:
                attempt.note_exit("verify_exit", result)
                # The workdir's check may have failed before, and so decides nothing unless it passes.
                if result.ok or attempt.outcome.failed_in:
                    attempt.outcome.check = result

    def _fetch_mail(self, needs_brief: bool) -> list[Row]:
        """Make the worker a member, and return its mail. It may hold orders, so no work starts without it."""
        attempt = self._attempt
        link = load_link(attempt.workdir.layout)
        if link is None:
            return []
        from lll.mail.thread import LinkedThread

        try:
            self._thread = LinkedThread(attempt.workdir, link)
            member = self._thread.join(attempt.task)
            mail, attempt.mail = self._thread.unread(member) if needs_brief else ([], [])
        except (Refusal, OSError) as error:
            message = (
                f"The linked thread cannot be read. {explain(error)} Mend that, or use 'lll link --remove'."
            )
            raise Refusal("mail_failed", message) from None
        attempt.variables |= {
            "LLL_MEMBER": member,
            "LLL_THREAD": link.thread_id,
            "LINGMESSAGE_HOME": link.mailbox,
        }
        return [message.to_dict() | {"is_persona": message.is_persona} for message in mail]

    def _acknowledge(self) -> None:
        """Mail stays unread until the work is done, since the worker of a retry remembers nothing."""
        attempt = self._attempt
        if self._thread and attempt.mail:
            attempt.record()
            try:
                self._thread.acknowledge(attempt.variables["LLL_MEMBER"], attempt.mail)
            except (Refusal, OSError) as error:
                attempt.workdir.warn(f"The mail of {attempt.task['id']} stays unread. {explain(error)}")
