"""Reading `tasks.jsonl`, as the loop wrote it or as a person saved it."""

from __future__ import annotations

import gc
import io
import json
import os
import time
import zlib
from contextlib import suppress
from typing import NamedTuple

from lingbase.errors import Refusal
from lingbase.files import TEMP_SUFFIX, sync_file, sync_folder, write_all
from lingbase.jsonl import parse_rows
from lll.statuses import CLOSED, DONE
from lll.store.rows import STATE_FIELDS, Row, clean_row

Signature = tuple[int, int, int]
_SETTLE_SECONDS = 0.05
_BATCH = 200
_OFTEN_ALIKE = (
    *("status", "carrier", "preset", "executor", "delivery", "acceptance", "inputs", "depends_on"),
    *("timeout_seconds", "lease_ttl_seconds", "created_at", "updated_at", "verify_cmd", "repo"),
)


class Snapshot(NamedTuple):
    """The bytes of the queue file at one moment. A missing file has no signature."""

    data: bytes
    signature: Signature | None

    def matches(self, fold: Row) -> bool:
        return bool(self.signature) and all(fold.get(key) == x for key, x in fingerprint(self.data).items())


def fingerprint(data: bytes) -> dict[str, int]:
    return {"size": len(data), "crc32": zlib.crc32(data)}


def signature_of(path: str | int) -> Signature | None:
    try:
        stat = os.stat(path)
    except FileNotFoundError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def take_snapshot(path: str) -> Snapshot:
    signature = signature_of(path)
    try:
        with open(path, "rb") as file:
            return Snapshot(file.read(), signature)
    except FileNotFoundError:
        return Snapshot(b"", None)


def settled(snapshot: Snapshot, path: str) -> Snapshot:
    """Let an editor finish saving: half a file would look like rows that were removed."""
    quiet_rounds = 0
    for _ in range(40):
        time.sleep(_SETTLE_SECONDS)
        if signature_of(path) != snapshot.signature:
            snapshot, quiet_rounds = take_snapshot(path), 0
        # Saving starts by emptying the file, which can take the file system a while.
        elif (quiet_rounds := quiet_rounds + 1) >= (1 if snapshot.data else 10):
            break
    return snapshot


def replace_unless_changed(path: str, data: bytes, expected: Signature | None) -> Signature | None:
    """Swap in new content and return its signature, or return None if someone has just saved the file."""
    folder, name = os.path.split(path)
    staged = os.path.join(folder, f".{name}{TEMP_SUFFIX}")  # one name, so that kills leave no pile of them
    try:
        with open(staged, "wb", buffering=0) as file:
            write_all(file.fileno(), data)
            sync_file(file.fileno())
        signature = signature_of(staged)
        if signature_of(path) != expected:  # as late as possible, since editors take no lock
            return None
        os.replace(staged, path)
    except OSError as error:
        error.filename = path
        raise
    finally:
        with suppress(OSError):
            os.unlink(staged)
    sync_folder(folder)
    return signature


def parse_own(lines: list[bytes]) -> dict[str, Row]:
    """Return the rows of a file that the loop wrote. It needs no checks, and parses in batches."""
    was_collecting = gc.isenabled()
    gc.disable()  # the collector would walk the growing list again and again
    try:
        starts = range(0, len(lines), _BATCH)
        return {row["id"]: row for start in starts for row in _parse_batch(lines[start : start + _BATCH])}
    finally:
        if was_collecting:
            gc.enable()


def _parse_batch(lines: list[bytes]) -> list[Row]:
    """Neighbours share the values that they have in common, which halves the memory of a long queue."""
    rows: list[Row] = json.loads(b"[%b]" % b",".join(lines))
    first, last = rows[0], rows[-1]
    common = {name: x for name in _OFTEN_ALIKE if (x := first.get(name)) is not None and x == last.get(name)}
    for row in rows:
        if common.items() <= row.items():
            row |= common
    return rows


def parse_edited(data: bytes, path: str) -> tuple[dict[str, Row], list[Refusal]]:
    """Return the rows that can be read, and what is wrong with the other lines."""
    rows: dict[str, Row] = {}
    damage = []
    for number, typed in parse_rows(io.BytesIO(data), path):
        if isinstance(typed, Refusal):
            damage.append(typed)
            continue
        try:
            row = clean_row(typed)
            if rows.setdefault(row["id"], row) is not row:
                raise Refusal("duplicate_id", f"The id {row['id']} is used twice. Change or remove one.")
        except Refusal as error:
            damage.append(Refusal(error.code, f"{path} line {number}: {error}"))
    return rows, damage


def reconcile(edited: Row, known: Row | None) -> Row:
    """The file wins for the definition. The state comes from the higher `rev`, and from the file on a tie."""
    if known is None:
        return edited
    rev = edited.get("rev") or 0
    if (known.get("rev") or 0) > rev:
        definition = {
            name: value for name, value in edited.items() if name in known or name not in STATE_FIELDS
        }
        return definition | {name: known[name] for name in STATE_FIELDS if name in known}
    if edited["status"] in CLOSED and known["status"] not in CLOSED and rev == (known.get("rev") or 0):
        # Closed by hand: no check ran, and an older copy must not reopen it.
        return edited | {"rev": rev + 1} | ({"checked": False} if edited["status"] in DONE else {})
    return edited
