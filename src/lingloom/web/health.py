"""Health checks. They need no login."""

import asyncio

from fastapi import APIRouter, Request
from sqlalchemy import select

from lingloom.errors import Unavailable
from lingloom.store.schema.base import facts
from lingloom.web.auth import OpenLoom

PATIENCE_SECONDS = 5

router = APIRouter(prefix="/health", include_in_schema=False)


@router.api_route("/live", methods=["GET", "HEAD"])
async def live() -> dict[str, object]:
    return {"ok": True, "status": "ok"}


@router.api_route("/ready", methods=["GET", "HEAD"])
async def ready(request: Request, loom: OpenLoom) -> dict[str, object]:
    if request.app.state.is_draining:
        raise Unavailable("shutting_down", "This server is shutting down.")
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await loom.database.read(lambda connection: connection.scalar(select(facts.c.name).limit(1)))
    except TimeoutError:
        raise Unavailable("database_error", f"The database gave no answer in {PATIENCE_SECONDS} s.") from None
    return {"ok": True, "status": "ready"}
