"""The OpenAPI description of the admin API."""

from functools import cache

from fastapi import APIRouter, FastAPI, Request
from fastapi.openapi.utils import get_openapi

from lingbase import __version__
from lingloom.web.api.admin.common import Json, admin_router
from lingloom.web.auth import COOKIE, CSRF_HEADER

router = admin_router("overview")

_SCHEMES = {
    "key": {"type": "http", "scheme": "bearer", "description": "An admin's API key."},
    "session": {
        "type": "apiKey",
        "in": "cookie",
        "name": COOKIE,
        "description": f"An admin's session. Writes also need {CSRF_HEADER}: `csrf_token` of /bootstrap.",
    },
}


@router.get("/openapi.json")
def describe_this_api(request: Request) -> Json:
    return _description(request.app)


@cache
def _description(app: FastAPI) -> Json:
    routers: tuple[APIRouter, ...] = app.state.admin_routers
    routes = [route for each in routers for route in each.routes]
    document = get_openapi(
        title="Lingloom admin API", version=__version__, routes=routes, separate_input_output_schemas=False
    )
    document["components"]["securitySchemes"] = _SCHEMES
    return document | {"security": [{name: []} for name in _SCHEMES]}
