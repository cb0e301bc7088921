"""A roundtable's questions for the trial model.

Shown a transcript, that model repeats the last speaker. So each call gets only the few lines that it needs.
"""

from collections.abc import Sequence

from lingloom.discuss.questions import Questions
from lingloom.discuss.transcript import Entry, shortened
from lingloom.templates.base import Question, from_user
from lingmessage.personas import MEMBERS
from lingmessage.types import MessageType

ENTRY_TOKENS = 300
LATEST = 5

OPINION = "{role}what is your opinion, and why? Answer in two sentences."
ADDITION = "{role}what would you add? Answer in two sentences."
PROPOSE = 'What will we do? Answer in one sentence that begins with "We will".'
VOTE = "Do you support the proposal? Reply in JSON with your vote (yes or no) and your reason."


class TrialQuestions(Questions):
    def opening(self) -> Question:
        return super().opening()._replace(brief="")

    def statement(self, *, has_spoken: bool, writers: Sequence[str]) -> Question:
        role = f"As {MEMBERS[self._node.id].perspective}, " if self._node.id in MEMBERS else "Now, "
        others = [e for e in self._statements() if not e.is_persona or e.sender != self._node.id]
        heard = [e for e in others if not e.is_persona and e.sender in writers][-2:]
        if heard := heard or (others[-1:] if has_spoken else []):
            remarks = (f"A colleague says: {_short(entry)}" for entry in heard)
            return Question([from_user(self._question(), *remarks, ADDITION.format(role=role))])
        return Question([from_user(*self._background(), self._question(), OPINION.format(role=role))])

    def proposal(self) -> Question:
        opinions = "".join(f"\n- {_short(entry)}" for entry in self._statements()[-LATEST:])
        return Question([from_user(*self._background(), self._question(), f"Opinions:{opinions}", PROPOSE)])

    def vote(self, proposal: str) -> Question:
        own = [
            f"You said: {_short(e)}" for e in self._statements() if e.is_persona and e.sender == self._node.id
        ]
        message = from_user(f"Proposal: {proposal}", *(own[:1] or self._background()), VOTE)
        return super().vote(proposal)._replace(messages=[message], brief="")

    def _question(self) -> str:
        return f"Question: {self._topic}"

    def _background(self) -> list[str]:
        return [_short(entry) for entry in self._said[:1] if entry.text != self._topic]

    def _statements(self) -> list[Entry]:
        return [entry for entry in self._said[1:] if not entry.is_persona or entry.kind == MessageType.REPLY]


def _short(entry: Entry) -> str:
    return shortened(" ".join(entry.text.split()), ENTRY_TOKENS)
