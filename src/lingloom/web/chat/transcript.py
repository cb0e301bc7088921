"""Turns as the entries that Chainlit shows.

An entry's id follows from its place in the log, so sending it again replaces it and never doubles it.
A turn is one segment, and one more for each answer that a person gave it: a message, then the work on it.
"""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

from lingbase.phrases import English, Phrase
from lingloom.calls import Calls, CallState, RecordedCall
from lingloom.catalog.starters import TRIAL_NOTICE
from lingloom.engine.turns.forks import has_run_workflow
from lingloom.marks import find_marks
from lingloom.records import Approval, Conversation, Status, Turn
from lingloom.steps import DecisionStep, PersonStep, ReplyStep, RoutingStep, Step, StepKey
from lingloom.templates.control import END
from lingloom.web.chat import calls, markdown
from lingloom.web.chat.failures import failure
from lingloom.web.chat.wording import Words

Entry = dict[str, Any]

AUTHOR = "Lingloom"
TURNS_A_PAGE = 20
"""How many turns a chat opens with, and how many more each request for earlier ones brings."""

_LIMITS: dict[str, English] = {
    "max_rounds": "rounds",
    "max_tokens": "tokens",
    "max_output_tokens": "length",
    "max_seconds": "time",
}


def entry(entry_id: str, kind: str, output: str = "", parent: str | None = None, **more: Any) -> Entry:
    body = markdown.reply(output) if kind in ("assistant_message", "tool", "llm") else {"output": output}
    return {"id": entry_id, "type": kind, "name": AUTHOR, "parentId": parent, **body, **more}


def note(entry_id: str, text: str, parent: str | None = None, icon: str = "info") -> Entry:
    """Something that the chat itself says. The icon "error" marks a failure."""
    is_error = icon == "error"
    metadata = {} if is_error else {"icon": icon}
    return entry(
        entry_id, "system_message", markdown.literal(text), parent, isError=is_error, metadata=metadata
    )


def complaint(text: str, time: object = None) -> Entry:
    """An error that is no part of the log. The page puts `time`, on its own clock, in place of `{time}`."""
    plain = note(str(uuid.uuid4()), text, icon="error")
    return plain | markdown.reply(text, time=time) if time else plain


def approval_id(approval: Approval) -> str:
    return f"approval.{approval.id}"


class Segment(NamedTuple):
    turn: Turn
    number: int
    words: Words

    @classmethod
    def latest(cls, turn: Turn, words: Words) -> "Segment":
        return cls(turn, sum(isinstance(step, PersonStep) for step in turn.steps), words)

    @property
    def id(self) -> str:
        return f"{self.turn.turn}.{self.number}"

    @property
    def answer_id(self) -> str:
        return f"{self.id}.answer"

    @property
    def note_id(self) -> str:
        return f"{self.id}.note"

    def step_id(self, key: StepKey) -> str:
        return f"{self.turn.turn}:{key.round}:{key.attempt}:{key.call}:{key.node}"

    def message(self, text: str) -> Entry:
        shown = entry(f"{self.id}.message", "user_message", text, createdAt=self.turn.created_at.isoformat())
        return shown if self.number else shown | _controls(self.turn)

    def frame(self, *, is_open: bool) -> Entry:
        """Chainlit draws no row for a step of this name, and animates what is in it until it has an end."""
        return entry(self.id, "run", name="on_message", **self._times(is_open))

    def trial_notice(self) -> Entry:
        return note(f"{self.id}.trial", self.words.say(TRIAL_NOTICE), self.id, "flask-conical")

    def working(self, key: StepKey) -> Entry:
        return self._work(key, self.words.say("{} is working", key.node), "", is_open=True)

    def reasoning(self, key: StepKey, text: str) -> Entry:
        step_id = self.step_id(key)
        return entry(f"{step_id}:why", "llm", text, step_id, name=self.words.say("Reasoning"))

    def worked(self, step: Step) -> Iterator[Entry]:
        bids = step.bids if isinstance(step, DecisionStep) else []
        if not isinstance(step, RoutingStep) or len(bids) == 1:  # a team of one has nothing to decide
            return
        if isinstance(step, ReplyStep) and step.tool_calls and not (step.text or step.reasoning):
            return  # its calls have rows of their own
        name = self.words.say("Bids") if bids else step.node
        if step.next_agent not in (None, END):
            name += f" → {step.next_agent}"
        if isinstance(step, ReplyStep):
            name += " · " + self.words.say("{:.1f} s", step.duration_ms / 1000)
        yield self._work(step.key, name, self._content(step), is_open=False)
        if step.reasoning:
            yield self.reasoning(step.key, step.reasoning)

    def calling(self, key: StepKey, tool: str, state: CallState = "running", details: str = "") -> Entry:
        name = f"{tool} · {self.words.say(calls.STATES[state])}"
        return self._work(key, name, details, is_open=state == "running", icon=calls.ICONS[state])

    def called(self, call: RecordedCall, status: Status) -> Entry:
        state = call.state(status)
        details = "\n\n".join(calls.details(call, state, self.words))
        return self.calling(call.first.key, call.name, state, details)

    def answer(self, text: str) -> Entry:
        return entry(self.answer_id, "assistant_message", text, self.id, streaming=False)

    def outcome(self, turn: Turn) -> Iterator[Entry]:
        """The answer of a turn that has ended, and what there is to say about how it ended."""
        if turn.text:
            answer = self.answer(turn.text) | markdown.reply(turn.text, **_sources(turn))
            yield answer if turn.status.is_open else answer | _controls(turn)
        if turn.status is Status.FAILED:
            text = (
                failure(turn.error, self.words)
                if turn.error
                else self.words.say(
                    "Something went wrong on the server. Reload the page to see what was kept."
                )
            )
            yield note(self.note_id, text, self.id, "error")
        elif turn.status is Status.STOPPED:
            yield note(self.note_id, self.words.say("Stopped."), self.id, "circle-stop")
        elif approvals := turn.approvals:
            for approval in approvals:
                text = "\n\n".join(calls.request(approval, self.words))
                yield note(approval_id(approval), "", self.id, "shield-question") | markdown.reply(text)
            yield note(
                self.note_id,
                self.words.say("The answer goes on here once that is decided. You can leave and come back."),
                self.id,
                "hourglass",
            )
        elif turn.status is Status.WAITING:
            yield note(
                self.note_id, self.words.say("Waiting for your answer."), self.id, "message-circle-question"
            )
        elif turn.limit:
            text = self.words.say(
                "This answer ended early, at its limit of {} ({}).",
                Phrase(_LIMITS.get(turn.limit, "")),
                turn.limit,
            )
            yield note(self.note_id, text, self.id, "gauge")

    def _work(self, key: StepKey, name: str, output: str, *, is_open: bool, icon: str = "bot") -> Entry:
        metadata = {"icon": icon}
        return entry(
            self.step_id(key), "tool", output, self.id, name=name, metadata=metadata, **self._times(is_open)
        )

    def _content(self, step: Step) -> str:
        if not isinstance(step, DecisionStep):
            return step.text
        if step.fallback:
            return self.words.say("The reply could not be used, so the template's fallback applied.")
        return "\n".join(f"- {markdown.literal(bid.node)}: {bid.bid:.2f}" for bid in step.bids)

    def _times(self, is_open: bool) -> Entry:
        """Chainlit only asks whether these are set. Order comes from the log, never from a time."""
        moment = self.turn.created_at.isoformat()
        return {"start": moment, "end": None if is_open else moment}


