"""The ASGI application. `lingloom.web.app:app` is one made from the environment's settings."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from lingbase import __version__
from lingbase.errors import Refusal
from lingloom.errors import NotFound
from lingloom.loom import Loom
from lingloom.operations.stopping import DRAIN_SECONDS
from lingloom.records import ADMIN
from lingloom.settings import Settings
from lingloom.web import console, errors, health, login, oidc
from lingloom.web.api import admin, openai
from lingloom.web.public_url import PublicUrl, UnderPath
from lingloom.web.security import ORIGINS_VARIABLE, Guard
from lingloom.web.stalls import SlowBodies


def create_app(settings: Settings | None = None, *, loom: Loom | None = None, chat: bool = True) -> FastAPI:
    """Given an open `loom`, the app serves it and leaves it open. Otherwise its lifespan opens one.

    Without `chat`, Chainlit is never imported.
    """
    settings = loom.settings if loom else settings or Settings.load()
    app = FastAPI(
        title="Lingloom",
        version=__version__,
        lifespan=_lifespan,
        openapi_url=None,  # the stock pages that go with it load scripts from other hosts
    )
    app.state.settings = settings
    app.state.loom = loom
    app.state.auth_secret = _auth_secret(settings)
    app.state.public_url = public = PublicUrl.load(settings)
    app.state.is_draining = False
    errors.install(app)
    app.include_router(health.router)
    app.include_router(login.router)
    for part in (oidc, admin, openai, console):
        part.install(app)
    for prefix in ("/api", "/health"):
        app.mount(prefix, _unknown_path)
    if chat:
        from lingloom.web.chat import install

        install(app)
    app.add_middleware(SlowBodies)
    origins = [public.origin, *(settings.variable(ORIGINS_VARIABLE) or "").split(",")]
    app.add_middleware(Guard, origins=origins, root=public.root)
    if public.root:
        app.add_middleware(UnderPath, root=public.root)
    return app


async def drain(app: FastAPI) -> None:
    """Fail readiness, give running turns time to end, and leave the rest to the next process."""
    if not app.state.is_draining:
        app.state.is_draining = True
        app.state.recovery.cancel()
        await app.state.loom.drain(DRAIN_SECONDS)
        await asyncio.wait([app.state.recovery])


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if app.state.loom is None:
            app.state.loom = await stack.enter_async_context(Loom(settings=app.state.settings))
            stack.callback(setattr, app.state, "loom", None)
            if password := await app.state.loom.accounts.ensure_admin_password():
                print(first_password_notice(password), file=sys.stderr, flush=True)
        app.state.is_draining = False
        app.state.recovery = asyncio.create_task(app.state.loom.keep_recovering())
        stack.push_async_callback(drain, app)
        yield


def first_password_notice(password: str) -> str:
    return (
        f"Sign in as {ADMIN} with the password {password}\n"
        f"It is shown only this once. If you lose it: lingloom user reset-password {ADMIN}"
    )


def _auth_secret(settings: Settings) -> str:
    secret = settings.require_auth_secret()
    if secret == settings.require_master_key():
        raise Refusal(
            "weak_secret",
            "CHAINLIT_AUTH_SECRET and LINGLOOM_MASTER_KEY are the same. Make each with: openssl rand -hex 32",
        )
    return secret


async def _unknown_path(scope: Scope, receive: Receive, send: Send) -> None:
    """Without this, Chainlit would answer with the chat page."""
    if scope["type"] == "http":
        missing = NotFound("path", f"{scope['method']} {scope['path']}")
        await errors.refusal_response(missing, scope)(scope, receive, send)
    else:
        await send({"type": "websocket.close"})


@cache
def __getattr__(name: str) -> FastAPI:
    """`app` is made on first use, since making it reads the settings and writes to the home."""
    if name != "app":
        raise AttributeError(name)
    return create_app()
