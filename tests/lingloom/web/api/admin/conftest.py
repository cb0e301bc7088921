import httpx
import pytest

from lingloom.web.app import create_app


@pytest.fixture
async def api(loom):
    """A client of the admin API, in this process, with the key of an admin named `boss`."""
    await loom.accounts.add_user("boss", role="admin")
    headers = {"Authorization": f"Bearer {(await loom.accounts.create_key('boss')).secret}"}
    transport = httpx.ASGITransport(create_app(loom=loom, chat=False))
    async with httpx.AsyncClient(
        transport=transport, base_url="http://test/api/admin", headers=headers
    ) as client:
        yield client


@pytest.fixture
def refusal():
    """The status and the code of a reply that has the shape of a refusal."""

    def read(response):
        body = response.json()
        assert body["ok"] is False
        assert body["error"]["message"]
        return response.status_code, body["error"]["code"]

    return read


@pytest.fixture
def actions(api):
    """What `boss` has done, oldest first."""

    async def read():
        entries = (await api.get("/audit", params={"q": "boss"})).json()["items"]
        return [entry["action"] for entry in reversed(entries) if entry["actor"] == "boss"]

    return read
