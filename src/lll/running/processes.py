"""Starting commands so that none outlives its attempt, its time limit or its runner."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple

from lingbase.locks import FileLock
from lll.git.command import inherited_environment
from lll.layout import Layout
from lll.running import guardian
from lll.store import presence

GRACE_SECONDS = 5.0
_WATCH_SECONDS = 0.05
_QUICK_SECONDS = 0.1  # too short for process ids to wrap around


class Exit(NamedTuple):
    code: int | None
    timed_out: bool = False
    silent_for: float | None = None
    """The limit on silence, if that is what ended it."""
    seconds: float = 0.0
    logs: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out


def marks_of(layout: Layout, run_id: str) -> list[str]:
    """What every process of an attempt has in its environment. A copy of the workdir has other marks."""
    return [f"LLL_RUN_ID={run_id}", f"LLL_WORKDIR={layout.root}"]


class JobMonitor:
    """Watches a runner's jobs. It holds the runner's lock, starts its guardian and enforces time limits."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.name = f"{os.getpid()}-{os.urandom(4).hex()}"
        self.environment = inherited_environment()
        self.jobs: set[Job] = set()
        self._lock = FileLock(presence.runner_lock(self.layout, self.name))
        self._guardian: subprocess.Popen[bytes] | None = None
        self._guardian_mutex = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> JobMonitor:
        os.makedirs(self.layout.locks, exist_ok=True)
        with FileLock(self.layout.state):  # or a lock file that is not yet locked would look abandoned
            self._lock.acquire()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self.stop_guardian()
        if self._guardian:
            self._guardian.wait()
        self._lock.release()
        with suppress(OSError), FileLock(self.layout.state):
            self._remove_abandoned_locks()

    def stop_guardian(self) -> None:
        """Call this once no more commands will start, so that the guardian exits while we finish."""
        if self._guardian and self._guardian.stdin:
            self._guardian.stdin.close()

    def pipe(self) -> int:
        """Return the pipe to the guardian, which is started on first use and again if it was killed."""
        with self._guardian_mutex:
            if self._guardian is None or self._guardian.poll() is not None:
                with FileLock(presence.guardian_lock(self.layout, self.name)) as lock:
                    self._guardian = subprocess.Popen(
                        [sys.executable, "-I", "-S", guardian.__file__, f"LLL_RUNNER={self.name}"],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        env={key: value for key, value in os.environ.items() if not key.startswith("LLL_")},
                        pass_fds=[lock.fileno()],
                        start_new_session=True,
                    )
            return self._guardian.stdin.fileno()  # type: ignore[union-attr]

    def forget(self, group: int) -> None:
        if sys.platform != "win32":
            with suppress(BrokenPipeError):
                os.write(self.pipe(), b"-%d\n" % group)

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            for job in list(self.jobs):
                job.enforce_deadline()

    def _remove_abandoned_locks(self) -> None:
        for runner in presence.known_runners(self.layout):
            if not presence.is_alive(self.layout, runner) and has_cleaned_up(self.layout, runner, 0):
                with suppress(FileNotFoundError):
                    os.unlink(presence.guardian_lock(self.layout, runner))
                os.unlink(presence.runner_lock(self.layout, runner))


def has_cleaned_up(layout: Layout, runner: str, timeout: float) -> bool:
    """Wait for a dead runner's guardian, which holds its lock until the processes are gone."""
    path = presence.guardian_lock(layout, runner)
    if not os.path.exists(path):
        return True
    lock = FileLock(path)
    try:
        return lock.acquire(timeout)
    finally:
        lock.release()


class _Silence:
    """Watches a command's logs for a time in which they do not grow."""

    def __init__(self, logs: tuple[str, ...], seconds: float) -> None:
        self.has_lasted = False
        self._logs, self._seconds = logs, seconds
        self._size, self._grew_at = 0, time.monotonic()

    def look(self) -> bool:
        with suppress(OSError):  # the command may have removed them
            if (size := sum(map(os.path.getsize, self._logs))) != self._size:
                self._size, self._grew_at = size, time.monotonic()
        self.has_lasted = time.monotonic() - self._grew_at > self._seconds
        return self.has_lasted


