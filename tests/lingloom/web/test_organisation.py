"""Single sign-on and serving under a path."""

import re
import socket
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.async_api import expect

from lingbase.errors import Refusal
from lingloom import web
from lingloom.settings import Settings
from lingloom.web.app import create_app
from tests.support.organisation import free_port, openid_provider, proxy
from tests.support.server import PASSWORD, Server

PEOPLE = (
    {"sub": "student", "preferred_username": "Admin", "name": "李雷", "groups": ["all", "physics"]},
    {"sub": "assistant", "email": "ta@example.org", "groups": ["physics", "assistants"]},
    {"sub": "outsider", "groups": ["all"]},
)
CLAIM_RULES = {
    "LINGLOOM_OIDC_CLIENT_ID": "lingloom",
    "LINGLOOM_OIDC_CLIENT_SECRET": "a client's secret",
    "LINGLOOM_OIDC_GROUP_CLAIM": "groups",
    "LINGLOOM_OIDC_GROUPS": "physics, maths",
    "LINGLOOM_OIDC_ROLE_CLAIM": "groups",
    "LINGLOOM_OIDC_MANAGERS": "assistants",
}


async def new_page(chromium, public, **options):
    page = await chromium.open(SimpleNamespace(url=public), user=None, **options)
    await page.route("https://cdn.jsdelivr.net/**", lambda route: route.fulfill(body=""))  # the provider's
    return page


async def sign_in_as(page, subject):
    await page.get_by_text(re.compile("SSO|统一身份认证", re.IGNORECASE)).click()
    await page.get_by_role("button", name=subject, exact=True).first.click()


async def student_follows_a_link_and_asks(page, public):
    await page.goto(f"{public}/?team=solo")
    async with page.expect_websocket():
        await sign_in_as(page, "student")
    await expect(page.locator("#chat-profiles")).to_contain_text("solo")
    await page.fill("#chat-input", "Why is the sky blue?")
    await page.click("#chat-submit")
    await expect(page.locator("[data-step-type=assistant_message]")).to_be_visible()
    await page.wait_for_url(f"{public}/thread/*")
    assert {cookie["path"] for cookie in await page.context.cookies()} == {"/ai"}
    assert (await page.request.get(f"{public}/api/admin/users")).status == 403


async def manager_uses_the_console(page, public):
    await page.goto(f"{public}/admin/users")
    await sign_in_as(page, "assistant")
    await expect(page.locator("tbody tr")).to_contain_text(["李雷", "local"])
    await expect(page.locator("tbody tr")).to_have_count(2)
    await expect(page.locator("tbody button")).to_have_count(1)  # only `local` has a password to reset
    await expect(page.locator("nav.menu a")).to_contain_text(["Conversations", "Usage", "Users"])
    await page.get_by_role("link", name="Usage").click()
    await expect(page.locator("tbody")).to_contain_text("admin-2")
    await page.get_by_role("link", name="Conversations").click()
    await page.get_by_role("link", name="Why is the sky blue?").click()
    await expect(page.locator("article.turn")).to_contain_text("Answer")


async def test_people_sign_in_through_a_provider_behind_a_proxy_under_a_path(home, teams_toml, chromium):
    port = free_port()
    public = f"http://127.0.0.1:{port}/ai"
    async with openid_provider(*PEOPLE) as issuer:
        chromium.expect("status of 401", "Unauthorized", "/auth/callback", f"{issuer}/favicon")
        with Server(LINGLOOM_PUBLIC_URL=f"{public}/", LINGLOOM_OIDC_ISSUER=issuer, **CLAIM_RULES) as server:
            admin = server.login()
            assert server.command("apply", teams_toml)["ok"]
            admin.post("/api/admin/users", json={"name": "local", "group": "physics", "password": PASSWORD})
            key = admin.post("/api/admin/keys", json={"user": "local"}).json()["key"]
            async with proxy(port, "/ai", server.port):
                await student_follows_a_link_and_asks(await new_page(chromium, public), public)
                await manager_uses_the_console(await new_page(chromium, public), public)

                page = await new_page(chromium, public, locale="zh-CN")
                await page.goto(f"{public}/admin")
                await sign_in_as(page, "outsider")
                await expect(page.get_by_role("alert")).to_contain_text("不属于任何可使用本系统的分组")
                forged = await page.request.get(f"{public}/auth/callback?code=any&state=another")
                assert forged.status == 401
                await page.goto(f"{public}/admin/keys")
                await page.fill("#username", "admin")
                await page.fill("#password", PASSWORD)
                await page.click("form button")
                await expect(page.locator("tbody")).to_contain_text("local")
                models = await page.request.get(
                    f"{public}/v1/models", headers={"Authorization": f"Bearer {key}"}
                )
                assert models.ok
                assert admin.put("/api/admin/users/local", json={"active": False}).is_success
                await page.reload()
                await expect(page.locator("tbody")).to_contain_text("用户已停用")
                for context in list(page.context.browser.contexts):
                    await context.close()
            users = admin.get("/api/admin/users").json()["items"]
            assert "Traceback" not in server.log()
    assert [(user["name"], user["role"], user["group"]) for user in users] == [
        ("admin", "admin", None),
        ("admin-2", "user", "physics"),
        ("local", "user", "physics"),
        ("ta@example.org", "manager", "physics"),
    ]
    of_provider = (issuer, "https://cdn.jsdelivr.net/")
    chromium.foreign_requests = [url for url in chromium.foreign_requests if not url.startswith(of_provider)]


