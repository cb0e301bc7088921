"""Sessions, origins, limits and headers, through a real server."""

import re

import jwt
import pytest

from tests.support.chat import ChatTab, cookie_of
from tests.support.server import PASSWORD

LIMIT = 16 * 1024 * 1024
ADMIN_ROUTE = "/api/admin/bootstrap"


def copy_of(site, client):
    copy = site.server.client()
    copy.cookies = client.cookies
    return copy


def log_in(client, name, password=PASSWORD, **headers):
    return client.post("/login", data={"username": name, "password": password}, headers=headers)


async def test_logout_ends_that_session_wherever_its_cookie_is(site):
    user = await site.user()
    copy, elsewhere = copy_of(site, user), site.server.login(user.name)
    user.post("/logout").raise_for_status()
    assert [client.get("/user").status_code for client in (user, copy, elsewhere)] == [401, 401, 200]


async def test_demotion_and_a_revoked_key_take_effect_at_once(site):
    admin = await site.user(role="admin")
    key, secret = await site.loom.accounts.create_key(admin.name)
    by_key = site.server.client(key=secret)
    assert [client.get(ADMIN_ROUTE).status_code for client in (admin, by_key)] == [200, 200]
    await site.loom.accounts.update_user(admin.name, role="user")
    assert [client.get(ADMIN_ROUTE).json()["detail"] for client in (admin, by_key)] == ["admin_required"] * 2
    await site.loom.accounts.revoke_key(key.id)
    assert by_key.get(ADMIN_ROUTE).status_code == 401


async def test_a_turn_stops_streaming_to_a_demoted_admin(site):
    admin = await site.user(role="admin")
    site.model.script = lambda request: [0.1, " more"] * 300
    async with ChatTab(site.server.url, cookie_of(await site.user()), "solo") as tab:
        await tab.send("Hello")
        await tab.until(lambda: tab.answers)
    with admin.stream("GET", f"/api/admin/conversations/{tab.thread_id}/turns/1/events") as stream:
        await site.loom.accounts.update_user(admin.name, role="user")
        assert b'"accepted"' in stream.read()
    assert [turn.status for turn in await site.loom.stop(tab.thread_id)] == ["stopped"]


async def test_a_cookie_counts_only_if_signed_unexpired_and_known(site):
    user = await site.user()
    secret = site.loom.settings.require_auth_secret()
    claims = jwt.decode(user.cookies["access_token"], secret, ["HS256"])

    def user_for(signing_secret=secret, **changes):
        cookie = jwt.encode(claims | changes, signing_secret)
        return site.server.client().get("/user", headers={"Cookie": f"access_token={cookie}"})

    assert user_for(identifier="admin").json()["identifier"] == user.name
    for refused in (
        user_for(exp=1),
        user_for("x" * 40),
        user_for(metadata={}),
        user_for(metadata={"session": "x"}),
    ):
        assert refused.status_code == 401


async def test_a_write_by_cookie_needs_the_csrf_token(site):
    user = await site.user()
    change = {"current": PASSWORD, "new": "a different password"}
    for token in ("", "0" * 64, "é".encode()):
        refused = user.post("/account/password", json=change, headers={"X-CSRF-Token": token})
        assert (refused.status_code, refused.json()["error"]["code"]) == (403, "invalid_csrf_token")


async def test_failed_logins_are_throttled_for_one_name_and_address(site):
    user, anonymous = await site.user(), site.server.client()
    assert [log_in(anonymous, user.name, "wrong").status_code for _ in range(11)] == [401] * 10 + [429]
    throttled = log_in(anonymous, user.name.upper())
    assert throttled.status_code == 429
    assert 0 < int(throttled.headers["retry-after"]) <= 60
    assert log_in(anonymous, user.name, **{"X-Forwarded-For": "192.0.2.7"}).status_code == 200
    assert log_in(anonymous, "admin").status_code == 200


@pytest.mark.parametrize(
    "name", ["", "nobody", "a\x00b", "x" * 100_000, "' OR 1=1 --"], ids=lambda name: name[:9]
)
def test_an_unknown_name_looks_like_a_wrong_password(site, name):
    client = site.server.client()
    assert log_in(client, name).json() == log_in(client, "admin", "wrong").json()


def test_the_cookie_is_secure_behind_https(site):
    plain = log_in(site.server.client(), "admin").headers
    proxied = log_in(site.server.client(), "admin", **{"X-Forwarded-Proto": "https"}).headers
    assert "HttpOnly" in plain["set-cookie"]
    assert "SameSite=lax" in plain["set-cookie"]
    assert ["Secure" in headers["set-cookie"] for headers in (plain, proxied)] == [False, True]
    assert ["strict-transport-security" in headers for headers in (plain, proxied)] == [False, True]


async def test_other_origins_can_neither_write_nor_read(site):
    user = await site.user()
    for origin in ("http://other.test", "null", "http://127.0.0.1:1", f"{site.server.url}.other.test"):
        assert user.post("/logout", headers={"Origin": origin}).json()["error"]["code"] == "foreign_origin"
        read = user.get("/user", headers={"Origin": origin})
        assert read.status_code == 200
        assert "access-control-allow-origin" not in read.headers
    for origin in (site.server.url, "https://chat.example.org"):
        assert log_in(site.server.client(), user.name, Origin=origin).status_code == 200


async def test_a_body_past_the_limit_is_refused_declared_or_not(site):
    user = await site.user()
    headers = {"Content-Type": "application/json"}
    body = b'{"pagination": {"first": 1}, "filter": {}}'.ljust(LIMIT)
    assert user.post("/project/threads", content=body, headers=headers).status_code == 200
    for path in ("/project/threads", "/account/password"):
        for content in (body + b" ", iter([body, b" "])):
            refused = user.post(path, content=content, headers=headers)
            assert (refused.status_code, refused.json()["error"]["code"]) == (413, "too_large")


async def test_a_malformed_request_is_refused_without_being_quoted(site):
    user, headers = await site.user(), {"Content-Type": "application/json"}
    for path in ("/account/password", "/project/threads", "/project/action", "/set-session-cookie"):
        for body in ('{"current": "hunter2"}', '{"session_id": "\\ud800"}', '{"new": NaN}', "hunter2"):
            refused = user.post(path, content=body, headers=headers)
            assert (refused.status_code, refused.json()["ok"]) == (422, False)
            assert "hunter2" not in refused.text


def test_a_stray_socket_is_refused_and_the_log_stays_json(site):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    for path in ("/api/admin/teams", "/health/live", "/public/chat.js", "/ws/socket.io/"):
        assert site.server.client().get(path, headers=upgrade).status_code == 403
    assert all(line.startswith("{") for line in site.server.log().splitlines())


def test_unknown_api_paths_are_json(site):
    for method, path in (("GET", "/api/nothing"), ("POST", "/api/admin/nothing"), ("GET", "/health/other")):
        reply = site.server.client().request(method, path)
        assert (reply.status_code, reply.json()["ok"]) == (404, False)


def test_pages_name_no_other_host_and_run_no_inline_script(site):
    admin = site.server.login()
    for path in ("/", "/login", "/thread/1", "/account"):
        page = admin.get(path)
        assert not re.search(r"https?:|<script>", page.text)
        assert "script-src 'self';" in page.headers["content-security-policy"]
        assert page.headers["x-content-type-options"] == "nosniff"
    for path in ("/public/..%2fchainlit.toml", "/assets/..%2findex.html"):
        assert admin.get(path).status_code == 404
