"""Files that are whole or absent after a crash."""

from __future__ import annotations

import io
import json
import os
from contextlib import suppress

from lingbase.errors import Refusal
from lingbase.limits import MAX_RECORD_BYTES, too_large
from lingbase.phrases import Phrase

TYPE_CHECKING = False  # importing typing would slow the start of every command
if TYPE_CHECKING:
    from typing import Any

StrPath = str | os.PathLike[str]
O_BINARY = getattr(os, "O_BINARY", 0)
TEMP_SUFFIX = ".tmp"


def sync_file(descriptor: int) -> None:
    getattr(os, "fdatasync", os.fsync)(descriptor)


def sync_folder(folder: StrPath) -> None:
    """Make the names in a folder durable."""
    if os.name == "nt":  # Windows cannot open a folder
        return
    descriptor = os.open(folder or ".", os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: StrPath, *, mode: int = 0o777) -> None:
    """Create a folder and its parents, durably."""
    if os.path.isdir(folder):
        return
    parent = os.path.dirname(os.path.abspath(folder))
    make_folder(parent)
    os.makedirs(folder, mode, exist_ok=True)
    sync_folder(parent)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def replace_file(path: StrPath, data: bytes, *, sync: bool = True, mode: int = 0o666) -> None:
    """Swap in new content at once. Without `sync`, a power cut may lose it: use that for derived files."""
    temp = _write_temp(path, data, sync, mode)
    try:
        os.replace(temp, path)
    except OSError:
        os.unlink(temp)
        raise
    if sync:
        sync_folder(os.path.dirname(path))


def create_file(path: StrPath, data: bytes, *, sync: bool = True, mode: int = 0o666) -> bool:
    """Publish a whole file unless the name is taken. Return whether this call made it."""
    temp = _write_temp(path, data, sync, mode)
    try:
        os.link(temp, path)
    except FileExistsError:
        return False
    finally:
        os.unlink(temp)
    if sync:
        sync_folder(os.path.dirname(path))
    return True


def write_new_file(path: StrPath, data: bytes, *, sync: bool = True, mode: int = 0o666) -> None:
    """Write a file that nobody reads yet, as in a folder that is about to be renamed into place."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | O_BINARY, mode)
    try:
        write_all(descriptor, data)
        if sync:
            sync_file(descriptor)
    finally:
        os.close(descriptor)


def _write_temp(path: StrPath, data: bytes, sync: bool, mode: int) -> str:
    folder, name = os.path.split(path)
    temp = os.path.join(folder, f".{name[:50]}.{os.urandom(6).hex()}{TEMP_SUFFIX}")
    try:
        write_new_file(temp, data, sync=sync, mode=mode)
    except OSError as error:
        with suppress(OSError):
            os.unlink(temp)
        error.filename = os.fspath(path)  # the caller has never heard of the temporary name
        raise
    return temp


def read_text(path: StrPath) -> str:
    """Read a UTF-8 file of at most 16 MB, with or without a BOM."""
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_RECORD_BYTES:
            raise too_large(os.fspath(path))
        if size:
            data = file.readall()
        else:  # a pipe states no size, and may never end
            with io.BufferedReader(file) as stream:
                data = stream.read(MAX_RECORD_BYTES + 1)
    return decode_text(data, os.fspath(path))


def decode_text(data: bytes, source: str) -> str:
    """Decode at most 16 MB of UTF-8, with or without a BOM. `source` names it in a refusal."""
    if len(data) > MAX_RECORD_BYTES:
        raise too_large(source)
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        message = Phrase("{} is not UTF-8 text (byte {}). Save it as UTF-8.", source, error.start)
        raise Refusal("not_utf8", message) from None


def read_json(path: StrPath) -> Any:
    return parse_json(read_text(path), os.fspath(path))


def parse_json(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refusal("invalid_json", "{} is not valid JSON: {}. Mend the file.", source, error) from None
