"""Merging a queue file that a person saved with all that the journal knows."""

from __future__ import annotations

import heapq
import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lingbase.errors import Refusal
from lingbase.jsonl import encode_line, parse_rows
from lll.statuses import CLOSED, DONE
from lll.store.journal import FOLDED, REMOVED, TASK, Entry
from lll.store.queue_file import Snapshot
from lll.store.rows import STATE_FIELDS, Row, clean_row, task_number
from lll.store.table import Table


class Edits(NamedTuple):
    """What a person did, until it is in the journal."""

    changed: list[str]
    removed: list[Row]


class History:
    """What a whole journal says."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.rows, self.removed = Table(), Table()
        self.last_fold: Row = {}
        self.folded: set[str] = set()  # the tasks that have been in the queue file
        self.unfolded: set[str] = set()  # those that have changed since
        for kind, body, line in entries:
            if kind == TASK:
                self.rows.store_line(body["id"], line)
                self.unfolded.add(body["id"])
            elif kind == REMOVED:
                self.removed.store_line(body["id"], line)
                self.rows.remove(body["id"])
                self.folded.discard(body["id"])
                self.unfolded.discard(body["id"])
            elif kind == FOLDED:
                self.folded |= self.unfolded
                self.last_fold, self.unfolded = body, set()


class Merge:
    """The queue that a saved file and a history make together. Only the lines that differ are checked."""

    def __init__(self, snapshot: Snapshot, history: History, path: str) -> None:
        self.rows = Table()
        self.damage: list[Refusal] = []
        self.edits = Edits([], [])
        self._known, self._gone = history.rows, history.removed
        for number, typed in self._read(snapshot.lines, path):
            if isinstance(typed, Refusal):
                self.damage.append(typed)
                continue
            try:
                if isinstance(typed, str):
                    self._keep(typed)
                else:
                    self._take(clean_row(typed))
            except Refusal as error:
                self.damage.append(Refusal(error.code, f"{path} line {number}: {error}"))
        # A row that a missing file or a damaged line may have held is not taken as removed.
        can_remove = snapshot.signature is not None and not self.damage
        for task_id in [key for key in self._known if key not in self.rows]:
            if can_remove and task_id in history.folded:
                self.edits.removed.append(self._known[task_id])
            else:
                self._keep(task_id)
        highest = max(map(task_number, (*self.rows, *self._known, *self._gone)), default=0)
        self.last_number = max(highest, history.last_fold.get("last_number", 0))

    def _read(self, lines: list[bytes], path: str) -> Iterator[tuple[int, str | Row | Refusal]]:
        """Yield what each line holds or, if the journal has that very line, only its id."""
        ids = dict(zip(self._known.lines(), self._known, strict=True))
        alike = ((number, ids[line]) for number, line in enumerate(lines, 1) if line in ids)
        others = io.BytesIO()
        others.writelines(b"\n" if line in ids else line for line in lines)  # the numbers stay right
        others.seek(0)
        return heapq.merge(alike, parse_rows(others, path), key=lambda numbered: numbered[0])

    def _keep(self, task_id: str) -> None:
        self._add(task_id, self._known.line(task_id))

    def _take(self, edited: Row) -> None:
        task_id = edited["id"]
        before = self._known.peek(task_id)
        row = _reconcile(edited, before or self._gone.peek(task_id))
        self._add(task_id, encode_line(row))
        if row != before:
            self.edits.changed.append(task_id)

    def _add(self, task_id: str, line: bytes) -> None:
        if task_id in self.rows:
            raise Refusal("duplicate_id", f"The id {task_id} is used twice. Change or remove one.")
        self.rows.store_line(task_id, line)


def _reconcile(edited: Row, known: Row | None) -> Row:
    """The file wins for the definition. The state comes from the higher `rev`, and from the file on a tie."""
    if known is None:
        return edited
    rev = edited.get("rev") or 0
    if (known.get("rev") or 0) > rev:
        definition = {
            name: value for name, value in edited.items() if name in known or name not in STATE_FIELDS
        }
        return definition | {name: known[name] for name in STATE_FIELDS if name in known}
    if edited["status"] in CLOSED and known["status"] not in CLOSED and rev == (known.get("rev") or 0):
        # Closed by hand: no check ran, and an older copy must not reopen it.
        return edited | {"rev": rev + 1} | ({"checked": False} if edited["status"] in DONE else {})
    return edited
