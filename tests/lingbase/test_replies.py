import json
import os
import subprocess
import sys

import pytest

from lingbase.errors import Refusal
from lingbase.replies import Parser, print_json, printable, run_command

PRINTER = """
import sys
from lingbase.replies import print_json, run_command
sys.exit(run_command(lambda: print_json({"text": "好\\udc80" * int(sys.argv[1])}), as_json=True))
"""


def raising(error):
    def command():
        raise error

    return command


@pytest.mark.parametrize(
    ("command", "exit_code", "code"),
    [
        (raising(Refusal("late", "Too late.")), 1, "late"),
        (raising(PermissionError(13, "Permission denied")), 1, "io_error"),
        (raising(KeyboardInterrupt()), 130, "interrupted"),
        (lambda: Parser("tool").parse_args(["--typo"]), 2, "usage"),
    ],
)
def test_a_failure_is_one_object_or_one_line(capsys, command, exit_code, code):
    assert run_command(command, as_json=True) == exit_code
    out, err = capsys.readouterr()
    reply = json.loads(out)
    assert (reply["ok"], reply["error"]["code"], err) == (False, code, "")
    assert run_command(command, as_json=False) == exit_code
    assert capsys.readouterr() == ("", f"error: {reply['error']['message']}\n")


def test_a_commands_own_exit_code_is_kept():
    assert (run_command(lambda: None, as_json=False), run_command(lambda: 3, as_json=False)) == (0, 3)


def test_nothing_printed_steers_a_terminal(capsys):
    text = "好\x1b[2J\x9b\r\u202e\t\r\n"
    assert printable(text) == "好\\x1b[2J\\x9b\\x0d\\u202e\t\n"
    print_json({"text": text})
    out = capsys.readouterr().out
    assert (out.rstrip().isprintable(), "好" in out, json.loads(out)) == (
        True,
        True,
        {"ok": True, "text": text},
    )


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_json_survives_any_console(encoding):
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    out = subprocess.check_output([sys.executable, "-c", PRINTER, "1"], env=environment)
    assert json.loads(out)["text"] == "好\udc80"


def test_a_reader_that_leaves_causes_no_noise():
    command = [sys.executable, "-c", PRINTER, "100000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_to_a_full_disk_is_reported_without_a_traceback():
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [sys.executable, "-c", PRINTER, "1"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, done.stderr.count("\n"), "No space" in done.stderr) == (1, 1, True)
