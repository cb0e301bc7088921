"""HTTP for toolsets. A request is sent once, and a failure says whether it can have arrived."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import quote, urljoin

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from lingbase import __version__
from lingbase.phrases import Phrase
from lingloom.providers.http import CONNECT_SECONDS, proxy_for, why_not_connected
from lingloom.tools.base import CutOff, ToolContext, Toolset, Unusable

CONTEXT_HEADERS = ("Lingloom-User", "Lingloom-Conversation", "Idempotency-Key")
# Servers drop an idle connection after two seconds or more. A call that met that moment would be in doubt.
IDLE_SECONDS = 1

_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError)


class Http:
    """One toolset's connections."""

    def __init__(self, toolset: Toolset) -> None:
        self._connect_seconds = min(CONNECT_SECONDS, toolset.spec.timeout_seconds * 0.8)
        # The toolbox's time-out comes first. This one ends the requests that the MCP SDK never gives up.
        self._total_seconds = toolset.spec.timeout_seconds + 1
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: object = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """No redirect is followed. Raises `Unusable` before a connection is made, and `CutOff` after."""
        session = self._session or self._open()
        where = url.origin()
        try:
            async with session.request(
                method, url, headers=headers, data=body, proxy=proxy_for(url), allow_redirects=False
            ) as response:
                yield response
        except aiohttp.ClientSSLError as error:
            raise Unusable("no secure connection to {} could be made: {}", where, error) from None
        except aiohttp.ClientConnectorError as error:
            raise Unusable("{} cannot be reached: {}", where, why_not_connected(error.os_error)) from None
        except aiohttp.ConnectionTimeoutError:
            raise Unusable("{} took no connection in {:g} s", where, self._connect_seconds) from None
        except (aiohttp.ClientHttpProxyError, aiohttp.InvalidURL):
            raise Unusable("{} cannot be reached: check the address, and any proxy", where) from None
        except _NETWORK_ERRORS:
            raise CutOff(Phrase("the connection to {} was lost", where)) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),  # or one user's call would carry another's cookies
            headers={"User-Agent": f"lingloom/{__version__}"},
            timeout=aiohttp.ClientTimeout(total=self._total_seconds, connect=self._connect_seconds),
            middlewares=(_send_once,),
        )
        return self._session


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """On these errors aiohttp would send a GET, PUT or DELETE again."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise aiohttp.ClientConnectionError from None


def address(text: str) -> URL:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.user is None:
            return url
    except ValueError:
        pass
    raise Unusable("{!r} is not an http:// or https:// address without a login", text[:200])


def is_same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def redirect_of(response: aiohttp.ClientResponse) -> URL | None:
    """Where a redirect leads. One to another host is refused, since the token would go along."""
    if not (300 <= response.status < 400 and (location := response.headers.get("Location"))):
        return None
    url = address(urljoin(str(response.url), location))
    if not is_same_origin(url, response.url):
        raise Unusable("it redirects to {}. If you trust that address, give it instead", url.with_query(None))
    return url


def toolset_headers(toolset: Toolset, token_header: str | None = None) -> CIMultiDict[str]:
    headers = CIMultiDict(toolset.spec.headers)
    if token := (toolset.token or "").strip():
        if not (token.isascii() and token.isprintable()):
            raise Unusable("its token has characters that a header cannot carry")
        name = toolset.spec.token_header or token_header
        headers[name or "Authorization"] = token if name else f"Bearer {token}"
    return headers


def context_headers(context: ToolContext) -> dict[str, str]:
    return {name: quote(x, safe="@:/+=") for name, x in zip(CONTEXT_HEADERS, context, strict=True)}


async def read_up_to(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The body, or a little more than `limit` of it."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body)


def status_of(response: aiohttp.ClientResponse) -> str:
    return f"HTTP {response.status} {response.reason or ''}".strip()
