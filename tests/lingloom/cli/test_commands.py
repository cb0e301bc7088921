import asyncio
import json
import socket
import stat
import subprocess
import sys

import pytest

from lingloom import Refusal
from lingloom.cli.common import print_json_list, print_table
from lingloom.cli.turns import TURNS_A_PAGE
from tests.support.command import lingloom, lingloom_json, started
from tests.support.openai_service import OpenAIService
from tests.support.teams import team_file

TURN_KEYS = {"conversation", "turn", "revision", "input", "status", "text", "limit", "usage", "steps"}


def test_from_a_team_file_to_a_stored_answer(home, teams_toml, tmp_path):
    folder = tmp_path / "empty"
    folder.mkdir()
    assert {"team": "desk", "revision": 1, "changed": True} in lingloom_json("apply", teams_toml)["teams"]
    asked = lingloom("ask", "panel", "-", "--conversation", "c", input="\ufeff你好\r\nthere", cwd=folder)
    (turn,) = lingloom_json("show", "c")["turns"]
    assert turn.keys() >= TURN_KEYS
    assert (turn["input"], asked.stdout) == ("你好\nthere", turn["text"])
    assert "qa_lead is working" in asked.stderr
    assert "[teams.desk]" in lingloom("export", "desk").stdout
    assert "parallel_review" in lingloom("teams").stdout
    assert list(folder.iterdir()) == []


async def test_a_long_conversation_is_shown_whole_and_in_order(loom):
    for number in range(1, TURNS_A_PAGE + 6):
        await loom.ask("solo", f"第{number}问", conversation="c")
    stored = [turn.to_json() for turn in await loom.show("c")]
    assert lingloom_json("show", "c")["turns"] == stored
    assert lingloom_json("show", "c", "--last", TURNS_A_PAGE + 1)["turns"] == stored[4:]
    shown = lingloom("show", "c", "--last", 1000).stdout.split("\n\n")
    assert [text.splitlines()[1] for text in shown] == [f"> {turn['input']}" for turn in stored]


@pytest.mark.parametrize(
    ("cause", "code", "exit_code"),
    [(Refusal("gone", "It was deleted."), "gone", 1), (asyncio.CancelledError(), "interrupted", 130)],
)
async def test_a_list_that_breaks_off_is_still_one_reply_and_a_refusal(capsys, cause, code, exit_code):
    async def batches():
        yield [1, 2]
        raise cause

    assert await print_json_list("turns", batches()) == exit_code
    reply = json.loads(capsys.readouterr().out)
    assert (reply["ok"], reply["error"]["code"], reply["turns"]) == (False, code, [1, 2])


def test_a_reader_that_leaves_is_no_refusal(home):
    with started("teams") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_table_has_one_line_a_row_and_aligns_chinese(capsys):
    print_table(("NAME", "N"), [("韩梅梅", 1), ("a\nb\x1b", None), ("/a  b", "\t2")])
    assert capsys.readouterr().out.splitlines() == ["NAME     N", "韩梅梅   1", "a b\\x1b", "/a  b     2"]


def test_first_runs_at_once_share_one_home(home, service, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    ask = ("ask", "auction", "Hi", "--conversation", "c", "--json")
    with started(*ask) as one, started(*ask) as two, started(*ask) as three:
        turns = [json.loads(process.communicate()[0])["turn"] for process in (one, two, three)]
    assert sorted(turns) == [1, 2, 3]
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.iterdir() if path.is_file()} <= {0o600}


def test_a_dead_service_gives_one_sentence_and_a_turn_that_resumes(home, teams_toml, service):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        teams_toml.write_text(team_file(f"http://127.0.0.1:{unused.getsockname()[1]}/v1"))
        lingloom_json("apply", teams_toml)
        failed = lingloom_json("ask", "solo", "Hi", "--conversation", "c")
        assert (failed["ok"], failed["status"], failed.keys() >= TURN_KEYS) == (False, "failed", True)
        assert "'main'" in failed["error"]["message"]
        assert lingloom_json("resume", "c")["error"]["code"] == failed["error"]["code"]
    teams_toml.write_text(team_file(service.url))
    lingloom_json("apply", teams_toml)
    assert "writer read 2 characters" in lingloom("resume", "c").stdout


def test_a_refused_token_is_shown_nowhere(home, monkeypatch):
    with OpenAIService(token="the-right-one") as service:
        monkeypatch.setenv("OPENAI_BASE_URL", service.url)
        monkeypatch.setenv("OPENAI_API_KEY", token := "sk-0123456789abcdefghij")
        asked = lingloom("ask", "review", "Hi", "--conversation", "c")
    assert (asked.returncode, asked.stdout) == (1, "")
    assert "lingloom resume c" in asked.stderr
    assert token not in asked.stderr + lingloom("show", "c", "--json").stdout


@pytest.mark.parametrize(
    ("args", "exit_code", "code"),
    [
        (["ask", "review"], 2, "usage"),
        (["aks"], 2, "usage"),
        (["ask", "review", "Hi", "--answer", "1"], 2, "usage"),
        (["apply", "missing.toml"], 1, "io_error"),
        (["stop", "ghost"], 1, "conversation_not_found"),
    ],
)
def test_mistakes_follow_the_reply_convention(home, args, exit_code, code):
    done = lingloom(*args, "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["code"], done.stderr) == (exit_code, code, "")


def test_a_stored_reply_cannot_steer_the_terminal(home, service, monkeypatch):
    service.script = lambda request: "\x1b]0;title\x07text"
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    lingloom_json("ask", "auction", "Hi", "--conversation", "c")
    assert "\\x1b]0;title\\x07text" in lingloom("show", "c", "--steps").stdout


@pytest.mark.parametrize(
    ("args", "unwanted"),
    [
        (["--help"], {"sqlalchemy", "pydantic", "rich"}),
        (["ask", "auction", "Hi"], {"fastapi", "starlette", "chainlit", "uvicorn", "alembic", "argon2"}),
    ],
)
def test_a_command_imports_only_what_it_uses(home, service, monkeypatch, args, unwanted):
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    program = "import sys, lingloom.cli as cli; assert cli.main() == 0; print('', *sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *args], capture_output=True, text=True, check=True)
    assert not unwanted & set(done.stdout.splitlines()[-1].split())
