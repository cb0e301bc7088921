"""Who is at a tab, and how they are told of a refusal or a fault."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from lingbase.errors import Refusal
from lingloom.errors import Unauthenticated
from lingloom.loom import Loom
from lingloom.records import Caller
from lingloom.web.chat import transcript
from lingloom.web.chat.failures import reason
from lingloom.web.chat.outbox import Outbox
from lingloom.web.chat.wording import Words

log = logging.getLogger("lingloom.chat")


class Arrival(NamedTuple):
    """What a page says when it connects. Only `session` is proved."""

    session: str
    tab_id: str
    thread_id: str
    profile: str
    words: Words
    root: str
    """The path under which the chat is served."""


class Viewer:
    def __init__(
        self, loom: Loom, arrival: Arrival, outbox: Outbox, hang_up: Callable[[], Awaitable[None]]
    ) -> None:
        self.arrival = arrival
        self.outbox = outbox
        self.words = arrival.words
        self.conversation = ""
        """Its id, once the tab is open. A new one is stored with its first message."""
        self._loom = loom
        self._hang_up = hang_up
        self._is_busy: bool | None = None

    async def caller(self) -> Caller:
        caller = (await self._loom.accounts.session_user(self.arrival.session)).as_caller()
        self.words = self.words._replace(has_details=caller.is_admin)
        return caller

    @asynccontextmanager
    async def reporting(self, is_busy: Callable[[], bool]) -> AsyncIterator[None]:
        """Whatever happens inside, the page is told, and is left busy only while a turn runs."""
        try:
            yield
        except Unauthenticated:
            self.outbox.send("reload")  # which leads to the login form
            await self.outbox.emptied()
            await self._hang_up()
            return
        except Refusal as error:
            self.complain(error)
        except Exception:
            log.exception("the chat failed", extra={"conversation": self.conversation})
            self.outbox.show(
                transcript.complaint(
                    self.words.say(
                        "Something went wrong on the server. Reload the page to see what was kept."
                    )
                )
            )
        self.set_busy(is_busy())

    def complain(self, error: Refusal, *, is_unsent: bool = False) -> None:
        text = reason(error, self.words)
        if is_unsent:
            text = self.words.say("Not sent. {}", text)
        self.outbox.show(transcript.complaint(text, error.details.get("resets_at")))

    def set_busy(self, is_busy: bool) -> None:
        if is_busy != self._is_busy:
            self._is_busy = is_busy
            self.outbox.send("task_start" if is_busy else "task_end")
