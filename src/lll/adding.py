"""Adding tasks to the queue, one or many."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO

from lingbase.errors import Refusal
from lingbase.files import StrPath
from lingbase.jsonl import parse_rows
from lll.definitions import check_out, default_out, read_definition, uses_worktree
from lll.graph import refuse_cycles
from lll.layout import absolute
from lll.store.rows import Row, extra_fields, task_number, without_none
from lll.texts import one_line, some
from lll.workdir import Workdir

_Drafts = list[tuple[str, Row]]  # each with where it came from, as a refusal names it


def add_task(workdir: Workdir, *, title: str, goal: str, **fields: Any) -> Row:
    """Queue a task. The keywords are the fields of a row; `repo` and `cwd` start from the current folder."""
    fields = with_stored_paths(workdir, fields, workdir.settings())
    return _add(workdir, _draft(workdir, [("", {"title": title, "goal": goal, **fields})]))[0]


def with_stored_paths(workdir: Workdir, typed: Row, defaults: Row) -> Row:
    """Convert a `repo` and a `cwd` that are relative to the current folder to the form that a row stores."""
    fields = dict(typed)
    if fields.get("repo"):
        fields["repo"] = workdir.layout.relative(absolute(fields["repo"]))
    if fields.get("cwd"):
        fields["cwd"] = os.fspath(fields["cwd"])
        if not uses_worktree(defaults | without_none(fields)):
            fields |= {"cwd": workdir.layout.relative(absolute(fields["cwd"])), "use_worktree": False}
    return fields


def add_tasks(workdir: Workdir, tasks: Iterable[Mapping[str, Any]]) -> list[Row]:
    """Queue all of these rows, or none. Relative paths in them start from the workdir."""
    return _add(
        workdir, _draft(workdir, ((f"Task {number}: ", task) for number, task in enumerate(tasks, 1)))
    )


def import_tasks(workdir: Workdir, source: StrPath | BinaryIO) -> list[Row]:
    """Like `add_tasks`, from a JSON Lines file."""
    if isinstance(source, str | os.PathLike):
        with open(os.path.expanduser(source), "rb") as file:
            return import_tasks(workdir, file)
    name = str(getattr(source, "name", "The input"))
    fields: Row = {}

    def read() -> Iterator[tuple[str, Row]]:
        for number, row in parse_rows(source, name):
            if isinstance(row, Refusal):
                raise row
            fields.update(row)
            yield f"{name} line {number}: ", row

    if not (drafts := _draft(workdir, read())):
        raise Refusal(
            "no_tasks", f"{name} holds no tasks. Write one JSON object a line, with a title and a goal."
        )
    added = _add(workdir, drafts)
    if extra := extra_fields(fields):
        workdir.warn(
            f"These fields are kept, but have no effect: {some(extra)}. "
            "A task's command, check and dependencies go in command, verify_cmd and depends_on."
        )
    return added


def _draft(workdir: Workdir, tasks: Iterable[tuple[str, Mapping[str, Any]]]) -> _Drafts:
    """Check each task before the queue is locked."""
    settings = workdir.settings()
    drafts: _Drafts = []
    for origin, typed in tasks:
        try:
            drafts.append((origin, read_definition(typed, settings)))
        except Refusal as error:
            raise Refusal(error.code, origin + error.message) from None
    return drafts


def _add(workdir: Workdir, drafts: _Drafts) -> list[Row]:
    if workdir.layout.name == "lite":
        from lll.creating import add_queue

        add_queue(workdir)
    queue, added = workdir.queue, []
    with queue.changing():
        number = max([queue.last_number, *(task_number(row["id"]) for _, row in drafts if row["id"])])
        for origin, row in drafts:
            while not row["id"]:
                number += 1
                if not os.path.lexists(workdir.layout.task_folder(f"T{number:03}")):
                    row["id"] = f"T{number:03}"
            try:
                added.append(_put(workdir, row))
            except Refusal as error:
                raise Refusal(error.code, origin + error.message) from None
        refuse_cycles(queue.rows, (row["id"] for row in added if row["depends_on"]))
        if missing := dict.fromkeys(
            key for row in added for key in row["depends_on"] if key not in queue.rows
        ):
            workdir.warn(f"There is no task {some(missing)} yet, so the tasks that depend on it will wait.")
    return added


def _put(workdir: Workdir, row: Row) -> Row:
    layout, queue, task_id = workdir.layout, workdir.queue, row["id"]
    if task_id in queue.rows:
        raise Refusal(
            "duplicate_id", f"There is already a task {task_id}. Choose another id, or leave it out."
        )
    out = check_out(layout, task_id, row["out"]) if row["out"] else default_out(layout, task_id)
    row = queue.put(row, out=out)
    page = f"{default_out(layout, task_id)}task.md"
    title = one_line(row["title"], 200)
    queue.log("queued", task_id=task_id, carrier=row["carrier"], message=title, artifacts=[page])
    return row
