"""The console at /admin: a sign-in page, and one page whose scripts fill it from the admin API."""

from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader

from lingbase.errors import Refusal
from lingbase.phrases import is_chinese, translate
from lingloom.errors import Forbidden, Unauthenticated
from lingloom.web import auth
from lingloom.web.assets import Assets
from lingloom.web.errors import status_of
from lingloom.web.public_url import root_of
from lingloom.web.security import CONTENT_POLICY

CHINESE = "zh-CN"

_FOLDER = Path(__file__).parent
_TEMPLATES = Environment(loader=FileSystemLoader(_FOLDER / "templates"), autoescape=True, auto_reload=False)
_CATALOG = (_FOLDER / "zh.json").read_bytes()
# The chat needs inline styles, and the console does not.
_POLICY = {"Content-Security-Policy": CONTENT_POLICY.replace(" 'unsafe-inline'", "")}

router = APIRouter(prefix="/admin", include_in_schema=False)


def install(app: FastAPI) -> None:
    app.mount("/admin/static", Assets(directory=_FOLDER / "static"))
    app.include_router(router)


@router.get("/strings.json")
async def strings() -> Response:
    return Response(_CATALOG, media_type="application/json")


@router.get("/sign-in")
async def sign_in(request: Request) -> Response:
    return _page(request, "sign-in.html", 200)


@router.get("")
@router.get("/{page:path}")
async def console(request: Request) -> Response:
    try:
        staff = await auth.staff(request)
    except (Unauthenticated, Forbidden) as refusal:
        if isinstance(refusal, Unauthenticated) and "text/html" in request.headers.get("accept", ""):
            path = quote(root_of(request) + request.scope["path"])
            wanted = f"{path}?{urlencode(request.query_params)}".removesuffix("?")
            return RedirectResponse(f"/admin/sign-in?{urlencode({'next': wanted})}", 303)
        return _page(request, "sign-in.html", status_of(refusal), is_barred=isinstance(refusal, Forbidden))
    return _page(
        request, "console.html", 200, csrf_token=auth.csrf_token(request), is_admin=staff.scope.is_everyone
    )


def refusal_page(request: Request, refusal: Refusal) -> Response:
    """For a sign-in that failed away from any form."""
    reason = translate(refusal.message, _preferred_language(request))
    return _page(request, "refusal.html", status_of(refusal), reason=reason)


def _preferred_language(request: Request) -> str:
    return request.cookies.get("lingloom_language") or request.headers.get("accept-language", "")


def _page(request: Request, template: str, status: int, **values: Any) -> Response:
    language = CHINESE if is_chinese(_preferred_language(request)) else "en"
    html = _TEMPLATES.get_template(template).render(
        root=root_of(request),
        has_provider=request.app.state.oidc is not None,
        language=language,
        theme=request.cookies.get("lingloom_theme"),
        t=lambda text: translate(text, language),
        **values,
    )
    return HTMLResponse(html, status, _POLICY)
