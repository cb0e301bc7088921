"""The web app, without the chat, on a loopback port in the test's own event loop."""

import socket
from contextlib import asynccontextmanager

import uvicorn

from lingloom.web.app import create_app
from tests.support.waiting import eventually


@asynccontextmanager
async def served_here(loom):
    """Yields the URL."""
    config = uvicorn.Config(create_app(loom=loom, chat=False), lifespan="off", log_config=None)
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await server.startup([listener])  # `serve` would take over the signals, and is slow to stop
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.servers[0].close()
            await eventually(lambda: not server.server_state.tasks)
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await eventually(lambda: not server.server_state.connections)
