"""The chat's routes. Of Chainlit's own, only those named here can be reached.

That leaves out its uploads and feedback, sharing, MCP, elements and every other way to sign in.
"""

import asyncio
import json
from typing import Annotated, Any

from chainlit import server as stock
from chainlit.auth import get_configuration, get_current_user
from chainlit.config import config
from chainlit.user import PersistedUser
from fastapi import APIRouter, Body, Depends, FastAPI, Query, Request, Response
from pydantic import BaseModel
from starlette.datastructures import State

from lingbase.phrases import English
from lingloom.web import auth, errors, login
from lingloom.web.assets import Assets
from lingloom.web.chat import feedback, forks, inbox, pages, profiles
from lingloom.web.chat.data_layer import LogDataLayer, Visitor, visitor
from lingloom.web.chat.sockets import Sockets
from lingloom.web.chat.wording import Words, reword, stock_language, words_for
from lingloom.web.public_url import root_of

STICKY_COOKIE = "X-Chainlit-Session-id"

Language = Annotated[str, Query(pattern=r"^[\w-]{2,40}$")]

_LINKS: dict[str, English] = {"approvals": "Approvals", "console": "Console", "password": "Password"}

router = APIRouter()
router.add_api_route("/user", stock.get_user)
router.add_api_route("/project/threads", stock.get_user_threads, methods=["POST"])
router.add_api_route("/project/thread/{thread_id}", stock.get_thread)
router.add_api_route("/project/thread", stock.rename_thread, methods=["PUT"])
router.add_api_route("/project/thread", stock.delete_thread, methods=["DELETE"])


class Button(BaseModel):
    name: str
    payload: dict[str, str] = {}


class Press(BaseModel):
    sessionId: str
    action: Button


def create_chat(state: State) -> FastAPI:
    config.code.data_layer = LogDataLayer
    config.ui.default_avatar_file_url = f"{state.public_url.root}/public/mark.svg"
    config.ui.login_page_image = f"{state.public_url.root}/public/weave.svg"
    chat = FastAPI(openapi_url=None)
    chat.state = state
    state.compressing = asyncio.Lock()
    chat.dependency_overrides[get_current_user] = _current_user
    errors.install(chat)
    chat.include_router(router)
    chat.include_router(pages.router)
    chat.include_router(inbox.router)
    chat.include_router(feedback.router)
    chat.include_router(forks.router)
    chat.mount("/public", Assets(directory=pages.PUBLIC))
    return chat


async def _current_user(request: Request) -> PersistedUser:
    """Stands in for Chainlit's check, which believes a cookie for as long as it is signed."""
    user = await auth.cookie_user(request)
    caller = user.as_caller()
    words = words_for(request)._replace(has_details=caller.is_admin)
    visitor.set(Visitor(await auth.open_loom(request), caller, words))
    return PersistedUser(
        id=user.name,
        identifier=user.name,
        display_name=user.display_name or None,
        createdAt=user.created_at.isoformat(),
        metadata={"role": user.role},
    )


CurrentUser = Annotated[PersistedUser, Depends(_current_user)]


@router.get("/auth/config")
async def login_options(request: Request) -> dict[str, Any]:
    options: dict[str, Any] = get_configuration()  # type: ignore[no-untyped-call]
    providers = ["SSO"] if request.app.state.oidc else []
    return options | {"requireLogin": True, "passwordAuth": True, "oauthProviders": providers}


@router.get("/project/translations")
async def translations(language: Language = "en-US") -> dict[str, Any]:
    return {"translation": reword(config.load_translation(stock_language(language)), Words(language))}


@router.get("/project/settings")
async def settings(request: Request, user: CurrentUser, language: Language = "en-US") -> dict[str, Any]:
    loom, caller, words = visitor.get()
    found: dict[str, Any] = json.loads((await stock.project_settings(user, language, None)).body)
    account = await loom.accounts.user(caller.user)
    links = [("console", "/admin")] * bool(account.scope) + [("password", "/account")] * (
        not account.is_external
    )
    if caller.group and any(each.user != caller.user for each in await loom.approvals(caller=caller)):
        links.insert(0, ("approvals", "/approvals"))
    found["ui"]["header_links"] = [
        {
            "name": words.say(_LINKS[name]),
            "display_name": words.say(_LINKS[name]),
            "icon_url": f"/public/{name}.svg",
            "url": root_of(request) + url,
            "target": "_self",
        }
        for name, url in links
    ]
    teams = await profiles.for_page(loom, caller, words, login.linked_team(request))
    return found | {"chatProfiles": teams, "threadResumable": True}


@router.post("/project/action")
async def press_button(request: Request, user: CurrentUser, press: Press) -> dict[str, bool]:
    sockets: Sockets = request.app.state.sockets
    await sockets.press(auth.session_of(request), press.sessionId, press.action.name, press.action.payload)
    return {"success": True}


@router.post("/set-session-cookie")
async def stick(
    request: Request,
    response: Response,
    session_id: Annotated[str, Body(embed=True, pattern=r"^[0-9a-zA-Z-]{1,64}$")],
) -> dict[str, bool]:
    """A cookie for a proxy to route by. Chainlit's own is dropped by browsers over plain HTTP."""
    response.set_cookie(STICKY_COOKIE, session_id, httponly=True, secure=auth.is_https(request))
    return {"success": True}
