"""One browser tab. It holds nothing that the log does not, so any server can take it over at any time."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from lingbase.errors import Refusal
from lingloom.errors import NotFound
from lingloom.loom import Loom
from lingloom.records import CHAT_SOURCE, Caller
from lingloom.web.chat import profiles, transcript
from lingloom.web.chat.buttons import Buttons
from lingloom.web.chat.follower import Follower
from lingloom.web.chat.history import STANDBY_ID, History
from lingloom.web.chat.outbox import Outbox
from lingloom.web.chat.staging import Staging
from lingloom.web.chat.viewer import Arrival, Viewer


class Typed(NamedTuple):
    """A message from the page."""

    text: str
    id: str
    files: Sequence[str] = ()
    """Their ids in `Staging`."""
    is_in_stored_chat: bool = False
    """The page showed a chat that had been stored."""


class Tab:
    def __init__(
        self, loom: Loom, arrival: Arrival, outbox: Outbox, hang_up: Callable[[], Awaitable[None]]
    ) -> None:
        self.arrival = arrival
        self._loom = loom
        self._staging = Staging(loom.settings.home)
        self._outbox = outbox
        self._viewer = Viewer(loom, arrival, outbox, hang_up)
        buttons = Buttons(outbox, arrival.words)
        self._follower = Follower(loom, self._viewer, buttons, self.handle)
        self._history = History(loom, self._viewer, buttons, self._follower)
        self._one_at_a_time = asyncio.Lock()
        self._is_leaving = False
        """This server takes no more messages."""

    @property
    def takes_files(self) -> bool:
        return self._history.takes_files

    async def handle(self, act: Callable[..., Awaitable[None]] | None = None, *args: object) -> None:
        """Run `act(caller, *args)` for the user as they stand now. A refusal appears in the chat."""
        async with self._one_at_a_time, self._viewer.reporting(self._follower.is_busy):
            caller = await self._viewer.caller()
            if not self._viewer.conversation:
                await self._history.open(caller)
            if act:
                await act(caller, *args)

    async def receive(self, typed: Typed) -> None:
        """Until the page hears that a message is settled, it sends it again on each new socket."""
        is_taken = False

        async def send(caller: Caller) -> None:
            nonlocal is_taken
            is_taken = await self._send(caller, typed)

        await self.handle(send)
        if not self._is_leaving:
            self._outbox.send("message_settled", {"id": typed.id, "is_taken": is_taken})

    def close(self) -> None:
        self._follower.close()

    async def follow_up(self, caller: Caller, text: str) -> None:
        await self._send(caller, Typed(text, str(uuid.uuid4())), is_kept_by_page=False)

    async def stop(self, caller: Caller) -> None:
        if self._history.team is None:
            return
        stopped = await self._loom.stop(self._viewer.conversation, caller=caller)
        if any(turn.turn not in self._follower.followed for turn in stopped) or not (
            stopped or self._follower.followed
        ):
            await self._history.refresh(caller)

    async def retry(self, caller: Caller) -> None:
        revived = await self._loom.restart(self._viewer.conversation, caller=caller)
        if not revived or revived[0].turn.turn != self._follower.last_shown:  # another tab has moved on
            await self._history.refresh(caller)
            return
        self._follower.follow_again(revived[0], revived[0].turn, caller)

    async def decide(self, caller: Caller, approval: str, is_approved: bool, why: str) -> None:
        await self._loom.decide(approval, approved=is_approved, reason=why, caller=caller)
        await self._follower.rejoin(caller)

    async def show_earlier(self, caller: Caller) -> None:
        await self._history.show_earlier(caller)

    async def _send(self, caller: Caller, typed: Typed, *, is_kept_by_page: bool = True) -> bool:
        """Return whether the message is stored."""
        self._viewer.set_busy(True)
        if typed.files and await self._staging.was_sent(caller.user, typed.id):
            await self._history.refresh(caller)
            return True
        answered, self._follower.waiting = self._follower.waiting, None
        try:
            if self._history.team or typed.is_in_stored_chat:
                await self._refuse_if_deleted(caller)
            live = await self._loom.submit(
                self._history.team or self.arrival.profile or await self._default_team(caller),
                typed.text,
                conversation=self._viewer.conversation,
                caller=caller,
                source=CHAT_SOURCE,
                message_id=typed.id,
                answer=answered,
                attachments=await self._staging.read(caller.user, typed.files),
            )
        except Refusal as error:
            self._follower.waiting = answered
            await self._show_refusal(caller, typed, error, is_kept_by_page)
            return False
        await self._staging.mark_sent(caller.user, typed.id, typed.files)
        if live.turn.status.is_active and live.turn.turn == (answered or self._follower.last_shown + 1):
            await self._history.append(live, typed.text, typed.id, caller)
        else:  # a repeat, or the conversation was continued elsewhere
            await self._history.refresh(caller)
        return True

    async def _refuse_if_deleted(self, caller: Caller) -> None:
        """A message to an unknown id would begin a conversation under it."""
        try:
            await self._loom.conversation(self._viewer.conversation, caller=caller)
        except NotFound:
            self._outbox.send("chat_deleted")
            raise Refusal(
                "chat_deleted", "This chat has been deleted. Start a new chat, and your text will be there."
            ) from None

    async def _show_refusal(
        self, caller: Caller, typed: Typed, error: Refusal, is_kept_by_page: bool
    ) -> None:
        if error.code == "late_answer" or (error.code == "approval_pending" and not self._follower.is_paused):
            with suppress(NotFound):  # show what has happened elsewhere
                await self._history.refresh(caller)
        self._outbox.show(transcript.entry(typed.id, "user_message", typed.text))  # a reconnect clears it
        self._is_leaving = error.code == "shutting_down"
        if self._is_leaving and is_kept_by_page:
            self._outbox.show(
                transcript.note(
                    STANDBY_ID,
                    self._viewer.words.say(
                        "The server is restarting. Keep this page open, and your message will be sent."
                    ),
                    icon="hourglass",
                )
            )
        else:
            self._viewer.complain(error, is_unsent=True)

    async def _default_team(self, caller: Caller) -> str:
        if teams := await profiles.menu(self._loom, caller):
            return teams[0].name
        raise Refusal("no_teams", "No team is open to you yet. Ask an admin to publish one.")
