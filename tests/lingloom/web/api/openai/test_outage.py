"""What clients and operators are told while the database is away."""

import asyncio
from contextlib import contextmanager

import pytest

from lingloom.errors import Unavailable
from lingloom.store.database import Database
from tests.support.chatting import said
from tests.support.command import lingloom_json
from tests.support.openai_service import Hold
from tests.support.waiting import eventually

pytestmark = pytest.mark.databases("postgresql")


@contextmanager
def outage(postgres):
    postgres.stop()
    try:
        yield
    finally:
        postgres.start()


async def test_clients_learn_the_cause_and_only_operators_the_address(api, http, postgres):
    with outage(postgres):
        replies = [await http.get("/models"), await http.get(api.url.replace("/v1", "/health/ready"))]
        told = await asyncio.to_thread(lingloom_json, "teams")
    for reply in replies:
        assert (reply.status_code, "Connection refused" in reply.text) == (503, True)
        assert not any(part in reply.text for part in ("127.0.0.1", str(postgres.port), "lingloom@"))
    assert f"lingloom@127.0.0.1:{postgres.port}" in told["error"]["message"]


@pytest.mark.parametrize("wrong", [("lingloom@", "hidden@"), ("/postgres", "/hidden")])
async def test_a_cause_that_quotes_a_name_is_told_without_it(home, postgres, wrong):
    database = Database("postgresql:" + postgres.url().removeprefix("postgresql:").replace(*wrong))
    with pytest.raises(Unavailable, match="hidden") as refused:
        await database.read(print)
    await database.close()
    assert "does not exist" in refused.value.message
    assert "hidden" not in refused.value.message


async def test_no_request_waits_for_the_database_once_the_server_has_drained(loom, http, service, postgres):
    hold = Hold()
    service.script = lambda request: [hold]
    body = {"model": "solo", "messages": said("Hi")}
    asking = asyncio.create_task(http.post("/chat/completions", json=body))
    await hold.reached()
    with outage(postgres):
        await loom.drain(0)
        assert (await asking).json()["error"]["code"] == "shutting_down"
        writing = asyncio.create_task(loom.rename("c", "Title"))
        await eventually(writing.done)
    assert writing.exception().code == "database_error"
