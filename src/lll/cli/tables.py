"""Plain forms of tasks and results."""

from __future__ import annotations

import json

from lll.cli.support import failure
from lll.store.rows import Row
from lll.texts import one_line
from lll.times import format_duration

_BOOKKEEPING = (
    *("rev", "announced", "unposted", "claimed_check", "runner", "workers", "run_id", "previous_run_id"),
    *("baseline", "restart", "merging", "work_done", "diffstat", "to_accept", "accepted", "waits"),
)


def task_table(tasks: list[Row], waiting: dict[str, str]) -> str:
    width = max((len(row["id"]) for row in tasks), default=0)
    lines = []
    for row in tasks:
        note = waiting.get(row["id"]) or row.get("error")
        remark = f"  [{one_line(note, 1000)}]" if note else ""
        lines.append(
            f"{row['id']:{width}}  {row['status']:16}  {one_line(row.get('title') or '', 80)}{remark}"
        )
    return "\n".join(lines)


def task_text(shown: Row) -> str:
    """Where a task stands and why, then the evidence, and last its other fields."""
    row = shown["task"] | {"run_dir": shown["run_dir"]}
    head = {name: row.pop(name, None) for name in ("id", "title", "status", "error")}
    head["waiting"] = shown["waiting"]
    if head["error"] and head["error"] in (head["waiting"] or ""):
        del head["error"]
    pages = {"protected.diff": "", **shown["output"], "handoff.md": shown["handoff"]}
    pages["fields"] = _field_lines({name: value for name, value in row.items() if name not in _BOOKKEEPING})
    return "\n\n".join([_field_lines(head), *(f"--- {name}\n{text}" for name, text in pages.items() if text)])


def _field_lines(fields: Row) -> str:
    return "\n".join(f"{name}: {_plain(value)}" for name, value in fields.items() if value not in (None, []))


def _plain(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(map(_plain, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def running_notes(running: dict[str, Row]) -> dict[str, str]:
    def note(progress: Row) -> str:
        if not progress["runner_alive"]:
            return "its runner has died: the next runner, or 'lll run reaper', recovers it"
        took, silent = (format_duration(progress[name] or 0) for name in ("seconds", "silent_seconds"))
        said = progress["last_output"]
        return f"for {took}; " + (f"last output {silent} ago: {said}" if said else "no output yet")

    return {task_id: note(progress) for task_id, progress in running.items()}


def result_line(result: Row) -> str:
    return f"{result['task_id']} -> {result['status']}" + (
        f": {error}" if (error := result["result"]["error"]) else ""
    )


def result_failure(result: Row) -> dict[str, object]:
    return failure("task_failed", [] if result["status"] == "succeeded" else [result_line(result)])


def result_text(result: Row) -> str:
    return "\n".join([result_line(result), *result.get("output", {}).values()])
