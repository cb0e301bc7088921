"""An open workdir: what every function of the API takes first."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property

from lingbase.errors import Refusal
from lingbase.files import StrPath
from lll.layout import Layout, find_workdir
from lll.schedule import Schedule
from lll.store.queue import Queue
from lll.store.rows import Row, clean_settings, without_none
from lll.texts import read_object

_MAX_WARNINGS = 50
_PLAIN_SETTINGS = (
    *("repo", "lease_ttl_seconds", "retry_delay_seconds", "silence_seconds"),
    *("setup_cmd", "protect", "hook_cmd", "agent_pause_seconds", "limit_wait_seconds"),
)


class _Warnings:
    """A class of its own, so that the queue and the workdir form no reference cycle."""

    def __init__(self, on_warning: Callable[[str], None] | None) -> None:
        self.waiting: list[str] = []
        self._on_warning = on_warning

    def add(self, text: str) -> None:
        if text not in self.waiting:
            self.waiting = [*self.waiting[1 - _MAX_WARNINGS :], text]
            if self._on_warning:
                self._on_warning(text)


class Workdir:
    """A folder of long work, in any layout. Threads may share one, and it follows other processes' changes.

    Warnings wait for `take_warnings`. They also go to `on_warning` as they arise, while the queue is held.
    After an edit or a crash, a view brings the files up to date. Without `fold_on_read`, views never write.
    """

    def __init__(
        self, path: StrPath, *, on_warning: Callable[[str], None] | None = None, fold_on_read: bool = True
    ) -> None:
        self.root = find_workdir(path)
        self._warnings, self._fold_on_read = _Warnings(on_warning), fold_on_read
        self.reopen()
        if self.layout.name == "lite" and not os.path.isfile(self.layout.mission):
            message = "{} is not a workdir. Find one with 'lll list', or make one with 'lll init'."
            raise Refusal("not_a_workdir", message, self.root)

    def reopen(self) -> None:
        """Look at the layout again, after a Lite workdir has grown a queue."""
        self.layout = Layout(self.root)
        self.queue = Queue(self.layout, self._warnings.add, fold_on_read=self._fold_on_read)
        vars(self).pop("schedule", None)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.queue)

    def settings(self) -> Row:
        """The values of `lll-config.json` that are set, under the names of the task fields that they fill."""
        config = read_object(self.layout.config)
        git, verify = (
            part if isinstance(part := config.get(name), dict) else {} for name in ("git", "verify")
        )
        values = {
            **{name: config.get(name) for name in _PLAIN_SETTINGS},
            "delivery": git.get("delivery"),
            "verify_cmd": verify.get("default_cmd"),
        }
        try:
            return without_none(clean_settings(values))
        except Refusal as error:
            raise Refusal("invalid_config", f"{self.layout.config}: {error}") from None

    def warn(self, text: str) -> None:
        self._warnings.add(text)

    def take_warnings(self) -> list[str]:
        taken, self._warnings.waiting = self._warnings.waiting, []
        return taken
