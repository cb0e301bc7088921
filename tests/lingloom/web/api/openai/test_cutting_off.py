"""A reply lasts only as long as the right to read it."""

import asyncio

import httpx
import openai
import pytest

from lingloom.operations import oversight
from lingloom.web import auth
from tests.support.chatting import ask, read_until
from tests.support.openai_service import Hold
from tests.support.waiting import eventually

pytestmark = pytest.mark.databases("sqlite")


@pytest.fixture(autouse=True)
def _check_every_piece(monkeypatch):
    monkeypatch.setattr(auth, "RECHECK_SECONDS", -1)


async def test_revoking_a_key_ends_its_stream_and_stops_the_turn(client, loom, service):
    first, second = Hold(), Hold()
    service.script = lambda request: ["Open", first, "Secret", second]
    stream = await ask(client, "Hi", stream=True)
    await read_until(stream, "Open")
    await loom.accounts.revoke_key(client.api_key)
    first.release()
    with pytest.raises(openai.APIError, match="revoked"):
        await anext(stream)
    await eventually(service.requests[0].hung_up.is_set)


async def test_a_revoked_key_does_not_get_the_whole_answer_that_it_waits_for(client, loom, service):
    hold = Hold()
    service.script = lambda request: [hold, "Secret"]
    asking = asyncio.create_task(ask(client, "Hi"))
    await hold.reached()
    await loom.accounts.revoke_key(client.api_key)
    hold.release()
    with pytest.raises(openai.AuthenticationError, match="revoked"):
        await asking


@pytest.mark.parametrize(("kind", "change"), [("csv", {"role": "user"}), ("json", {"active": False})])
async def test_an_export_breaks_off_when_its_admin_is_shut_out(api, http, loom, monkeypatch, kind, change):
    await loom.accounts.add_user("boss", role="admin")
    for text in ("First", "Second", "Third"):
        await loom.ask("solo", text)
    monkeypatch.setattr(oversight, "TURNS_A_READ", 2)
    export = oversight.Oversight.export

    async def shut_out_after_each(batches):
        async for batch in batches:
            yield batch
            await loom.accounts.update_user("admin", **change)

    async def interrupted(*args):
        return shut_out_after_each(await export(*args))

    monkeypatch.setattr(oversight.Oversight, "export", interrupted)
    received = bytearray()

    async def download():
        async with http.stream("GET", api.url.replace("/v1", f"/api/admin/conversations.{kind}")) as response:
            async for piece in response.aiter_bytes():
                received.extend(piece)

    with pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
        await download()
    assert b"Second" in received
    assert b"Third" not in received
