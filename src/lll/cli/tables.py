"""Plain forms of tasks and results."""

from __future__ import annotations

from lll.store.rows import Row
from lll.texts import one_line


def task_table(tasks: list[Row], waiting: dict[str, str]) -> str:
    width = max((len(row["id"]) for row in tasks), default=0)
    lines = []
    for row in tasks:
        note = waiting.get(row["id"]) or row.get("error")
        remark = f"  [{one_line(note, 200)}]" if note else ""
        lines.append(
            f"{row['id']:{width}}  {row['status']:16}  {one_line(row.get('title') or '', 80)}{remark}"
        )
    return "\n".join(lines)


def result_line(result: Row) -> str:
    return f"{result['task_id']} -> {result['status']}" + (
        f": {error}" if (error := result["result"]["error"]) else ""
    )


def result_text(result: Row) -> str:
    return "\n".join([result_line(result), *result.get("output", {}).values()])
