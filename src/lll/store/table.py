"""The rows of a queue, kept as their stored lines and parsed when they are first asked for.

Parsing is most of the cost of a long queue, and most commands need a few rows. Every line here was encoded
by the loop, so it is valid, compact and has no key twice.
"""

from __future__ import annotations

import gc
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, TypeVar

from lll.store.rows import Row, priority_of

_Item = TypeVar("_Item")
_BATCH = 200
ID_FIRST = b'{"id":"'
# How the line of an added task starts. A row that was typed in another order is parsed instead.
_HEAD = re.compile(rb'\{"id":"[^"]+","title":"[^"\\]*(?:\\.[^"\\]*)*",("status":"\w+","priority":-?\d+),')
_OFTEN_ALIKE = (
    *("status", "carrier", "preset", "executor", "delivery", "acceptance", "inputs", "depends_on"),
    *("timeout_seconds", "lease_ttl_seconds", "created_at", "updated_at", "verify_cmd", "repo"),
)


class Standing(NamedTuple):
    """What counting and ordering need to know of a task."""

    status: str
    priority: int


_UNREAD = Standing("", 0)


class Table(Mapping[str, Row]):
    """Rows by id, in the order of the file. One row may be looked up without holding the queue."""

    def __init__(self, lines: Iterable[bytes] = ()) -> None:
        self._lines: dict[str, bytes] = {}
        self._parsed: dict[str, Row] = {}
        self._standings: dict[str, Standing] | None = None
        for batch in batches(lines):
            # An id has nothing in it to escape.
            ids = [line[7 : line.index(b'"', 7)].decode() for line in batch if line.startswith(ID_FIRST)]
            if len(ids) < len(batch):
                ids = [row["id"] for row in _parse(batch)]
            self._lines.update(zip(ids, batch, strict=True))

    def __getitem__(self, task_id: str) -> Row:
        line = self._lines[task_id]
        # By `setdefault`, so that a row which another thread has just stored is not replaced by an older one.
        return self._parsed.get(task_id) or self._parsed.setdefault(task_id, json.loads(line))

    def __contains__(self, task_id: object) -> bool:
        return task_id in self._lines

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    def pick(self, task_ids: Collection[str]) -> list[Row]:
        """Return these rows, in less time and memory than one by one."""
        parsed = self._parsed
        with collector_paused():
            for batch in batches(key for key in task_ids if key not in parsed):
                parsed.update(zip(batch, _share_values(_parse(map(self.line, batch))), strict=True))
        return [parsed[task_id] for task_id in task_ids]

    def stream(self, task_ids: Iterable[str]) -> Iterator[Row]:
        """Like `pick`, for one look at each row: they are not kept."""
        for batch in batches(task_ids):
            is_parsed = all(key in self._parsed for key in batch)
            yield from map(self._parsed.__getitem__, batch) if is_parsed else _parse(map(self.line, batch))

    def to_dict(self) -> dict[str, Row]:
        return dict(zip(self, self.pick(self), strict=True))

    def line(self, task_id: str) -> bytes:
        return self._lines[task_id]

    def lines(self) -> Collection[bytes]:
        return self._lines.values()

    def status_of(self, task_id: str) -> str | None:
        """None if there is no such task."""
        if task_id not in self._parsed and (head := _HEAD.match(self._lines.get(task_id, b""))):
            return _read_standing(head[1]).status
        return self[task_id]["status"] if task_id in self._lines else None

    def standings(self) -> Mapping[str, Standing]:
        if self._standings is None:
            heads = zip(self._lines, map(_HEAD.match, self._lines.values()), strict=True)
            found = {task_id: _read_standing(head[1]) if head else _UNREAD for task_id, head in heads}
            unread = self.pick([task_id for task_id, standing in found.items() if standing is _UNREAD])
            found.update((row["id"], _standing_of(row)) for row in unread)
            self._standings = found
        return self._standings

    def containing(self, text: str) -> list[Row]:
        """Return the rows whose line has this JSON text, at any depth. Callers look at the field itself."""
        wanted = text.encode("utf-8", "backslashreplace")
        return self.pick([task_id for task_id, line in self._lines.items() if line.find(wanted) >= 0])

    def starts_with(self, lines: Iterable[bytes], *, changed: Collection[str]) -> bool:
        """Tell whether these lines are the first rows, in order. Of `changed` rows, only the id counts."""
        return all(
            line == ours or (task_id in changed and json.loads(line)["id"] == task_id)
            for line, (task_id, ours) in zip(lines, self._lines.items(), strict=False)
        )

    def peek(self, task_id: str) -> Row | None:
        """Return a row without keeping it parsed."""
        line = self._lines.get(task_id)
        return (self._parsed.get(task_id) or json.loads(line.decode())) if line else None

    def store(self, row: Row, line: bytes) -> None:
        self._parsed[row["id"]] = row
        self._lines[row["id"]] = line
        if self._standings is not None:
            self._standings[row["id"]] = _standing_of(row)

    def store_line(self, task_id: str, line: bytes) -> None:
        """Only for a table that is being built, and has not been read."""
        self._lines[task_id] = line

    def remove(self, task_id: str) -> None:
        self._lines.pop(task_id, None)
        self._parsed.pop(task_id, None)
        self._standings = None


@contextmanager
def collector_paused() -> Iterator[None]:
    """Rows hold no cycles, and the garbage collector would walk a growing table again and again."""
    if not gc.isenabled():  # another thread may be about to end its pause, and nobody would end ours
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    rest = iter(items)
    while batch := list(islice(rest, _BATCH)):
        yield batch


def _standing_of(row: Row) -> Standing:
    return Standing(row["status"], priority_of(row))


@lru_cache(maxsize=1024)
def _read_standing(fields: bytes) -> Standing:
    return Standing(**json.loads(b"{%b}" % fields))


def _parse(lines: Iterable[bytes]) -> list[Row]:
    rows: list[Row] = json.loads(b"[%b]" % b",".join(lines))
    return rows


def _share_values(rows: list[Row]) -> list[Row]:
    """Neighbours share the values that they have in common, which halves the memory of a long queue."""
    first, last = rows[0], rows[-1]
    common = {name: x for name in _OFTEN_ALIKE if (x := first.get(name)) is not None and x == last.get(name)}
    for row in rows:
        if common.items() <= row.items():
            row |= common
    return rows
