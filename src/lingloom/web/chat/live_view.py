"""A running turn's events, as changes to what a tab shows. It ends as the transcript would show the turn."""

from lingbase.phrases import Phrase
from lingloom.calls import Calls
from lingloom.records import Event, Status, Turn
from lingloom.steps import PersonStep, Step, StepKey
from lingloom.web.chat import markdown
from lingloom.web.chat.outbox import Outbox
from lingloom.web.chat.transcript import Entry, Segment, note


class LiveView:
    def __init__(self, segment: Segment, outbox: Outbox) -> None:
        self._segment = segment
        self._outbox = outbox
        self._earlier_segments = segment.number
        self._working: set[StepKey] = set()
        self._streamed: set[str] = set()
        self._rows: set[str] = set()
        self._answer: list[str] = []
        self._calls = Calls()
        self._is_queued = False
        outbox.show(segment.frame(is_open=True))

    def show(self, event: Event) -> None:
        if event.kind == "answer":
            self._answer.append(event.text)
            self._stream(self._segment.answer(""), event.text)
        elif event.kind == "queued":
            self._is_queued = True
            text = self._segment.words.say("Queued. {}", Phrase(event.text))
            self._outbox.show(note(self._segment.note_id, text, self._segment.id, "hourglass"))
        elif event.kind == "end" and event.turn:
            self._end(event.turn)
        elif event.step:
            self._finish_step(event.step)
        elif event.key and event.kind == "tool_start":
            if event.key not in self._calls:  # an act has had its row since its intent
                self._working.add(event.key)
                self._show_rows(self._segment.calling(event.key, event.text))
        elif event.key:
            self._show_work(event, event.key)

    def break_off(self, reason: str) -> None:
        """The turn goes on, but cannot be followed from here any longer."""
        self._settle()
        self._outbox.show(note(self._segment.note_id, reason, self._segment.id, "error"))

    def _show_work(self, event: Event, key: StepKey) -> None:
        step_id = self._segment.step_id(key)
        if event.kind == "step_start" or key not in self._working:
            self._leave_queue()
            self._working.add(key)
            reasoning_id = self._segment.reasoning(key, "")["id"]
            if reasoning_id in self._streamed:  # the call is being retried
                self._streamed.remove(reasoning_id)
                self._outbox.remove(reasoning_id)
            self._show_rows(self._segment.working(key))
        if event.kind == "reasoning":
            self._stream(self._segment.reasoning(key, ""), event.text)
        elif event.kind == "progress":
            self._extend(step_id, event.text)

    def _finish_step(self, step: Step) -> None:
        if self._earlier_segments:  # these are on the page already
            self._earlier_segments -= isinstance(step, PersonStep)
        elif call := self._calls.add(step):
            self._working.discard(step.key)
            self._show_rows(self._segment.called(call, Status.RUNNING))
        elif step.is_result:
            rows = [row | {"streaming": False} for row in self._segment.worked(step)]
            if not rows and step.key in self._working:
                self._outbox.remove(self._segment.step_id(step.key))
            self._working.discard(step.key)
            self._show_rows(*rows)

    def _show_rows(self, *rows: Entry) -> None:
        """The page adds a new row at the end. An answer that has begun is moved below it."""
        self._outbox.show(*rows)
        if rows and rows[0]["id"] not in self._rows:
            self._rows.add(rows[0]["id"])
            if self._answer:
                self._outbox.remove(self._segment.answer_id)
                self._streamed.remove(self._segment.answer_id)
                self._stream(self._segment.answer(""), "".join(self._answer))

    def _stream(self, empty: Entry, piece: str) -> None:
        """The first piece goes out at once."""
        if empty["id"] in self._streamed:
            self._extend(empty["id"], piece)
        else:
            self._leave_queue()
            self._streamed.add(empty["id"])
            self._outbox.send("stream_start", empty | markdown.reply(piece) | {"streaming": True})

    def _extend(self, entry_id: str, piece: str) -> None:
        self._outbox.extend(entry_id, markdown.escape(piece))

    def _end(self, turn: Turn) -> None:
        self._settle()
        unfinished = (call for call in self._calls.values() if not call.result)
        self._outbox.show(*(self._segment.called(call, turn.status) for call in unfinished))
        self._outbox.show(*self._segment.outcome(turn))

    def _settle(self) -> None:
        self._leave_queue()
        for key in self._working:
            self._outbox.remove(self._segment.step_id(key))
        if self._segment.answer_id in self._streamed:
            self._outbox.send("update_message", {"id": self._segment.answer_id, "streaming": False})
        self._outbox.show(self._segment.frame(is_open=False))

    def _leave_queue(self) -> None:
        if self._is_queued:
            self._is_queued = False
            self._outbox.remove(self._segment.note_id)
