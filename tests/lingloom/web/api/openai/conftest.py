import ssl

import httpx
import openai
import pytest

from tests.support.in_process import served_here

NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them takes longer than most tests


class Api:
    def __init__(self, loom, url):
        self.loom = loom
        self.url = f"{url}/v1"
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
    async with served_here(loom) as url:
        opened = Api(loom, url)
        yield opened
        for client in opened.clients:
            await client.close()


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
