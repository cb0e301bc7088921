"""One attempt at a task: what its stages share, and how it went."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from os.path import join
from typing import Any

from lingbase.errors import Refusal
from lll.pause import Limit
from lll.running.brief import ANSWER_FILE
from lll.running.processes import Exit, Job
from lll.running.shell import Shell, failure
from lll.store.logs import event_row
from lll.store.rows import Row, has_claim, own_question, timeout_of
from lll.store.runs import run_folder
from lll.workdir import Workdir


@dataclass
class Outcome:
    failed_in: str | None = None
    """setup, command, empty, check, protected, commit, conflict, merge, worker or lost."""
    error: str | None = None
    was_stopped: bool = False
    command: Exit | None = None
    check: Exit | None = None
    cwd: str | None = None
    place: Row = field(default_factory=dict)
    """The task's `worktree`, `branch`, `commit` and `integration_branch`."""
    events: list[Row] = field(default_factory=list)
    question: str | None = None
    """What a person must answer before the task can go on."""
    review: Row | None = None
    """The changes to protected files that a person must accept."""
    hold: str | None = None
    """The code of what a person must fix in the repository: `dirty_repo` or `branch_in_use`."""
    limit: Limit | None = None
    keeps_turn: bool = False
    """Whether a team's turn broke off, so that the next attempt should continue it."""


class Attempt:
    """`task` is the row as it was claimed, so edits made later do not change what is run or checked."""

    def __init__(
        self, workdir: Workdir, task: Row, job: Job, *, still_holds: Callable[[Row], bool] | None = None
    ) -> None:
        self.workdir, self.task = workdir, task
        self.folder = run_folder(workdir.layout, task["id"], task["run_id"])
        self.prompt_file = join(self.folder, "prompt.md")
        self.outcome = Outcome()
        self.stage = "setup"
        self.shell = Shell(workdir.layout, job, self.folder, timeout_of(task))
        self.variables = self.shell.variables
        self.variables |= {
            "LLL_TASK_ID": task["id"],
            "LLL_TASK_DIR": workdir.layout.task_folder(task["id"]),
            "LLL_ATTEMPT": str(task.get("attempts") or 0),
            "LLL_PROMPT_FILE": self.prompt_file,
        }
        if task.get("team"):
            self.variables["LLL_ANSWER_FILE"] = join(self.variables["LLL_TASK_DIR"], ANSWER_FILE)
        self.cwd = self.variables["LLL_TASK_DIR"]
        self.mail: list[str] = []
        """The ids of the worker's own mail that its brief shows."""
        self._still_holds = still_holds or (lambda row: has_claim(row, task))

    def run_command(
        self, command: str, *, stdin: str = os.devnull, output: str = "stdout.log", cwd: str | None = None
    ) -> Exit:
        """Run the task's own command. A team prints nothing until it has answered, so it may be silent."""
        silence = None if self.task.get("team") else self.task.get("silence_seconds")
        result = self.shell.run(
            command, cwd or self.cwd, output, errors="stderr.log", stdin=stdin, silence=silence
        )
        self.note_exit("executor_exit", result)
        return result

    def needs_person(self, question: str) -> Refusal:
        """Return what a worker raises to block its task."""
        self.outcome.question = question
        return failure("It needs a person.")

    def record(self, **changes: Any) -> None:
        """Store progress, unless the task is no longer ours."""
        queue = self.workdir.queue
        with queue.changing(fold=not self.task.get("runner"), despite_damage=True):
            row = queue.rows.get(self.task["id"])
            if row is None or not self._still_holds(row):
                raise failure("The task was changed or taken over meanwhile.")
            if question := own_question(row):
                raise self.needs_person(question)
            queue.put(row, **changes)
        self.task = self.task | changes

    def note(self, event: str, **fields: Any) -> None:
        self.outcome.events.append(
            event_row(event, run_id=self.task["run_id"], task_id=self.task["id"], **fields)
        )

    def note_exit(self, event: str, result: Exit) -> None:
        self.note(
            event,
            status="ok" if result.ok else "error",
            artifacts=[self.workdir.layout.relative(path) for path in result.logs[:1]],
            exit_code=result.code,
            duration_ms=round(result.seconds * 1000),
        )
