"""Timing whole commands, each in a new process."""

import os
import subprocess
import sys
import time
from pathlib import Path

FLOOR_IMPORTS = "import argparse, json, pathlib, dataclasses, datetime, sqlite3"
WITH_PEAK = (
    "import atexit, sys; atexit.register(lambda: sys.stderr.write("
    "open('/proc/self/status').read().split('VmHWM:')[1].split()[0])); "
)


def python(work: Path, code: str, *arguments: str) -> str:
    # An installed package has its bytecode compiled.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(work / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(
        command, env=environment, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    return done.stderr.decode()


def ms_and_mb(work: Path, code: str, *arguments: str) -> tuple[float, float]:
    """Time and peak memory. Linux only."""
    started = time.perf_counter()
    peak = python(work, WITH_PEAK + code, *arguments).split()[-1]
    return (time.perf_counter() - started) * 1000, int(peak) / 1024
