"""The admin API, under /api/admin. A new resource is one module with a `router`, and one line here."""

from functools import cache

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from lingbase import __version__
from lingloom.web.api.admin import (
    agents,
    approvals,
    caps,
    connections,
    conversations,
    evals,
    feedback,
    knowledge,
    mail,
    overview,
    rosters,
    teams,
    toolsets,
    uploads,
    users,
    work,
)
from lingloom.web.api.admin.common import Json, admin_router
from lingloom.web.auth import COOKIE, CSRF_HEADER

_reference = admin_router("overview")

ROUTERS = (
    overview.router,
    connections.router,
    toolsets.router,
    knowledge.router,
    agents.router,
    teams.router,
    conversations.router,
    approvals.router,
    feedback.router,
    evals.router,
    mail.router,
    work.router,
    rosters.router,
    users.router,
    caps.router,
    _reference,
)

_SCHEMES = {
    "key": {"type": "http", "scheme": "bearer", "description": "An admin's API key."},
    "session": {
        "type": "apiKey",
        "in": "cookie",
        "name": COOKIE,
        "description": f"An admin's session. Writes also need {CSRF_HEADER}: `csrf_token` of /bootstrap.",
    },
}


def install(app: FastAPI) -> None:
    for router in ROUTERS:
        app.include_router(router)
    uploads.install(app)


@_reference.get("/openapi.json")
def describe_this_api() -> Json:
    return _description()


@cache
def _description() -> Json:
    routes = [route for each in ROUTERS for route in each.routes]
    document = get_openapi(
        title="Lingloom admin API", version=__version__, routes=routes, separate_input_output_schemas=False
    )
    document["components"]["securitySchemes"] = _SCHEMES
    return document | {"security": [{name: []} for name in _SCHEMES]}
