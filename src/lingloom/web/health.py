"""Health checks. They need no login."""

import asyncio
import time

from fastapi import APIRouter, FastAPI, Request
from sqlalchemy import Connection, select

from lingloom.errors import Unavailable
from lingloom.store.database import Database
from lingloom.store.schema.base import facts
from lingloom.store.sql import Prepared, binds
from lingloom.times import now_ms
from lingloom.web.auth import OpenLoom

TIMEOUT_SECONDS = 5
PROBE_SECONDS = 1.0
"""The check needs no login, so requests share one test write for this long."""

_PROBE = Prepared(
    facts.insert().values(binds(facts, "name", "value")),
    "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
)

router = APIRouter(prefix="/health", include_in_schema=False)


@router.api_route("/live", methods=["GET", "HEAD"])
async def live() -> dict[str, object]:
    return {"ok": True, "status": "ok"}


@router.api_route("/ready", methods=["GET", "HEAD"])
async def ready(request: Request, loom: OpenLoom) -> dict[str, object]:
    if request.app.state.is_draining:
        raise Unavailable("shutting_down", "This server is shutting down.")
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await loom.database.read(lambda db: db.scalar(select(facts.c.name).limit(1)))
            if fault := next(iter(loom.database.kept.values()), None):
                raise Unavailable(fault.code, fault.message)
            await asyncio.shield(_trial_write(request.app, loom.database))
    except TimeoutError:
        raise Unavailable("database_error", "The database gave no answer in {} s.", TIMEOUT_SECONDS) from None
    return {"ok": True, "status": "ready"}


def _trial_write(app: FastAPI, database: Database) -> asyncio.Future[None]:
    def probe(db: Connection) -> None:
        _PROBE.run(db, name="last_health_check", value=str(now_ms()))

    write, began = getattr(app.state, "trial_write", (None, 0))
    if write is None or (write.done() and time.monotonic() - began >= PROBE_SECONDS):
        write = database.write(probe)
        app.state.trial_write = write, time.monotonic()
    return write
