"""Dependencies between tasks, and why a task is waiting. Nothing here recurses, so chains may be deep."""

from __future__ import annotations

import math
import shlex
import time
from collections.abc import Iterable, Mapping

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lll.agents import AGENTS
from lll.definitions import definition_fault
from lll.executors import lane_of
from lll.layout import Layout
from lll.pause import Pause, read_pauses
from lll.statuses import ACTIVE, CLAIMABLE, DONE
from lll.store.rows import Row, back_off_end, is_on_hold
from lll.store.table import Table
from lll.texts import some
from lll.times import stamp

_MAX_CYCLES = 10


def unmet_dependency(row: Row, rows: Table) -> str | None:
    # The last one is likely to finish last, so a task with many is looked at again only a few times.
    for task_id in reversed(row.get("depends_on") or ()):
        if rows.status_of(task_id) not in DONE:
            return str(task_id)
    return None


def describe_pause(lane: str, pause: Pause) -> str:
    workers = lane if lane in AGENTS else f"{lane}s"
    return f"Tasks for {workers} are {_paused(pause)}"


def _paused(pause: Pause) -> str:
    return Phrase("paused until {}: {}", stamp(math.ceil(pause.until)), pause.why)


class Explainer:
    """Says why tasks wait, and which command ends the wait."""

    def __init__(self, layout: Layout, rows: Table) -> None:
        self._rows, self._root, self._pauses = rows, shlex.quote(layout.root), read_pauses(layout)

    def obstacle(self, row: Row) -> str | None:
        """Say why nobody may claim an open task now."""
        task = f"{self._root} {row['id']}"
        if row.get("proposed"):
            return Phrase("its commands are only proposed: see them with 'lll task approve --dry-run'")
        if row["status"] == "blocked":
            advice = Phrase(
                " See them with `lll task show {}`. Then use `lll task accept {}`, or `task retry`.",
                task,
                task,
            )
            return Phrase(
                "blocked: {}{}",
                row.get("error") or Phrase("no reason given"),
                advice if row.get("to_accept") else "",
            )
        if fault := definition_fault(row):
            return Phrase("cannot run: {} Mend it with `lll task edit {}`.", fault, task)
        statuses = ((key, self._rows.status_of(key) or "missing") for key in row.get("depends_on") or ())
        if unmet := [f"{task_id} ({status})" for task_id, status in statuses if status not in DONE]:
            return Phrase("waits for {}", some(unmet, 5))
        if row.get("runner") and row["status"] in CLAIMABLE:
            return Phrase("the processes of its last attempt are being ended")
        if is_on_hold(row):
            return Phrase("waits: {}", row["waits"]["why"])
        if back_off_end(row) > time.time():
            cause = (row.get("waits") or {}).get("why") or row.get("error")
            return Phrase("backs off until {}{}", row["not_before"], Phrase(": {}", cause) if cause else "")
        return None

    def why_waiting(self, row: Row) -> str | None:
        """Say why a runner would not start this task now. None if it would, or if one has."""
        if row["status"] in ACTIVE and row.get("claim_id") and not row.get("runner"):
            owner = row["claim_id"].rpartition(":")[0]
            held = "held by {} until {}. If {} has stopped, free it with `lll task release {} {}`."
            return Phrase(held, owner, row.get("lease_until"), owner, self._root, row["id"])
        if row["status"] not in CLAIMABLE and row["status"] != "blocked":
            return None
        if reason := self.obstacle(row):
            return reason
        lane = lane_of(row)
        if lane == "manual":
            return Phrase("has no command: an agent takes it with 'lll task claim'")
        pause = self._pauses.get(lane)
        return _paused(pause) if pause and pause.is_on else None


def find_cycles(rows: Mapping[str, Row], starts: Iterable[str]) -> list[list[str]]:
    """Return the first few cycles that can be reached from `starts`."""
    cycles: list[list[str]] = []
    seen: set[str] = set()
    path: dict[str, None] = {}
    pending = [iter(starts)]
    while pending and len(cycles) < _MAX_CYCLES:
        task_id = next(pending[-1], None)
        if task_id is None:
            pending.pop()
            if path:
                path.popitem()
        elif task_id in path:
            ids = list(path)
            cycles.append(ids[ids.index(task_id) :])
        elif task_id not in seen and (row := rows.get(task_id)):
            seen.add(task_id)
            path[task_id] = None
            pending.append(iter(row.get("depends_on") or ()))
    return cycles


def refuse_cycles(rows: Table, starts: Iterable[str]) -> None:
    if cycles := find_cycles(rows, starts):
        raise Refusal("dependency_cycle", describe_cycle(cycles[0]))


def describe_cycle(cycle: list[str]) -> str:
    return f"Tasks wait for each other in a cycle: {some(cycle)}. Remove one of these dependencies."