async def test_a_new_chat_opens_on_the_links_team_or_else_the_default(site):
    def first(page):
        user.get(page)
        user.get("/login")
        return user.get("/project/settings").json()["chatProfiles"][0]

    user, admin = await site.user(), site.server.login()
    usual = first("/")["name"]
    assert admin.put("/api/admin/default-team", json={"team": "nowhere"}).status_code == 404
    assert admin.put("/api/admin/default-team", json={"team": "solo"}).is_success
    try:
        assert [first(page)["name"] for page in ("/", "/?team=Panel", "/")] == ["solo", "panel", "solo"]
        assert "is not open to you" in first("/?team=没有")["markdown_description"]
    finally:
        admin.put("/api/admin/default-team", json={"team": None})
    assert first("/")["name"] == usual != "solo"


async def test_a_provider_that_is_down_gives_a_page_that_says_so(loom, monkeypatch):
    monkeypatch.setenv("LINGLOOM_PUBLIC_URL", "http://test")
    monkeypatch.setenv("LINGLOOM_OIDC_CLIENT_ID", "lingloom")
    monkeypatch.setenv("LINGLOOM_OIDC_EVERYONE", "true")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LINGLOOM_OIDC_ISSUER", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        transport = httpx.ASGITransport(create_app(loom=loom, chat=False))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            reply = await client.get("/auth/oauth/SSO")
    assert reply.status_code == 503
    assert "sign-in service failed" in reply.text


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"LINGLOOM_PUBLIC_URL": "/ai"}, "https://example.org/ai"),
        ({"LINGLOOM_PUBLIC_URL": "https://example.org/admin"}, "/admin of its own"),
        ({"LINGLOOM_OIDC_ISSUER": "http://id.example.org"}, "https://"),
        ({"LINGLOOM_OIDC_ISSUER": "https://id.example.org"}, "LINGLOOM_OIDC_CLIENT_ID"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(home, monkeypatch, variables, named):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Refusal, match=named):
        create_app(Settings.load(), chat=False)


def test_no_page_has_an_address_that_begins_at_the_root():
    """Under a path it would lead nowhere. Use `site(path)` in a script, and `{{ root }}` in a template."""
    quoted_root = r"""["'`]/"""
    uses = (
        rf"\b(href|src|action)\s*[=:]\s*{quoted_root}",
        rf"\b(fetch\w*|EventSource|WebSocket|URL|import|assign|location\.replace|open)\(\s*{quoted_root}",
        rf"\b(request|linkButton|open)\((t\([^()]*\)|[^(),]*),\s*{quoted_root}",
        rf"\bfrom\s+{quoted_root}|\burl\(['\"]?/|location\.origin\}}/",
    )
    files = [path for kind in ("js", "css", "html") for path in Path(web.__file__).parent.rglob(f"*.{kind}")]
    own = [path for path in files if not {"vendor", "katex"} & set(path.parts)]
    found = [
        (path.name, use[0]) for path in own for use in re.finditer("|".join(uses), path.read_text("utf-8"))
    ]
    assert len(own) > 50
    assert found == []