def _controls(turn: Turn) -> Entry:
    """The page's scripts in `public/turns/` add their buttons to an entry that has these fields."""
    place = {"conversation": turn.conversation, "turn": turn.turn, "revision": turn.revision}
    return {"metadata": {"turn": place | {"may_repeat": not has_run_workflow(turn)}}}


def _sources(turn: Turn) -> dict[str, Any]:
    """What the page needs to make an answer's marks into buttons. It fetches a passage later."""
    if not turn.citations:
        return {}
    cited = [{"number": c.number, "document": c.document, "page": c.page} for c in turn.citations]
    marks = sorted({turn.text[mark.start : mark.end] for mark in find_marks(turn.text)})
    return {"sources": {"conversation": turn.conversation, "turn": turn.turn, "cited": cited, "marks": marks}}


def attachments(turn: Turn, root: str, message_id: str = "") -> Iterator[Entry]:
    """Chainlit's elements for the files of a turn's message."""
    for index, file in enumerate(turn.attachments):
        query = urlencode({"conversation": turn.conversation, "turn": turn.turn, "index": index})
        yield {
            "id": f"{turn.turn}.file.{index}",
            "forId": message_id or f"{turn.turn}.0.message",
            "type": "file" if file.document_id else "image",
            "name": file.name,
            "mime": file.media_type,
            "display": "inline",
            "size": "small",
            "url": f"{root}/project/attachment?{query}",
        }


def thread(conversation: Conversation, entries: Sequence[Entry] = (), **metadata: Any) -> Any:
    return {
        "id": conversation.id,
        "name": conversation.title,
        "createdAt": conversation.updated_at.isoformat(),  # the sidebar sorts and groups by this
        "userId": conversation.user,
        "userIdentifier": conversation.user,
        "revision": conversation.revision,
        "tags": [],
        "metadata": metadata,
        "steps": list(entries),
        "elements": [],
    }


def page(turns: Sequence[Turn], words: Words, *, on_trial: bool, parent: str | None = None) -> list[Entry]:
    """Consecutive turns, below a place for those that came before them."""
    entries: list[Entry] = []
    if turns and (first := turns[0].turn) > 1:
        place = place_before(first)
        entries.append(entry(place, "run", name="on_chat_start"))  # draws no row either
        entries.append(note(f"{place}.note", words.say("Earlier turns: {:,}", first - 1), place, "history"))
    for turn in turns:
        entries += _entries(turn, words, on_trial)
    return [item | {"parentId": item["parentId"] or parent} for item in entries]


def place_before(turn: int) -> str:
    return f"before.{turn}"


def _entries(turn: Turn, words: Words, on_trial: bool) -> Iterator[Entry]:
    segment, last = Segment(turn, 0, words), Segment.latest(turn, words)
    yield segment.message(turn.input)
    yield segment.frame(is_open=turn.status.is_active and last.number == 0)
    if on_trial and turn.turn == 1:
        yield segment.trial_notice()
    question, made = "", Calls(turn.steps)
    for step in turn.steps:
        if isinstance(step, PersonStep):
            yield segment.answer(question)
            segment = segment._replace(number=segment.number + 1)
            yield segment.message(step.text)
            yield segment.frame(is_open=turn.status.is_active and segment.number == last.number)
        elif call := made.get(step.key):
            if step is call.first:
                yield segment.called(call, turn.status)
        else:
            question = step.text if isinstance(step, ReplyStep) and step.question else question
            yield from segment.worked(step)
    if not turn.status.is_active:
        yield from segment.outcome(turn)
