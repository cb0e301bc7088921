"""An MCP server at an address.

Left to itself, the SDK ends the session when one request fails, leaves a request waiting when its stream
breaks, and sends a redirected call again. So its requests go through `Http`, and a failure comes back to it
as an error for that one request.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import httpx
from aiohttp import ClientError, ClientResponse
from mcp.client.streamable_http import LAST_EVENT_ID, MCP_PROTOCOL_VERSION, MCP_SESSION_ID
from mcp.client.streamable_http import streamable_http_client as sdk_transport

from lingbase.phrases import Phrase, pack
from lingloom.tools import http
from lingloom.tools.base import CutOff, ToolContext, Toolset, Unusable
from lingloom.tools.mcp.messages import MAX_MESSAGE_BYTES, Lines, repair
from lingloom.tools.mcp.session import LOST, NOT_SENT

GOODBYE_SECONDS = 2
MAX_ERROR_BYTES = 65_536

_SDK_HEADERS = ("accept", "content-type", LAST_EVENT_ID, MCP_PROTOCOL_VERSION, MCP_SESSION_ID)
_NO_ANSWER = Phrase("the server's reply held no MCP answer")
_ADVICE = {
    **dict.fromkeys((401, 403), Phrase("Check the toolset's token")),
    **dict.fromkeys(
        (404, 405), Phrase("Check that the address is one for streamable HTTP, which often ends in /mcp")
    ),
}


@asynccontextmanager
async def streamable(toolset: Toolset) -> AsyncIterator[tuple[Any, ...]]:
    async with (
        AsyncExitStack() as afterwards,
        httpx.AsyncClient(transport=_Requests(toolset)) as client,
        sdk_transport(toolset.spec.url, http_client=client) as streams,
    ):
        afterwards.callback(streams[0].close)  # the SDK leaves it open
        yield streams


class _Requests(httpx.AsyncBaseTransport):
    def __init__(self, toolset: Toolset) -> None:
        self._url = self._first_url = http.address(toolset.spec.url)
        self._headers = http.toolset_headers(toolset)
        self._http = http.Http(toolset)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        is_resuming = LAST_EVENT_ID in request.headers
        if request.method == "GET" and not is_resuming:  # we need no news from the server between calls
            return httpx.Response(405)
        message = json.loads(request.content or "{}")
        is_awaited = is_resuming or message.keys() >= {"id", "method"}
        try:
            # Closing waits for the DELETE.
            async with asyncio.timeout(GOODBYE_SECONDS if request.method == "DELETE" else None):
                return await self._send(request, message, is_awaited)
        except (Unusable, CutOff, TimeoutError) as error:
            if is_resuming:  # the SDK tries once more
                return httpx.Response(503)
            code = NOT_SENT if isinstance(error, Unusable) else LOST
            failure = _failure(message, code, str(error) or _NO_ANSWER)
            return httpx.Response(200, json=failure) if is_awaited else httpx.Response(202)

    async def aclose(self) -> None:
        await self._http.close()

    async def _send(self, request: httpx.Request, message: Any, is_awaited: bool) -> httpx.Response:
        headers = self._headers.copy()
        headers.update({name: request.headers[name] for name in _SDK_HEADERS if name in request.headers})
        if message.get("method") == "tools/call":
            meta = message["params"]["_meta"]
            context = ToolContext(*(meta[f"lingloom/{key}"] for key in ToolContext._fields))
            headers.update(http.context_headers(context))
        async with AsyncExitStack() as stack:
            sending = self._http.request(request.method, self._url, headers, request.content or None)
            response = await stack.enter_async_context(sending)
            may_move = message.get("method") == "initialize" and self._url is self._first_url
            if may_move and (moved := http.redirect_of(response)):  # as from /mcp to /mcp/
                self._url = moved
                return await self._send(request, message, is_awaited)
            await _require_success(response, has_session=MCP_SESSION_ID in headers)
            if not is_awaited:
                return httpx.Response(202)
            kept = {MCP_SESSION_ID: response.headers.get(MCP_SESSION_ID, "")}
            if (kind := response.content_type) == "text/event-stream":
                events = _Events(response, stack.pop_all(), message)
                return httpx.Response(200, headers=kept | {"content-type": kind}, stream=events)
            if not (answer := repair(await http.read_up_to(response, MAX_MESSAGE_BYTES))):
                raise CutOff(_NO_ANSWER)
            return httpx.Response(200, headers=kept | {"content-type": "application/json"}, content=answer)


class _Events(httpx.AsyncByteStream):
    """The SDK stops reading at the answer, so only a stream without one is read to its end."""

    def __init__(self, response: ClientResponse, stack: AsyncExitStack, request: dict[str, Any]) -> None:
        self._response = response
        self._stack = stack
        self._request = request

    async def __aiter__(self) -> AsyncIterator[bytes]:
        lines, can_resume = Lines(), not self._request
        with suppress(ClientError, TimeoutError):
            async for chunk in self._response.content.iter_any():
                for line in lines.feed(chunk):
                    can_resume |= line.startswith(b"id:")
                    message = line.startswith(b"data:") and repair(line.removeprefix(b"data:"))
                    yield f"data: {message}\n".encode() if message else line + b"\n"
        yield b"\n"
        if not can_resume:
            yield f"data: {json.dumps(_failure(self._request, LOST, _NO_ANSWER))}\n\n".encode()

    async def aclose(self) -> None:
        await self._stack.aclose()


def _failure(request: dict[str, Any], code: int, cause: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request.get("id"), "error": {"code": code, "message": pack(cause)}}


async def _require_success(response: ClientResponse, *, has_session: bool) -> None:
    if response.status < 300:
        return
    status = http.status_of(response)
    if response.status >= 500:
        raise CutOff(Phrase("the server answered {}", status))
    if has_session and response.status in (400, 404):  # the protocol says 404; SDKs differ
        raise Unusable("the server has ended the session ({}). The next call starts a new one", status)
    body = (await http.read_up_to(response, MAX_ERROR_BYTES)).decode(errors="replace")
    detail = _ADVICE.get(response.status) or " ".join(body.split())
    raise Unusable("the server answered {}.{}", status, detail and Phrase(" {}", detail))
