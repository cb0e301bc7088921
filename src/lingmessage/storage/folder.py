"""One thread's folder, and how its files are read.

No symbolic link is followed here. One could bring in any file of the machine, and its target could change
without the folder's stamp showing it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from lingbase.errors import Refusal
from lingbase.files import decode_text
from lingbase.phrases import Phrase
from lingmessage.errors import MailError
from lingmessage.ids import check_id, is_id
from lingmessage.signing import checked, signature_of
from lingmessage.storage.disk import NotRegularFile, explain, parse_object, read_regular_file, stamps_in
from lingmessage.storage.store import Store
from lingmessage.types import Message, MessageType, SourceType, ThreadHeader, check_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    Entry = TypeVar("Entry")

HEADER_FILE = "thread.json"
# In a longer thread, a `stat` of every file after each reply would be most of the cost of an inbox.
LONG_THREAD = 500
_is_message = re.compile(r"msg_.*\.json", re.DOTALL).fullmatch
# What shows an edit or a replacement. Not the ctime, which changes when a hard link is added or removed.
_message_fields = attrgetter("st_mtime_ns", "st_size", "st_ino")


def message_file(message_id: str) -> str:
    return f"msg_{message_id}.json"


def message_id_in(name: str) -> str:
    return name.removeprefix("msg_").removesuffix(".json")


def message_stamp(status: os.stat_result) -> int:
    return hash(_message_fields(status))


class MessageFile:
    """A file that holds a message of its thread."""

    __slots__ = ("fields", "name", "status")

    def __init__(self, name: str, fields: dict[str, Any], status: os.stat_result) -> None:
        self.name = name
        self.fields = fields
        self.status = status

    def unchecked(self) -> Message:
        """The message as the file has it, whatever its signature."""
        return Message.from_dict(self.fields)


class ThreadFolder:
    """One thread's files, for the length of one operation. A damaged file is skipped with a warning."""

    def __init__(self, store: Store, thread_id: str) -> None:
        self.store = store
        self.thread_id = check_id(thread_id, "thread")
        self.path = f"{store.threads}{os.sep}{thread_id}"
        self.is_link = os.path.islink(self.path)
        self.damaged: dict[str, Refusal | OSError] = {}
        """By file name. The folder itself is ""."""
        self._key: str | None = None

    def file(self, name: str) -> str:
        return f"{self.path}{os.sep}{name}"

    def missing(self) -> MailError:
        advice = NotRegularFile(self.path) if self.is_link else Phrase("See 'lingmessage list'.")
        return MailError(
            "unknown_thread", "There is no thread {!r} in {}. {}", self.thread_id, self.store.root, advice
        )

    def require(self) -> ThreadFolder:
        if self.is_link or not os.path.isdir(self.path):
            raise self.missing()
        return self

    def names(self) -> list[str]:
        """The names of the message files, in no order."""
        return list(filter(_is_message, self._list(os.listdir)))

    def inodes(self) -> dict[str, int]:
        """Each message file's inode, which shows that it was replaced and costs no `stat`."""
        return {entry.name: entry.inode() for entry in self._list(os.scandir) if _is_message(entry.name)}

    def stamps(self) -> dict[str, int]:
        """Each message file's stamp, which also shows an edit in place."""
        return dict(self._list(lambda path: stamps_in(path, self.names(), _message_fields).items()))

    def stored_header(self) -> ThreadHeader | None:
        read = self._read(HEADER_FILE)
        return ThreadHeader.from_dict(read[0]) if read else None

    def load(self, name: str) -> MessageFile | None:
        if not (read := self._read(name)):
            return None
        try:
            self._check_belongs(name, read[0])
        except MailError as error:
            found = Phrase("{} is not mail of this thread.", self.file(name))
            self._skip(name, MailError("invalid_message", "{} {}", found, error))
            return None
        return MessageFile(name, *read)

    def files(self) -> Iterator[MessageFile]:
        """Every readable message file, in no order."""
        return filter(None, map(self.load, self.names()))

    def check(self, file: MessageFile) -> Message:
        """The file's message, with its signature checked."""
        message = file.unchecked()
        if message.source_type is SourceType.VERIFIED or signature_of(message):
            return checked(message, self._reading_key(), file.fields["timestamp"])
        return message

    def message(self, name: str) -> Message | None:
        file = self.load(name)
        return self.check(file) if file else None

    def messages_of_type(self, *kinds: MessageType) -> Iterator[Message]:
        return (self.check(file) for file in self.files() if file.unchecked().message_type in kinds)

    def has_message(self, message_id: str) -> bool:
        if is_id(message_id) and os.path.exists(self.file(message_file(message_id))):
            return True
        return any(file.fields["message_id"] == message_id for file in self.files())

    def _list(self, lister: Callable[[str], Iterable[Entry]]) -> Iterable[Entry]:
        try:
            if not self.is_link:
                return lister(self.path)
            if os.path.isdir(self.path):
                self._skip("", NotRegularFile(self.path))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            self._skip("", error)
        return ()

    def _read(self, name: str) -> tuple[dict[str, Any], os.stat_result] | None:
        if self.is_link:
            return None
        path = self.file(name)
        try:
            data, status = read_regular_file(path)
            return parse_object(decode_text(data, path), path), status
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (Refusal, OSError) as error:
            self._skip(name, error)
        return None

    def _check_belongs(self, name: str, fields: dict[str, Any]) -> None:
        check_fields(fields)
        proper = message_file(fields["message_id"])
        if fields["thread_id"] != self.thread_id:
            cause = Phrase("It belongs to thread {!r}.", fields["thread_id"][:100])
        elif not is_id(fields["message_id"]) or not name.isprintable():
            cause = Phrase("Its id or its name is not a plain file name.")
        elif name != proper and os.path.exists(self.file(proper)):
            cause = Phrase("It has the same id as {}.", proper)
        else:
            return
        raise MailError("invalid_message", cause)

    def _skip(self, name: str, error: Refusal | OSError) -> None:
        if name not in self.damaged:
            self.store.warn(Phrase("Skipped: {}", explain(error)))
        self.damaged[name] = error.with_traceback(None)

    def _reading_key(self) -> str:
        if self._key is None:
            try:
                self._key = self.store.secret_key()
            except (Refusal, OSError) as error:
                self.store.warn(Phrase("No signature can be checked: {}", explain(error)))
                self._key = ""
        return self._key
