"""Files that a page has uploaded for a message that it has not sent yet.

They wait on this server's disk, so that they outlast a lost connection and a restart.
"""

import asyncio
import hashlib
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lingbase.errors import Refusal
from lingbase.files import make_folder, replace_file
from lingloom.engine.turns.uploads import MAX_ATTACHMENTS, MAX_NAME_CHARS
from lingloom.messages import Attachment

KEPT_SECONDS = 24 * 3600
MAX_FILES_A_USER = 2 * MAX_ATTACHMENTS


class Staging:
    """A file holds the attachment's name, a zero byte, and its content."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "uploads"

    async def add(self, user: str, attachment: Attachment) -> str:
        """Return its id. Old files go, and so do this user's oldest if they have too many."""
        file_id = uuid.uuid4().hex
        name = attachment.name[-MAX_NAME_CHARS:].replace("\0", "").encode(errors="replace")
        await asyncio.to_thread(self._sweep, user)
        await asyncio.to_thread(replace_file, self._path(user, file_id), name + b"\0" + attachment.data)
        return file_id

    async def read(self, user: str, file_ids: Sequence[str]) -> list[Attachment]:
        if len(file_ids) > MAX_ATTACHMENTS:
            raise Refusal("too_many_attachments", "A message can have {} attachments.", MAX_ATTACHMENTS)
        try:
            files = [await asyncio.to_thread(self._path(user, each).read_bytes) for each in file_ids]
        except FileNotFoundError:
            raise Refusal("upload_gone", "An attachment is no longer here. Attach it again.") from None
        parts = (file.partition(b"\0") for file in files)
        return [Attachment(name.decode(), data) for name, _, data in parts]

    async def mark_sent(self, user: str, message_id: str, file_ids: Sequence[str]) -> None:
        """The message is stored, and its files with it. An empty file stays, to tell a repeat of it."""
        if file_ids:
            await asyncio.to_thread(self._path(user, f"sent/{message_id}").touch)
        for file_id in file_ids:
            await asyncio.to_thread(self._path(user, file_id).unlink, missing_ok=True)

    async def was_sent(self, user: str, message_id: str) -> bool:
        return await asyncio.to_thread(self._path(user, f"sent/{message_id}").exists)

    def _path(self, user: str, file_id: str) -> Path:
        return self._folder / f"{_digest(user)}-{_digest(file_id)}"

    def _sweep(self, user: str) -> None:
        make_folder(self._folder)
        ages = {}
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):  # another upload has just swept it away
                ages[path] = time.time() - path.stat().st_mtime
        own = sorted((path for path in ages if path.name.startswith(_digest(user))), key=ages.__getitem__)
        for path in own[MAX_FILES_A_USER - 1 :] + [path for path, age in ages.items() if age > KEPT_SECONDS]:
            path.unlink(missing_ok=True)


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:32]
