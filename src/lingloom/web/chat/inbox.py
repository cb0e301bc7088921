"""The page where any user answers the calls that they may approve. It shows nothing of the conversations."""

from pathlib import Path
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Template
from pydantic import BaseModel

from lingloom.errors import Unauthenticated
from lingloom.web import auth
from lingloom.web.auth import OpenLoom, SignedIn
from lingloom.web.chat.calls import VERBS
from lingloom.web.chat.wording import words_for
from lingloom.web.public_url import root_of

_PAGE = Template(Path(__file__).with_name("inbox.html").read_text(encoding="utf-8"), autoescape=True)

router = APIRouter()


class Decision(BaseModel, extra="forbid"):
    verb: Literal["approve", "deny"]
    reason: str = ""


@router.get("/approvals")
async def inbox_page(request: Request, loom: OpenLoom) -> Response:
    try:
        caller = await auth.signed_in(request)
    except Unauthenticated:
        return RedirectResponse("/login", 303)
    approvals = [approval.to_json() for approval in await loom.approvals(caller=caller)]
    words = words_for(request)
    page = _PAGE.render(
        root=root_of(request),
        approvals=approvals,
        words=words,
        verbs=VERBS,
        csrf_token=auth.csrf_token(request),
    )
    return HTMLResponse(page, headers={"Cache-Control": "no-store"})


@router.post("/approvals/{id}")
async def decide(loom: OpenLoom, caller: SignedIn, id: str, decision: Decision) -> dict[str, bool]:
    await loom.decide(id, approved=decision.verb == "approve", reason=decision.reason, caller=caller)
    return {"ok": True}
