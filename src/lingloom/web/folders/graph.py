"""A queue as a graph, of which a page shows a part. Nothing recurses, so chains may be deep."""

from collections import Counter
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import cached_property
from itertools import chain, islice

from lingloom.web.folders.bounds import Json, clip
from lll.statuses import ACTIVE, DONE, FAILED
from lll.store.rows import Row

MAP_CELLS = 240


class State(StrEnum):
    """The statuses of all layouts, as the few that differ to a reader. The most pressing is first."""

    FAILED = "failed"
    BLOCKED = "blocked"
    UNAPPROVED = "unapproved"
    RETRYING = "retrying"
    RUNNING = "running"
    PENDING = "pending"
    DONE = "done"
    CANCELLED = "cancelled"


_STATES = {
    **dict.fromkeys(FAILED, State.FAILED),
    **dict.fromkeys(ACTIVE, State.RUNNING),
    **dict.fromkeys(DONE, State.DONE),
    "blocked": State.BLOCKED,
    "failed_retryable": State.RETRYING,
    "cancelled": State.CANCELLED,
}


def state_of(row: Row) -> State:
    return _STATES.get(row["status"]) or (State.UNAPPROVED if row.get("proposed") else State.PENDING)


def brief(row: Row) -> Json:
    return {"id": clip(row["id"]), "title": clip(row.get("title"), 120), "state": state_of(row).value}


class Graph:
    """The rows at one moment."""

    def __init__(self, rows: Mapping[str, Row]) -> None:
        self.rows = rows

    def needs(self, task_id: str) -> list[str]:
        return [other for other in self.rows[task_id].get("depends_on") or () if other in self.rows]

    def needed_by(self, task_id: str) -> list[str]:
        return self._dependants.get(task_id, [])

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter(self._states.values())
        return {state.value: counts[state] for state in State if counts[state]}

    @cached_property
    def order(self) -> list[str]:
        """The queue's order, but with each task after those that it depends on. A cycle is cut anywhere."""
        order: list[str] = []
        seen: set[str] = set()
        for task_id, row in self.rows.items():
            if task_id in seen:
                continue
            if seen.issuperset(row.get("depends_on") or ()):  # as for most, since tasks are added in order
                seen.add(task_id)
                order.append(task_id)
            else:
                order += self._needs_first(task_id, seen)
        return order

    def _needs_first(self, start: str, seen: set[str]) -> list[str]:
        """A task, after all that it waits for and that is not yet `seen`."""
        order: list[str] = []
        path: list[str] = []
        pending = [iter([start])]
        while pending:
            task_id = next(pending[-1], None)
            if task_id is None:
                pending.pop()
                order += [path.pop()] if path else []
            elif task_id not in seen:
                seen.add(task_id)
                path.append(task_id)
                pending.append(iter(self.needs(task_id)))
        return order

    def matching(self, text: str, state: State | None) -> list[str]:
        wanted, rows = text.strip().casefold(), self.rows
        found = [key for key in self.order if self._states[key] is state] if state else self.order
        if not wanted:
            return found
        return [key for key in found if wanted in f"{key} {rows[key].get('title') or ''}".casefold()]

    def around(self, task_id: str, limit: int) -> list[str]:
        """A task, with the nearest of those that it waits for and of those that wait for it."""
        before, after = (_nearest(task_id, way, limit) for way in (self.needs, self.needed_by))
        share = max(limit - len(after), (limit - 1) // 2)
        chosen = set(islice(dict.fromkeys([*before[: share + 1], *after]), limit))
        return [key for key in self.order if key in chosen]

    def nodes(self, task_ids: list[str]) -> list[Json]:
        """`needs` holds places in this list. `beyond` counts the edges to tasks that are not in it."""
        places = {key: place for place, key in enumerate(task_ids)}
        needed_here = Counter(chain.from_iterable(map(self.needs, task_ids)))

        def node(key: str) -> Json:
            needs = self.needs(key)
            shown = [places[other] for other in needs if other in places]
            beyond = len(needs) - len(shown) + self._times_needed[key] - needed_here[key]
            return brief(self.rows[key]) | {"needs": shown, "beyond": beyond}

        return [node(key) for key in task_ids]

    def outline(self, task_ids: list[str]) -> Json:
        """Any number of tasks as a short row of cells, each with the most pressing state among its `span`."""
        span = -(-len(task_ids) // MAP_CELLS) or 1
        states = list(map(self._states.__getitem__, task_ids))
        runs = (set(states[start : start + span]) for start in range(0, len(states), span))
        return {"span": span, "cells": [next(state.value for state in State if state in run) for run in runs]}

    @cached_property
    def _states(self) -> dict[str, State]:
        return dict(zip(self.rows, map(state_of, self.rows.values()), strict=True))

    @cached_property
    def _times_needed(self) -> Counter[str]:
        return Counter(chain.from_iterable(row.get("depends_on") or () for row in self.rows.values()))

    @cached_property
    def _dependants(self) -> dict[str, list[str]]:
        dependants: dict[str, list[str]] = {}
        for key, row in self.rows.items():
            for other in row.get("depends_on") or ():
                dependants.setdefault(other, []).append(key)
        return dependants


def _nearest(start: str, neighbours: Callable[[str], list[str]], limit: int) -> list[str]:
    found = [start]
    for key in found:
        found += islice((other for other in neighbours(key) if other not in found), limit - len(found))
    return found
