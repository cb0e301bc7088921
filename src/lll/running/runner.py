"""The runner. Worker threads go from task to task; the calling thread supervises them."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from lingbase.errors import Refusal
from lll.executors import lane_of
from lll.mail.exchange import exchange_mail
from lll.pause import Pause, read_pauses
from lll.running.attempt import Attempt, Outcome
from lll.running.holds import lift_holds
from lll.running.hook import announce_end, announce_requests
from lll.running.processes import Job, JobMonitor
from lll.running.reaper import reap_held
from lll.running.stages import Stages
from lll.running.transitions import end_attempt, lease_for, lease_length, start_attempt
from lll.statuses import FAILED
from lll.store.rows import Row, has_claim
from lll.times import moment_of
from lll.workdir import Workdir

MAX_CONCURRENT = 256
_TICK_SECONDS = 0.05
_REAP_SECONDS = 0.25
_FOLD_SECONDS = 1.0
_MAIL_SECONDS = 0.25
_HOLD_SECONDS = 2.0
_SHORT_WAIT_SECONDS = 5.0
_PROBE_SECONDS = 60.0  # an agent that runs this long has not hit a usage limit
_RESULTS_KEPT = 20


class Report(NamedTuple):
    """What a runner did."""

    iterations: int
    counts: dict[str, int]
    """Attempts, by how they ended."""
    failed: list[str]
    """Tasks that it ran and that have no attempts left."""
    runs: list[Row]
    """The results of the latest attempts."""
    stopped_by: str
    """idle, max_iterations, max_runtime, or the reason given to `stop`."""


class _Running(NamedTuple):
    task: Row
    job: Job


class Runner:
    """Runs a workdir's tasks, beside any number of other runners. One object serves one call."""

    def __init__(
        self,
        workdir: Workdir,
        *,
        owner: str | None = None,
        max_concurrent: int = 1,
        max_runtime: float | None = None,
        on_result: Callable[[Row], None] | None = None,
    ) -> None:
        if not 1 <= max_concurrent <= MAX_CONCURRENT:
            message = f"A runner runs 1 to {MAX_CONCURRENT} tasks at once, not {max_concurrent}."
            raise Refusal("invalid_option", message)
        workdir.queue.require()
        self.workdir = workdir
        self.owner = owner or f"lll-{os.getpid()}"
        self._queue, self._schedule = workdir.queue, workdir.schedule
        self._slots, self._max_runtime, self._on_result = max_concurrent, max_runtime, on_result
        self._running: dict[str, _Running] = {}  # by run id; changed only while the queue is held
        self._workers: list[threading.Thread] = []
        self._wake = threading.Event()
        self._stopped_by: str | None = None
        self._crash: BaseException | None = None
        self._iterations = self._max_iterations = 0
        self._next_idle_round = self._next_reap = self._next_mail = self._next_hold = 0.0
        self._has_new_results = False  # whether an attempt has ended since the hook was last told `finished`
        self._counts: Counter[str] = Counter()
        self._failed: dict[str, None] = {}
        self._results: deque[Row] = deque(maxlen=_RESULTS_KEPT)

    def once(self) -> Report:
        """Run the next task, if there is one. A back-off that is about to end is waited for."""
        self._max_iterations = 1
        return self._run(lambda: self._next_start_time() < time.time() + _SHORT_WAIT_SECONDS)

    def drain(self) -> Report:
        """Work until nothing can run, waiting out back-offs, pauses and other runners' dependencies."""
        return self._run(lambda: self._next_start_time() < float("inf") or self._waits_for_others())

    def serve(self, *, interval: float = 1.0, max_iterations: int = 0) -> Report:
        """Work until stopped. An iteration is one attempt, or `interval` seconds with nothing to do."""
        self._max_iterations = max_iterations

        def count_idle_round() -> bool:
            if time.monotonic() >= self._next_idle_round:
                self._next_idle_round = time.monotonic() + interval
                self._iterations += 1
                if max_iterations and not interval:
                    self._wake.set()
            return True

        return self._run(count_idle_round, outlasts_damage=True)

    def stop(self, reason: str = "stop") -> None:
        """End the running commands and give their tasks back. Safe in a signal handler or another thread."""
        self._stopped_by = self._stopped_by or reason
        for running in list(self._running.values()):
            running.job.stop()

    def _run(self, keeps_waiting: Callable[[], bool], *, outlasts_damage: bool = False) -> Report:
        deadline = time.monotonic() + (self._max_runtime or float("inf"))
        self.workdir.settings()  # a damaged configuration is refused before any work starts
        announce_requests(self.workdir)
        with JobMonitor(self.workdir.layout) as self._monitor:
            try:
                while self._tick(keeps_waiting, outlasts_damage) or self._has_unblocked_task():
                    if self._has_new_results and self._is_idle():
                        self._announce_end()
                    self._wake.wait(_TICK_SECONDS)
                    self._wake.clear()
                    if time.monotonic() > deadline:
                        self.stop("max_runtime")
            finally:
                self.stop("max_iterations" if self._has_reached_limit() else "idle")
                for worker in self._workers:
                    worker.join()
                self._monitor.stop_guardian()
                with self._queue.changing(despite_damage=True):
                    rows = self._queue.rows
                    failed = [key for key in self._failed if key in rows and rows[key]["status"] in FAILED]
        exchange_mail(self.workdir)
        if self._has_new_results:
            self._announce_end()
        if self._crash:
            raise self._crash
        return Report(
            self._iterations, dict(self._counts), failed, list(self._results), self._stopped_by or "idle"
        )

    def _tick(self, keeps_waiting: Callable[[], bool], outlasts_damage: bool) -> bool:
        """Renew the claims of running tasks, and fill free slots. Return whether to go on."""
        self._exchange_mail()
        if time.monotonic() >= self._next_hold:
            lift_holds(self.workdir)
            self._next_hold = time.monotonic() + _HOLD_SECONDS
        started: list[_Running] = []
        with self._queue.changing(fold=self._is_time_to_fold(), despite_damage=True):
            self._watch_claims()
            if not self._queue.damage and (not self._running or time.monotonic() >= self._next_reap):
                self._next_reap = time.monotonic() + _REAP_SECONDS
                reap_held(self.workdir, own_runner=self._monitor.name)
            while len(self._running) < self._slots and (running := self._claim()):
                started.append(running)
            if self._queue.damage and not self._running and not outlasts_damage:
                raise self._queue.damage[0]
            for problem in self._queue.damage[:1]:
                self.workdir.warn(problem.message)
            goes_on = bool(self._running) or (
                not self._is_ending() and keeps_waiting() and not self._is_ending()
            )
        self._workers = [worker for worker in self._workers if worker.is_alive()]
        for running in started:
            worker = threading.Thread(target=self._work, args=[running])
            worker.start()
            self._workers.append(worker)
        return goes_on and not self._crash

    def _exchange_mail(self) -> None:
        """A long thread is looked at less often, so that an idle runner stays idle."""
        if time.monotonic() >= self._next_mail:
            started = time.thread_time()
            exchange_mail(self.workdir)
            self._next_mail = time.monotonic() + max(_MAIL_SECONDS, 50 * (time.thread_time() - started))

    def _has_unblocked_task(self) -> bool:
        """Tell whether a last answer or a fixed repository has made a task ready."""
        for worker in self._workers:  # one may still be running the hook, which may answer a question
            worker.join()
        if self._is_ending():
            return False
        return bool(exchange_mail(self.workdir)) or lift_holds(self.workdir) or not self._is_idle(waits=False)

    def _is_idle(self, *, waits: bool = True) -> bool:
        """Tell whether nothing runs or can start. With `waits`, a back-off or a pause is not idle."""
        if self._running:
            return False
        with self._queue.reading():
            if self._queue.damage:
                return True
            return self._next_start_time() == float("inf") if waits else self._next_task() is None

    def _announce_end(self) -> None:
        self._has_new_results = False
        with suppress(OSError):  # after a full disk, which is reported
            announce_end(self.workdir)

    def _is_time_to_fold(self) -> bool:
        """A long queue is folded less often, so that folding stays a small share of the time."""
        pause = max(_FOLD_SECONDS if self._running else 0, 20 * self._queue.fold_seconds)
        return time.monotonic() >= self._queue.folded_at + pause

    def _work(self, running: _Running | None) -> None:
        try:
            while running:
                task = running.task
                outcome = self._attempt(running)
                # One change, and so one sync, ends this attempt and claims the next.
                with self._queue.changing(fold=False, despite_damage=True):
                    result = end_attempt(self.workdir, task, outcome)
                    del self._running[task["run_id"]]
                    self._count(result)
                    running = self._claim()
                if self._on_result:
                    self._on_result(result)
                if result["status"] == "blocked":
                    announce_requests(self.workdir)
        except BaseException as error:
            self._fail(error)
        finally:
            self._wake.set()

    def _attempt(self, running: _Running) -> Outcome:
        task = running.task
        try:
            return Stages(Attempt(self.workdir, task, running.job)).execute()
        except OSError as error:
            self._fail(error)
            return Outcome("setup", str(error), was_stopped=True)

    def _claim(self) -> _Running | None:
        if self._is_ending() or self._queue.damage:
            return None
        row = self._next_task()
        if row is None:
            return None
        task = start_attempt(self.workdir, row, self.owner, runner=self._monitor.name)
        self._iterations += 1
        running = self._running[task["run_id"]] = _Running(task, Job(self._monitor, task["run_id"]))
        if self._stopped_by:  # `stop` was called while we claimed
            running.job.stop()
        return running

    def _watch_claims(self) -> None:
        for task, job in self._running.values():
            row = self._queue.rows.get(task["id"])
            if row is None or not has_claim(row, task):
                job.stop()
            elif moment_of(row.get("lease_until")) - time.time() < lease_length(task) * 2 / 3:
                self._queue.put(row, lease_until=lease_for(lease_length(task)))

    def _next_task(self) -> Row | None:
        starts, pauses = self._starts()
        row = self._schedule.first([lane for lane, moment in starts.items() if moment <= time.time()])
        pause = row and pauses.get(lane_of(row))
        if row and pause and pause.until and row["id"] in pause.failed[-1:]:
            # Another task finds out whether the agent works again, in case this one is simply broken.
            return self._schedule.second(lane_of(row)) or row
        return row

    def _starts(self) -> tuple[dict[str, float], dict[str, Pause]]:
        """When each lane that has a task may start it, and the pauses."""
        lanes = self._schedule.lanes()
        pauses = read_pauses(self.workdir.layout) if set(lanes) - {"script"} else {}
        return {lane: self._start_of(lane, pauses.get(lane)) for lane in lanes}, pauses

    def _start_of(self, lane: str, pause: Pause | None) -> float:
        """After a pause, one task at a time finds out whether the agent works again."""
        if not pause or not pause.until:
            return 0.0
        running = (row for row in self._schedule.held() if row.get("runner") and lane_of(row) == lane)
        return max([pause.until, *(moment_of(row.get("claimed_at")) + _PROBE_SECONDS for row in running)])

    def _next_start_time(self) -> float:
        """When a task that is only held back by time may start."""
        return min([self._schedule.next_retry() or float("inf"), *self._starts()[0].values()])

    def _waits_for_others(self) -> bool:
        return any(
            row.get("runner") and self._schedule.is_awaited(row["id"]) for row in self._schedule.held()
        )

    def _count(self, result: Row) -> None:
        self._counts[result["status"]] += 1
        self._results.append(result)
        self._has_new_results = True
        if result["status"].startswith("failed"):
            self._failed[result["task_id"]] = None

    def _fail(self, error: BaseException) -> None:
        self._crash = self._crash or error
        self.stop("error")

    def _has_reached_limit(self) -> bool:
        return 0 < self._max_iterations <= self._iterations

    def _is_ending(self) -> bool:
        return self._stopped_by is not None or self._has_reached_limit()
