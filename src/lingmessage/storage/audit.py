"""`audit.log`: one line for each operation. It never holds a body."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass

from lingbase.jsonl import append_lines
from lingbase.limits import MAX_RECORD_BYTES
from lingbase.phrases import Phrase
from lingmessage import times
from lingmessage.storage.disk import encode_text, explain
from lingmessage.storage.store import Store
from lingmessage.types import Record, as_text

AUDIT_FILE = "audit.log"
BLOCK_BYTES = 1 << 16
_encode = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True, slots=True)
class AuditLogEntry(Record):
    timestamp: str
    operation: str
    thread_id: str
    message_id: str
    sender: str
    details: str = ""


def line(
    operation: str, thread_id: str = "", message_id: str = "", sender: str = "", details: str = ""
) -> bytes:
    values = (times.now(), operation, thread_id, message_id, sender, details)
    return encode_text(_encode(dict(zip(AuditLogEntry.__slots__, values, strict=True)))) + b"\n"


def record(store: Store, lines: list[bytes]) -> None:
    """Log what has happened. An error here would make the caller repeat work that is done, so it warns."""
    try:
        append_lines(store.path(AUDIT_FILE), lines, sync=False)
    except OSError as error:
        store.warn(Phrase("Stored, but not written to {}: {}", AUDIT_FILE, explain(error)))


def _parse(text: bytes) -> dict[str, object] | None:
    try:
        row = json.loads(text.decode().removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) and "operation" in row else None


def log_size(store: Store) -> int:
    try:
        return os.stat(store.path(AUDIT_FILE)).st_size
    except FileNotFoundError:
        return 0


def count(store: Store) -> int:
    return sum(1 for _ in _rows(store, 0))


def newest_first(store: Store, start: int = 0) -> Iterator[AuditLogEntry]:
    for row in _rows(store, start):
        yield AuditLogEntry(*(as_text(row.get(name)) for name in AuditLogEntry.__slots__))


def _rows(store: Store, start: int) -> Iterator[dict[str, object]]:
    """Read the log backwards as far as byte `start`, passing over lines that are not entries."""
    if not (position := log_size(store)):
        return
    with open(store.path(AUDIT_FILE), "rb") as file:
        unfinished = b""
        while position > start:
            length = min(max(BLOCK_BYTES, len(unfinished)), position - start)
            position = file.seek(position - length)
            unfinished, *lines = (file.read(length) + unfinished[:MAX_RECORD_BYTES]).split(b"\n")
            yield from filter(None, map(_parse, reversed(lines)))
        if row := _parse(unfinished):
            yield row
