"""Executors: how the runner does a task. A new one is a function and a line in the table."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from lll.store.rows import Row

if TYPE_CHECKING:
    from lll.running.attempt import Attempt
    from lll.running.processes import Exit


class Executor(NamedTuple):
    needs: str
    """The task field that says what to start. A task without it is left to agents that work by themselves."""
    is_agent: bool
    """Whether it calls a model, so that a run of failures pauses it."""
    run: Callable[[Attempt], Exit]


def _shell(attempt: Attempt) -> Exit:
    return attempt.run_command(attempt.task["command"])


def _agent(attempt: Attempt) -> Exit:
    return attempt.run_command(attempt.task["command"], stdin=attempt.prompt_file)


def _team(attempt: Attempt) -> Exit:
    from lll.running.team import ask_team

    return ask_team(attempt)


EXECUTORS = {
    "shell": Executor(needs="command", is_agent=False, run=_shell),
    "agent": Executor(needs="command", is_agent=True, run=_agent),
    "team": Executor(needs="team", is_agent=True, run=_team),
}


def executor_of(row: Row) -> Executor | None:
    """Return the executor that the runner would use, if the task has what it needs."""
    executor = EXECUTORS.get(row.get("executor") or "shell")
    return executor if executor and row.get(executor.needs) else None
