"""The names of a workdir's branches. A workdir that is moved keeps them; a copy gets its own."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from lingbase.files import replace_file
from lingbase.locks import FileLock
from lll.layout import Layout
from lll.store.rows import Row
from lll.texts import indented_json, read_object


def prefix_of(layout: Layout) -> str:
    with _record(layout) as record:
        place = {"workdir": layout.root, "inode": os.stat(layout.state).st_ino}
        if record.get("inode") != place["inode"] or _is_copy(layout, record):
            record["prefix"] = f"agent-loop/{os.urandom(5).hex()}"
        record |= place
        return str(record["prefix"])


def note(layout: Layout, fact: str, repo: str, value: str) -> None:
    """Keep a repository's last `merged` commit, or the branch that its work `started_from`."""
    with _record(layout) as record:
        record[fact] = {**record.get(fact, {}), repo: value}


def noted(layout: Layout, fact: str, repo: str) -> str | None:
    value: str | None = read_object(layout.branches).get(fact, {}).get(repo)
    return value


def _is_copy(layout: Layout, record: Row) -> bool:
    """A copy on another disk may have the same inode number. Unlike a move, it leaves the original."""
    original = os.path.join(record["workdir"], layout.relative(layout.branches))
    return bool(record["workdir"] != layout.root and read_object(original).get("prefix") == record["prefix"])


@contextmanager
def _record(layout: Layout) -> Iterator[Row]:
    os.makedirs(layout.locks, exist_ok=True)
    with FileLock(os.path.join(layout.locks, "branches.lock")):
        stored = read_object(layout.branches)
        yield (record := dict(stored))
        if record != stored:
            replace_file(layout.branches, indented_json(record))
