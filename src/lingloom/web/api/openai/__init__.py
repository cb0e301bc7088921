"""OpenAI's protocol under /v1: a team is a model, and a key is the Bearer token."""

from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.middleware.cors import CORSMiddleware

from lingbase.errors import Refusal
from lingloom.errors import NotFound
from lingloom.settings import Settings
from lingloom.web.api.openai import turns
from lingloom.web.api.openai.completions import create_completion
from lingloom.web.api.openai.responses import create_response, get_response
from lingloom.web.api.openai.serving import CONVERSATION_HEADER
from lingloom.web.api.openai.wire import Endpoint, json_response
from lingloom.web.auth import key_caller, open_loom
from lingloom.web.offers import Offer, offered

KEEP_ALIVE_VARIABLE = "LINGLOOM_KEEP_ALIVE_SECONDS"
KEEP_ALIVE_SECONDS = 10


def install(app: FastAPI) -> None:
    app.state.keep_alive_seconds = _keep_alive_seconds(app.state.settings)
    routes = {
        "/chat/completions": {"POST": create_completion},
        "/responses": {"POST": create_response},
        "/responses/{response}": {"GET": get_response},
        "/models": {"GET": _list_models},
        "/models/{team}": {"GET": _get_model},
        "/turns/{turn}": {"GET": turns.get_turn},
        "/turns/{turn}/feedback": {
            "GET": turns.get_feedback,
            "POST": turns.give_feedback,
            "DELETE": turns.withdraw_feedback,
        },
        "/approvals": {"GET": turns.list_approvals},
        "/approvals/{approval}/approve": {"POST": partial(turns.decide, approved=True)},
        "/approvals/{approval}/deny": {"POST": partial(turns.decide, approved=False)},
    }
    for path, handlers in routes.items():
        app.add_route(f"/v1{path}", _for_any_origin(Endpoint(handlers)))  # type: ignore[arg-type]
    for path in ("/v1", "/v1/{unknown:path}"):
        app.add_route(path, _for_any_origin(Endpoint({})))  # type: ignore[arg-type]


def _for_any_origin(endpoint: Endpoint) -> CORSMiddleware:
    """Safe, since only a key counts here, and a browser never sends one unasked."""
    shown = [CONVERSATION_HEADER, "X-Request-Id", "X-Should-Retry", "Retry-After"]
    return CORSMiddleware(
        endpoint, ["*"], ["GET", "POST", "DELETE"], allow_headers=["*"], expose_headers=shown
    )


async def _list_models(request: Request) -> Response:
    return json_response({"object": "list", "data": [_model(team) for team in await _offered(request)]})


async def _get_model(request: Request) -> Response:
    name, teams = request.path_params["team"], {team.name: team for team in await _offered(request)}
    if name not in teams:
        raise NotFound("team", name, teams)
    return json_response(_model(teams[name]))


async def _offered(request: Request) -> list[Offer]:
    return await offered(await open_loom(request), await key_caller(request))


def _model(team: Offer) -> dict[str, Any]:
    return {
        "id": team.name,
        "object": "model",
        "created": int(team.updated_at.timestamp()),
        "owned_by": "lingloom",
        "name": team.title,
        "description": team.description,
    }


def _keep_alive_seconds(settings: Settings) -> float:
    given = settings.variable(KEEP_ALIVE_VARIABLE) or KEEP_ALIVE_SECONDS
    with suppress(ValueError):
        if 0.01 <= float(given) <= 3600:
            return float(given)
    raise Refusal("invalid_setting", f"{KEEP_ALIVE_VARIABLE} is {given!r}. Give a number from 0.01 to 3600.")
