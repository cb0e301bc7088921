"""The queue: `tasks.jsonl` and the journal, seen as one table of rows."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from lingbase.errors import Refusal, describe_os_error
from lingbase.jsonl import append_lines, encode_line
from lingbase.locks import FileLock
from lll.layout import Layout
from lll.store import queue_file
from lll.store.edits import Edits, History, Merge
from lll.store.folders import log_step, refresh_derived_files
from lll.store.journal import FOLDED, REMOVED, TASK, Entry, Journal, entry
from lll.store.logs import event_row
from lll.store.presence import any_runner_alive
from lll.store.rows import Row, task_number
from lll.store.table import Table
from lll.texts import some
from lll.times import now

_JOURNAL_SLACK = 1 << 20


class Queue:
    """One process's view of the queue. Rows are replaced, never changed, so they may be kept."""

    def __init__(self, layout: Layout, warn: Callable[[str], None], *, fold_on_read: bool = True) -> None:
        self.layout = layout
        self.rows = Table()
        self.damage: list[Refusal] = []
        self.last_number = 0  # the highest T-number ever used, removed rows included
        self.touched: dict[str, None] | None = None  # changed since the schedule last looked; None is all
        self.folded_at = self.fold_seconds = 0.0  # when the file was last written, and how long that took
        self._warn, self._fold_on_read = warn, fold_on_read
        self._mutex = threading.Lock()
        self._journal = Journal(layout.journal)
        self._last_fold: Row = {}
        self._signature: queue_file.Signature | None = None
        self._is_loaded = False
        self._unfolded: set[str] = set()
        self._edits: Edits | None = None
        self._staged: dict[str, None] = {}
        self._afterwards: list[Callable[[], None]] = []
        self._events: list[bytes] = []

    @contextmanager
    def reading(self) -> Iterator[Table]:
        """Hold the current rows. A damaged or read-only queue can still be read."""
        if not os.path.isdir(self.layout.state):
            yield self.rows
            return
        with self._locked():
            for problem in self.damage[:10]:
                self._warn(problem.message)
            is_behind = self._edits is not None or (self._unfolded and not any_runner_alive(self.layout))
            if is_behind and self._fold_on_read and self._journal.exists():
                self._try(self._fold)
            yield self.rows

    @contextmanager
    def changing(self, *, fold: bool = True, despite_damage: bool = False) -> Iterator[None]:
        """Make one change, all or nothing. It is on disk when the block ends."""
        self.require()
        with self._locked():
            if self.damage and not despite_damage:
                raise self.damage[0]
            try:
                self._adopt_edits()
                yield
                if self._staged:
                    self._journal.append(map(self._entry, self._staged))
            except BaseException:
                self._is_loaded = self._is_loaded and not self._staged
                raise
            else:
                self._record_change()
                if fold:
                    self._try(self._fold)
            finally:
                self._staged, self._afterwards, self._events = {}, [], []

    def get(self, task_id: str) -> Row:
        if task_id not in self.rows:
            from difflib import get_close_matches

            nearest = get_close_matches(
                task_id[:100], islice(self.rows, max(0, len(self.rows) - 1000), None), n=1
            )
            hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
            message = f"There is no task {task_id[:100]!r}.{hint} See 'lll task list --all'."
            raise Refusal("unknown_task", message)
        return self.rows[task_id]

    def put(self, row: Row, **changes: Any) -> Row:
        """Store a new or changed row. This and the next three work inside `changing`."""
        row = {**row, **changes, "updated_at": now(), "rev": (row.get("rev") or 0) + 1}
        self._take(row)
        self._staged[row["id"]] = None
        return row

    def log(self, event: str, **fields: Any) -> Row:
        """Add an event to the run log once the change is safe."""
        row = event_row(event, **fields)
        self._events.append(encode_line(row))
        return row

    def afterwards(self, write: Callable[[], None]) -> None:
        """Write a file that follows from the change once it is safe, while the lock is still held."""
        self._afterwards.append(write)

    def log_step(self, row: Row, step: str) -> None:
        """Add a line to the task's own log once the change is safe."""
        self.afterwards(lambda: log_step(self.layout, row, step))

    def require(self) -> None:
        if self.layout.name == "lite" and not os.path.exists(self.layout.queue):
            raise Refusal(
                "no_queue", f"{self.layout.root} is a Lite workdir. 'lll task add' gives it a queue."
            )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._mutex, FileLock(self.layout.state):
            was_loaded, self._is_loaded = self._is_loaded, False
            if not (was_loaded and self._catch_up()):
                self._load()
            self._is_loaded = True
            yield

    def _catch_up(self) -> bool:
        """Apply what other processes have done. Return False if that takes a full load."""
        entries = self._journal.read_new()
        if entries is None or (entries and self._edits is not None):
            return False
        self._apply(entries)
        if queue_file.signature_of(self.layout.queue) != self._signature:
            snapshot = queue_file.take_snapshot(self.layout.queue)
            if self.damage or self._edits is not None or not snapshot.matches(self._last_fold):
                return False
            # Another process may have folded a person's new order, of which the journal says nothing.
            if not self.rows.starts_with(snapshot.lines):
                return False
            self._signature, self.folded_at = snapshot.signature, time.monotonic()
        return True

    def _load(self) -> None:
        self.damage, self.touched, self._unfolded, self._edits = [], None, set(), None
        snapshot = queue_file.take_snapshot(self.layout.queue)
        recent = self._journal.read_since_fold()
        if recent and snapshot.matches(recent[0].body):
            self.rows = Table(snapshot.lines)
            self._apply(recent)
        else:
            if os.path.exists(self.layout.journal):
                snapshot = queue_file.settled(snapshot, self.layout.queue)
            history = History(self._journal.read_all())
            merged = Merge(snapshot, history, self.layout.queue)
            self.rows, self.damage, self._edits = merged.rows, merged.damage, merged.edits
            self._last_fold, self._unfolded = history.last_fold, history.unfolded
            self.last_number = max(self.last_number, merged.last_number)
        self._signature = snapshot.signature

    def _apply(self, entries: list[Entry]) -> None:
        for kind, body in entries:
            if kind == TASK:
                self._take(body)
            elif kind == REMOVED:
                self.last_number = max(self.last_number, task_number(body["id"]))
                self._unfolded.add(body["id"])
                self.rows.remove(body["id"])
                self.touched = None  # the rows behind it have moved up
            elif kind == FOLDED:
                self._last_fold = body
                self.last_number = max(self.last_number, body.get("last_number", 0))
                self._unfolded.clear()

    def _take(self, row: Row) -> None:
        task_id, line = row["id"], encode_line(row)
        if task_id not in self.rows:
            self.last_number = max(self.last_number, task_number(task_id))
        self.rows.store(row, line)
        self._unfolded.add(task_id)
        if self.touched is not None:
            self.touched[task_id] = None

    def _adopt_edits(self) -> None:
        """Put a person's edits in the journal, and bring the file up to date with it."""
        if self._edits is None or self.damage:
            return
        changed, removed = self._edits
        if removed:
            note = "removed from tasks.jsonl by hand"
            events = (
                event_row("removed", task_id=r["id"], status="warning", message=note, task=r) for r in removed
            )
            append_lines(self.layout.runs, map(encode_line, events))
            names = some(sorted(row["id"] for row in removed))
            self._warn(f"No longer in tasks.jsonl: {names}. Each row is kept whole in {self.layout.runs}.")
        if changed or removed:
            removals = (entry(REMOVED, encode_line(row)) for row in removed)
            self._journal.append(chain(map(self._entry, changed), removals))
        self._unfolded.update(changed, (row["id"] for row in removed))
        self._edits = None
        self._try(self._write_file)

    def _record_change(self) -> None:
        if self._events:
            self._try(lambda: append_lines(self.layout.runs, self._events, sync=False))
        for write in self._afterwards:
            self._try(write)

    def _fold(self) -> None:
        self._adopt_edits()
        if (self._unfolded or self._signature is None) and not self.damage:
            self._write_file()

    def _write_file(self) -> None:
        refresh_derived_files(self.layout, self.rows, self._unfolded, self._warn)
        started = time.monotonic()
        content = b"".join(self.rows.lines.values())
        signature = queue_file.replace_unless_changed(self.layout.queue, content, self._signature)
        if signature is None:
            return  # the next command merges that edit
        self._signature = signature
        fold = {**queue_file.fingerprint(content), "last_number": self.last_number}
        mark = entry(FOLDED, encode_line(fold))
        if self._journal.offset > 4 * fold["size"] + _JOURNAL_SLACK:
            self._journal.rewrite(chain(map(self._entry, self.rows), [mark]))
        else:
            self._journal.append([mark])
        self._last_fold, self._unfolded = fold, set()
        self.folded_at = time.monotonic()
        self.fold_seconds = self.folded_at - started

    def _entry(self, task_id: str) -> bytes:
        return entry(TASK, self.rows.lines[task_id])

    def _try(self, write: Callable[[], None]) -> None:
        """The journal already holds the change, so a failure here must not be reported as its failure."""
        try:
            write()
        except OSError as error:
            self._warn(f"The queue is safe, but a file is out of date. {describe_os_error(error)}")
