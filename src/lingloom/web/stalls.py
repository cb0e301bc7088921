"""Clients that stop sending or reading: they time out, and the memory that one user's hold is limited."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lingbase.errors import Refusal
from lingloom.errors import OverLimit
from lingloom.web.errors import refusal_response

STALL_SECONDS = 30.0
IDLE_SECONDS = 75
"""Longer than a proxy keeps an idle connection, which would else reuse one that we are closing."""
MIN_BYTES_A_SECOND = 10_000
LARGE_BYTES = 128 * 1024
MAX_LARGE_BODIES = 4
MAX_UNREAD_BYTES = 64 * 1024 * 1024


def holder_of(scope: Scope) -> str:
    """The user, once a route has asked who it is. Until then, the address."""
    return scope.get("state", {}).get("user") or f"at {(scope.get('client') or [''])[0]}"


class SlowBodies:
    """ASGI middleware. A user's large bodies are read a few at a time, and the rest wait in the network."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        with suppress(ClientDisconnect):
            async with AsyncExitStack() as held:
                request = _Request(scope, receive, send, self._slots, held)
                await self._app(scope, request.receive, request.send)


class _Request:
    def __init__(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        slots: WeakValueDictionary[str, asyncio.Semaphore],
        held: AsyncExitStack,
    ) -> None:
        self._scope, self._receive, self._send, self._slots, self._held = scope, receive, send, slots, held
        self._bytes = 0
        self._seconds_left = STALL_SECONDS
        self._has_slot = self._is_read = self._is_answered = self._is_dropped = False

    async def receive(self) -> Message:
        if self._is_read:  # the route now only listens for the client to leave
            return await self._receive()
        try:
            if self._bytes > LARGE_BYTES and not self._has_slot:
                await self._take_slot()
            return await self._next_piece()
        except Refusal as refusal:
            if not self._is_answered:
                response = refusal_response(refusal, self._scope)
                response.headers["Connection"] = "close"
                await response(self._scope, self._receive, self.send)
            self._is_dropped = True
            return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        if not self._is_dropped:
            self._is_answered = True
            await self._send(message)

    async def _take_slot(self) -> None:
        slots = self._slots.setdefault(holder_of(self._scope), asyncio.Semaphore(MAX_LARGE_BODIES))
        try:
            async with asyncio.timeout(STALL_SECONDS):
                await self._held.enter_async_context(slots)
        except TimeoutError:
            message = "You are already sending {} large requests. Let them finish first."
            raise OverLimit("too_many_uploads", message, MAX_LARGE_BODIES, retry_after=5) from None
        self._has_slot = True

    async def _next_piece(self) -> Message:
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds_left):
                message = await self._receive()
        except TimeoutError:
            raise Refusal("request_timeout", "The request arrived too slowly. Send it again.") from None
        size = len(message.get("body", b""))
        self._bytes += size
        # Each piece earns time, so a steady upload can take long and a trickle cannot.
        earned = size / MIN_BYTES_A_SECOND - (time.monotonic() - started)
        self._seconds_left = min(STALL_SECONDS, self._seconds_left + earned)
        if not message.get("more_body"):
            self._is_read = True
            await self._held.aclose()
        return message


class _Seen(NamedTuple):
    request: object
    unread: int
    since: float


class Sweeper:
    """Cuts connections that read nothing, or never finish a request's head. Uvicorn has no such limits."""

    def __init__(self) -> None:
        self._seen: dict[object, _Seen] = {}

    def sweep(self, connections: Iterable[Any], now: float) -> None:
        before, self._seen = self._seen, {}
        unread_by: Counter[str] = Counter()
        for connection in list(connections):
            unread = connection.transport.get_write_buffer_size()
            cycle = getattr(connection, "cycle", ...)  # a WebSocket has none, and its pings show it alive
            if not unread and (cycle is ... or (cycle and not cycle.response_complete)):
                continue
            last = before.get(connection)
            is_stuck = last and last.request is cycle and unread >= last.unread
            since = last.since if last and is_stuck else now
            self._seen[connection] = _Seen(cycle, unread, since)
            holder = holder_of(getattr(connection, "scope", None) or {})
            is_over = unread > LARGE_BYTES and unread_by[holder] >= MAX_UNREAD_BYTES
            if is_over or now - since > IDLE_SECONDS:
                connection.transport.abort()
            else:
                unread_by[holder] += unread
