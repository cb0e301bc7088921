"""What a new task must look like."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from lingbase.errors import Refusal
from lingbase.names import suggest
from lll.agents import agent_fields, agent_of
from lll.executors import EXECUTORS
from lll.layout import Layout
from lll.statuses import ACTIVE, DONE
from lll.store.rows import (
    DEFAULT_ACCEPTANCE,
    DEFAULT_LEASE,
    DEFAULT_PRIORITY,
    DEFAULT_TIMEOUT,
    STATE_FIELDS,
    Row,
    clean_fields,
    cleared,
    delivery_of,
    without_none,
)
from lll.times import now

# The settings that a new task copies. The rest are read from the workdir when they are needed.
_DEFAULTS = ("repo", "delivery", "verify_cmd", "lease_ttl_seconds", "retry_delay_seconds", "silence_seconds")


def read_definition(typed: Mapping[str, Any], settings: Row) -> Row:
    """Fill in a task's defaults. Its `id` and `out` are None unless they were given."""
    blank: Row = {
        "id": None,
        "title": "",
        "status": "pending",
        "priority": DEFAULT_PRIORITY,
        "depends_on": [],
        "carrier": "lll",
        "preset": "manual",
        "attempts": 0,
        "max_attempts": 2,
        "out": None,
        "goal": "",
        "acceptance": [DEFAULT_ACCEPTANCE],
        "inputs": ["mission.md"],
        "created_at": now(),
        **dict.fromkeys(("updated_at", "claim_id", "lease_until", "error")),
        "executor": "shell",
        "command": None,
        "verify_cmd": None,
        "timeout_seconds": DEFAULT_TIMEOUT,
        "lease_ttl_seconds": DEFAULT_LEASE,
        "repo": None,
        "cwd": None,
        "use_worktree": None,
        "delivery": "handoff",
    }
    given = without_none(clean_fields(typed))
    row = blank | {name: settings[name] for name in _DEFAULTS if name in settings}
    row |= {name: value for name, value in given.items() if name not in STATE_FIELDS}
    row |= _worker_fields(given)
    if "proposed" in given:
        row["proposed"] = without_none(given["proposed"] | _worker_fields(given["proposed"]))
    # A row from another queue may be finished, but its claim and its check mean nothing here.
    if given.get("status", "pending") not in ACTIVE:
        row["status"] = given.get("status", "pending")
    if row.get("proposed") and row["status"] in DONE:
        raise Refusal(
            "not_approved", "A task whose commands are only proposed cannot be done. Make it pending."
        )
    # Without a repo it stays open, so that a row which is given one later gets its worktree.
    row["use_worktree"] = uses_worktree(row) if row["repo"] else row["use_worktree"]
    if "delivery" not in given and not uses_worktree(row):
        row["delivery"] = "handoff"
    for name in ("title", "goal"):
        if not row[name].strip():
            raise Refusal("invalid_task", f"The task has no {name}. Give it a title and a goal.")
    check_runnable(row | (row.get("proposed") or {}))
    return row


def redefine(row: Row, changes: Row) -> Row:
    """Return a task with some of its definition replaced, under the rules for a new one."""
    worker = _worker_fields(changes)
    if any(changes.get(name) for name in ("command", "agent", "team")):  # one worker takes another's place
        was_agent = row.get("executor") == "agent" or agent_of(row)
        row = row | cleared(row, "command", "agent", "team") | {"executor": "agent" if was_agent else "shell"}
    task = row | changes | worker
    if "executor" not in changes and not any(task.get(name) for name in ("command", "agent", "team")):
        task["executor"] = "shell"
    if changes.get("repo") and not row.get("repo") and "use_worktree" not in changes:
        task["use_worktree"] = uses_worktree(task | {"use_worktree": None})
    check_runnable(task | (task.get("proposed") or {}))
    return task


def _worker_fields(given: Row) -> Row:
    """What follows from naming an agent or a team."""
    if given.get("agent"):
        if given.get("command") or given.get("team") or given.get("executor", "agent") != "agent":
            raise Refusal(
                "invalid_task", "An agent's task has no command, team or other executor. Give one of them."
            )
        return agent_fields(str(given["agent"]))
    return {"executor": "team"} if given.get("team") and "executor" not in given else {}


def definition_fault(row: Row) -> str | None:
    """What is wrong with a row that may have been typed by hand."""
    try:
        check_runnable(row | row["proposed"] if row.get("proposed") else row)
    except Refusal as error:
        return error.message
    return None


def check_runnable(row: Row) -> None:
    executor = row.get("executor") or "shell"
    if executor not in EXECUTORS:
        message = (
            f"{executor!r} is not an executor.{suggest(executor, EXECUTORS)} Use {' or '.join(EXECUTORS)}."
        )
        raise Refusal("invalid_task", message)
    if executor != "shell" and not row.get(needs := EXECUTORS[executor]) and not agent_of(row):
        raise Refusal("invalid_task", f"The {executor} executor needs a {needs}. Give it with --{needs}.")
    if row.get("team") and (executor != "team" or row.get("command")):
        raise Refusal("invalid_task", "A team's task has no command and no other executor. Give one of them.")
    if row.get("preset") == "code-loop" and not row.get("verify_cmd"):
        raise Refusal("check_required", "A code-loop task needs a check. Give it with --verify.")
    if delivery_of(row) != "handoff" and not uses_worktree(row):
        message = (
            f"Delivery by {row['delivery']} needs a worktree. "
            "Give --repo and --use-worktree, and no --cwd outside it."
        )
        raise Refusal("invalid_task", message)


def require_approved(row: Row) -> None:
    if row.get("proposed"):
        message = (
            f"{row['id']} cannot finish while its commands are only proposed. "
            "Review them with 'lll task approve'."
        )
        raise Refusal("not_approved", message)


def uses_worktree(row: Row) -> bool:
    """With a worktree, a `cwd` is a folder inside it. One that points elsewhere takes its place."""
    cwd = os.path.normpath(os.path.expanduser(row.get("cwd") or "."))
    is_inside = not os.path.isabs(cwd) and cwd.split(os.sep)[0] != ".."
    return bool(row.get("repo")) and row.get("use_worktree") is not False and is_inside


def check_out(layout: Layout, task_id: str, out: str) -> str:
    """Return `out` as it is stored, if it is the task's folder or lies below it."""
    folder = os.path.join(os.path.realpath(layout.agents), task_id)
    resolved = os.path.realpath(os.path.join(layout.root, out)) if "\0" not in out else ""
    if not (resolved + os.sep).startswith(folder + os.sep):
        message = (
            f"The out folder {out[:200]!r} of {task_id} must be {default_out(layout, task_id)} or lie "
            "below it."
        )
        raise Refusal("invalid_task", message)
    return layout.relative(layout.resolve(out)) + "/"


def default_out(layout: Layout, task_id: str) -> str:
    return layout.relative(layout.task_folder(task_id)) + "/"
