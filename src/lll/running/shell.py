"""Running the user's commands with their output in one folder, and saying why one failed."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os.path import join

from lingbase.errors import Refusal
from lingbase.locks import FileLock
from lll.layout import Layout
from lll.running.processes import Exit, Job, JobMonitor
from lll.store.rows import DEFAULT_TIMEOUT
from lll.store.runs import cause_in


def failure(message: str) -> Refusal:
    return Refusal("attempt_failed", message)


class Shell:
    def __init__(self, layout: Layout, job: Job, folder: str, timeout: float) -> None:
        self.layout, self.job, self.folder, self._timeout = layout, job, folder, timeout
        self.variables = {"LLL_WORKDIR": layout.root, "LLL_RUN_ID": job.run_id, "LLL_RUNNER": job.runner}
        self.exits: list[Exit] = []

    def run(
        self,
        command: str,
        cwd: str,
        log: str,
        *,
        errors: str | None = None,
        stdin: str = os.devnull,
        silence: float | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Exit:
        if not os.path.isdir(cwd):
            raise failure(f"The working directory {cwd} is gone.")
        result = self.job.run(
            command,
            cwd=cwd,
            variables={**self.variables, **(variables or {})},
            stdin=stdin,
            logs=(join(self.folder, log), join(self.folder, errors or f"{log}.stderr")),
            timeout=self._timeout,
            silence=silence,
        )
        self.exits.append(result)
        return result

    def passed(self, result: Exit, subject: str = "The check") -> bool:
        """A command that was stopped has neither passed nor failed, so that is raised."""
        if self.job.is_stopped and self.job.was_cut_short and not result.timed_out:
            raise failure(f"{subject} was stopped.")
        return result.ok

    def require(self, result: Exit, subject: str) -> None:
        if not self.passed(result, subject):
            raise failure(self.describe(result, subject))

    def describe(self, result: Exit, subject: str) -> str:
        if result.silent_for:
            how = f"printed nothing for {result.silent_for:g} s, and was ended"
        elif result.timed_out:
            how = f"timed out after {self._timeout:g} s"
        elif result.code and result.code < 0:
            how = f"was ended by signal {-result.code}"
        else:
            how = f"exited with {result.code}"
        if not (cause := cause_in(result.logs).rstrip(".")):
            return f"{subject} {how}."
        return f"{subject} {how}{'. Its last output' if result.timed_out else ''}: {cause}."

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """Wait for a lock of the workdir, unless we are stopped first."""
        lock = FileLock(join(self.layout.locks, f"{name}.lock"))
        while not lock.acquire(0.1):
            if self.job.is_stopped:
                raise failure(f"It was stopped while it waited to {name}.")
        try:
            yield
        finally:
            lock.release()


@contextmanager
def own_shell(layout: Layout, name: str, lock: str, timeout: float = DEFAULT_TIMEOUT) -> Iterator[Shell]:
    """A shell for commands that belong to no task. It holds `lock`, and its logs go to `logs/NAME/`."""
    os.makedirs(folder := join(layout.state, "logs", name), exist_ok=True)
    with JobMonitor(layout) as monitor, Job(monitor, f"{name}-{time.time_ns()}") as job:
        shell = Shell(layout, job, folder, timeout)
        with shell.holding(lock):
            yield shell
