"""A chat completion: one turn, followed for as long as its client stays."""

import asyncio
import hashlib
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from lingbase.errors import Refusal
from lingloom.engine import observer
from lingloom.engine.live import LiveTurn
from lingloom.errors import Conflict, NotFound, TurnFailed
from lingloom.loom import Asking, Loom
from lingloom.records import API_SOURCE, Caller, Status, Turn
from lingloom.web.api.openai import wire
from lingloom.web.api.openai.reading import Chat, read_chat
from lingloom.web.auth import RECHECK_SECONDS, key_caller, open_loom, while_allowed

CONVERSATION_HEADER = "X-Lingloom-Conversation"
KEY_HEADER = "Idempotency-Key"

_STREAM_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "X-Accel-Buffering": "no"}


async def create_completion(request: Request) -> ASGIApp:
    caller, loom = await key_caller(request), await open_loom(request)
    named, key = request.headers.get(CONVERSATION_HEADER), request.headers.get(KEY_HEADER)
    chat = read_chat(await request.body(), last_only=bool(named))
    receipt = _digest(caller.user, key) if key else None
    how = Asking(caller=caller, source=API_SOURCE, message_id=receipt)
    if named:
        how["conversation"] = await _conversation_called(named, loom, caller)
    else:
        how |= {"conversation": f"api-{receipt or secrets.token_hex(8)}"}
        how |= {"system": chat.system, "history": chat.history}
    if chat.max_output_tokens:
        how["options"] = {"max_output_tokens": chat.max_output_tokens}
    with observer.current.request(request.headers):
        live = await loom.submit(chat.team, chat.text, **how)
    headers = {
        CONVERSATION_HEADER: named or live.turn.conversation,
        "X-Request-Id": f"{wire.ID_PREFIX}{live.turn.id}",
    }
    # The reply keeps no more of the request than it needs: a history can be megabytes.
    return _Reply(loom, live, chat._replace(system="", history=[]), headers, outlives_client=bool(key))


async def _conversation_called(name: str, loom: Loom, caller: Caller) -> str:
    """Each user has names of their own. The id of any conversation of theirs works too."""
    if not re.fullmatch(r"[\w.:@-]{1,300}", name, re.ASCII):
        rule = "1 to 300 ASCII letters, digits or . : @ _ -"
        raise Refusal("invalid_id", f"{CONVERSATION_HEADER} is {name[:100]!r}. Use {rule}.")
    scoped = f"api-{_digest(caller.user)[:12]}-{name}"
    for known in (scoped, name):
        with suppress(NotFound):
            return (await loom.conversation(known, caller=caller)).id
    return scoped


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


@dataclass
class _Reply:
    loom: Loom
    live: LiveTurn
    chat: Chat
    headers: dict[str, str]
    outlives_client: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A turn that has already failed, as when a retry joins it, gets a proper status even if streamed.
        streams = self.chat.is_streamed and not _problem(self.live.turn)
        answering = asyncio.create_task(
            self._stream(scope, send) if streams else self._answer(scope, receive, send)
        )
        leaving = asyncio.create_task(_disconnect(receive))
        pause = scope["app"].state.keep_alive_seconds if streams else None
        try:
            while not (answering.done() or leaving.done()):
                await asyncio.wait([answering, leaving], timeout=pause, return_when=asyncio.FIRST_COMPLETED)
                if streams and not (answering.done() or leaving.done()):
                    await _write(send, wire.KEEP_ALIVE)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()
            turn = self.live.turn
            if turn.status.is_active and not self.outlives_client:
                with suppress(Refusal):  # nobody is left to tell
                    await self.loom.stop(turn.conversation, turn.turn)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async for _ in while_allowed(self._moments(), lambda: key_caller(Request(scope))):
                pass
            response = wire.json_response(wire.completion(await self._result()), headers=self.headers)
        except Exception as error:
            response = wire.error_response(error, self.headers)
        await response(scope, receive, send)

    async def _stream(self, scope: Scope, send: Send) -> None:
        chunks = wire.Chunks(self.live.turn, with_usage=self.chat.with_usage)
        headers = Headers(self.headers | _STREAM_HEADERS).raw
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await _write(send, chunks.delta(role="assistant", content=""))
        try:
            async for event in while_allowed(self.live.events(), lambda: key_caller(Request(scope))):
                if event.kind == "answer":
                    await _write(send, chunks.delta(content=event.text))
            turn = await self._result()
            if turn.text != self.live.answer_so_far():
                raise _answer_changed(turn)
            ending = chunks.ending(turn)
        except Exception as error:
            ending = wire.event(wire.error_body(error))
        await _write(send, ending, is_last=True)

    async def _moments(self) -> AsyncIterator[None]:
        """One now and then, and one at the turn's end. Following its events would wake us for each piece."""
        while not self.live.has_ended:
            await self.live.wait_for_end(RECHECK_SECONDS)
            yield

    async def _result(self) -> Turn:
        turn = await self.live.result()
        if problem := _problem(turn):
            raise problem
        return turn


def _problem(turn: Turn) -> Refusal | None:
    if turn.status is Status.STOPPED:
        return Conflict("turn_stopped", "The turn was stopped before its answer. Send a new request.")
    return TurnFailed(turn) if turn.status is Status.FAILED else None


def _answer_changed(turn: Turn) -> Refusal:
    return Conflict(
        "answer_changed",
        "Another worker took over this turn and answered differently. Discard what was streamed, "
        f"and read the answer at /v1/turns/{wire.ID_PREFIX}{turn.id}.",
    )


async def _write(send: Send, data: bytes, *, is_last: bool = False) -> None:
    await send({"type": "http.response.body", "body": data, "more_body": not is_last})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
