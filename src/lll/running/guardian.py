"""Ending an attempt's processes. Run as a script, this is the guardian of one runner.

The guardian reads `GROUP` and `-GROUP` lines from a pipe. When the pipe closes, the runner is gone, and
the guardian kills the groups that are left. It imports nothing of ours, so that it starts quickly.
"""

from __future__ import annotations

import os
import signal
import sys
import time

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
CRASH_GRACE_SECONDS = 1.0  # enough for git to remove its lock files
_HAS_PROC = os.path.exists("/proc/self/environ") and os.path.exists("/proc/loadavg")


def _find_processes(groups: set[int], marks: list[str], after: int | None) -> list[int]:
    """Return the live members of these groups, and processes whose environment has all the marks.

    The marks find children that left their group, as the shells of many agents do. Without /proc, only
    the groups are found, as negative numbers.
    """
    if not _HAS_PROC:
        return [-group for group in groups if has_members(group)]
    wanted = {os.fsencode(mark) for mark in marks}
    found = []
    for pid in _candidates(after):
        try:
            state, _, group = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[:3]
            if state != b"Z" and (
                int(group) in groups or wanted <= set(_read(f"/proc/{pid}/environ").split(b"\0"))
            ):
                found.append(pid)
        except (OSError, ValueError):  # it has just ended, or is another user's
            continue
    return found


def has_members(group: int) -> bool:
    return sys.platform != "win32" and send_signal(-group, 0)


def send_signal(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except OSError:
        return False
    return True


def end_processes(
    groups: set[int], marks: list[str], *, grace: float, patience: float = 10.0, after: int | None = None
) -> bool:
    """Ask the processes to end, kill them after `grace` seconds, and return whether they are gone.

    With `after`, only processes that were started after that one are looked at.
    """
    kill_at = time.monotonic() + grace
    asked: set[int] = set()
    while targets := _find_processes(groups, marks, after):
        if time.monotonic() > kill_at + patience:
            return False
        for target in targets:
            if time.monotonic() >= kill_at:
                send_signal(target, KILL)
            elif target not in asked:
                asked.add(target)
                send_signal(target, signal.SIGTERM)
        time.sleep(0.01)
    return True


def _candidates(after: int | None) -> list[int]:
    # A look at every process costs more than a quick task does. /proc/loadavg ends with the newest id.
    if after and after <= (newest := int(_read("/proc/loadavg").split()[-1])) < after + 200:
        return list(range(after + 1, newest + 1))
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()]


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _guard(mark: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a service manager signals every process at once
    groups: set[int] = set()
    unfinished = b""
    while data := os.read(0, 65536):
        *lines, unfinished = (unfinished + data).split(b"\n")
        for group in map(int, lines):
            if group > 0:
                groups.add(group)
            else:
                groups.discard(-group)
        time.sleep(0.005)  # read in batches, so that quick tasks do not wake us for each line
    end_processes(groups, [mark], grace=CRASH_GRACE_SECONDS, patience=3600)


if __name__ == "__main__":
    _guard(sys.argv[1])
