"""The socket that Chainlit's page talks to.

Chainlit's own handlers keep a second copy of each chat in memory, tie a turn to its tab and check the user
only once. These answer the same events from the log, and no others: editing, audio and the rest do nothing.
"""

import asyncio
import logging
import uuid
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import socketio  # type: ignore[import-untyped]
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from lingbase.limits import MAX_RECORD_BYTES
from lingloom.errors import Conflict, Unauthenticated, Unavailable
from lingloom.web import auth
from lingloom.web.chat.outbox import Outbox
from lingloom.web.chat.tab import Tab, Typed
from lingloom.web.chat.viewer import Arrival
from lingloom.web.chat.wording import words_for
from lingloom.web.public_url import root_of

PATH = "/ws/socket.io"
_MAX_FIELD_CHARS = 1000
_UPGRADE = [(b"connection", b"Upgrade"), (b"upgrade", b"websocket")]

_log = logging.getLogger("lingloom.chat.socket")
_log.setLevel(logging.ERROR)  # at lower levels it quotes every message


class Sockets:
    def __init__(self) -> None:
        self._server = socketio.AsyncServer(
            async_mode="asgi",
            cors_allowed_origins=[],  # `Guard` checks origins, for every route alike
            transports=["websocket"],
            max_http_buffer_size=MAX_RECORD_BYTES,
            logger=_log,  # left to themselves, both would print plain lines among the JSON ones
            engineio_logger=_log,
        )
        self._tabs: dict[str, Tab] = {}
        self._server.on("connect", self._connect)
        self._server.on("disconnect", self._disconnect)
        self._server.on("*", self._event)

    def in_front_of(self, app: ASGIApp) -> ASGIApp:
        """As middleware: behind the routers, each open tab would hold on to a frame of every layer."""

        async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "websocket" and scope["path"].rstrip("/") == PATH:
                # Engine.IO keeps a copy of each header that it is given, for as long as the tab is open.
                lean = {name: scope[name] for name in ("type", "path", "query_string")}
                await self._server.handle_request(lean | {"headers": _UPGRADE, "whole": scope}, receive, send)
            else:
                await app(scope, receive, send)

        return dispatch

    def tab(self, session: str, tab_id: str) -> Tab:
        for tab in reversed(self._tabs.values()):  # newest first
            if (tab.arrival.session, tab.arrival.tab_id) == (session, tab_id):
                return tab
        raise Conflict("tab_not_connected", "This page has lost its connection. Reload it.")

    async def press(self, session: str, tab_id: str, button: str, payload: dict[str, str]) -> None:
        """Chainlit reports a pressed button over HTTP."""
        tab = self.tab(session, tab_id)
        text = payload.get("text", "")
        if button == "follow_up":
            await tab.handle(tab.follow_up, text)
        elif button in ("approve", "deny"):
            await tab.handle(tab.decide, payload.get("approval", ""), button == "approve", text)
        else:
            await tab.handle(
                {"retry": tab.retry, "cancel": tab.stop, "earlier": tab.show_earlier}.get(button)
            )

    async def _connect(self, sid: str, environ: dict[str, Any], claims: object = None) -> None:
        environ.pop("wsgi.input", None)  # a socket has no body, and this reader has a class all of its own
        request = HTTPConnection(environ["asgi.scope"]["whole"])
        try:
            session = auth.session_of(request)
            with suppress(Unavailable):  # a refused page never tries again, and each event is checked anyway
                await auth.cookie_user(request)
        except Unauthenticated as error:
            raise socketio.exceptions.ConnectionRefusedError(error.message) from None
        tab_id, thread_id, profile = (
            _text(claims, name)[:_MAX_FIELD_CHARS] for name in ("sessionId", "threadId", "chatProfile")
        )
        words = words_for(request)
        arrival = Arrival(session, tab_id or sid, thread_id, unquote(profile), words, root_of(request))
        outbox = Outbox(lambda event, data: self._server.emit(event, data, to=sid))
        loom = await auth.open_loom(request)
        self._tabs[sid] = Tab(loom, arrival, outbox, lambda: self._server.disconnect(sid))

    async def _disconnect(self, sid: str, reason: str) -> None:
        await asyncio.sleep(0)  # a message that came just before this has yet to find its tab
        if tab := self._tabs.pop(sid, None):
            tab.close()

    async def _event(self, event: str, sid: str, payload: object = None, *_: object) -> None:
        if (tab := self._tabs.get(sid)) is None:
            return
        if event == "connection_successful":
            await tab.handle()
        elif event == "stop":
            await tab.handle(tab.stop)
        elif event == "client_message":
            await tab.receive(_typed(payload))


def _typed(payload: object) -> Typed:
    message = _field(payload, "message")
    is_in_stored_chat = "/thread/" in _text(_field(message, "metadata"), "location")
    references = _field(payload, "fileReferences")
    files = [_text(each, "id") for each in references] if isinstance(references, list) else []
    return Typed(
        _text(message, "output"), _text(message, "id") or str(uuid.uuid4()), files, is_in_stored_chat
    )


def _field(fields: object, name: str) -> object:
    return fields.get(name) if isinstance(fields, dict) else None


def _text(fields: object, name: str) -> str:
    value = _field(fields, name)
    return value if isinstance(value, str) else ""
