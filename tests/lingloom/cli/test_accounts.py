import csv
import io
import json

import pytest

from lingloom.cli import main


@pytest.fixture
def run(home, capsys):
    def run(*args):
        code = main([*map(str, args), "--json"])
        reply = json.loads(capsys.readouterr().out)
        assert reply["ok"] == (code == 0)
        return reply

    return run


def test_a_keys_limits_and_a_managers_groups_are_set_and_lifted(run, teams_toml):
    run("apply", teams_toml)
    made = run(
        "key", "create", "admin", "--expires", "90d", "--teams", "solo, panel", "--requests-per-minute", 60
    )
    assert (made["teams"], made["requests_per_minute"]) == (["panel", "solo"], 60)
    run("time-zone", "Asia/Kathmandu")
    last_day = run("key", "set", made["id"], "--expires", "2999-06-15")
    assert last_day["expires_at"] == "2999-06-15T18:14:59+00:00"
    assert run("key", "set", made["id"], "--expires", "2001-06-15")["error"]["code"] == "invalid_expiry"
    assert run("key", "set", made["id"], "--expires", "none", "--teams", "")["ok"]
    [key] = run("key", "list")["keys"]
    assert (key["expires_at"], key["teams"], key["requests_per_minute"]) == (None, None, 60)
    assert run("user", "add", "ta", "--manages", "a")["error"]["code"] == "not_a_manager"
    assert run("user", "add", "ta", "--role", "manager", "--manages", "a")["user"]["manages"] == ["a"]
    assert run("user", "set", "ta", "--manages", "")["user"]["manages"] == []


def test_users_and_keys_are_managed_from_the_command_line(run, monkeypatch, capsys):
    assert len(run("user", "add", "ada", "--group", "class", "--daily-tokens", 500)["password"]) >= 12
    changed = run("user", "set", "ada", "--role", "admin", "--daily-tokens", "none")["user"]
    assert (changed["role"], changed["group"], changed["daily_tokens"]) == ("admin", "class", None)
    assert run("user", "set", "ada")["error"]["code"] == "usage"
    monkeypatch.setattr("sys.stdin", io.StringIO("short\n"))
    assert "5 characters" in run("user", "reset-password", "ada", "--password", "-")["error"]["message"]
    run("user", "disable", "--group", "class")
    main(["user", "list"])
    assert "group disabled" in capsys.readouterr().out
    assert run("user", "disable", "admin")["error"]["code"] == "cannot_disable_last_admin"
    assert run("user", "enable", "--group", "class")["group"]["active"]

    key = run("key", "create", "ada", "--label", "laptop")
    assert run("key", "set", key["id"], "--daily-tokens", 9)["daily_tokens"] == 9
    assert run("key", "revoke", key["prefix"])["revoked_at"]
    assert key["key"] not in str(listed := run("key", "list", "ada"))
    assert [found["label"] for found in listed["keys"]] == ["laptop"]
    assert run("rotate-key")["key_file"].endswith("master.key")


def test_a_roster_becomes_a_private_file_of_passwords(run, tmp_path):
    roster, handout = tmp_path / "roster.csv", tmp_path / "passwords.csv"
    rows = "".join(f"s{number},=张三,一班\r\n" for number in range(600))
    roster.write_bytes(f"学号,姓名,班级\r\n{rows}".encode("gbk"))
    assert "--encoding gb18030" in run("user", "import", roster, "--output", handout)["error"]["message"]
    command = ("user", "import", roster, "--encoding", "gb18030", "--output")
    assert not run(*command, tmp_path / "no folder" / "passwords.csv")["ok"]
    created = run(*command, handout)["created"]
    assert not run(*command, handout)["ok"]
    written = list(csv.reader(handout.read_text("utf-8-sig").splitlines()))
    assert written[1] == ["s0", "'=张三", "一班", created[0]["password"]]
    assert (len(written), len(run("user", "list")["users"])) == (601, 601)
    assert handout.stat().st_mode & 0o777 == 0o600


def test_the_default_team_is_set_shown_and_cleared(run, teams_toml):
    run("apply", teams_toml)
    assert run("default-team", "desk")["team"] == "desk"
    assert run("default-team", "nobody")["error"]["code"] == "team_not_found"
    assert run("default-team")["team"] == "desk"
    assert run("default-team", "")["team"] is None
