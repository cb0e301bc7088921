"""A task's folder, and the other files that follow from the queue."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from os.path import join

from lingbase.errors import Refusal, describe_os_error
from lingbase.files import replace_file
from lll.layout import Layout
from lll.statuses import ACTIVE, OPEN
from lll.store.rows import Row, is_untouched
from lll.store.table import Table
from lll.texts import (
    block,
    bullets,
    excerpt,
    fenced,
    indented_json,
    json_bytes,
    one_line,
    read_fields,
    read_markdown,
    read_object,
    to_bytes,
    update_fields,
    write_text,
)
from lll.times import now

TASK_FILES = ("task.md", "status.json", "log.txt", "handoff.md")
# Six files and folders for each of a great many tasks would keep the queue locked for long.
FOLDERS_AT_ONCE = 10_000
_HANDOFF_TITLE = "# Worker Handoff\n\n"
CONTRACT = (
    "Keep notes, logs and evidence in the task's folder, and leave the workdir's shared files to `lll`. "
    "End by writing its handoff.md: outputs, main results, risks and the next step. "
    "The check decides success, not your report. Put no secrets in any file."
)


def refresh_derived_files(
    layout: Layout, rows: Table, changed: Collection[str], warn: Callable[[str], None]
) -> None:
    in_order = rows if len(changed) > FOLDERS_AT_ONCE else changed
    untouched = 0
    for row in (rows[key] for key in in_order if key in changed and key in rows):
        if is_untouched(row) and (untouched := untouched + 1) > FOLDERS_AT_ONCE:
            continue  # it gets its folder at its first change
        try:
            write_status(layout, row)
        except OSError as error:
            warn(f"The folder of {row['id']} is out of date. {describe_os_error(error)}")
        except Refusal as damage:
            warn(damage.message)
    if layout.name == "0.2":
        try:
            recovery = read_object(layout.recovery) | queue_summary(layout, rows)
        except Refusal as damage:
            warn(damage.message)
        else:
            replace_file(layout.recovery, indented_json(recovery))


def queue_summary(layout: Layout, rows: Table) -> Row:
    return {
        "active_tasks": [task_id for task_id, row in rows.items() if row["status"] in ACTIVE],
        "blocked_tasks": [task_id for task_id, row in rows.items() if row["status"] == "blocked"],
        "operational_queue": {
            "tasks_path": layout.relative(layout.queue),
            "runs_path": layout.relative(layout.runs),
            "observed_through": now(),
            "nonterminal_count": sum(row["status"] in OPEN for row in rows.values()),
        },
    }


def make_task_folder(layout: Layout, row: Row) -> None:
    """Create whatever a task's folder lacks, and keep whatever it has."""
    folder = layout.task_folder(row["id"])
    os.makedirs(join(folder, "artifacts"), exist_ok=True)
    pages = {
        "task.md": _task_page(row),
        "handoff.md": _blank_handoff(row),
        "log.txt": f"{now()} task queued\n",
    }
    for name, text in pages.items():
        with suppress(FileExistsError):
            write_text(join(folder, name), text, how=os.O_EXCL)


def log_step(layout: Layout, row: Row, step: str) -> None:
    line = f"{now()} {row['status']} {one_line(step, 500)}\n"
    path = join(layout.task_folder(row["id"]), "log.txt")
    try:
        write_text(path, line)
    except FileNotFoundError:
        make_task_folder(layout, row)
        write_text(path, line)


def add_to_handoff(layout: Layout, row: Row, fields: Row, text: str) -> None:
    """Add a result below what the worker wrote. A page that opens with a result opens with the latest."""
    path = join(layout.task_folder(row["id"]), "handoff.md")
    result = f"{block({'status': row['status'], 'task_id': row['id'], **fields})}\n\n{text}\n"
    blank = _blank_handoff(row)
    if excerpt(path, len(blank)) == blank.strip():
        write_text(path, _HANDOFF_TITLE + result, how=0)  # longer than the blank page that it covers
        return
    page, section = "", f"\n## Result at {now()}\n\n{result}"
    with suppress(Refusal):  # a page that is not text, or is huge, keeps its head
        page = read_markdown(path)
    head = read_fields(page) if page.startswith(f"{_HANDOFF_TITLE}```text") else {}
    if "run" in head:
        earlier = page.removeprefix(_HANDOFF_TITLE)
        replace_file(path, to_bytes(f"{_HANDOFF_TITLE}{result}\n## Before {now()}\n\n{earlier}"))
    elif head.get("status") == "pending":
        replace_file(path, to_bytes(update_fields(page, {"status": row["status"], **fields}) + section))
    else:
        write_text(path, section)


def read_handoff(layout: Layout, row: Row, size: int) -> str:
    text = excerpt(join(layout.task_folder(row["id"]), "handoff.md"), size)
    return "" if text == _blank_handoff(row).strip() else text


def write_status(layout: Layout, row: Row) -> None:
    path = join(layout.task_folder(row["id"]), "status.json")
    try:
        old = read_object(path)
    except Refusal:
        if os.path.getsize(path):
            raise
        old = {}  # what a power cut leaves of a file that was not synced
    if not old:
        make_task_folder(layout, row)
    is_queued = row["status"] == "pending" and not row.get("attempts")
    status = {
        "task_id": row["id"],
        "outputs": [],
        **old,
        "status": row["status"],
        "current_step": "queued" if is_queued else row["status"],
        "attempts": row.get("attempts") or 0,
        "last_error": row.get("error"),
        "claim_id": row.get("claim_id"),
        "lease_until": row.get("lease_until"),
        "updated_at": row.get("updated_at"),
    }
    if not old or old.get("status") != row["status"] or row.get("rev"):
        replace_file(path, json_bytes(status), sync=False)


def _blank_handoff(row: Row) -> str:
    return f"{_HANDOFF_TITLE}```text\nstatus: pending\ntask_id: {row['id']}\n```\n"


def _task_page(row: Row) -> str:
    fields = {
        "task_id": row["id"],
        "carrier": row.get("carrier"),
        "preset": row.get("preset"),
        "status": row["status"],
    }
    names = ("executor", "command", "team", "verify_cmd", "repo", "cwd", "delivery")
    runner_fields = "\n".join(f"{name}: {row[name]}" for name in names if row.get(name))
    return (
        f"# LLL Worker Task\n\n{block(fields)}\n\n## "
        f"Objective\n{row.get('goal') or row.get('title') or ''}\n\n"
        f"## Runner fields\n\nAs first queued. The queue has the current ones.\n\n{fenced(runner_fields)}\n\n"
        f"## Required outputs\n\n{bullets(row.get('acceptance') or [])}\n\n"
        f"## Compact LLL contract\n\n{CONTRACT}\n"
    )
