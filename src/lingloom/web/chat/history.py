"""The conversation on a tab's page: its latest turns, earlier ones, and each new message."""

import uuid

from lingloom.engine.live import LiveTurn
from lingloom.errors import NotFound
from lingloom.loom import Loom
from lingloom.records import Caller, Conversation, Turn
from lingloom.web.chat import profiles, transcript
from lingloom.web.chat.buttons import Buttons
from lingloom.web.chat.failures import reason
from lingloom.web.chat.follower import Follower
from lingloom.web.chat.transcript import TURNS_A_PAGE, Segment
from lingloom.web.chat.viewer import Viewer

STANDBY_ID = "standby"
"""Of a note on why the chat cannot go on yet. It stands until a message is taken."""


class History:
    def __init__(self, loom: Loom, viewer: Viewer, buttons: Buttons, follower: Follower) -> None:
        self.takes_files = False
        self.team: str | None = None
        """Known once the conversation exists."""
        self._loom = loom
        self._viewer = viewer
        self._outbox = viewer.outbox
        self._buttons = buttons
        self._follower = follower
        self._first_shown = 1

    async def open(self, caller: Caller) -> None:
        # A new conversation's id follows from the tab's, so a tab that never heard it still comes back to it.
        own = str(uuid.uuid5(uuid.NAMESPACE_OID, ascii((caller.user, self._viewer.arrival.tab_id))))
        try:
            conversation = await self._loom.conversation(self._viewer.arrival.thread_id or own, caller=caller)
        except NotFound as error:
            teams = await profiles.menu(self._loom, caller)
            if self._viewer.arrival.thread_id:
                self._outbox.send("resume_thread_error", reason(error, self._viewer.words))
            elif not (self._viewer.arrival.profile or teams):
                self._outbox.show(
                    transcript.note(
                        STANDBY_ID,
                        self._viewer.words.say("No team is open to you yet. Ask an admin to publish one."),
                    )
                )
            chosen = [team for team in teams if team.name == self._viewer.arrival.profile] or teams
            self._describe_team(takes_files=bool(chosen) and chosen[0].takes_files)
            self._viewer.conversation = own
        else:
            await self._show(conversation, caller)

    async def refresh(self, caller: Caller) -> None:
        await self._show(await self._loom.conversation(self._viewer.conversation, caller=caller), caller)

    async def show_earlier(self, caller: Caller) -> None:
        turns = await self._loom.show(
            self._viewer.conversation, last=TURNS_A_PAGE, before=self._first_shown, caller=caller
        )
        if turns:
            place = transcript.place_before(self._first_shown)
            self._outbox.remove(f"{place}.note")
            self._outbox.show(*await self._page(turns, place))
            self._show_attachments(turns)
            self._buttons.offer_earlier(self._first_shown)

    async def append(self, live: LiveTurn, text: str, message_id: str, caller: Caller) -> None:
        segment = Segment.latest(live.turn, self._viewer.words)
        self._follower.stop_watching()
        self._buttons.clear()
        if segment.number:
            self._outbox.remove(segment._replace(number=segment.number - 1).note_id)
        self._outbox.remove(STANDBY_ID)
        self._outbox.show(segment.message(text) | {"id": message_id})
        if not segment.number:  # an answer to a question has no files
            self._show_attachments([live.turn], message_id)
        if self.team is None:
            self.team = live.turn.team
            self._outbox.send(
                "first_interaction", {"interaction": "message", "thread_id": self._viewer.conversation}
            )
            if await self._loom.is_on_trial_model(self._viewer.conversation):
                self._outbox.show(segment.frame(is_open=True), segment.trial_notice())
        self._follower.follow(live, caller)

    async def _show(self, conversation: Conversation, caller: Caller) -> None:
        turns = await self._loom.show(conversation.id, last=TURNS_A_PAGE, caller=caller)
        is_offered = conversation.team in (team.name for team in await profiles.menu(self._loom, caller))
        # Told of a profile that it does not list, the page would reconnect for ever.
        metadata = {"chat_profile": conversation.team} if is_offered else {}
        thread = transcript.thread(conversation, await self._page(turns), **metadata)
        team = (await self._loom.blueprint(conversation.id)).team
        self._follower.stop_following()
        self._outbox.send("first_interaction", {"interaction": "resume", "thread_id": conversation.id})
        self._outbox.send("resume_thread", thread)
        self._show_attachments(turns)
        self._describe_team(team.uploads, None if is_offered else team.name or conversation.team)
        self._buttons.reset()
        self._buttons.offer_earlier(self._first_shown)
        self._viewer.conversation, self.team = conversation.id, conversation.team
        self._follower.last_shown, self._follower.waiting = turns[-1].turn, None
        for turn in turns:
            if turn.status.is_active:
                live = await self._loom.follow(conversation.id, turn.turn, caller=caller)
                self._follower.follow(live, caller, shown=turn)
            else:
                self._follower.note_ending(turn, caller)

    def _describe_team(self, takes_files: bool, unlisted_title: str | None = None) -> None:
        self.takes_files = takes_files
        self._outbox.send("team", {"takes_files": takes_files, "unlisted_title": unlisted_title})

    def _show_attachments(self, turns: list[Turn], message_id: str = "") -> None:
        for turn in turns:
            for element in transcript.attachments(turn, self._viewer.arrival.root, message_id):
                self._outbox.send("element", element)

    async def _page(self, turns: list[Turn], parent: str | None = None) -> list[transcript.Entry]:
        self._first_shown = turns[0].turn
        on_trial = self._first_shown == 1 and await self._loom.is_on_trial_model(turns[0].conversation)
        return transcript.page(turns, self._viewer.words, on_trial=on_trial, parent=parent)
