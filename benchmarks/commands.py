"""Timing whole commands, each in a new process."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from benchmarks import report

FLOOR_IMPORTS = "import argparse, json, pathlib, dataclasses, datetime, sqlite3"
LINGLOOM = "import sys; from lingloom.cli import main; sys.exit(main())"
WITH_PEAK = (
    "import atexit, sys; atexit.register(lambda: sys.stderr.write("
    "open('/proc/self/status').read().split('VmHWM:')[1].split()[0])); "
)


def _environment(work: Path) -> dict[str, str]:
    # An installed package has its bytecode compiled.
    return {**os.environ, "PYTHONPYCACHEPREFIX": str(work / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}


def python(work: Path, code: str, *arguments: str) -> str:
    command = [sys.executable, "-c", code, *arguments]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.run(command, env=_environment(work), check=True, **quiet).stderr.decode()


def ms_and_mb(work: Path, code: str, *arguments: str) -> tuple[float, float]:
    """Time and peak memory. Linux only."""
    started = time.perf_counter()
    peak = python(work, WITH_PEAK + code, *arguments).split()[-1]
    return (time.perf_counter() - started) * 1000, int(peak) / 1024


def lingloom_ms_and_mb(work: Path, line: str, /, **places: object) -> tuple[float, float]:
    return ms_and_mb(work, LINGLOOM, *(word.format(**places) for word in shlex.split(line)))


def start_ms_and_mb(
    work: Path, line: str, is_ready: Callable[[subprocess.Popen], object]
) -> tuple[float, float]:
    """The same for a `lingloom` command that goes on running, until it is ready."""
    started = time.perf_counter()
    command, quiet = [sys.executable, "-c", LINGLOOM, *shlex.split(line)], {"LINGLOOM_LOG_LEVEL": "warning"}
    with subprocess.Popen(command, env=_environment(work) | quiet, stdout=subprocess.PIPE) as process:
        try:
            while not is_ready(process):
                if process.poll() is not None:
                    raise subprocess.CalledProcessError(process.returncode, line)
                time.sleep(0.01)
            peak = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            return (time.perf_counter() - started) * 1000, int(peak) / 1024
        finally:
            process.kill()


@contextmanager
def own_variables(folder: Path, **variables: str) -> Iterator[None]:
    """A home and a mailbox in this folder, and none of the developer's own settings."""
    ours = ("LINGLOOM_", "LINGXI_", "LINGMESSAGE_", "OPENAI_", "DASHSCOPE_", "CHAINLIT_", "OTEL_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    places = {"LINGLOOM_HOME": str(folder / "home"), "LINGMESSAGE_HOME": str(folder / "mail")}
    with patch.dict(os.environ, kept | places | variables, clear=True):
        yield


def warm_up(work: Path) -> None:
    """Compile the bytecode of what `lingloom` commands import."""
    modules = (
        "discuss.planning discuss.convening operations.doctor operations.restore providers.openai mcp.server"
    )
    python(work, "; ".join(f"import lingloom.{name}" for name in modules.split()))
    python(work, LINGLOOM, "--help")


def report_sizes(title: str, sizes: Sequence[int], small: dict, tenth: dict, full: dict) -> None:
    """Each maps a name to milliseconds and megabytes."""
    header = ["", f"ms at {sizes[1]:,}", "MB", f"ms at {sizes[2]:,}", "MB", f"ms at {sizes[0]:,}"]
    report.growth(title, header, tenth, {name: (*full[name], small[name][0]) for name in full})
