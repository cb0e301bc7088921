"""One session of the SDK, in a task of its own. A request ends when the session does, and says why."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

import anyio
from mcp import ClientSession, McpError, types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from lingbase import __version__
from lingbase.phrases import Phrase, unpack
from lingloom.tools.base import CutOff, Unusable

CANCEL_SECONDS = 1
# The codes of the errors by which a transport fails one request and not the session.
NOT_SENT, LOST = -47001, -47002

T = TypeVar("T")
Transport = AbstractAsyncContextManager[tuple[Any, ...]]
"""Gives the SDK's streams for reading and writing. What it raises says why the session ended."""

_US = types.Implementation(name="lingloom", version=__version__)

# The SDK logs what servers send, which may quote a secret. Other uses of it in this process still log.
_in_session = ContextVar("in_mcp_session", default=False)
for _name in ("root", "httpx", "mcp.client.stdio", "mcp.client.streamable_http", "mcp.os.posix.utilities"):
    logging.getLogger(_name).addFilter(lambda _: not _in_session.get())


class Session:
    """Raises `Unusable` if a request surely did not arrive, `McpError` if it was refused, or `CutOff`."""

    def __init__(self, transport: Transport) -> None:
        self.is_open = True
        self._sdk = asyncio.Future[ClientSession]()
        self._reading = anyio.CancelScope()
        self._requests: set[asyncio.Task[Any]] = set()
        self._owner = asyncio.create_task(self._own(transport))

    async def initialize(self) -> types.InitializeResult:
        try:
            return await self._run(ClientSession.initialize)
        except ValidationError:
            raise Unusable("its answer to the greeting is not one of MCP") from None
        except RuntimeError as error:  # a version of the protocol that the SDK does not know
            raise Unusable(str(error)) from None

    async def request(self, request: types.ClientRequestType) -> dict[str, Any]:
        """The result as it came. The SDK's `call_tool` would raise over a flaw in it, after the act."""

        async def send(sdk: ClientSession) -> dict[str, Any]:
            number = sdk._request_id  # the SDK neither withdraws a request nor tells its id
            try:
                return (await sdk.send_request(types.ClientRequest(request), types.Result)).model_extra or {}
            except ValidationError:
                raise CutOff(Phrase("its answer is not one of MCP")) from None
            except asyncio.CancelledError:
                if isinstance(request, types.CallToolRequest):
                    params = types.CancelledNotificationParams(requestId=number)
                    notice = types.CancelledNotification(params=params)
                    with anyio.move_on_after(CANCEL_SECONDS):
                        await sdk.send_notification(types.ClientNotification(notice))
                raise

        return await self._run(send)

    async def close(self) -> None:
        self.is_open = False
        if withdrawn := [task for task in self._requests if task.cancelling()]:
            await asyncio.wait(withdrawn)
        self._reading.cancel()
        await asyncio.wait([self._owner])

    async def _run(self, send: Callable[[ClientSession], Awaitable[T]]) -> T:
        async def when_started() -> T:
            return await send(await asyncio.shield(self._sdk))

        if not self.is_open:
            raise Unusable(await asyncio.shield(self._owner))
        self._requests.add(task := asyncio.create_task(when_started()))
        task.add_done_callback(self._forget)
        try:
            await asyncio.wait([task, self._owner], return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError, anyio.EndOfStream):
                    return task.result()
        except McpError as error:
            if error.error.code == NOT_SENT:
                raise Unusable(unpack(str(error))) from None
            if error.error.code == LOST:
                raise CutOff(unpack(str(error))) from None
            # Servers use this code too, for errors of their own.
            if (error.error.code, str(error)) != (types.CONNECTION_CLOSED, "Connection closed"):
                raise
            self._reading.cancel()
        finally:
            task.cancel()
        raise CutOff(await asyncio.shield(self._owner))

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._requests.discard(task)
        if not task.cancelled():
            task.exception()  # or asyncio would log that of a request whose caller has left

    async def _own(self, transport: Transport) -> str:
        """Messages pass through here, since the SDK does not tell that a server has gone."""
        _in_session.set(True)
        forward, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        try:
            async with (
                forward,
                incoming,
                transport as (read, write, *_),
                ClientSession(incoming, write, client_info=_US) as sdk,
            ):
                self._sdk.set_result(sdk)
                with self._reading:
                    async for message in read:
                        await forward.send(message)
                    await forward.send(EOFError())  # which is taken only once the last answer is delivered
                self.is_open = False
        except (Unusable, CutOff) as error:
            return str(error)
        except Exception:  # from the SDK's task groups, when a stream breaks
            return Phrase("the connection was lost")
        finally:
            self.is_open = False
        return Phrase("the connection was closed")
