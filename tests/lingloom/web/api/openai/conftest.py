import socket
import ssl

import httpx
import openai
import pytest
import uvicorn

from lingloom.web.app import create_app
from tests.support.waiting import eventually

NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them takes longer than most tests


class Api:
    """The web app on a loopback port, in the test's own event loop."""

    def __init__(self, loom, port):
        self.loom = loom
        self.url = f"http://127.0.0.1:{port}/v1"
        self.clients = []

    async def client(self, user="admin", *, daily_tokens=None, **options):
        """The official client, with a new key."""
        if user not in [known.name for known in (await self.loom.accounts.users()).items]:
            await self.loom.accounts.add_user(user)
        key = await self.loom.accounts.create_key(user, daily_tokens=daily_tokens)
        http = openai.DefaultAsyncHttpxClient(trust_env=False, verify=NO_CERTIFICATES)
        self.clients.append(
            openai.AsyncOpenAI(base_url=self.url, api_key=key.secret, http_client=http, **options)
        )
        return self.clients[-1]


@pytest.fixture
async def api(loom, monkeypatch):
    monkeypatch.setenv("LINGLOOM_KEEP_ALIVE_SECONDS", "0.05")
    config = uvicorn.Config(create_app(loom=loom, chat=False), lifespan="off", log_config=None)
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        opened = Api(loom, listener.getsockname()[1])
        await server.startup([listener])  # `serve` would take over the signals, and is slow to stop
        yield opened
        for client in opened.clients:
            await client.close()
        server.servers[0].close()
        await eventually(lambda: not server.server_state.tasks)


@pytest.fixture
async def client(api):
    return await api.client()


@pytest.fixture
async def http(api, client):
    """Plain HTTP with the key of `client`."""
    headers = {"Authorization": f"Bearer {client.api_key}"}
    options = {"trust_env": False, "verify": NO_CERTIFICATES, "timeout": 60}
    async with httpx.AsyncClient(base_url=api.url, headers=headers, **options) as opened:
        yield opened
