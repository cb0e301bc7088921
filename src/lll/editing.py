"""Changing what a queued task is."""

from __future__ import annotations

from typing import Any

from lingbase.errors import Refusal
from lingbase.names import suggest
from lll.adding import with_stored_paths
from lll.definitions import check_out, default_out, redefine
from lll.graph import refuse_cycles
from lll.statuses import ACTIVE, DONE
from lll.store.rows import DEFINITION_FIELDS, Row, clean_fields, cleared
from lll.texts import some
from lll.workdir import Workdir

_WORKER = ("executor", "command", "agent", "team")


def edit_task(workdir: Workdir, task_id: str, **fields: Any) -> Row:
    """Change a task that is neither running nor done. The keywords are as for `add_task`; "" empties one."""
    queue = workdir.queue
    with queue.changing():
        row = queue.get(task_id)
        if row["status"] in ACTIVE | DONE:
            message = (
                f"{task_id} is {row['status']}. To change it, first use 'lll task set-status' with pending."
            )
            raise Refusal("not_editable", message)
        changes = _read_changes(workdir, row, fields)
        # What a person has typed needs no approval, and a proposal must not replace it later.
        replaced = {*changes, *(_WORKER if changes.keys() & _WORKER else ())}
        proposed = {name: x for name, x in (row.get("proposed") or {}).items() if name not in replaced}
        task = redefine(row | ({"proposed": proposed or None} if row.get("proposed") else {}), changes)
        if changes.keys() & {"goal", "repo", "use_worktree", *_WORKER}:
            task |= cleared(row, "work_done", "waits")
        if "repo" in changes or "use_worktree" in changes:
            task |= cleared(row, "baseline", "restart", "conflicts")
        task = queue.put(task)
        refuse_cycles(queue.rows, [task_id] if "depends_on" in changes else [])
        if missing := [key for key in changes.get("depends_on") or () if key not in queue.rows]:
            workdir.warn(f"There is no task {some(missing)} yet, so {task_id} will wait.")
        queue.log("edited", task_id=task_id, message=some(changes), replaced={x: row.get(x) for x in changes})
    return task


def _read_changes(workdir: Workdir, row: Row, fields: Row) -> Row:
    changes = clean_fields(with_stored_paths(workdir, fields, row))
    for name in changes.keys() - DEFINITION_FIELDS:
        message = f"{name!r} is not a field that can be edited.{suggest(name, DEFINITION_FIELDS)}"
        raise Refusal("invalid_task", message)
    if not changes:
        raise Refusal("nothing_to_edit", "Name what to change, such as --goal or --verify.")
    for name in changes.keys() & {"title", "goal"}:
        if not (changes[name] or "").strip():
            raise Refusal("invalid_task", f"A task needs a {name}.")
    if "out" in changes:
        layout = workdir.layout
        changes["out"] = check_out(layout, row["id"], changes["out"] or default_out(layout, row["id"]))
    return changes
