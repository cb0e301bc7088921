"""Reading and replacing `tasks.jsonl`, which a person may save at any moment."""

from __future__ import annotations

import os
import time
import zlib
from contextlib import suppress
from typing import NamedTuple

from lingbase.files import TEMP_SUFFIX, sync_file, sync_folder, write_all
from lll.store.rows import Row

Signature = tuple[int, int, int]
BUFFER_BYTES = 1 << 16
_SETTLE_SECONDS = 0.05


class Snapshot(NamedTuple):
    """The lines of the queue file at one moment. A missing file has no signature."""

    lines: list[bytes]
    signature: Signature | None

    def matches(self, fold: Row) -> bool:
        return bool(self.signature) and fingerprint(b"".join(self.lines)).items() <= fold.items()


def fingerprint(content: bytes) -> dict[str, int]:
    return {"size": len(content), "crc32": zlib.crc32(content)}


def signature_of(path: str | int) -> Signature | None:
    try:
        stat = os.stat(path)
    except FileNotFoundError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def take_snapshot(path: str) -> Snapshot:
    signature = signature_of(path)
    try:
        with open(path, "rb", buffering=BUFFER_BYTES) as file:
            return Snapshot(file.readlines(), signature)
    except FileNotFoundError:
        return Snapshot([], None)


def settled(snapshot: Snapshot, path: str) -> Snapshot:
    """Let an editor finish saving: half a file would look like rows that were removed."""
    quiet_rounds = 0
    for _ in range(40):
        time.sleep(_SETTLE_SECONDS)
        if signature_of(path) != snapshot.signature:
            snapshot, quiet_rounds = take_snapshot(path), 0
        # Saving starts by emptying the file, which can take the file system a while.
        elif (quiet_rounds := quiet_rounds + 1) >= (1 if snapshot.lines else 10):
            break
    return snapshot


def replace_unless_changed(path: str, content: bytes, expected: Signature | None) -> Signature | None:
    """Swap in new content and return its signature, or return None if someone has just saved the file."""
    folder, name = os.path.split(path)
    staged = os.path.join(folder, f".{name}{TEMP_SUFFIX}")  # one name, so that kills leave no pile of them
    try:
        with open(staged, "wb", buffering=0) as file:
            write_all(file.fileno(), content)
            sync_file(file.fileno())
        # Backdate it by one tick, so that even an immediate edit of the same size changes the mtime.
        with suppress(OSError):
            os.utime(staged, ns=(os.stat(staged).st_mtime_ns - 1,) * 2)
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
