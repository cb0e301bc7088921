"""From the files, folders and uploads that were given, to the documents that they stand for."""

import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from lingbase.errors import Refusal, cause_of
from lingloom.documents.base import MAX_DOCUMENT_BYTES, Unreadable, check_size
from lingloom.text import storable

MAX_NAME_CHARS = 500

# Hidden files, and what editors, browsers and file managers leave behind.
_LITTER = re.compile(
    r"\..*|~\$.*|.*(~|\.tmp|\.crdownload|\.part)|thumbs\.db|desktop\.ini|__macosx", re.I | re.S
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Upload(NamedTuple):
    """A file that is not on this machine's disk. The ending of its name gives its type."""

    name: str
    data: bytes


Given = str | os.PathLike[str] | Upload


class Source(NamedTuple):
    name: str
    content: Path | bytes | Unreadable
    folder: Path | None = None
    """The folder that was given, if it was found in one."""

    @property
    def path(self) -> str | None:
        return storable(str(self.content)) if isinstance(self.content, Path) else None

    def size(self) -> int:
        if isinstance(self.content, Unreadable):
            raise self.content
        if not 0 < len(self.name) <= MAX_NAME_CHARS or _CONTROL.search(self.name):
            raise Unreadable("Its name must be one line of 1 to {} characters. Rename it.", MAX_NAME_CHARS)
        if isinstance(self.content, bytes):
            return len(self.content)
        with _opening():
            facts = self.content.stat()
        if not stat.S_ISREG(facts.st_mode):
            raise Unreadable("It is a pipe or a device. Name a file.")
        return facts.st_size

    def read(self) -> bytes:
        check_size(size := self.size())
        if isinstance(self.content, bytes):
            return self.content
        with _opening(), open(str(self.content), "rb") as file:
            # A read reserves all that it is asked for, so ask for more only if the file has grown since.
            data = file.read(size + 1)
            return data + file.read(MAX_DOCUMENT_BYTES - size) if len(data) > size else data


class Listing(NamedTuple):
    sources: list[Source]
    folders: list[Path]


def listing(given: Iterable[Given]) -> Listing:
    """A path that leads nowhere is refused, so that a slip adds nothing."""
    found = Listing([], [])
    for each in given:
        if isinstance(each, Upload):
            found.sources.append(Source(document_name(each.name), bytes(each.data)))
            continue
        if not os.path.exists(typed := os.path.expanduser(each)):
            raise Refusal("path_not_found", "There is no file or folder {!r}. Nothing was added.", typed)
        if (path := Path(typed)).is_dir():
            found.folders.append(folder := path.resolve())
            found.sources.extend(_below(folder, folder))
        else:
            found.sources.append(Source(document_name(path.name), path.parent.resolve() / path.name))
    return found


def document_name(name: str) -> str:
    """macOS spells accents in file names in another way than people type them."""
    return unicodedata.normalize("NFC", storable(name))


def _cannot_open(error: OSError) -> Unreadable:
    return Unreadable("It cannot be opened: {}. Check its path and permissions.", cause_of(error))


@contextmanager
def _opening() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cannot_open(error) from None


def _below(top: Path, folder: Path) -> Iterator[Source]:
    def source(path: Path, problem: Unreadable | None = None) -> Source:
        return Source(document_name(path.relative_to(top).as_posix()), problem or path, top)

    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield source(folder, _cannot_open(error))
        return
    for entry in entries:
        path = folder / entry.name
        if _LITTER.fullmatch(entry.name):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _below(top, path)
        elif entry.is_symlink() and os.path.isdir(path):
            yield source(path, Unreadable("It is a link to a folder. Add that folder by itself."))
        else:
            yield source(path)
