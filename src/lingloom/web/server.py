"""The app on a port of its own, until SIGTERM or Ctrl-C."""

import asyncio
import gc
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

import uvicorn
from fastapi import FastAPI

from lingbase.errors import Refusal
from lingbase.limits import MAX_RECORD_BYTES
from lingloom.loom import Loom
from lingloom.operations.stopping import exit_by_deadline
from lingloom.settings import Settings
from lingloom.web.app import create_app, drain
from lingloom.web.stalls import IDLE_SECONDS, Sweeper

CLOSING_SECONDS = 3
_BACKLOG = 2048

Announce = Callable[[str, str | None], None]
"""Is given the server's URL and, if one was just generated, the admin's password."""


def serve(settings: Settings, host: str, port: int, announce: Announce) -> None:
    _allow_many_connections()
    with _listen(host, port) as listener:
        asyncio.run(_serve(settings, listener, announce))


async def _serve(settings: Settings, listener: socket.socket, announce: Announce) -> None:
    async with Loom(settings=settings) as loom:
        app = create_app(loom=loom)
        password = await loom.accounts.ensure_admin_password()
        gc.freeze()  # the libraries' objects last until exit, and collecting them would pause every stream
        announce(_url(listener) + app.state.public_url.root, password)
        await _Server(app, settings).serve([listener])


class _Server(uvicorn.Server):
    def __init__(self, app: FastAPI, settings: Settings) -> None:
        config = uvicorn.Config(
            app,
            lifespan="on",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            backlog=_BACKLOG,
            forwarded_allow_ips=settings.variable("FORWARDED_ALLOW_IPS"),
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=CLOSING_SECONDS,
            ws_max_size=MAX_RECORD_BYTES,
            ws_ping_interval=None,  # Socket.IO has pings of its own
            ws_per_message_deflate=False,  # a compressor for each open tab would be most of its memory
        )
        super().__init__(config)
        self._app = app
        self._has_second_signal = False
        self._sweeper = Sweeper()

    async def on_tick(self, counter: int) -> bool:
        if counter % 5 == 0:  # twice a second
            self._sweeper.sweep(self.server_state.connections, time.monotonic())
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again, so a clean stop exits with 0."""
        self._has_second_signal = self.should_exit
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Keep listening while turns end, so that they reach their users. A second signal ends the wait."""
        exit_by_deadline()
        draining = asyncio.create_task(drain(self._app))
        while not (draining.done() or self._has_second_signal):
            await asyncio.wait([draining], timeout=0.1)
        draining.cancel()
        await asyncio.sleep(0.1)  # the last events of those turns are still on their way out
        await super().shutdown(sockets)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        message = f"Cannot listen on {host} port {port}: {cause}. Choose another --host or --port."
        raise Refusal("cannot_listen", message) from None
    # Connections inherit this. asyncio would set it only on a socket that names its protocol.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = "localhost" if host in ("0.0.0.0", "::") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _allow_many_connections() -> None:
    """Each open tab takes a descriptor, and the usual soft limit is 1,024 or less."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
