"""The client of an OpenID Connect provider."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.accounts.identities import PREFIX, ClaimRules, Claims
from lingloom.errors import Unavailable
from lingloom.settings import Settings
from lingloom.web import public_url
from lingloom.web.public_url import PublicUrl

log = logging.getLogger("lingloom.oidc")

_TIMEOUT_SECONDS = 15
_ISSUER = re.compile(r"https://\S+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/\S*)?")


class Provider:
    def __init__(self, settings: Settings, issuer: str, public: PublicUrl, callback: str) -> None:
        if not _ISSUER.fullmatch(issuer):
            raise Refusal(
                "invalid_setting", "{}ISSUER is {!r}. Give an https:// address.", PREFIX, issuer[:200]
            )
        for name in (f"{PREFIX}CLIENT_ID", public_url.VARIABLE):
            if not settings.variable(name):
                raise Refusal("invalid_setting", "{}ISSUER needs {}. Set it too.", PREFIX, name)
        scopes = (settings.variable(f"{PREFIX}SCOPES") or "profile email").replace(",", " ").split()
        self.rules = ClaimRules.load(settings)
        self._redirect_uri = public.origin + public.root + callback
        self._client = OAuth().register(
            "provider",
            client_id=settings.variable(f"{PREFIX}CLIENT_ID"),
            client_secret=settings.variable(f"{PREFIX}CLIENT_SECRET"),
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *scopes])),
                "code_challenge_method": "S256",
                "timeout": _TIMEOUT_SECONDS,
            },
        )

    async def begin(self) -> dict[str, Any]:
        """The `url` to send the browser to, and the `state`, `nonce` and `code_verifier` to keep."""
        with _asking_provider():
            return await self._client.create_authorization_url(self._redirect_uri)

    async def claims(self, code: str, begun: dict[str, Any]) -> Claims:
        with _asking_provider():
            token = await self._client.fetch_access_token(
                self._redirect_uri, code=code, code_verifier=begun["code_verifier"]
            )
            if (signed := await self._client.parse_id_token(token, begun["nonce"])) is None:
                raise ValueError(Phrase("it sent no ID token"))
            if "userinfo_endpoint" not in self._client.server_metadata:
                return signed
            # Some providers give names and groups only here.
            return {**await self._client.userinfo(token={**token, "userinfo": signed}), **signed}


@contextmanager
def _asking_provider() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, httpx2.HTTPError, ValueError) as error:
        log.warning("single sign-on failed: %s: %s", type(error).__name__, error)
        message = "Your organisation's sign-in service failed. Try again, or ask an admin to read the log."
        raise Unavailable("sign_in_failed", message) from None
