"""Rows of the three append-only logs."""

from __future__ import annotations

import os
from typing import Any

from lingbase.jsonl import append_lines, encode_line
from lll.layout import Layout
from lll.store.rows import Row
from lll.times import now


def event_row(event: str, *, run_id: str | None = None, **fields: Any) -> Row:
    return {
        "ts": now(),
        "run_id": run_id or f"R-{os.urandom(5).hex()}",
        "task_id": None,
        "actor": "lll",
        "carrier": "lll",
        "event": event,
        "status": "ok",
        "message": "",
        "artifacts": [],
        "exit_code": None,
        "duration_ms": None,
        **fields,
    }


def error_row(fields: Row) -> Row:
    row = {"ts": now(), "type": "workflow_error", "severity": "info", "what_happened": "unknown"}
    notes = dict.fromkeys(("impact", "fix_or_fallback", "self_maintenance"), "unknown")
    return {**row, "evidence": [], **notes, **fields}


def log_error(layout: Layout, fields: Row) -> None:
    append_lines(layout.errors, [encode_line(error_row(fields))], sync=False)


def trace_row(fields: Row) -> Row:
    return {
        "ts": now(),
        "type": "change",
        "item": "",
        "evidence": [],
        "status": "supported",
        "notes": "",
    } | fields
