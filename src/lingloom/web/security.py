"""What every request passes first: the origin check and the body limit. Every reply gets the same headers."""

import re
from collections.abc import Callable, Collection
from functools import partial

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lingbase.errors import Refusal
from lingbase.limits import MAX_RECORD_BYTES
from lingloom.documents.base import MAX_DOCUMENT_BYTES, MB
from lingloom.engine.turns.uploads import MAX_ATTACHMENT_BYTES
from lingloom.errors import Forbidden
from lingloom.web.auth import SAFE_METHODS, is_https
from lingloom.web.errors import BodyTooLarge, refusal_response

ORIGINS_VARIABLE = "LINGLOOM_ORIGINS"

# Styles may be inline because KaTeX positions every symbol that way. Scripts may not.
CONTENT_POLICY = (
    "default-src 'self'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-src 'none'; frame-ancestors 'none'"
)
# A browser enforces both policies. If a reply's image gets past the chat's filter, only our own files
# and the reader's attachments load. `'self'` takes no path, and `http:` covers HTTPS.
_IMAGE_PATHS = ("/public/", "/assets/", "/logo", "/favicon", "/favicon.ico", "/project/attachment")
_HEADERS = {
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "x-dns-prefetch-control": "off",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "permissions-policy": "camera=(), microphone=(), geolocation=()",
    "cache-control": "no-store",
}
_OVER_HTTPS = {"strict-transport-security": "max-age=15552000", "cross-origin-opener-policy": "same-origin"}


# These routes read no body before they know the caller.
_UPLOADS = (
    (re.compile("/api/admin/knowledge/[^/]+/documents"), MAX_DOCUMENT_BYTES),
    (re.compile("/project/file"), MAX_ATTACHMENT_BYTES),
    (re.compile("/v1/(chat/completions|responses)"), MAX_ATTACHMENT_BYTES * 3 // 2),  # base64 adds a third
)
_FORM_BYTES = MB
"""Room for what a form holds besides its files."""


class _UploadTooLarge(BodyTooLarge):
    def __init__(self, limit: int) -> None:
        super().__init__()
        self.refusal = Refusal(
            "too_large", "The upload is over the limit of {} MB. Send it in parts.", limit // MB
        )


class Guard:
    """ASGI middleware. A route may set any of the headers itself. `origins` count as our own."""

    def __init__(self, app: ASGIApp, origins: Collection[str], root: str) -> None:
        self._app = app
        self._origins = {origin.strip().rstrip("/").lower() for origin in origins}
        images = " ".join(f"http://*:*{root}{path}" for path in _IMAGE_PATHS)
        policy = {
            "content-security-policy": f"{CONTENT_POLICY}, media-src 'none'; img-src data: blob: {images}"
        }
        self._headers = {
            False: Headers(policy | _HEADERS).raw,
            True: Headers(policy | _HEADERS | _OVER_HTTPS).raw,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        if scope["type"] == "websocket":
            if self._is_own(request.headers):
                return await self._app(scope, receive, send)
            return await send({"type": "websocket.close", "code": 1008})
        app = self._app
        limit, too_large = _body_limit(scope["path"])
        if scope["method"] not in SAFE_METHODS and not self._may_write(request.headers):
            app = refusal_response(_foreign(request.headers), scope)
        elif _declared_length(request.headers) > limit:
            app = refusal_response(too_large().refusal, scope)
        return await app(
            scope, _limited(receive, limit, too_large), _with_headers(send, self._headers[is_https(request)])
        )

    def _may_write(self, headers: Headers) -> bool:
        # A key is never sent unasked, as a cookie is, and desktop clients name origins of their own.
        return self._is_own(headers) or ("authorization" in headers and "cookie" not in headers)

    def _is_own(self, headers: Headers) -> bool:
        origin = headers.get("origin", "").lower()
        if not origin:  # not a browser
            return True
        hosts = (headers.get("host", ""), headers.get("x-forwarded-host", ""))
        own = {f"{scheme}://{host.lower()}" for host in hosts if host for scheme in ("http", "https")}
        return origin in own or origin in self._origins


def _foreign(headers: Headers) -> Forbidden:
    return Forbidden(
        "foreign_origin",
        "A page of {!r} may not send this. If that is this server's public address, add it to {}.",
        headers["origin"][:200],
        ORIGINS_VARIABLE,
    )


def _declared_length(headers: Headers) -> int:
    return int(headers.get("content-length") or 0)  # the HTTP server has refused any other form


def _body_limit(path: str) -> tuple[int, Callable[[], BodyTooLarge]]:
    for route, limit in _UPLOADS:
        if route.fullmatch(path):
            return limit + _FORM_BYTES, partial(_UploadTooLarge, limit)
    return MAX_RECORD_BYTES, BodyTooLarge


def _limited(receive: Receive, limit: int, too_large: Callable[[], BodyTooLarge]) -> Receive:
    """For bodies that declare no length."""
    received = 0

    async def limited() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise too_large()
        return message

    return limited


def _with_headers(send: Send, ours: list[tuple[bytes, bytes]]) -> Send:
    async def with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            given = list(message.get("headers", ()))
            names = {name.lower() for name, _ in given}
            message = {**message, "headers": given + [pair for pair in ours if pair[0] not in names]}
        await send(message)

    return with_headers
