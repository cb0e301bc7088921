"""Messages between processes, by NOTIFY. A batch arrives whole and in order, or not at all."""

import asyncio
import json
import logging
from collections.abc import Callable
from typing import Any

from psycopg import AsyncConnection, sql

from lingloom.text import to_json

log = logging.getLogger("lingloom.cluster")

EVERYONE = "all"
PART_CHARS = 7900
"""A payload must be under 8,000 bytes. The JSON is ASCII, and the part's numbers come on top."""
_GATHER_SECONDS = 0.002
# Binary, because escaping JSON for an array in text form takes longer than all else that is done with it.
_SEND = "SELECT pg_notify(%s, part) FROM unnest(%b::text[]) AS part"


class Bus:
    """A message is a kind and its arguments. `handlers` has a function for each kind."""

    def __init__(self, me: str) -> None:
        self.me = me
        self.handlers: dict[str, Callable[..., None]] = {}
        self._outbox: dict[str, list[Any]] | None = None
        self._has_mail = asyncio.Event()
        self._parts: list[str] = []

    def post(self, to: str, kind: str, *args: Any) -> None:
        """Send soon. While the database is away, the message is dropped."""
        if self._outbox is not None:
            self._outbox.setdefault(to, []).append((kind, *args))
            self._has_mail.set()

    async def keep_sending(self, session: AsyncConnection[Any]) -> None:
        self._outbox = {}
        try:
            while await self._has_mail.wait():
                self._has_mail.clear()
                batches, self._outbox = self._outbox, {}
                for to, messages in batches.items():
                    await session.execute(_SEND, (_channel(to), split(to_json(messages))))
                await asyncio.sleep(_GATHER_SECONDS)
        finally:
            self._outbox = None

    async def listen(self, session: AsyncConnection[Any], *other_channels: str) -> None:
        self._parts = []
        for channel in (_channel(self.me), _channel(EVERYONE), *other_channels):
            await session.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))

    def receive(self, payload: str) -> None:
        """The parts of a batch were sent in one transaction, so nothing comes between them."""
        head, _, part = payload.partition(" ")
        self._parts.append(part)
        if head != "0":
            return
        text, self._parts = "".join(self._parts), []
        try:
            for kind, *args in json.loads(text):
                self.handlers[kind](*args)
        except (ValueError, TypeError, KeyError):
            log.warning("ignored a message that this release does not understand", exc_info=True)


def split(text: str) -> list[str]:
    """Each part says how many follow. That also keeps PostgreSQL from dropping equal parts as repeats."""
    starts = range(0, len(text), PART_CHARS)
    return [f"{len(starts) - n} {text[start : start + PART_CHARS]}" for n, start in enumerate(starts, 1)]


def _channel(name: str) -> str:
    return f"lingloom_{name}"
