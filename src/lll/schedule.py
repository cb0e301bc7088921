"""Which task is next. After the first answer, the cost of one does not grow with the queue."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection
from heapq import heappop, heappush

from lll.definitions import definition_fault
from lll.executors import lane_of
from lll.graph import unmet_dependency
from lll.statuses import ACTIVE, CLAIMABLE, DONE
from lll.store.queue import Queue
from lll.store.rows import Row, back_off_end, is_on_hold, is_waiting_for_answer, priority_of

_Rank = tuple[int, int, str]  # higher priority first, then the order of the file


def is_free(row: Row) -> bool:
    """Tell whether nothing but its dependencies and its back-off keeps a task from being claimed."""
    if row["status"] not in CLAIMABLE or row.get("proposed") or row.get("runner"):
        return False
    return not is_on_hold(row) and not definition_fault(row)


class Schedule:
    """An index over the queue. Use it only while the queue is held."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._looked_at = 0.0
        queue.touched = None

    def lanes(self) -> list[str]:
        """The lanes that have a task for a runner."""
        self._update()
        return [lane for lane in self._ready if lane != "manual" and self._top(lane)]

    def first(self, lanes: Collection[str]) -> Row | None:
        self._update()
        best = min(filter(None, map(self._top, lanes)), default=None)
        return self._queue.rows[best[2]] if best else None

    def second(self, lane: str) -> Row | None:
        """The task that comes after the first of a lane."""
        if (best := self._top(lane)) is None:
            return None
        while self._top(lane) == best:
            heappop(self._ready[lane])
        row = self.first([lane])
        heappush(self._ready[lane], best)
        return row

    def held(self) -> list[Row]:
        """Rows that are active, or whose runner is still ending their processes."""
        self._update()
        return [self._queue.rows[task_id] for task_id in self._held]

    def on_hold(self) -> list[Row]:
        """Rows that wait for a person to fix their repository."""
        self._update()
        return [self._queue.rows[task_id] for task_id in self._on_hold]

    def needing_mail(self) -> list[Row]:
        """Rows that have news to post, or that wait for an answer."""
        self._update()
        return [self._queue.rows[task_id] for task_id in self._needing_mail]

    def next_retry(self) -> float | None:
        """When the first back-off of a task for the runner ends."""
        self._update()
        return min(
            (x for key, x in self._delayed.items() if lane_of(self._queue.rows[key]) != "manual"),
            default=None,
        )

    def is_awaited(self, task_id: str) -> bool:
        self._update()
        rows = self._queue.rows
        return any(key in rows and is_free(rows[key]) for key in self._dependants.get(task_id, ()))

    def _update(self) -> None:
        touched, self._queue.touched = self._queue.touched, {}
        if touched is None or time.time() < self._looked_at - 1:  # or the clock was set back
            self._rebuild()
        self._looked_at = time.time()
        for task_id in touched or ():
            self._positions.setdefault(task_id, len(self._positions))
        for task_id in touched or ():
            self._index_task(task_id)
        while self._retry_times and self._retry_times[0][0] <= time.time():
            self._index_task(heappop(self._retry_times)[1])

    def _rebuild(self) -> None:
        rows = self._queue.rows
        self._ready: dict[str, list[_Rank]] = defaultdict(list)
        self._dependants: dict[str, set[str]] = defaultdict(set)
        self._delayed: dict[str, float] = {}
        self._retry_times: list[tuple[float, str]] = []
        self._held: set[str] = set()
        self._on_hold: set[str] = set()
        self._needing_mail: dict[str, None] = {}
        self._positions = {task_id: index for index, task_id in enumerate(rows)}
        for task_id in rows:
            self._index_task(task_id)

    def _index_task(self, task_id: str) -> None:
        row = self._queue.rows.get(task_id)
        self._held.discard(task_id)
        self._on_hold.discard(task_id)
        self._delayed.pop(task_id, None)
        self._needing_mail.pop(task_id, None)
        if row is None:
            return
        if row.get("unposted") or is_waiting_for_answer(row):
            self._needing_mail[task_id] = None
        if row["status"] in ACTIVE or row.get("runner"):
            self._held.add(task_id)
        if is_on_hold(row):
            self._on_hold.add(task_id)
        if row["status"] in DONE:
            for dependant in self._dependants.pop(task_id, ()):
                self._index_task(dependant)
        elif not is_free(row):
            return
        elif dependency := unmet_dependency(row, self._queue.rows):
            self._dependants[dependency].add(task_id)
        elif (moment := back_off_end(row)) > time.time():
            self._delayed[task_id] = moment
            heappush(self._retry_times, (moment, task_id))
        else:
            heappush(self._ready[lane_of(row)], (-priority_of(row), self._positions[task_id], task_id))

    def _top(self, lane: str) -> _Rank | None:
        """Drop the entries that changes have made stale, and return the best of the rest."""
        heap, rows = self._ready[lane], self._queue.rows
        while heap:
            rank, _, task_id = heap[0]
            row = rows.get(task_id)
            if (
                row
                and is_free(row)
                and task_id not in self._delayed
                and (lane_of(row), -rank) == (lane, priority_of(row))
            ):
                dependency = unmet_dependency(row, rows)
                if not dependency:
                    return heap[0]
                self._dependants[dependency].add(task_id)
            heappop(heap)
        return None