class Job:
    """The processes of one attempt. Leaving the `with` block ends those that are left."""

    def __init__(self, monitor: JobMonitor, run_id: str) -> None:
        self.is_stopped = False
        self.was_cut_short = False  # a command that is asked to end may still exit 0
        self.runner, self.run_id = monitor.name, run_id
        self._monitor = monitor
        self._marks = marks_of(monitor.layout, run_id)
        self._groups: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None
        self._first_pid: int | None = None
        self._deadline: float | None = None
        self._silence: _Silence | None = None
        self._ender: threading.Thread | None = None
        self._mutex = threading.Lock()
        self._started = time.monotonic()

    def __enter__(self) -> Job:
        self._monitor.jobs.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._monitor.jobs.discard(self)
        is_quick = time.monotonic() - self._started < _QUICK_SECONDS
        after = self._first_pid if is_quick else None
        guardian.end_processes(self._groups, self._marks, grace=GRACE_SECONDS, after=after)
        for group in self._groups:
            self._monitor.forget(group)

    def stop(self) -> None:
        """Have the watchdog end the running command, and start no other."""
        self.is_stopped = True

    def run(
        self,
        command: str,
        *,
        cwd: str,
        variables: Mapping[str, str],
        stdin: str,
        logs: tuple[str, str],
        timeout: float,
        silence: float | None = None,
    ) -> Exit:
        """Run a shell command with its output going straight to the two log files."""
        if self.is_stopped:
            self.was_cut_short = True
            return Exit(None)
        started = time.monotonic()
        environment = {**self._monitor.environment, "PWD": cwd, **variables}
        with ExitStack() as files:
            stdout, stderr = (files.enter_context(open(path, "wb", buffering=0)) for path in logs)
            if sys.platform == "win32":
                source = files.enter_context(open(stdin, "rb")).fileno()
            else:
                # The child tells the guardian about itself, so there is no moment at which it runs unknown.
                source = self._monitor.pipe()
                command = f"echo $$ >&0 || exit 125; exec <{shlex.quote(stdin)}; {command}"
            process = subprocess.Popen(
                command, shell=True, cwd=cwd, env=environment, stdin=source, stdout=stdout, stderr=stderr,
                start_new_session=True,
            )  # fmt: skip
        with self._mutex:
            self._groups.add(process.pid)
            self._first_pid = self._first_pid or process.pid
            self._process, self._deadline = process, started + timeout
            self._silence = watch = _Silence(logs, silence) if silence else None
        code = process.wait()  # with a time-out, `wait` would poll
        with self._mutex:
            ender, self._ender, self._deadline = self._ender, None, None
        if ender:
            self.was_cut_short = True
            ender.join()
        if not guardian.has_members(process.pid):  # its id may now be given to another process
            self._groups.discard(process.pid)
            self._monitor.forget(process.pid)
        timed_out = ender is not None and not self.is_stopped
        silent_for = silence if timed_out and watch and watch.has_lasted else None
        return Exit(code, timed_out, silent_for, time.monotonic() - started, logs)

    def enforce_deadline(self) -> None:
        with self._mutex:
            if self._deadline is None:
                return
            if (
                self.is_stopped
                or time.monotonic() > self._deadline
                or (self._silence and self._silence.look())
            ):
                self._deadline = None
                self._ender = threading.Thread(target=self._end_command, daemon=True)
                self._ender.start()

    def _end_command(self) -> None:
        if sys.platform == "win32" and self._process:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(self._process.pid)], capture_output=True)
        guardian.end_processes(set(self._groups), self._marks, grace=GRACE_SECONDS)
