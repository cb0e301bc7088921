"""What a supervisor writes down: events, audit rows, checkpoints, the verdict and handoffs."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from lingbase.errors import Refusal
from lingbase.files import make_folder, replace_file
from lingbase.jsonl import append_lines, encode_line
from lingbase.limits import MAX_RECORD_BYTES, too_large
from lingbase.locks import FileLock
from lll.layout import Layout
from lll.store.folders import queue_summary
from lll.store.logs import error_row, event_row, trace_row
from lll.store.rows import Row, without_none
from lll.texts import indented_json, read_fields, read_markdown, read_object, to_bytes, update_fields
from lll.times import now
from lll.workdir import Workdir

PASSING = ("PASS", "PASS_WITH_NOTES")
VERDICTS = ("pending", *PASSING, "FAIL")
SEVERITIES = ("info", "warning", "error")
# The Markdown page names some fields differently from the JSON file, and we use the JSON names.
_RECOVERY_NAMES = {
    "updated_at": "last_updated",
    "phase": "current_phase",
    "checkpoint": "last_safe_checkpoint",
    "next_action": "next_supervisor_action",
}


def log_event(workdir: Workdir, event: str, *, status: str = "info", **fields: Any) -> Row:
    """Add a row to the run log. The keywords are its fields."""
    if not event.strip():
        raise Refusal("invalid_event", "The event has no name. Give it one, such as 'note'.")
    return _append(workdir.layout, workdir.layout.runs, event_row(event, status=status, **fields))


def append_audit(
    workdir: Workdir,
    stream: str,
    fields: Mapping[str, Any] | None = None,
    *,
    message: str | None = None,
    evidence: Iterable[str] = (),
) -> Row:
    """Add a row to the error report (`error`) or to the trace of claims and sources (`trace`)."""
    layout, row = workdir.layout, dict(fields or {})
    if stream not in ("error", "trace"):
        raise Refusal("invalid_stream", f"{stream!r} is not a stream. Use error or trace.")
    if row.get("severity", "info") not in SEVERITIES:
        raise Refusal(
            "invalid_severity", f"{row['severity']!r} is not a severity. Use {', '.join(SEVERITIES)}."
        )
    row["evidence"] = [*as_list(row.get("evidence")), *map(layout.relative, evidence)]
    if message:
        row["what_happened" if stream == "error" else "notes"] = message
    path, record = (layout.errors, error_row(row)) if stream == "error" else (layout.traces, trace_row(row))
    return {"stream": stream, "path": path, "record": _append(layout, path, record)}


def write_checkpoint(
    workdir: Workdir,
    *,
    checkpoint: str = "manual_checkpoint",
    status: str = "active",
    phase: str = "working",
    next_action: str = "continue next task",
    running: Iterable[str] = (),
    resume_order: Iterable[str] = (),
    data: Mapping[str, Any] | None = None,
) -> Row:
    """Record a safe point in the recovery file. The rest of that file stays as it is."""
    layout = workdir.layout
    fields = {
        "status": status,
        "updated_at": now(),
        "phase": phase,
        "checkpoint": checkpoint,
        "next_action": next_action,
    }
    make_folder(layout.state)
    with workdir.queue.reading() as rows:
        summary = queue_summary(layout, rows)
        new: Row = {**fields, **summary, "running_processes": list(running), **(data or {})}
        if order := list(resume_order):
            new["resume_order"] = order
        if layout.name != "0.2":
            del new["operational_queue"]
            new["running_processes"] = new["running_processes"] or "unknown/none"
            new = {_RECOVERY_NAMES.get(name, name): value for name, value in new.items()}
        event = _update_document(layout, layout.recovery, "Recovery State", new, "checkpoint", checkpoint)
    lists = {name: summary[name] for name in ("active_tasks", "blocked_tasks")}
    return {"recovery_state": layout.recovery, **lists, "event": event}


def read_recovery(workdir: Workdir) -> Row:
    stored_names = {stored: name for name, stored in _RECOVERY_NAMES.items()}
    fields = _read_document(workdir.layout.recovery)
    return {stored_names.get(name, name): value for name, value in fields.items()}


def read_validation(workdir: Workdir) -> Row:
    fields = _read_document(workdir.layout.validation)
    if workdir.layout.name != "0.2":
        listed = fields.get("evidence", "none")
        fields["evidence"] = [] if listed in ("none", "") else listed.split(", ")
    return fields | {"verdict": _normal_verdict(str(fields.get("verdict") or "pending"))}


def set_validation(
    workdir: Workdir,
    *,
    verdict: str | None = None,
    validator: str | None = None,
    scope: str | None = None,
    summary: str | None = None,
    evidence: Iterable[str] = (),
    data: Mapping[str, Any] | None = None,
) -> Row:
    """Record the verdict on the whole mission. `closeout` needs a pass from an independent validator."""
    layout = workdir.layout
    given = {"verdict": verdict, "validator": validator, "scope": scope, "summary": summary}
    fields: Row = {**(data or {}), **without_none(given)}
    if listed := list(map(layout.relative, evidence)):
        fields["evidence"] = listed
    if "verdict" in fields:
        fields["verdict"] = _normal_verdict(str(fields["verdict"]))
        if fields["verdict"] not in VERDICTS:
            raise Refusal(
                "invalid_verdict", f"{fields['verdict']!r} is not a verdict. Use {', '.join(VERDICTS)}."
            )
        # A new verdict must not pass for the word of whoever gave the last one.
        fields = {"verdict": "", "validator": "", "summary": "", "updated_at": now()} | fields
    make_folder(layout.state)
    with FileLock(layout.state):
        message = fields.get("verdict") or read_validation(workdir)["verdict"]
        event = _update_document(
            layout, layout.validation, "Validation Report", fields, "validation_updated", message
        )
    return {"validation": read_validation(workdir), "event": event}


def add_handoff(workdir: Workdir, text: str, status: str) -> Row:
    """Add a dated section to the supervisor's handoff, below what is there."""
    layout = workdir.layout
    make_folder(layout.state)
    with FileLock(layout.state):
        section = f"\n## Handoff at {now()}\n\n{text.strip()}\n"
        event = _update_document(
            layout, layout.handoff, "Internal LLL Handoff", {"status": status}, "handoff", status, section
        )
    return {"handoff": layout.handoff, "event": event}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _normal_verdict(text: str) -> str:
    verdict = re.sub(r"[\s-]+", "_", text.strip()).upper()
    return "pending" if verdict == "PENDING" else verdict


