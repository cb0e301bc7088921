"""Starting a task's worker: a command, an agent or a team."""

from __future__ import annotations

from collections.abc import Iterable
from os.path import join

from lll.agents import agent_command, agent_of, transcript
from lll.executors import executor_of
from lll.pause import Limit
from lll.running.attempt import Attempt
from lll.running.limits import TRY_LATER, find_limit, reset_time
from lll.running.processes import Exit
from lll.running.team import ask_team
from lll.store.runs import EVENTS_LOG, cause_in, last_lines


def run_worker(attempt: Attempt, checks: Iterable[str]) -> Exit:
    task = attempt.task
    executor, agent = executor_of(task), agent_of(task)
    if executor == "team":
        return ask_team(attempt)
    if executor == "shell":
        return attempt.run_command(task["command"])
    command = agent_command(task, attempt.workdir.root, checks) if agent else task["command"]
    if agent != "claude":
        return attempt.run_command(command, stdin=attempt.prompt_file)
    result = attempt.run_command(command, stdin=attempt.prompt_file, output=EVENTS_LOG)
    if not result.logs:  # it was stopped before it started
        return result
    output = join(attempt.folder, "stdout.log")
    with (
        open(result.logs[0], encoding="utf-8", errors="replace") as events,
        open(output, "w", encoding="utf-8", errors="replace") as file,
    ):
        file.writelines(f"{text}\n" for text in transcript(events))
    return result._replace(logs=(output, result.logs[1]))


def usage_limit_of(attempt: Attempt) -> Limit | None:
    """The usage limit that made this attempt fail, if one did."""
    outcome, executor = attempt.outcome, executor_of(attempt.task)
    if executor == "team":
        return find_limit([outcome.error or ""]) if outcome.failed_in == "command" else None
    result = outcome.command
    if result is None or outcome.failed_in not in ("command", "empty", "check"):
        return None
    if result.code == TRY_LATER:
        said = cause_in(result.logs)
        return Limit(said or f"exit code {TRY_LATER}", reset_time(said))
    if executor != "agent":
        return None
    lines = [line for log in result.logs for line in last_lines(log, 8)]
    if result.ok and len(lines) > 1:  # it may be describing its work, which can be about limits too
        return find_limit(lines[-1:]) if outcome.failed_in == "empty" else None
    return find_limit(lines)
