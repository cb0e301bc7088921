"""JSON Lines: one object a line, split on LF only."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping

from lingbase.errors import Refusal
from lingbase.files import O_BINARY, StrPath, sync_file, write_all
from lingbase.limits import MAX_RECORD_BYTES, too_large

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def encode_line(row: Mapping[str, object]) -> bytes:
    # A lone surrogate becomes its JSON escape, so any Python string can be stored.
    line = _compact(row).encode("utf-8", "backslashreplace") + b"\n"
    if len(line) > MAX_RECORD_BYTES:
        raise too_large("A record")
    return line


def append_lines(path: StrPath, lines: Iterable[bytes], *, sync: bool = True) -> None:
    """Append encoded lines in one write. They never join a line that a crash cut off."""
    data = b"".join(lines)
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | O_BINARY, 0o666)
    try:
        if size := os.lseek(descriptor, 0, os.SEEK_END):
            os.lseek(descriptor, size - 1, os.SEEK_SET)
            if os.read(descriptor, 1) != b"\n":
                data = b"\n" + data
        write_all(descriptor, data)
        if sync:
            sync_file(descriptor)
    finally:
        os.close(descriptor)


def read_rows(path: StrPath) -> Iterator[tuple[int, dict[str, Any] | Refusal]]:
    """Yield each line's number with its object, or with what is wrong with it. Blank lines are skipped."""
    with open(path, "rb") as file:
        number = 0
        while line := file.readline(MAX_RECORD_BYTES + 1):
            number += 1
            if len(line) > MAX_RECORD_BYTES:
                while line and not line.endswith(b"\n"):
                    line = file.readline(MAX_RECORD_BYTES)
                yield number, too_large(f"{os.fspath(path)} line {number}")
            elif line.removeprefix(b"\xef\xbb\xbf").strip():
                yield number, _decode(line, path, number)


def _decode(line: bytes, path: StrPath, number: int) -> dict[str, Any] | Refusal:
    try:
        row = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else str(error)
    else:
        if isinstance(row, dict):
            return row
        cause = f"found {type(row).__name__}"
    message = f"{os.fspath(path)} line {number} is not a JSON object ({cause}). Mend or remove that line."
    return Refusal("invalid_json", message)
