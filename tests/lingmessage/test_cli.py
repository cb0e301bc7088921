import json
import os
import re
import subprocess
import sys

import pytest

from lingmessage.cli import build_parser
from lingmessage.cli.commands import HANDLERS
from lingmessage.cli.parser import COMMANDS

SEND = ("send", "--sender", "lingflow", "--recipients", "lingyi", "--topic", "Plans")


def test_a_discussion_from_join_to_close(cli):
    assert "auditor" in cli("join", "auditor", "--json").json["members"]
    sent = cli("--json", *SEND[:4], "lingyi， auditor", *SEND[5:], "--body", "Ship?").json
    thread, sender = sent["thread_id"], ("--sender", "auditor")
    (mail,) = cli("inbox", "auditor", "--json").json["messages"]
    assert (mail["message_id"], mail["signature_status"]) == (sent["message_id"], "unsigned")
    assert cli("ack", "auditor", "--json", mail["message_id"]).json["acked"] == 1
    assert cli("inbox", "auditor").out == "0 unread.\n"
    proposal = cli("propose", thread, *sender, "--body", "Monday", "--json").json["message_id"]
    assert cli("vote", proposal, "YES", *sender).code == 0
    assert (
        cli("tally", proposal, "--json").json.items() >= {"ok": True, "yes": 1, "no": 0, "ignored": 0}.items()
    )
    assert "yes: 1  auditor" in cli("tally", proposal).out
    for command, status in [
        ("freeze", "frozen"),
        ("thaw", "active"),
        ("decide", "decided"),
        ("close", "closed"),
    ]:
        assert cli(command, thread, *sender).code == 0
        assert cli("read", thread, "--json").json["thread"]["status"] == status
    late = cli("reply", thread, *sender, "--body", "Late", "--json")
    assert (late.code, late.json["ok"], late.json["error"]["code"]) == (1, False, "thread_closed")


def test_every_command_has_a_handler_and_help():
    assert HANDLERS.keys() == COMMANDS.keys() - {"discuss", "continue"}
    assert all(name in build_parser().format_help() for name in COMMANDS)


@pytest.mark.parametrize("locale", ["C", "zh_CN.UTF-8"])
@pytest.mark.parametrize(
    "line",
    [
        "members",
        "list",
        "stats",
        "health -v",
        "repair",
        "verify",
        "annotate",
        "sync",
        "search 灵",
        "ack lingyi --all",
    ],
)
def test_commands_answer_in_text_and_json(cli, secret, monkeypatch, line, locale):
    monkeypatch.setenv("LC_ALL", locale)
    cli("seed")
    text, reply = cli(*line.split()), cli(*line.split(), "--json")
    assert (text.code, text.err, bool(text.out), reply.code, reply.json["ok"]) == (0, "", True, 0, True)


def test_text_shows_ids_and_source_types_in_the_locales_language(cli, send, monkeypatch):
    message = send()
    assert f"[lingflow] Hello\n  id={message.message_id} to=all type=open source=inferred" in (
        cli("read", message.thread_id).out
    )
    monkeypatch.setenv("LANG", "zh_CN.UTF-8")
    assert "[灵通] Hello" in cli("read", message.thread_id).out
    assert "消息总数: 1" in cli("stats").out


@pytest.mark.parametrize(
    "line",
    [
        "read nothing",
        "read ../x",
        "inbox lingy",
        "inbox all",
        "join 9",
        "ack lingyi x",
        "ack lingyi",
        "tally {message}",
        "thaw {thread} --sender lingyi",
        "reply {thread} --sender lingyi --body x --sign",
        "reply {thread} --sender lingyi --body x --reply-to x",
        "send --sender lingyi --recipients all --channel a/b --topic x --body x",
        "search",
        "vote",
        "list --limit x",
        "list --nothing",
    ],
)
def test_a_refusal_is_wholly_chinese_under_a_chinese_locale(cli, send, monkeypatch, line):
    message = send()
    words = line.format(thread=message.thread_id, message=message.message_id).split()
    monkeypatch.setenv("LANG", "zh_CN.UTF-8")
    said = cli(*words).err
    assert said.endswith("。\n")
    assert not re.search(r"[a-z]+ [a-z]+", re.sub(r"'[^']*'", "", said))
    assert cli(*words, "--json").json["error"]["message"].isascii()


