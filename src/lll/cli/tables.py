"""Plain forms of tasks and results."""

from __future__ import annotations

from lll.cli.support import failure
from lll.store.rows import Row
from lll.texts import one_line
from lll.times import format_duration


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
