"""JSON Lines: one object a line, split on LF only."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from lingbase.errors import Refusal
from lingbase.files import O_BINARY, StrPath, sync_file, sync_folder, write_all
from lingbase.limits import MAX_RECORD_BYTES, too_large
from lingbase.phrases import Phrase

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_PART_OF_A_TOKEN = r"|t|tr|tru|f|fa|fal|fals|n|nu|nul|-|\.|[eE][+-]?|\\?u[0-9a-fA-F]{0,4}"


class CutOffLine(Refusal):
    """A line that is the start of a JSON object and no more: what a crash leaves of an append."""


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
            if not size:  # the file may be new, and its name must last too
                sync_folder(os.path.dirname(path))
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        os.close(descriptor)


def read_rows(path: StrPath) -> Iterator[tuple[int, dict[str, Any] | Refusal]]:
    """Yield each line's number with its object, or with what is wrong with it. Blank lines are skipped."""
    with open(path, "rb") as file:
        yield from parse_rows(file, path)


def parse_rows(file: BinaryIO, name: StrPath) -> Iterator[tuple[int, dict[str, Any] | Refusal]]:
    """Like `read_rows`, for an open file that messages call `name`."""
    number = 0
    while line := file.readline(MAX_RECORD_BYTES + 1):
        number += 1
        if len(line) > MAX_RECORD_BYTES:
            yield number, too_large(Phrase("{} line {}", os.fspath(name), number))
            while line and not line.endswith(b"\n"):
                line = file.readline(MAX_RECORD_BYTES)
        elif line := line.removeprefix(b"\xef\xbb\xbf").strip():
            yield number, _decode(line, name, number)


def _decode(line: bytes, name: StrPath, number: int) -> dict[str, Any] | Refusal:
    try:
        row = json.loads(line.decode())
    except json.JSONDecodeError as error:
        cause = error.msg
    except UnicodeDecodeError:
        cause = Phrase("it is not UTF-8 text")
    except (ValueError, RecursionError) as error:
        cause = str(error)
    else:
        if isinstance(row, dict):
            return row
        cause = Phrase("found {}", type(row).__name__)
    message = Phrase(
        "{} line {} is not a JSON object ({}). Mend or remove that line.", os.fspath(name), number, cause
    )
    return (CutOffLine if _is_cut_off(line) else Refusal)("invalid_json", message)


def _is_cut_off(line: bytes) -> bool:
    try:
        json.loads(text := line.decode())
    except UnicodeDecodeError as error:
        return error.reason == "unexpected end of data" and _is_cut_off(line[: error.start])
    except json.JSONDecodeError as error:
        at_end = error.msg.startswith("Unterminated") or re.fullmatch(_PART_OF_A_TOKEN, text[error.pos :])
        return text.startswith("{") and bool(at_end)
    except (ValueError, RecursionError):
        pass
    return False
