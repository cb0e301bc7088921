"""Who is asking. Use the annotated types as parameters of a route: `async def route(caller: Admin)`.

Only the session token is taken from a cookie. The user's role and state are read on every request.
"""

import hashlib
import hmac
import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import suppress
from typing import Annotated, NamedTuple, TypeVar

import jwt
from fastapi import Depends, Request, Response
from starlette.requests import HTTPConnection

from lingloom.accounts import sessions
from lingloom.accounts.sessions import SESSION_SECONDS, Session
from lingloom.accounts.users import User
from lingloom.errors import Forbidden, Unauthenticated, Unavailable
from lingloom.loom import Loom
from lingloom.records import Caller
from lingloom.store.scope import EVERYONE, Scope

T = TypeVar("T")

COOKIE = "access_token"
"""The name and the form, a signed token, that Chainlit expects."""
CSRF_HEADER = "X-CSRF-Token"
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
RECHECK_SECONDS = 1.0
"""How long a turn or an export goes on streaming to a user who has been disabled."""


async def open_loom(request: HTTPConnection) -> Loom:
    loom: Loom = request.app.state.loom
    return loom


async def cookie_user(request: HTTPConnection) -> User:
    """For Chainlit's pages, which send no CSRF token. Their writes rest on the origin check."""
    user = await (await open_loom(request)).accounts.session_user(session_of(request))
    request.state.user = user.name
    return user


async def signed_in(request: Request) -> Caller:
    """The user whose cookie this is. A write must carry the CSRF token."""
    user = await cookie_user(request)
    if request.method not in SAFE_METHODS:
        given = request.headers.get(CSRF_HEADER, "")
        if not hmac.compare_digest(given.encode(), csrf_token(request).encode()):
            raise Forbidden("invalid_csrf_token", "{} is missing or stale. Reload the page.", CSRF_HEADER)
    return user.as_caller()


async def key_caller(request: Request) -> Caller:
    """The holder of the Bearer key. Cookies do not count."""
    if (key := _bearer(request)) is None:
        raise Unauthenticated(
            "not_authenticated",
            "Send an API key as `Authorization: Bearer KEY`. Make one with `lingloom key create USER`.",
        )
    # A request is checked again while it streams, and counts against the key's rate only once.
    is_new = not hasattr(request.state, "user")
    caller = await (await open_loom(request)).accounts.key_caller(key, counts=is_new)
    request.state.user = caller.user
    return caller


async def _by_key_or_cookie(request: Request) -> Caller:
    caller = await (signed_in(request) if _bearer(request) is None else key_caller(request))
    if caller.teams is not None:  # or it could make itself a key without that limit
        raise Forbidden("admin_required", "A key that is limited to some teams does not open the admin API.")
    return caller


async def admin(request: Request) -> Caller:
    """An admin, by key or by cookie."""
    caller = await _by_key_or_cookie(request)
    if not caller.is_admin:
        raise _not_an_admin(caller)
    return caller


class Staff(NamedTuple):
    user: str
    scope: Scope
    """Pass it to every query that is made for them."""


async def staff(request: Request) -> Staff:
    """An admin or a manager, by key or by cookie."""
    caller, loom = await _by_key_or_cookie(request), await open_loom(request)
    scope = EVERYONE if caller.is_admin else (await loom.accounts.user(caller.user)).scope
    if scope is None:
        raise _not_an_admin(caller)
    return Staff(caller.user, scope)


async def still_staff(request: Request, was: Staff) -> None:
    """For a stream, which must end when the scope that it began with changes."""
    if await staff(request) != was:
        raise Forbidden("admin_required", "The rights of {!r} have changed.", was.user)


def _not_an_admin(caller: Caller) -> Forbidden:
    return Forbidden("admin_required", "User {!r} is not an admin.", caller.user)


OpenLoom = Annotated[Loom, Depends(open_loom)]
ChatUser = Annotated[User, Depends(cookie_user)]
SignedIn = Annotated[Caller, Depends(signed_in)]
Admin = Annotated[Caller, Depends(admin)]
AdminOrManager = Annotated[Staff, Depends(staff)]


async def while_allowed(
    pieces: AsyncIterable[T], check: Callable[[], Awaitable[object]]
) -> AsyncGenerator[T, None]:
    """Pass the pieces of a stream on until `check` refuses."""
    checked = time.monotonic()
    async for piece in pieces:
        if time.monotonic() - checked > RECHECK_SECONDS:
            with suppress(Unavailable):  # a turn outlasts a restart of the database, and so does this
                await check()
            checked = time.monotonic()
        yield piece


def csrf_token(request: HTTPConnection) -> str:
    """What a page must send with its writes. Empty without a cookie."""
    cookie = request.cookies.get(COOKIE)
    return hmac.new(_secret(request).encode(), cookie.encode(), hashlib.sha256).hexdigest() if cookie else ""


def session_of(request: HTTPConnection) -> str:
    """The session token in the cookie. Only the database can say whether it still counts."""
    if not (cookie := request.cookies.get(COOKIE)):
        raise Unauthenticated("not_authenticated", "Sign in first.")
    try:
        return str(jwt.decode(cookie, _secret(request), algorithms=["HS256"])["metadata"]["session"])
    except (jwt.InvalidTokenError, KeyError):
        raise sessions.ended() from None


def set_cookie(request: Request, response: Response, session: Session) -> None:
    claims = {
        "identifier": session.user.name,
        "metadata": {"session": session.token},
        "exp": int(time.time()) + SESSION_SECONDS,
    }
    value = jwt.encode(claims, _secret(request), algorithm="HS256")
    response.set_cookie(COOKIE, value, SESSION_SECONDS, httponly=True, secure=is_https(request))


def is_https(request: HTTPConnection) -> bool:
    """Any proxy is trusted here: a false header only makes the sender's own cookie stricter."""
    hints = (request.headers.get(name, "") for name in ("x-forwarded-proto", "origin"))
    return request.scope["scheme"] in ("https", "wss") or any(hint.startswith("https") for hint in hints)


def address_of(request: HTTPConnection) -> str:
    return request.client.host if request.client else ""


def _secret(request: HTTPConnection) -> str:
    return str(request.app.state.auth_secret)


def _bearer(request: Request) -> str | None:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else None
