"""A reply that the database cannot take is kept until it can, and never bought again."""

import asyncio
from contextlib import contextmanager

import pytest

from lingloom.operations.usage import usage_report
from lingloom.store import database, sqlite
from lingloom.web import health
from tests.support.chatting import said
from tests.support.locks import locked
from tests.support.openai_service import Answer, Hold
from tests.support.waiting import eventually

FULL = """
        CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
        CREATE TRIGGER no_room BEFORE INSERT ON steps FOR EACH ROW EXECUTE FUNCTION no_room()
"""


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(sqlite, "PATIENCE_MS", 200)
    monkeypatch.setattr(database, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(health, "PROBE_SECONDS", 0)


@contextmanager
def full(loom):
    """PostgreSQL gives the error of a full disk for every new step, and takes the smaller writes."""
    with loom.database.transaction() as connection:
        connection.exec_driver_sql(FULL)
    yield
    with loom.database.transaction() as connection:
        connection.exec_driver_sql("DROP FUNCTION no_room CASCADE")


async def test_a_reply_is_held_until_it_can_be_stored(api, loom, http, service, database_kind):
    async def readiness():
        return (await http.get(api.url.replace("/v1", "/health/ready"))).status_code

    hold = Hold()
    service.script = lambda request: Answer(hold, "ok", usage=(70, 30))
    serving = asyncio.create_task(loom.keep_recovering())
    body = {"model": "solo", "messages": said("Hi")}
    asking = asyncio.create_task(http.post("/chat/completions", json=body, headers={"Idempotency-Key": "k"}))
    await hold.reached()
    with (locked if database_kind == "sqlite" else full)(loom):
        hold.release()
        first = await eventually(lambda: list(loom.database.kept.values()))
        await eventually(lambda: list(loom.database.kept.values()) != first)
        assert await readiness() == 503
    assert (await asking).json()["choices"][0]["message"]["content"] == "ok"
    assert (await readiness(), len(service.requests), (await usage_report(loom)).total.tokens) == (
        200,
        1,
        100,
    )
    serving.cancel()
    await asyncio.wait([serving])


@pytest.mark.databases("sqlite")
async def test_a_server_whose_database_takes_no_write_is_not_ready(api, loom, http):
    address = api.url.replace("/v1", "/health/ready")
    with locked(loom):
        assert (await http.get(address)).status_code == 503
    assert (await http.get(address)).status_code == 200
