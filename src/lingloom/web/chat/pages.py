"""The chat's page and files, all from this server."""

import asyncio
import gzip
import mimetypes
import re
from functools import cache
from pathlib import Path

from chainlit import server as stock
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse
from jinja2 import Template

from lingloom.accounts.passwords import MAX_CHARS, MIN_CHARS
from lingloom.errors import NotFound, Unauthenticated
from lingloom.web import auth, login
from lingloom.web.chat.wording import words_for
from lingloom.web.public_url import root_of

PUBLIC = Path(__file__).with_name("public")
_ASSETS = {path.name: path for path in Path(stock.build_dir, "assets").iterdir() if path.suffix != ".map"}
_FOR_A_DAY = {"Cache-Control": "max-age=86400"}
# Links to other hosts, the preview tags that name them, and inline scripts, whose work chat.js does.
_UNWANTED = re.compile(
    r'<link[^>]*href="https?:[^>]*>|<meta property="og:(?!root_path)[^>]*>|<script>.*?</script>', re.DOTALL
)
_KATEX = '<link rel="stylesheet" href="{}/public/katex/katex.min.css">'
# In the page, since its scripts must be ready before Chainlit's, and so cannot wait for a request.
_CATALOG = '<script type="application/json" id="zh">{}</script>'.format(
    Path(__file__).with_name("zh.json").read_text(encoding="utf-8").replace("<", "\\u003c")
)
_ACCOUNT = Template(Path(__file__).with_name("account.html").read_text(encoding="utf-8"), autoescape=True)

router = APIRouter()


@router.api_route("/", methods=["GET", "HEAD"])
@router.get("/login")
@router.get("/thread/{conversation:path}")
async def chat_page(request: Request) -> Response:
    response = HTMLResponse(_page(root_of(request)))
    if request.scope["path"] != "/login":
        login.keep_linked_team(request, response)
    return response


@router.get("/account")
async def account_page(request: Request) -> Response:
    try:
        user = await auth.cookie_user(request)
    except Unauthenticated:
        return RedirectResponse("/login", 303)
    words = words_for(request)
    token = auth.csrf_token(request)
    return HTMLResponse(
        _ACCOUNT.render(
            root=root_of(request), user=user, words=words, csrf_token=token, least=MIN_CHARS, most=MAX_CHARS
        )
    )


@router.get("/assets/{name}")
async def asset(request: Request, name: str) -> Response:
    """Chainlit would compress megabytes on the event loop for each visitor, and pause every stream."""
    if name not in _ASSETS:
        raise NotFound("file", name)
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return FileResponse(_ASSETS[name], headers=headers)
    async with request.app.state.compressing:
        body = await asyncio.to_thread(_compressed, name)
    return Response(body, 200, headers | {"Content-Encoding": "gzip"}, mimetypes.guess_type(name)[0])


@router.get("/favicon")
@router.get("/favicon.ico")
async def favicon() -> Response:
    return FileResponse(PUBLIC / "mark.svg", headers=_FOR_A_DAY)


@router.get("/logo")
async def logo(theme: str = "light") -> Response:
    return FileResponse(
        PUBLIC / ("logo_dark.svg" if theme == "dark" else "logo_light.svg"), headers=_FOR_A_DAY
    )


@cache
def _page(root: str) -> str:
    page = _UNWANTED.sub("", stock.get_html_template(root))  # type: ignore[no-untyped-call]
    return page.replace("</head>", f"{_KATEX.format(root)}{_CATALOG}</head>")


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(_ASSETS[name].read_bytes(), 6)
