"""The HTTP client that all providers share. Whatever goes wrong on the wire leaves here as a `Failure`."""

import asyncio
import io
import json
import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
from multidict import CIMultiDict
from pydantic_core import from_json, to_json
from yarl import URL

from lingbase import __version__
from lingbase.limits import MAX_RECORD_BYTES
from lingbase.phrases import Phrase
from lingloom.providers import failures
from lingloom.providers.base import Endpoint
from lingloom.providers.failures import Cause, Failure
from lingloom.providers.sse import Event, EventParser

CONNECT_SECONDS = 10
DRAIN_SECONDS = 0.1

_TRACE_HEADERS = ("x-tt-logid", "x-request-id", "x-ds-trace-id", "apim-request-id", "request-id", "cf-ray")
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_CAUSES = {
    401: failures.BAD_TOKEN,
    402: failures.NO_CREDIT,
    403: failures.FORBIDDEN,
    404: failures.NOT_FOUND,
    413: failures.TOO_LONG,
    429: failures.RATE_LIMITED,
    501: failures.REJECTED,
    **dict.fromkeys((408, 409, 425), failures.SERVICE_FAULT),
}


def cause_of(status: int) -> Cause:
    by_class = {3: failures.REDIRECTED, 5: failures.SERVICE_FAULT}
    return _CAUSES.get(status) or by_class.get(status // 100, failures.REJECTED)


def decode(data: bytes) -> Any:
    try:
        return from_json(data)
    except ValueError:
        pass
    try:
        return json.loads(data)  # slower, but it accepts half a surrogate pair
    except (ValueError, RecursionError):
        raise Failure(failures.GARBLED, Phrase("not JSON: {}", data.decode(errors="replace"))) from None


class Route(NamedTuple):
    """All that can be worked out once for requests to one path of a connection."""

    endpoint: Endpoint
    url: URL
    headers: CIMultiDict[str]
    proxy: str | None
    max_silence: float


class Response:
    """An open response. Leaving its `with` block before the end of the body hangs up."""

    def __init__(self, response: aiohttp.ClientResponse, max_silence: float) -> None:
        self._response = response
        self._parser = EventParser()
        self._first = b""
        self._has_ended = False
        self.status = response.status
        self.max_silence = max_silence

    def __enter__(self) -> "Response":
        return self

    def __exit__(self, *_: object) -> None:
        self._response.close()  # a connection that was read to its end is back in the pool already

    @property
    def trace_id(self) -> str:
        headers = self._response.headers
        return next((headers[name] for name in _TRACE_HEADERS if name in headers), "")

    async def is_stream(self) -> bool:
        """Whether events follow. The first bytes decide, since services and proxies mislabel both ways."""
        if self.status >= 300:
            return False
        while (chunk := await self._read()).isspace():  # some keep a slow call alive with blank lines
            pass
        self._first = chunk
        return not chunk.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[", b"<"))

    async def events(self) -> list[Event]:
        """The next events, as many as have arrived. Empty at the end of the body."""
        while not self._has_ended:
            chunk = await self._read()
            self._has_ended = not chunk
            events = self._parser.feed(chunk)
            if self._has_ended and events and events[-1][1].startswith(b"{"):
                # Some services leave out the last blank line, so only its JSON tells if the event is whole.
                try:
                    decode(events[-1][1])
                except Failure:
                    raise Failure(failures.CUT_OFF) from None
            if events:
                return events
        return []

    async def body(self) -> bytes:
        body = bytearray()
        while chunk := await self._read():
            body += chunk
            if len(body) > MAX_RECORD_BYTES:
                raise Failure(failures.TOO_LARGE)
        return bytes(body)

    async def drain(self) -> None:
        """Give the body a moment to end after its last event, so that the connection can be used again."""
        if not self._response.content.is_eof():
            with suppress(*_NETWORK_ERRORS):
                async with asyncio.timeout(DRAIN_SECONDS):
                    await self._response.content.wait_eof()

    def failure(self, cause: Cause, detail: str, status: int = 0) -> Failure:
        if cause is failures.REDIRECTED:
            detail = f"to {self._response.headers.get('location', 'nowhere')}"
        if self.status >= 300:
            detail = f"HTTP {self.status}: {detail}".rstrip(": ")
        return Failure(
            cause, detail, status or self.status, _retry_after(self._response.headers), self.trace_id
        )

    async def _read(self) -> bytes:
        if self._first:
            chunk, self._first = self._first, b""
            return chunk
        try:
            if chunk := self._response.content.read_nowait():  # what has come already needs no timer
                return chunk
            async with asyncio.timeout(self.max_silence):
                return await self._response.content.readany()
        except TimeoutError:
            raise _silence(self.max_silence) from None
        except _NETWORK_ERRORS:
            raise Failure(failures.CUT_OFF, Phrase("the connection was lost")) from None


class Http:
    """One pool of connections. `socket` sends every request to that Unix socket."""

    def __init__(self, socket: str | None = None) -> None:
        self._socket = socket
        self._session: aiohttp.ClientSession | None = None
        self._routes: dict[tuple[str, str, int], Route] = {}

    async def send(
        self,
        endpoint: Endpoint,
        path: str,
        body: object = None,
        query: Mapping[str, str] | None = None,
        *,
        timeout_factor: int = 1,
    ) -> Response:
        """POST `body` as JSON, or GET if there is none. Returns once the headers have come.

        `timeout_factor` multiplies the connection's time-out.
        """
        route = self._routes.get(key := (endpoint.name, path, timeout_factor))
        if route is None or (route.endpoint is not endpoint and route.endpoint != endpoint):
            route = self._routes[key] = _plan_route(endpoint, path, timeout_factor)
        session = self._session or self._open()
        try:
            # Not aiohttp's clock, which starts only once the request is sent: a service can prevent that.
            async with asyncio.timeout(route.max_silence):
                response = await session.request(
                    "GET" if body is None else "POST",
                    route.url,
                    params=query,
                    data=None if body is None else _payload(to_json(body)),
                    headers=route.headers,
                    proxy=route.proxy,
                    allow_redirects=False,
                )
        except _NETWORK_ERRORS as error:
            raise _describe(error, route) from None
        return Response(response, route.max_silence)

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _open(self) -> aiohttp.ClientSession:
        # The gateway caps calls for each connection, so the pool needs no cap of its own.
        pool: aiohttp.BaseConnector
        if self._socket:  # llama.cpp hangs up after a stream, even as it offers to keep the connection
            pool = aiohttp.UnixConnector(self._socket, limit=0, force_close=True)
        else:
            pool = aiohttp.TCPConnector(limit=0)
        self._session = aiohttp.ClientSession(
            connector=pool,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        )
        return self._session


def _payload(data: bytes) -> bytes | io.BytesIO:
    """aiohttp writes bytes in one go, which would hold up the event loop for a large body."""
    return io.BytesIO(data) if len(data) > 2**20 else data


def _plan_route(endpoint: Endpoint, path: str, timeout_factor: int) -> Route:
    spec = endpoint.spec
    headers = CIMultiDict({"Content-Type": "application/json", "User-Agent": f"lingloom/{__version__}"})
    headers.update(spec.headers)
    if token := (endpoint.token or "").strip():
        if not (token.isascii() and token.isprintable()):
            raise Failure(failures.UNSENDABLE_TOKEN)
        headers[spec.token_header or "Authorization"] = token if spec.token_header else f"Bearer {token}"
    try:
        url = URL(spec.url + path)
    except ValueError as error:
        raise Failure(failures.UNREACHABLE._replace(transient=False), str(error)) from None
    return Route(endpoint, url, headers, proxy_for(url), spec.timeout_seconds * timeout_factor)


def proxy_for(url: URL) -> str | None:
    if url.host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    proxy = getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _describe(error: Exception, route: Route) -> Failure:
    """aiohttp's own words are left out where they could quote a proxy's password."""
    where = route.endpoint.spec.url + (Phrase(" through the proxy") if route.proxy else "")
    match error:
        case aiohttp.ClientSSLError():
            return Failure(failures.UNTRUSTED, str(error))
        case aiohttp.ClientConnectorError(os_error=reason):
            return Failure(failures.UNREACHABLE, Phrase("{}: {}", where, why_not_connected(reason)))
        case aiohttp.ConnectionTimeoutError():
            return Failure(failures.UNREACHABLE, Phrase("{}: no connection in {} s", where, CONNECT_SECONDS))
        case aiohttp.ClientHttpProxyError():
            return Failure(failures.UNREACHABLE, Phrase("{}: HTTP {}", where, error.status))
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return Failure(
                failures.UNREACHABLE._replace(transient=False), Phrase("{}: not a usable address", where)
            )
        case aiohttp.ClientResponseError():
            return Failure(failures.GARBLED, Phrase("{} does not speak HTTP", where))
        case TimeoutError():
            return _silence(route.max_silence)
    return Failure(failures.CUT_OFF, Phrase("{} hung up", where))


def why_not_connected(error: OSError) -> str:
    words = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return Phrase(words or "no connection")


def _silence(seconds: float) -> Failure:
    return Failure(failures.SILENT, Phrase("nothing came for {:g} s", seconds))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, from a count of them, a date, or the milliseconds that OpenAI and Azure add."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
