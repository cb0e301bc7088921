"""Signing in through an OpenID Connect provider: the code flow, with PKCE."""

import hmac
import logging
import re
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import jwt
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from lingbase.errors import Refusal
from lingloom.accounts.identities import PREFIX
from lingloom.errors import Forbidden, NotFound, Unauthenticated
from lingloom.settings import Settings
from lingloom.web import auth, console
from lingloom.web.auth import OpenLoom
from lingloom.web.login import linked_team
from lingloom.web.public_url import root_of

if TYPE_CHECKING:
    from lingloom.web.oidc_provider import Provider

log = logging.getLogger("lingloom.oidc")

CALLBACK = "/auth/callback"
_COOKIE = "lingloom_sign_in"
_SIGN_IN_SECONDS = 900

router = APIRouter(include_in_schema=False)


def install(app: FastAPI) -> None:
    settings: Settings = app.state.settings
    issuer = (settings.variable(f"{PREFIX}ISSUER") or "").strip()
    app.state.oidc = None
    if issuer:
        from lingloom.web.oidc_provider import Provider  # most servers need not load authlib

        app.state.oidc = Provider(settings, issuer, app.state.public_url, CALLBACK)
    app.include_router(router)


@router.get("/auth/oauth/SSO")  # where Chainlit's button leads
async def begin(request: Request, next: str = "") -> Response:
    try:
        begun = await _provider(request).begin()
    except Refusal as refusal:
        return console.refusal_page(request, refusal)
    response = RedirectResponse(begun.pop("url"), 303)
    kept = begun | {"next": _landing(request, next), "exp": int(time.time()) + _SIGN_IN_SECONDS}
    value = jwt.encode(kept, request.app.state.auth_secret, algorithm="HS256")
    response.set_cookie(_COOKIE, value, _SIGN_IN_SECONDS, httponly=True, secure=auth.is_https(request))
    return response


@router.get(CALLBACK)
async def finish(request: Request, loom: OpenLoom, state: str = "", code: str = "") -> Response:
    try:
        provider = _provider(request)
        if error := request.query_params.get("error"):
            log.warning("the provider refused a sign-in: %r", error[:100])
            raise Forbidden("sign_in_denied", "Your organisation did not sign you in.")
        begun = _begun(request, state)
        identity = provider.rules.identity(await provider.claims(code, begun))
        session = await loom.accounts.sign_in_as(identity)
    except Refusal as refusal:
        return console.refusal_page(request, refusal)
    response = RedirectResponse(begun["next"], 303)
    response.delete_cookie(_COOKIE, httponly=True, secure=auth.is_https(request))
    auth.set_cookie(request, response, session)
    return response


def _provider(request: Request) -> "Provider":
    provider: Provider | None = request.app.state.oidc
    if provider is None:
        raise NotFound("path", request.scope["path"], advice="This server has no single sign-on.")
    return provider


def _landing(request: Request, wanted: str) -> str:
    """A page of the console, or else the chat, so that no link can lead on to another site."""
    path = wanted.removeprefix(root_of(request))
    if re.fullmatch(r"/admin(/(?!sign-in)[!-~]{0,1000})?", path):
        return path
    team = linked_team(request)
    return f"/?{urlencode({'team': team})}" if team else "/"


def _begun(request: Request, state: str) -> dict[str, Any]:
    """The state that `begin` put in a cookie. Without it, a link could sign a browser in as another user."""
    stale = Unauthenticated("sign_in_expired", "This sign-in took too long, or began elsewhere. Try again.")
    try:
        begun = jwt.decode(request.cookies.get(_COOKIE, ""), request.app.state.auth_secret, ["HS256"])
    except jwt.InvalidTokenError:
        raise stale from None
    if "state" not in begun or not hmac.compare_digest(begun["state"].encode(), state.encode()):
        raise stale
    return begun