def _append(layout: Layout, path: str, row: Row) -> Row:
    line = encode_line(row)
    make_folder(layout.state)
    append_lines(path, [line])
    return row


def _read_document(path: str) -> Row:
    return read_object(path) if path.endswith(".json") else dict(read_fields(read_markdown(path)))


def _update_document(
    layout: Layout, path: str, title: str, fields: Row, event: str, message: str, section: str = ""
) -> Row:
    """Set some fields, and add a section to a page. The values that are replaced go to the run log first."""
    old = _read_document(path)
    if path.endswith(".json"):
        content = indented_json(old | fields)
    else:
        fields = {re.sub(r"\W", "_", name).lower(): _as_text(value) for name, value in fields.items()}
        page = update_fields(read_markdown(path) or f"# {title}\n", fields)
        content = to_bytes(f"{page.rstrip()}\n{section}")
    if len(content) > MAX_RECORD_BYTES:
        raise too_large(os.path.basename(path))
    replaced = {name: old[name] for name in fields if old.get(name) and old[name] != fields[name]}
    row = _append(
        layout,
        layout.runs,
        event_row(event, message=message, artifacts=[layout.relative(path)], replaced=replaced),
    )
    replace_file(path, content)
    return {name: value for name, value in row.items() if name != "replaced"}


def _as_text(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ", ".join(value) or "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
