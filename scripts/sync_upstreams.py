#!/usr/bin/env python3
"""Keep the libraries that are pinned exactly, Chainlit and PgQueuer, at their latest stable releases.

--check  compares the pins with the index, and exits 2 if one is behind.
--apply  moves the pins, rewrites the lock files and runs every check. If one fails, it puts the files back.

Both print one JSON object and need `uv`. Neither commits anything.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = ROOT / "pyproject.toml"
UPSTREAMS = ("chainlit", "pgqueuer")
BEHIND = 2


class Failure(Exception):
    pass


def pin_of(name: str, text: str) -> str:
    found = re.search(rf'(?:^|"){name}==([\w.+!-]+)', text, re.MULTILINE)
    if found is None:
        raise Failure(f"{name} has no exact pin, such as {name}==1.2.3, in {PROJECT.name}.")
    return found[1]


def latest_stable(pins: dict[str, str]) -> dict[str, str]:
    """Ask uv, so that the index is the one that the lock files are made from. It never goes below a pin."""
    if not shutil.which("uv"):
        raise Failure("uv is not on PATH. Install it with: pip install uv")
    command = ["uv", "pip", "compile", "-", "--quiet", "--no-deps", "--refresh", "--python-version", "3.11"]
    wanted = "\n".join(f"{name}>={version}" for name, version in pins.items())
    done = subprocess.run(command, input=wanted, capture_output=True, text=True, cwd=ROOT)
    if done.returncode:
        raise Failure(f"uv could not read the package index: {done.stderr.strip()}")
    return {name: pin_of(name, done.stdout) for name in pins}


def steps() -> dict[str, list[str]]:
    found = {
        "lock": ["scripts/lock"],
        "contract tests": ["scripts/test", "--no-skips", "tests/contracts"],
        "all tests": ["scripts/test"],
    }
    if shutil.which("docker"):
        found["image build"] = ["docker", "build", "--tag", "lingloom:sync", "."]
    return found


def run_step(command: list[str]) -> int:
    """Interrupted, it ends all that the step started: a `uv` left running would write over restored files."""
    options = {"cwd": ROOT, "stdin": subprocess.DEVNULL, "stdout": sys.stderr, "start_new_session": True}
    # A signal that came while the step was starting would leave it running, so signals wait until then.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    unblock = partial(signal.pthread_sigmask, signal.SIG_SETMASK, before)
    with subprocess.Popen(command, preexec_fn=unblock, **options) as step:
        try:
            unblock()
            return step.wait()
        except KeyboardInterrupt:
            with suppress(ProcessLookupError):
                os.killpg(step.pid, signal.SIGTERM)
            raise


def apply(pins: dict[str, str], latest: dict[str, str]) -> list[str]:
    """Return the steps that passed."""
    saved = {path: path.read_bytes() for path in (PROJECT, *(ROOT / "requirements").glob("*.txt"))}
    project, to_run = saved[PROJECT], steps()
    for name, version in pins.items():
        project = project.replace(f'"{name}=={version}'.encode(), f'"{name}=={latest[name]}'.encode())
    try:
        PROJECT.write_bytes(project)
        for step, command in to_run.items():
            print(f"== {step}", file=sys.stderr, flush=True)
            if run_step(command):
                raise Failure(f"The step {step!r} failed, as shown above. The files are as they were.")
    except BaseException:
        for path, content in saved.items():
            path.write_bytes(content)
        raise
    return list(to_run)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--check", action="store_true")
    mode.add_argument("--apply", action="store_true")
    applies = parser.parse_args().apply
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that these, too, put the files back
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    report: dict[str, object] = {"ok": True}
    try:
        pins = {name: pin_of(name, PROJECT.read_text(encoding="utf-8")) for name in UPSTREAMS}
        latest = latest_stable(pins)
        report |= {name: {"pinned": pins[name], "latest": latest[name]} for name in UPSTREAMS}
        report["updates_available"] = is_behind = latest != pins
        if applies and is_behind:
            report["passed"] = passed = apply(pins, latest)
            report["image_built"] = "image build" in passed
    except (Failure, OSError, KeyboardInterrupt) as error:
        report |= {"ok": False, "error": {"code": "sync_failed", "message": str(error) or "Interrupted."}}
    print(json.dumps(report, indent=2))
    return 1 if not report["ok"] else BEHIND if is_behind and not applies else 0


if __name__ == "__main__":
    sys.exit(main())
