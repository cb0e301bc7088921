"""What every part of `Mailbox` shares: the folder and its members."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from lingbase.files import StrPath
from lingmessage import export, members
from lingmessage.members import Member
from lingmessage.store import Store, log_warning
from lingmessage.writer import Writer

HOME_VARIABLE = "LINGMESSAGE_HOME"


class Base:
    def __init__(
        self, root: StrPath | None = None, *, on_warning: Callable[[str], None] | None = None
    ) -> None:
        self.root = Path(os.path.expanduser(root or os.environ.get(HOME_VARIABLE) or "~/.lingmessage"))
        self.warn = on_warning or log_warning
        self._store = Store(os.path.abspath(self.root), self.warn)
        self._exporter = export.Exporter(self._store)
        self._writer = Writer(self._store, self._exporter)

    def __repr__(self) -> str:
        return f"Mailbox({str(self.root)!r})"

    def join(self, name: str, *, display_name: str = "", description: str = "") -> Member:
        """Add a member. Joining again changes nothing."""
        return members.join(self._store, name, display_name, description)

    def members(self) -> tuple[Member, ...]:
        return tuple(members.load_member(self._store, name) for name in members.member_names(self._store))

    def member(self, name: str) -> Member:
        """Look up one member. An unknown name is refused, with a suggestion."""
        return members.load_member(self._store, members.resolve_member(self._store, name))
