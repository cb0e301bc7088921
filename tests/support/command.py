"""Our commands, each in a process of its own."""

import json
import subprocess
import sys
from contextlib import contextmanager

LINGLOOM = (sys.executable, "-m", "lingloom")


def run(program, *args, **options):
    module = "lingmessage.cli" if program == "lingmessage" else program
    command = [sys.executable, "-m", module, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def lingloom(*args, **options):
    return run("lingloom", *args, **options)


def lingloom_json(*args, **options):
    return run_json("lingloom", *args, **options)


def run_json(program, *args, **options):
    done = run(program, *args, "--json", **options)
    assert "Traceback" not in done.stderr, done.stderr
    reply = json.loads(done.stdout)
    assert reply["ok"] == (done.returncode == 0)
    return reply


@contextmanager
def started(*args, **options):
    """A running command, killed on the way out if it has not ended."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*LINGLOOM, *map(str, args)], **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()
