"""What is on its way to one tab, in order."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from lingloom.web.chat.transcript import Entry

BATCH_SECONDS = 0.05
"""Each event costs the server a frame and the browser a render, so pieces of text wait this long for more."""

Emit = Callable[[str, Any], Awaitable[None]]


class Outbox:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._events: list[tuple[str, Any]] = []
        self._pieces: dict[str, list[str]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._writer: asyncio.Task[None] | None = None

    def send(self, event: str, data: Any = None) -> None:
        self._release_pieces()
        self._post(event, {} if data is None else data)

    def show(self, *entries: Entry) -> None:
        """Add these, or replace those of the same id."""
        for entry in entries:
            self.send("new_message", entry)

    def remove(self, entry_id: str) -> None:
        self.send("delete_message", {"id": entry_id})

    def extend(self, entry_id: str, piece: str) -> None:
        self._pieces.setdefault(entry_id, []).append(piece)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._release_pieces)

    async def emptied(self) -> None:
        self._release_pieces()
        if self._writer:
            await asyncio.wait([self._writer])

    def _release_pieces(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        for entry_id, pieces in self._pieces.items():
            self._post(
                "stream_token",
                {"id": entry_id, "token": "".join(pieces), "isSequence": False, "isInput": False},
            )
        self._pieces.clear()

    def _post(self, event: str, data: Any) -> None:
        self._events.append((event, data))
        self._writer = self._writer or asyncio.create_task(self._write())

    async def _write(self) -> None:
        try:
            while self._events:
                batch, self._events = self._events, []
                for event, data in batch:
                    await self._emit(event, data)
        finally:
            self._writer = None
