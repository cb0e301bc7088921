"""Where a mailbox keeps its files, and how they are read."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator

from lingbase.errors import Refusal, describe_os_error
from lingbase.files import make_folder, read_json, read_text
from lingbase.limits import MAX_RECORD_BYTES, too_large
from lingbase.replies import printable
from lingmessage.errors import MailError, as_mail_error
from lingmessage.ids import check_id, is_id, new_id
from lingmessage.signing import checked, signature_of
from lingmessage.types import Message, Record, SourceType, ThreadHeader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

KEY_VARIABLE = "LINGMESSAGE_SECRET_KEY"
HEADER_FILE = "thread.json"
SET_ASIDE = "set-aside"
CACHE_FOLDER = ".cache"


def message_file(message_id: str) -> str:
    return f"msg_{message_id}.json"


def encode_text(text: str) -> bytes:
    """Encode JSON text. A lone surrogate becomes its JSON escape, so any Python string can be stored."""
    return text.encode("utf-8", "backslashreplace")


def encode_file(record: Record | dict[str, Any]) -> bytes:
    fields = record.to_dict() if isinstance(record, Record) else record
    data = encode_text(json.dumps(fields, ensure_ascii=False, indent=2))
    if len(data) > MAX_RECORD_BYTES:
        with as_mail_error():
            raise too_large("The message")
    return data


def read_object(path: str) -> dict[str, Any]:
    data = read_json(path)
    if not isinstance(data, dict):
        raise MailError("invalid_json", f"{path} is not a JSON object. Mend the file.")
    return data


def stamp_of(status: os.stat_result) -> int:
    """A number that changes with a file, or with the names in a folder. Only caches may keep it."""
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size))


def stamp_at(path: str) -> int:
    try:
        return stamp_of(os.stat(path))
    except FileNotFoundError:
        return 0


def explain(error: Refusal | OSError) -> str:
    return (describe_os_error(error) if isinstance(error, OSError) else error).message


def log_warning(text: str) -> None:
    import logging

    logging.getLogger("lingmessage").warning("%s", printable(text))


class Store:
    """The root folder of a mailbox."""

    def __init__(self, root: str, warn: Callable[[str], None], threads: str = "threads") -> None:
        self.root = root
        self.warn = warn
        self.threads = self.path(threads)

    def path(self, name: str) -> str:
        return f"{self.root}{os.sep}{name}"

    def create(self) -> None:
        make_folder(self.root, mode=0o700)
        make_folder(self.threads)

    def folder(self, thread_id: str) -> ThreadFolder:
        return ThreadFolder(self, check_id(thread_id, "thread"))

    def thread_ids(self) -> Iterator[str]:
        try:
            with os.scandir(self.threads) as entries:
                yield from (entry.name for entry in entries if entry.is_dir() and is_id(entry.name))
        except FileNotFoundError:
            return

    def secret_key(self) -> str:
        """The key, or "" if there is none. A key file that cannot be read is an error, not "no key"."""
        try:
            with as_mail_error():
                return os.environ.get(KEY_VARIABLE) or read_text(self.path(".secret_key")).strip()
        except FileNotFoundError:
            return ""

    def require_key(self) -> str:
        if key := self.secret_key():
            return key
        advice = f"Set {KEY_VARIABLE}, or put one in {self.path('.secret_key')}."
        raise MailError("no_key", f"Signatures need a secret key. {advice}")

    def set_aside(self, path: str) -> str:
        """Move something that is in the way to a folder that nothing reads. Return its new path."""
        target = os.path.join(self.path(SET_ASIDE), os.path.relpath(path, self.root))
        if os.path.lexists(target):
            target += f".{new_id()[:8]}"
        make_folder(os.path.dirname(target))
        os.rename(path, target)
        return target


class ThreadFolder:
    """One thread's files, for the length of one operation. A damaged file is skipped with a warning."""

    def __init__(self, store: Store, thread_id: str) -> None:
        self.store = store
        self.thread_id = thread_id
        self.path = f"{store.threads}{os.sep}{thread_id}"
        self.damaged: dict[str, Refusal | OSError] = {}
        self._key: str | None = None

    def file(self, name: str) -> str:
        return f"{self.path}{os.sep}{name}"

    def missing(self) -> MailError:
        advice = "See 'lingmessage list'."
        return MailError(
            "unknown_thread", f"There is no thread {self.thread_id!r} in {self.store.root}. {advice}"
        )

    def entries(self) -> Iterator[os.DirEntry[str]]:
        """The message files, in no order."""
        try:
            with os.scandir(self.path) as entries:
                for entry in entries:
                    if entry.name.startswith("msg_") and entry.name.endswith(".json") and entry.is_file():
                        yield entry
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self._skip("", error)

    def stored_header(self) -> ThreadHeader | None:
        try:
            return ThreadHeader.from_dict(read_object(self.file(HEADER_FILE)))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (Refusal, OSError) as error:
            self._skip(HEADER_FILE, error)
            return None

    def claimed(self, name: str) -> Message | None:
        """A message as its file has it, with the signature unchecked."""
        loaded = self.load(name)
        return loaded[0] if loaded else None

    def message(self, name: str) -> Message | None:
        loaded = self.load(name)
        return self.check(*loaded) if loaded else None

    def check(self, message: Message, data: dict[str, Any]) -> Message:
        if message.source_type is SourceType.VERIFIED or signature_of(message):
            return checked(message, self._reading_key(), data["timestamp"])
        return message

    def messages(self) -> Iterator[Message]:
        """Every readable message, in no order."""
        return filter(None, (self.message(entry.name) for entry in self.entries()))

    def holds(self, message_id: str) -> bool:
        if is_id(message_id) and os.path.exists(self.file(message_file(message_id))):
            return True
        return any(message.message_id == message_id for message in self.messages())

    def load(self, name: str) -> tuple[Message, dict[str, Any]] | None:
        """An unchecked message, and the JSON that it came from."""
        try:
            data = read_object(self.file(name))
            return self._parse(name, data), data
        except FileNotFoundError:
            return None
        except (Refusal, OSError) as error:
            self._skip(name, error)
            return None

    def _parse(self, name: str, data: dict[str, Any]) -> Message:
        try:
            message = Message.from_dict(data)
        except MailError as error:
            cause = error.message
        else:
            proper = message_file(message.message_id)
            if message.thread_id != self.thread_id:
                cause = f"It belongs to thread {message.thread_id[:100]!r}."
            elif not is_id(message.message_id) or not name.isprintable():
                cause = "Its id or its name is not a plain file name."
            elif name != proper and os.path.exists(self.file(proper)):
                cause = f"It has the same id as {proper}."
            else:
                return message
        raise MailError("invalid_message", f"{self.file(name)} is not mail of this thread. {cause}")

    def _skip(self, name: str, error: Refusal | OSError) -> None:
        if name not in self.damaged:
            self.store.warn(f"Skipped: {explain(error)}")
        self.damaged[name] = error.with_traceback(None)

    def _reading_key(self) -> str:
        if self._key is None:
            try:
                self._key = self.store.secret_key()
            except (Refusal, OSError) as error:
                self.store.warn(f"No signature can be checked: {explain(error)}")
                self._key = ""
        return self._key
