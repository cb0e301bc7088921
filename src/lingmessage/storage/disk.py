"""Encoding and reading single files, and the stamps that show when one has changed."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from operator import attrgetter
from stat import S_ISREG

from lingbase.errors import Refusal, describe_os_error
from lingbase.files import O_BINARY, parse_json, read_text
from lingbase.limits import MAX_RECORD_BYTES, too_large
from lingbase.phrases import Phrase
from lingmessage.errors import MailError, as_mail_error
from lingmessage.types import Json, Record, ThreadHeader

# Do not follow a symbolic link, or block on a pipe.
O_REGULAR = O_BINARY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
stamped_fields = attrgetter("st_mtime_ns", "st_ctime_ns", "st_size")


class NotRegularFile(MailError):
    """A link, a pipe or the like, where mail should be."""

    def __init__(self, path: str) -> None:
        found = Phrase("a symbolic link") if os.path.islink(path) else Phrase("not a regular file")
        super().__init__(
            "not_plain", Phrase("{} is {}, so it is not read. Put a copy there, or remove it.", path, found)
        )


def encode_text(text: str) -> bytes:
    """Encode JSON text. A lone surrogate becomes its JSON escape, so any Python string can be stored."""
    return text.encode("utf-8", "backslashreplace")


def encode_file(record: Record | Json) -> bytes:
    fields = record.to_dict() if isinstance(record, Record) else record
    data = encode_text(json.dumps(fields, ensure_ascii=False, indent=2))
    if len(data) > MAX_RECORD_BYTES:
        with as_mail_error():
            raise too_large(Phrase("The message"))
    return data


def encode_entry(header: ThreadHeader) -> bytes:
    """A thread's line in the cache and in `index.json`."""
    return encode_text(header.to_json())


def read_regular_file(path: str) -> tuple[bytes, os.stat_result]:
    """A regular file's content, and its status from just before it was read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | O_REGULAR)
    except OSError:
        if os.path.islink(path):
            raise NotRegularFile(path) from None
        raise
    try:
        status = os.fstat(descriptor)
        if not S_ISREG(status.st_mode):
            raise NotRegularFile(path)
        if status.st_size > MAX_RECORD_BYTES:
            raise too_large(path)
        data = os.read(descriptor, status.st_size)
        while len(data) < status.st_size and (more := os.read(descriptor, status.st_size - len(data))):
            data += more
        return data, status
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)


def parse_object(text: str, path: str) -> Json:
    fields = parse_json(text, path)
    if not isinstance(fields, dict):
        raise MailError("invalid_json", "{} is not a JSON object. Mend the file.", path)
    return fields


def read_object(path: str) -> Json:
    return parse_object(read_text(path), path)


def stamp_of(status: os.stat_result) -> int:
    """A number that changes with a file, or with the names in a folder. Only caches may keep it."""
    return hash(stamped_fields(status))


def stamp_at(path: str) -> int:
    try:
        return stamp_of(os.lstat(path))
    except FileNotFoundError:
        return 0


def stamps_in(
    folder: str, names: list[str], fields: Callable[[os.stat_result], tuple[int, ...]]
) -> dict[str, int]:
    """A stamp made of `fields`, for each of the names that is still in the folder."""
    stamps: dict[str, int] = {}
    if not names:
        return stamps
    # Not walking the folder's path for each name saves a third of the time.
    parent = os.open(folder, os.O_RDONLY) if os.stat in os.supports_dir_fd else None
    prefix = f"{folder}{os.sep}" if parent is None else ""
    try:
        for name in names:
            try:  # noqa: SIM105 (`suppress` would cost a quarter of the loop)
                stamps[name] = hash(fields(os.lstat(prefix + name, dir_fd=parent)))
            except OSError:
                pass
    finally:
        if parent is not None:
            os.close(parent)
    return stamps


def explain(error: Refusal | OSError) -> str:
    return (describe_os_error(error) if isinstance(error, OSError) else error).message
