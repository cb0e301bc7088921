"""A turn that someone in this process runs or waits for, and the news of it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import suppress
from contextvars import copy_context
from itertools import groupby

from lingbase.phrases import Phrase
from lingloom.errors import TurnFailed
from lingloom.records import Event, EventKind, Status, Turn
from lingloom.steps import StepKey

PIECES = ("progress", "reasoning", "answer")
_MERGE_EVERY = 256
"""A piece's event is many times the size of its text, so they are not all kept."""


class LiveTurn:
    """Keeps the events so far, so that a follower who joins late misses nothing."""

    def __init__(self, turn: Turn, on_end: Callable[["LiveTurn"], None] | None = None) -> None:
        self.turn = turn
        self.has_ended = False
        self.steps = {step.position: step for step in turn.steps}
        """The recorded steps that followers have heard of, by position."""
        self.cause: Exception | None = None
        """What made the turn fail, if it ran in this process."""
        self.runs_at: str | None = None
        """The other process that was last seen running it."""
        self.context = copy_context()
        self._on_end = on_end
        self._merged = [Event("accepted", turn=turn), *(Event("step_end", "", s.key, s) for s in turn.steps)]
        self._latest: list[Event] = []
        self._answer: list[str] = []
        self._unread: dict[object, list[Event]] = {}
        """By follower."""
        self._error: BaseException | None = None
        self._news: asyncio.Event | None = None
        self._ended = asyncio.Event()

    def publish(self, event: Event) -> None:
        if self.has_ended:
            return
        self._latest.append(event)
        if event.step:
            self.steps[event.step.position] = event.step
        elif event.kind == "answer":
            self._answer.append(event.text)
        if self._unread:
            for unread in self._unread.values():
                unread.append(event)
            self._wake()
        if len(self._latest) == _MERGE_EVERY:
            self._merge_latest()

    def announce_wait(self) -> None:
        if self.turn.status is Status.QUEUED and self.turn.turn > 1 and len(self._so_far()) == 1:
            self.publish(Event("queued", Phrase("An earlier turn of this conversation comes first.")))

    def catch_up(self, turn: Turn) -> None:
        """Publish what the log holds and followers have not heard."""
        for step in turn.steps:
            if step.position not in self.steps:
                self.publish(Event("step_end", "", step.key, step))
        if turn.status.is_active or self.has_ended:
            return
        if turn.status is Status.WAITING and len(turn.steps) < len(self.steps):
            return  # old news: the answer that it waited for has come since
        if turn.status in (Status.DONE, Status.WAITING):
            self.extend_answer(turn.text)
        self.turn = turn
        self.publish(Event("end", turn=turn))
        self._end()

    def extend_answer(self, text: str) -> None:
        """Publish the rest of this text, if it continues the answer that is out."""
        sent = self.answer_so_far()
        if len(text) > len(sent) and text.startswith(sent):
            self.publish(Event("answer", text[len(sent) :]))

    def answer_so_far(self) -> str:
        return "".join(self._answer)

    def abort(self, error: BaseException) -> None:
        """Tell followers that this process can no longer report on the turn."""
        if not self.has_ended:
            self._error = error
            self._end()

    async def wait_for_end(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._ended.wait()

    async def result(self) -> Turn:
        await self._ended.wait()
        if self._error:
            raise self._error
        return self.turn

    async def unless_failed(self) -> Turn:
        """`result`, or else `TurnFailed`."""
        if (await self.result()).status is Status.FAILED:
            raise TurnFailed(self.turn) from self.cause
        return self.turn

    async def events(self) -> AsyncGenerator[Event, None]:
        """Pieces of text that arrived while the follower was busy come as one."""
        async for batch in self.batches():
            for event in batch:
                yield event
        if self._error:
            raise self._error

    async def batches(self) -> AsyncGenerator[list[Event], None]:
        """All that is new each time, until the turn ends or this process loses sight of it."""
        follower = object()
        self._unread[follower] = unread = self._so_far()
        try:
            while unread or not self.has_ended:
                if unread:
                    batch = list(_merge(unread))
                    unread.clear()
                    yield batch
                else:
                    self._news = self._news or asyncio.Event()
                    await self._news.wait()
        finally:
            del self._unread[follower]

    def _so_far(self) -> list[Event]:
        return self._merged + self._latest

    def _merge_latest(self) -> None:
        merged = list(_merge(self._latest))
        self._merged += merged
        self._latest.clear()
        for unread in self._unread.values():
            if len(unread) >= _MERGE_EVERY:
                unread[-_MERGE_EVERY:] = merged

    def _end(self) -> None:
        self.has_ended = True
        self._ended.set()
        self._wake()
        if self._on_end:
            self._on_end(self)

    def _wake(self) -> None:
        if self._news:
            self._news.set()
            self._news = None


def _merge(events: list[Event]) -> Iterator[Event]:
    for is_text, run in groupby(events, lambda event: event.kind in PIECES):
        if not is_text:
            yield from run
            continue
        pieces: defaultdict[tuple[EventKind, StepKey | None], list[str]] = defaultdict(list)
        for event in run:
            pieces[event.kind, event.key].append(event.text)
        yield from (Event(kind, "".join(texts), key) for (kind, key), texts in pieces.items())
