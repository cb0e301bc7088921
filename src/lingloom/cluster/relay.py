"""A turn's events, from the process that runs it to the processes that follow it.

A follower asks for a feed, which starts at the turn's first event and numbers its batches. After a gap it
asks for a new one. None of this is needed for the answer: the engine reads that from the log in any case.
"""

import asyncio
import dataclasses
import itertools
import time
from typing import Any
from weakref import WeakKeyDictionary

from lingbase.phrases import pack, unpack
from lingloom.cluster.bus import Bus
from lingloom.engine.live import PIECES, LiveTurn
from lingloom.engine.turns.engine import Engine
from lingloom.records import Event, Problem, Status
from lingloom.steps import Step, StepKey, is_typed, shown_passages

BATCH_SECONDS = 0.02
"""How long tokens gather once the first has gone out."""
ASK_AGAIN_SECONDS = 1.0


@dataclasses.dataclass
class _Feed:
    """What a follower has heard under one ticket."""

    ticket: int
    owner: str | None
    asked_at: float = dataclasses.field(default_factory=time.monotonic)
    batches: int = 0
    repeats: str | None = None
    """The part of the answer that followers have already, which this feed has yet to repeat."""
    agrees: bool = True


class Relay:
    def __init__(self, engine: Engine, bus: Bus) -> None:
        self._engine = engine
        self._bus = bus
        self._tickets = itertools.count(1)
        self._feeds: WeakKeyDictionary[LiveTurn, _Feed] = WeakKeyDictionary()
        self._senders: dict[tuple[int, str], asyncio.Task[None]] = {}
        bus.handlers |= {"want": self._on_want, "events": self._on_events, "joined": self._on_joined}

    def expect(self, live: LiveTurn, owner: str | None = None) -> int:
        """Return the ticket of a new feed, and ignore all earlier ones."""
        self._feeds[live] = feed = _Feed(next(self._tickets), owner)
        return feed.ticket

    def tune_in(self, live: LiveTurn, owner: str) -> None:
        """Make sure of a feed from the turn's present owner."""
        feed = self._feeds.get(live)
        is_recent = feed and time.monotonic() - feed.asked_at < ASK_AGAIN_SECONDS
        if not (feed and feed.owner in (owner, None) and (feed.batches or is_recent)):
            self._bus.post(owner, "want", live.turn.id, self._bus.me, self.expect(live, owner))

    def send(self, live: LiveTurn, follower: str, ticket: int) -> None:
        key = (live.turn.id, follower)
        if earlier := self._senders.get(key):
            earlier.cancel()
        self._senders[key] = asyncio.create_task(self._send(live, follower, ticket))

    async def close(self) -> None:
        senders = list(self._senders.values())
        for sender in senders:
            sender.cancel()
        await asyncio.gather(*senders, return_exceptions=True)

    async def _send(self, live: LiveTurn, follower: str, ticket: int) -> None:
        numbers = itertools.count()
        async for events in live.batches():
            packed = [_pack(event) for event in events if event.kind != "accepted"]
            self._bus.post(follower, "events", live.turn.id, ticket, self._bus.me, next(numbers), packed)
            if events[-1].kind in PIECES:
                await live.wait_for_end(BATCH_SECONDS)
        del self._senders[live.turn.id, follower]

    def _on_want(self, turn_id: int, follower: str, ticket: int) -> None:
        if self._engine.is_running(turn_id) and (live := self._engine.followed.get(turn_id)):
            self.send(live, follower, ticket)

    def _on_joined(self, name: str) -> None:
        """What was sent while either end was away is lost, and no later batch may come to show the gap."""
        for live, feed in list(self._feeds.items()):
            if name in (feed.owner, self._bus.me):
                del self._feeds[live]

    def _on_events(self, turn_id: int, ticket: int, owner: str, number: int, events: list[Any]) -> None:
        live = self._engine.followed.get(turn_id)
        feed = self._feeds.get(live) if live else None
        if not live or not feed or feed.ticket != ticket:
            return
        if number != feed.batches or self._engine.is_running(turn_id):
            del self._feeds[live]
            return
        feed.owner, feed.batches = owner, number + 1
        for kind, text, key, more in events:
            if kind == "answer":
                _pass_answer(live, feed, text)
            elif kind == "end":
                _pass_ending(live, text, *more)
            else:
                _pass_work(live, Event(kind, text, key and StepKey(*key), more and Step.from_row(more)))


def _pack(event: Event) -> tuple[Any, ...]:
    if turn := event.turn:
        error = turn.error and (turn.error.code, pack(turn.error.message))
        return "end", turn.text, None, (turn.status, turn.limit, error, [s.position for s in turn.steps])
    return event.kind, event.text, event.key, event.step and event.step.to_row()


def _pass_work(live: LiveTurn, event: Event) -> None:
    """A feed starts at the turn's beginning, so followers may have heard how this work ended."""
    if event.step:
        is_known = event.step.position in live.steps
    else:
        is_known = any(step.is_result and step.key == event.key for step in live.steps.values())
    if not is_known:
        live.publish(event)


def _pass_answer(live: LiveTurn, feed: _Feed, text: str) -> None:
    """Pass on only what continues the answer that is out. After a takeover, a feed may tell another."""
    if feed.repeats is None:
        feed.repeats = live.answer_so_far()
    known, feed.repeats = feed.repeats[: len(text)], feed.repeats[len(text) :]
    feed.agrees = feed.agrees and text.startswith(known)
    if feed.agrees and len(text) > len(known):
        live.publish(Event("answer", text[len(known) :]))


def _pass_ending(
    live: LiveTurn, text: str, status: str, limit: str | None, error: list[str] | None, positions: list[int]
) -> None:
    steps = tuple(live.steps[position] for position in positions)
    if shown_passages(steps) or is_typed(steps):
        return  # the watcher reads this ending from the log, with its citations and its output
    problem = Problem(error[0], unpack(error[1])) if error else None
    live.catch_up(
        dataclasses.replace(
            live.turn, status=Status(status), text=text, limit=limit, error=problem, steps=steps
        )
    )
