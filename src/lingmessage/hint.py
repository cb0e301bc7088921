"""A thread's state, kept beside its messages so that a reply need not read them all. Disposable."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from zlib import crc32

from lingbase.files import O_BINARY, write_all
from lingmessage.state import ThreadState
from lingmessage.store import HEADER_FILE, ThreadFolder, stamp_at
from lingmessage.types import Message

HINT_FILE = ".status"
# A folder's stamp can miss a file that another program drops within the same tick of the clock. So the files
# are counted too: at every write in a short thread, and at a fixed cost for each write in a long one.
FILES_COUNTED_PER_WRITE = 64


class Hint:
    """Load a thread's state, from the hint if that still fits the folder and otherwise from the files."""

    def __init__(self, folder: ThreadFolder, *, recount: bool = False) -> None:
        self.folder = folder
        self.state = ThreadState()
        self._damaged: list[str] = []
        self._uncounted_writes = 0
        if not self._restore(recount):
            self._scan()

    def add(self, message: Message) -> None:
        self.state.add(message)
        self._uncounted_writes += 1

    def discard(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.folder.file(HINT_FILE))

    def save(self) -> None:
        """Call this under the thread's lock. It writes in place: a rename would change the folder's stamp."""
        with suppress(OSError):
            descriptor = os.open(self.folder.file(HINT_FILE), os.O_WRONLY | os.O_CREAT | O_BINARY, 0o666)
            try:
                fields = [stamp_at(self.folder.path), self._uncounted_writes, self._damaged, vars(self.state)]
                line = json.dumps(fields).encode()
                write_all(descriptor, b"%08x%s\n" % (crc32(line), line))
            finally:
                os.close(descriptor)

    def _restore(self, recount: bool) -> bool:
        try:
            with open(self.folder.file(HINT_FILE), "rb") as file:
                line = file.readline().rstrip()
            if int(line[:8], 16) != crc32(line[8:]):
                return False
            stamp, self._uncounted_writes, self._damaged, saved = json.loads(line[8:].decode())
            self.state = ThreadState(saved)
        except (OSError, ValueError, KeyError):
            return False
        if stamp != stamp_at(self.folder.path) or any(map(self.folder.claimed, self._damaged)):
            return False
        if not recount and (self._uncounted_writes + 1) * FILES_COUNTED_PER_WRITE < self.state.count:
            return True
        self._uncounted_writes = 0
        return sum(1 for _ in self.folder.entries()) == self.state.count + len(self._damaged)

    def _scan(self) -> None:
        self.state, self._uncounted_writes = ThreadState(), 0
        self.folder.damaged.clear()
        for entry in self.folder.entries():
            if message := self.folder.claimed(entry.name):
                self.state.add(message)
        self._damaged = [name for name in self.folder.damaged if name != HEADER_FILE]
