"""A thread's state, saved beside its messages so that a reply need not read them. Safe to delete."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from zlib import crc32

from lingbase.errors import Refusal
from lingbase.files import write_all
from lingmessage.storage.disk import O_REGULAR, read_regular_file, stamp_at
from lingmessage.storage.folder import HEADER_FILE, ThreadFolder
from lingmessage.storage.state import ThreadState
from lingmessage.types import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HINT_FILE = ".status"
# The checksum's seed. Change it when the rules for valid mail change, so that older hints are ignored.
VERSION = 1
# A folder's stamp can miss a file that another program drops within the same tick of the clock. So the files
# are counted too: at every write in a short thread, and at a fixed cost for each write in a long one.
FILES_COUNTED_PER_WRITE = 64


def _read(folder: ThreadFolder) -> list[Any]:
    """The folder's stamp, the uncounted writes, the damaged files and the state; or nothing."""
    if folder.is_link:
        return []
    try:
        line = read_regular_file(folder.file(HINT_FILE))[0].partition(b"\n")[0]
        return json.loads(line[8:].decode()) if int(line[:8], 16) == crc32(line[8:], VERSION) else []
    except (OSError, Refusal, ValueError):
        return []


def discard_if_wrong(folder: ThreadFolder, state: ThreadState) -> None:
    """A file that was edited in place leaves the folder's stamp as it was."""
    if not folder.is_link and _read(folder)[3:] != [vars(state)]:
        with suppress(OSError):
            os.unlink(folder.file(HINT_FILE))


class Hint:
    """A thread's state, from the hint if that still fits the folder and otherwise from the files."""

    def __init__(self, folder: ThreadFolder) -> None:
        self.folder = folder
        self.state = ThreadState()
        self._damaged: list[str] = []
        self._uncounted_writes = 0

    def load(self) -> Hint:
        if not self.restore():
            self.scan()
        return self

    def add(self, message: Message) -> None:
        self.state.add(message)
        self._uncounted_writes += 1

    def discard(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.folder.file(HINT_FILE))

    def save(self) -> None:
        """Call this under the thread's lock. It writes in place: a rename would change the folder's stamp."""
        with suppress(OSError):
            descriptor = os.open(self.folder.file(HINT_FILE), os.O_WRONLY | os.O_CREAT | O_REGULAR, 0o666)
            try:
                fields = [stamp_at(self.folder.path), self._uncounted_writes, self._damaged, vars(self.state)]
                line = json.dumps(fields).encode()
                write_all(descriptor, b"%08x%s\n" % (crc32(line, VERSION), line))
            finally:
                os.close(descriptor)

    def restore(self, *, recount: bool = False) -> bool:
        try:
            stamp, self._uncounted_writes, self._damaged, saved = _read(self.folder)
            self.state = ThreadState(saved)
        except (ValueError, KeyError):
            return False
        if stamp != stamp_at(self.folder.path) or any(map(self.folder.load, self._damaged)):
            return False
        if not recount and (self._uncounted_writes + 1) * FILES_COUNTED_PER_WRITE < self.state.count:
            return True
        self._uncounted_writes = 0
        return len(self.folder.names()) == self.state.count + len(self._damaged)

    def scan(self) -> None:
        self.state, self._uncounted_writes = ThreadState(), 0
        self.folder.damaged.clear()
        for file in self.folder.files():
            self.state.add(file.unchecked())
        self._damaged = [name for name in self.folder.damaged if name != HEADER_FILE]
