"""Starting and stopping."""

import signal
import socket

import httpx
import pytest

from lingloom.web import app as app_module
from tests.support.chat import ChatTab, cookie_of
from tests.support.command import lingloom_json
from tests.support.openai_service import Hold
from tests.support.server import Server
from tests.support.teams import by_agent
from tests.support.waiting import eventually


async def test_a_first_start_shows_a_password_and_keeps_its_files_in_the_home(
    home, teams_toml, tmp_path, monkeypatch
):
    (work := tmp_path / "work").mkdir()
    (work / ".env").write_text("LINGLOOM_DATABASE_URL=nonsense\nUI=nonsense\n")
    monkeypatch.chdir(work)
    with Server(LINGLOOM_ADMIN_PASSWORD="", PROJECT="mine", DATABASE_URL="postgresql://unused") as server:
        admin = server.login("admin", server.announced["admin_password"])
        assert (
            admin.post("/project/threads", json={"pagination": {"first": 1}, "filter": {}}).json()["data"]
            == []
        )
        assert admin.get("/health/live").json()["status"] == "ok"
        async with ChatTab(server.url, cookie_of(server.add_user("ada"))) as tab:
            assert tab.notes == ["No team is open to you yet. Ask an admin to publish one."]
            assert server.command("apply", teams_toml)["ok"]
            await tab.ask("Hello")
            assert (tab.notes, len(tab.answers)) == ([], 1)
        assert server.stop(signal.SIGINT) == 0
    assert [path.name for path in work.iterdir()] == [".env"]
    assert (home / "chainlit").is_dir()


def test_a_port_in_use_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = lingloom_json("serve", "--port", port := taken.getsockname()[1])
    assert refused["error"]["code"] == "cannot_listen"
    assert str(port) in refused["error"]["message"]


async def test_sigterm_fails_readiness_and_lets_a_turn_reach_its_user(server, service):
    hold, admin = Hold(), server.login()
    service.script = lambda request: [hold, "In time"]
    async with ChatTab(server.url, cookie_of(admin), "solo") as tab:
        await tab.send("Hello")
        await hold.reached()
        server.process.terminate()
        await eventually(lambda: admin.get("/health/ready").status_code == 503)
        assert admin.get("/health/ready").json()["error"]["code"] == "shutting_down"
        assert admin.get("/health/live").status_code == 200
        await tab.socket.call("client_message", {"message": {"id": "late", "output": "Too late"}})
        await tab.until(lambda: tab.notes)
        assert "will be sent" in tab.notes[0]
        hold.release()
        await tab.idle()
    assert (tab.answers, server.process.wait(60)) == (["In time"], 0)
    assert [data["id"] == "late" for _, data, _ in tab.heard("message_settled")] == [False]


@pytest.mark.databases("sqlite", "postgresql")
async def test_a_turn_that_cannot_wait_is_finished_by_the_next_server(server, service):
    hold, admin = Hold(), server.login()
    service.script = by_agent(judge=[[hold], "Verdict"])
    async with ChatTab(server.url, cookie_of(admin), "panel") as tab:
        await tab.send("Hello")
        await hold.reached()
        server.process.terminate()
        await eventually(lambda: admin.get("/health/ready").status_code == 503)
        assert server.stop() == 0  # a second signal ends the wait
    assert "Traceback" not in server.log()
    server.start()
    async with tab:
        await tab.idle()
    assert (tab.answers, tab.notes, len(service.requests)) == (["Verdict"], [], 5)


@pytest.mark.databases("postgresql")
async def test_readiness_follows_the_database(loom, postgres):
    transport = httpx.ASGITransport(app_module.create_app(loom=loom, chat=False))
    async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
        postgres.stop()
        try:
            down = await client.get("/health/ready")
        finally:
            postgres.start()
        assert (down.status_code, down.json()["error"]["code"]) == (503, "database_error")
        assert (await client.get("/health/ready")).json()["status"] == "ready"


async def test_the_app_opens_a_loom_of_its_own_for_another_server(home, capsys):
    app = app_module.create_app(chat=False)
    async with app.router.lifespan_context(app):
        password = capsys.readouterr().err.splitlines()[0].split()[-1]
        assert (await app.state.loom.accounts.sign_in("admin", password, "here")).user.role == "admin"
