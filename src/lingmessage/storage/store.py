"""Where a mailbox keeps its files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from lingbase.files import make_folder, read_text
from lingbase.replies import printable
from lingmessage.errors import MailError, as_mail_error
from lingmessage.ids import is_id, new_id

KEY_VARIABLE = "LINGMESSAGE_SECRET_KEY"
KEY_FILE = ".secret_key"
SET_ASIDE = "set-aside"
CACHE_FOLDER = ".cache"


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
                return os.environ.get(KEY_VARIABLE) or read_text(self.path(KEY_FILE)).strip()
        except FileNotFoundError:
            return ""

    def require_key(self) -> str:
        if key := self.secret_key():
            return key
        message = "Signatures need a secret key. Set {}, or put one in {}."
        raise MailError("no_key", message, KEY_VARIABLE, self.path(KEY_FILE))

    def set_aside(self, path: str) -> None:
        """Move something that is in the way to a folder that nothing reads."""
        target = os.path.join(self.path(SET_ASIDE), os.path.relpath(path, self.root))
        if os.path.lexists(target):
            target += f".{new_id()[:8]}"
        make_folder(os.path.dirname(target))
        os.rename(path, target)