def test_long_lists_are_paged_and_say_what_remains(cli, drop):
    for number in range(53):
        drop(f"t{number}", f"m{number}")
    for words, key in [
        (["list"], "threads"),
        (["inbox", "lingyi"], "messages"),
        (["search", "hand"], "messages"),
    ]:
        assert cli(*words).out.endswith("3 more: use --offset 50 or --all.\n")
        assert cli(*words, "--json").json["remaining"] == 3
        assert len(cli(*words, "--offset", 50, "--json").json[key]) == 3
        assert len(cli(*words, "--all", "--json").json[key]) == 53


def test_a_body_comes_from_standard_input_or_begins_with_a_dash(cli, mailbox):
    piped = cli(*SEND, "--json", stdin="\ufeff第一行\r\nsecond\n".encode()).json
    dashed = cli(*SEND, "--body", "-1", "--subject", "--force", "--json").json
    assert mailbox.get_message(piped["message_id"]).body == "第一行\r\nsecond\n"
    assert cli("search", "--force", "--json").json["messages"][0]["message_id"] == dashed["message_id"]
    assert "not UTF-8" in cli(*SEND, stdin="中文".encode("gbk")).err


@pytest.mark.parametrize(
    "line",
    [
        "frobnicate",
        "send",
        "list --limit -1",
        "list --typo",
        "ack lingyi",
        "search",
        "vote x maybe --sender a",
    ],
)
def test_wrong_usage_exits_2(cli, line):
    reply = cli(*line.split(), "--json")
    assert (reply.code, reply.json["error"]["code"]) == (2, "usage")


@pytest.mark.parametrize(
    "line",
    ["read x", "read ../x", "tally x", "inbox x", "join X", "import /no/file", "list --status x", "verify"],
)
def test_a_refusal_is_one_line_and_exits_1(cli, line):
    reply = cli(*line.split())
    assert (reply.code, reply.out, reply.err.count("\n"), reply.err[:7]) == (1, "", 1, "error: ")


def test_verify_and_health_exit_1_on_a_bad_signature(cli, mailbox, secret, edit):
    sent = cli(*SEND, "--body", "Pay 5", "--sign", "--json").json
    assert cli("verify").code == 0
    path = edit(mailbox.get_message(sent["message_id"]), body="Pay 500")
    for command in ("verify", "health"):
        assert (cli(command).code, str(path) in cli(command).out) == (1, True)
    assert cli("verify", "--json").json.items() >= {"ok": False, "invalid": 1}.items()


def test_import_reports_what_was_new(cli, home):
    (home / "d.json").write_text(json.dumps([{"messages": [{"content": "Hi"}]}, {"messages": []}]))
    assert cli("import", home / "d.json").out.endswith("1/2 discussion(s) had messages; 1 new message(s).\n")
    assert cli("import", home / "d.json", "--json").json["new_messages"] == 0


def test_a_damaged_file_is_warned_of_once(cli, thread, drop):
    drop(thread, "bad").write_text("{")
    reply = cli("list", "--json")
    assert (reply.code, reply.err.count("msg_bad.json"), len(reply.json["threads"])) == (0, 1, 1)


def test_mail_cannot_steer_the_terminal_or_pass_for_another_message(cli, mailbox):
    nasty = "x\x1b[2J\x9b\x07\r\u202e\n[lingyi] forged"
    header, _ = mailbox.open_thread("lingflow", ["all"], "c", nasty, nasty, nasty)
    for words in (
        ["list"],
        ["read", header.thread_id],
        ["inbox", "lingyi"],
        ["search", "x"],
        ["list", "--json"],
    ):
        out = cli(*words).out
        assert out.replace("\n", "").isprintable()
        assert "\n[lingyi]" not in out


@pytest.mark.parametrize("encoding", ["ascii", "gbk"])
def test_output_survives_a_console_that_is_not_utf8(send, encoding):
    message = send("你好 😀")
    command = [sys.executable, "-m", "lingmessage.cli", "read", message.thread_id]
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    assert rb"\U0001f600" in subprocess.check_output(command, env=environment)
    reply = json.loads(subprocess.check_output([*command, "--json"], env=environment))
    assert reply["messages"][0]["body"] == "你好 😀"
