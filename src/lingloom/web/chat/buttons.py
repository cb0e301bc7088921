"""The buttons under a tab's entries."""

from typing import Any

from lingloom.records import Approval, Caller, Status, Turn
from lingloom.web.chat.calls import VERBS
from lingloom.web.chat.outbox import Outbox
from lingloom.web.chat.transcript import Segment, approval_id, place_before
from lingloom.web.chat.wording import Words

MAX_FOLLOW_UPS = 5
_OF_A_TURN = ("retry", "cancel", *(f"follow_up.{number}" for number in range(MAX_FOLLOW_UPS)))


class Buttons:
    def __init__(self, outbox: Outbox, words: Words) -> None:
        self._outbox = outbox
        self._words = words
        self._shown: list[str] = []

    def reset(self) -> None:
        """A page keeps its buttons when it connects anew, and we cannot know which it has."""
        self._shown = [*_OF_A_TURN, "earlier"]
        self.clear()

    def clear(self) -> None:
        for button_id in self._shown:
            self._outbox.send("remove_action", {"id": button_id})
        self._shown = []

    def offer_earlier(self, first_shown: int) -> None:
        self._outbox.send("remove_action", {"id": "earlier"})
        if first_shown > 1:
            under = f"{place_before(first_shown)}.note"
            self._send("earlier", under, self._words.say("Show earlier turns"), "chevrons-up")

    def offer_after(self, turn: Turn, caller: Caller) -> None:
        """What can be done next, with this turn as the conversation's last."""
        self.clear()
        segment = Segment.latest(turn, self._words)
        if turn.status in (Status.FAILED, Status.STOPPED):
            self._offer("retry", segment.note_id, self._words.say("Try again"), "rotate-ccw")
        elif approvals := turn.approvals:
            for approval in filter(caller.may_approve, approvals):
                self._offer_decision(approval)
            self._offer("cancel", segment.note_id, self._words.say("Stop this turn"), "x")
        elif turn.status is Status.WAITING:
            self._offer("cancel", segment.note_id, self._words.say("Cancel"), "x")
        elif turn.status is Status.DONE:
            for number, text in enumerate(turn.suggestions[:MAX_FOLLOW_UPS]):
                self._offer(f"follow_up.{number}", segment.answer_id, text, "corner-down-right", text=text)

    def _offer_decision(self, approval: Approval) -> None:
        """Each button names its approval, so that a stale one can never answer another."""
        payload = {
            "approval": approval.id,
            "question": self._words.say("Why not? The team is told your reason. You can leave this empty."),
        }
        for verb, icon in (("approve", "check"), ("deny", "ban")):
            button_id, label = f"{verb}.{approval.id}", self._words.say(VERBS[approval.reason][verb])
            self._outbox.send("remove_action", {"id": button_id})  # the page may have it from an old socket
            self._offer(button_id, approval_id(approval), label, icon, **payload)

    def _offer(self, button_id: str, under: str, label: str, icon: str, **payload: Any) -> None:
        self._shown.append(button_id)
        self._send(button_id, under, label, icon, **payload)

    def _send(self, button_id: str, under: str, label: str, icon: str, **payload: Any) -> None:
        name = button_id.partition(".")[0]
        button = {
            "id": button_id,
            "name": name,
            "forId": under,
            "label": label,
            "icon": icon,
            "payload": payload,
        }
        self._outbox.send("action", button)
