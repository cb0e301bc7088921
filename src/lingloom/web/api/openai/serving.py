"""Serving a request: one turn, followed for as long as its client stays."""

import asyncio
import hashlib
import re
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from lingbase.errors import Refusal
from lingloom.engine import observer
from lingloom.engine.acts import describe_acts
from lingloom.engine.live import LiveTurn
from lingloom.engine.turns.asking import Asking
from lingloom.engine.turns.client_calls import Results
from lingloom.engine.turns.questions import answered_by
from lingloom.errors import Conflict, NotFound, TurnFailed
from lingloom.loom import Loom
from lingloom.records import API_SOURCE, Caller, Status, Turn
from lingloom.store.client_history import digested
from lingloom.web.api.openai import wire
from lingloom.web.api.openai.reading import Chat, read_chat
from lingloom.web.api.openai.stops import Cutter, cut
from lingloom.web.api.openai.turns import own_turn
from lingloom.web.auth import RECHECK_SECONDS, key_caller, open_loom, while_allowed

CONVERSATION_HEADER = "X-Lingloom-Conversation"
KEY_HEADER = "Idempotency-Key"

_STREAM_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "X-Accel-Buffering": "no"}


class Format(Protocol):
    """The shapes of one API's reply. `text` is the whole content."""

    def whole(self, turn: Turn, text: str) -> dict[str, Any]: ...

    def opening(self) -> bytes: ...

    def piece(self, text: str) -> bytes: ...

    def ending(self, turn: Turn, text: str) -> bytes: ...

    def failure(self, error: Exception) -> bytes: ...


async def serve(
    request: Request, caller: Caller, fields: dict[str, Any], format: Callable[[Turn, Chat], Format]
) -> ASGIApp:
    """`fields` are those of a chat completion."""
    loom = await open_loom(request)
    named, key = request.headers.get(CONVERSATION_HEADER), request.headers.get(KEY_HEADER)
    chat = read_chat(fields, last_only=bool(named))
    with observer.current.request(request.headers):
        live = await _turn_for(loom, chat, caller, named, _digest(caller.user, key) if key else None)
    headers = {
        CONVERSATION_HEADER: named or live.turn.conversation,
        "X-Request-Id": f"{wire.ID_PREFIX}{live.turn.id}",
    }
    # The reply keeps nothing large of the request: a history can be megabytes.
    return _Reply(
        loom,
        live,
        format(live.turn, chat),
        headers,
        chat.stops,
        is_streamed=chat.is_streamed,
        outlives_client=bool(key),
        takes_text=not (chat.schema or chat.choice.is_required),
    )


async def _turn_for(
    loom: Loom, chat: Chat, caller: Caller, named: str | None, receipt: str | None
) -> LiveTurn:
    said, text = chat.said, chat.said.text
    if results := _results(chat, caller, is_named=bool(named)):
        if live := await loom.deliver(results, caller=caller):
            return live
        with suppress(NotFound):  # the turn that starts in its place must not repeat what that one did
            text += describe_acts((await own_turn(loom, caller, str(results.turn_id))).steps)
    how = Asking(caller=caller, source=API_SOURCE, message_id=receipt, options=chat.options)
    how |= {"output": chat.schema, "metadata": chat.metadata}
    own = f"api-{receipt or secrets.token_hex(8)}"
    asked = None
    if said.history and not (named or said.results):
        asked = await loom.database.read(
            answered_by, caller.user, chat.team, said.system, said.history, receipt
        )
    if named:
        how |= {
            "conversation": await _conversation_named(named, loom, caller),
            "attachments": said.attachments,
        }
    elif asked and asked[0] != own:
        how |= {"conversation": asked[0], "answer": asked[1]}
        how["attachments"] = [file for file in said.attachments if not file.is_earlier]
    else:
        how |= {"conversation": own, "system": said.system, "history": said.history}
        how["attachments"] = said.attachments
    return await loom.submit(chat.team, text, **how)


def _results(chat: Chat, caller: Caller, *, is_named: bool) -> Results | None:
    """The tool results that the request ends with, if they are for the calls of one of our turns."""
    ours = {place: text for id, text in chat.said.results.items() if (place := wire.parse_call_id(id))}
    turn_ids = {turn_id for turn_id, _ in ours}
    if len(turn_ids) != 1 or len(ours) < len(chat.said.results):
        return None
    system = None if is_named else digested(caller.user, chat.said.system, ()).digests[0] or ""
    texts = {position: text for (_, position), text in ours.items()}
    return Results(turn_ids.pop(), texts, chat.team, system, chat.choice, chat.schema)


async def _conversation_named(name: str, loom: Loom, caller: Caller) -> str:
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
    format: Format
    headers: dict[str, str]
    stops: Sequence[str]
    is_streamed: bool
    outlives_client: bool
    takes_text: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A turn that has already failed, as when a retry joins it, gets a proper status even if streamed.
        streams = self.is_streamed and not self._problem(self.live.turn)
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
                with suppress(Refusal):  # the client has left
                    await self.loom.stop(turn.conversation, turn.turn)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async for _ in while_allowed(self._ticks(), lambda: key_caller(Request(scope))):
                pass
            turn = await self._result()
            response = wire.json_response(self.format.whole(turn, self._content(turn)), headers=self.headers)
        except Exception as error:
            response = wire.error_response(error, self.headers)
        await response(scope, receive, send)

    async def _stream(self, scope: Scope, send: Send) -> None:
        headers = Headers(self.headers | _STREAM_HEADERS).raw
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await _write(send, self.format.opening())
        cutter = Cutter(self.stops)
        try:
            async for event in while_allowed(self.live.events(), lambda: key_caller(Request(scope))):
                if self.live.turn.is_typed:
                    cutter = Cutter(())
                if event.kind == "answer" and (text := cutter.feed(event.text)):
                    await _write(send, self.format.piece(text))
            turn = await self._result()
            if turn.text != self.live.answer_so_far():
                raise _answer_changed(turn)
            rest = cutter.rest() + wire.notice(turn)
            ending = (self.format.piece(rest) if rest else b"") + self.format.ending(
                turn, self._content(turn)
            )
        except Exception as error:
            ending = self.format.failure(error)
        await _write(send, ending, is_last=True)

    def _content(self, turn: Turn) -> str:
        """A team's own schema wins over `stop`, which would leave text that does not parse."""
        return cut(turn.text, () if turn.is_typed else self.stops) + wire.notice(turn)

    async def _ticks(self) -> AsyncIterator[None]:
        """Yields each second, and at the turn's end. Its events would wake us for every piece of text."""
        while not self.live.has_ended:
            await self.live.wait_for_end(RECHECK_SECONDS)
            yield

    async def _result(self) -> Turn:
        turn = await self.live.result()
        if problem := self._problem(turn):
            raise problem
        return turn

    def _problem(self, turn: Turn) -> Refusal | None:
        if turn.status is Status.STOPPED:
            return Conflict("turn_stopped", "The turn was stopped before its answer. Send a new request.")
        if turn.status is Status.WAITING and turn.approvals and not self.takes_text:
            # Given text, such a client asks again, and a second turn would ask to do the same act.
            return Conflict("approval_pending", wire.notice(turn).strip())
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
