"""What one server may access, and in whose name. Its command line decides, and no tool can widen it."""

from __future__ import annotations

import asyncio
import os
import threading
from contextlib import AsyncExitStack
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import lll
from lingbase.errors import Refusal
from lingloom.mcp.hook import enrol
from lingmessage.mailbox import Mailbox
from lll.layout import absolute
from lll.layout import work_root as default_work_root

if TYPE_CHECKING:
    from lingloom.loom import Loom

_WORKDIRS_KEPT_OPEN = 8


class Access:
    """`member` and `workdir` fix the arguments of those names. Otherwise a workdir is under `work_root`."""

    def __init__(
        self,
        *,
        member: str | None = None,
        mailbox: str | None = None,
        workdir: str | None = None,
        work_root: str | None = None,
        allows_commands: bool = False,
    ) -> None:
        self._open = lru_cache(_WORKDIRS_KEPT_OPEN)(lll.Workdir)
        self.workdir = self._open(absolute(workdir)).root if workdir else None
        self.work_root = absolute(work_root or default_work_root())
        self.mailbox = os.path.abspath(Mailbox(mailbox).root)
        self.member = None if member is None else enrol(Mailbox(self.mailbox), member)
        self.allows_commands = allows_commands
        self.opened = AsyncExitStack()
        self._loom: Loom | None = None
        self._opening = asyncio.Lock()

    def open_workdir(self, name: str) -> lll.Workdir:
        path = self.workdir or self._under_root(name)
        workdir = self._open(path)
        # Another process may have given a Lite workdir its queue.
        if workdir.layout.name == "lite" or not os.path.isdir(workdir.layout.state):
            self._open.cache_clear()
            return self._open(path)
        return workdir

    async def loom(self) -> Loom:
        """The database is opened, and the engine loaded, by the first tool that needs a team."""
        async with self._opening:
            if self._loom is None:
                from lingloom.loom import Loom

                self._loom = await self.opened.enter_async_context(Loom())
        return self._loom

    def _under_root(self, name: str) -> str:
        """Finishing a task runs its check, so a folder from just anywhere would be a way to run commands."""
        path = absolute(os.path.join(self.work_root, os.path.expanduser(name))) if "\0" not in name else ""
        if not path.startswith(self.work_root + os.sep):
            message = f"{name[:200]!r} is not under {self.work_root}. See the workdirs tool"
            raise Refusal("outside_work_root", f"{message}, or have the server started with --workdir.")
        return path


class Call:
    """One use of a tool."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.is_over = threading.Event()
        self._warnings: list[str] = []
        self._workdir: lll.Workdir | None = None

    @cached_property
    def mailbox(self) -> Mailbox:
        return Mailbox(self.access.mailbox, on_warning=self._warnings.append)

    def workdir(self, name: str) -> lll.Workdir:
        self._workdir = self.access.open_workdir(name)
        return self._workdir

    def warnings(self) -> list[str]:
        of_workdir = self._workdir.take_warnings() if self._workdir else ()
        return list(dict.fromkeys([*self._warnings, *of_workdir]))
