"""Says what is wrong with a mailbox, and mends it. Nothing here deletes a file of mail."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from sqlite3 import Connection

from lingbase.errors import Refusal
from lingbase.files import TEMP_SUFFIX, create_file
from lingmessage import audit, cache, listing, members
from lingmessage.export import BACKUP_FILE, INDEX_FILE, Exporter, Shape, shape_of
from lingmessage.hint import HINT_FILE
from lingmessage.state import ThreadState
from lingmessage.store import HEADER_FILE, Store, ThreadFolder, encode_file, explain, read_object
from lingmessage.types import SignatureStatus, ThreadHeader, ThreadStatus
from lingmessage.writer import locked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A temporary file younger than this may belong to a write that is still going on.
ABANDONED_SECONDS = 60
# How long a damaged file must lie still before it is moved: another program may be halfway through it.
STILL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Problem:
    code: str
    path: str
    message: str
    repairable: bool


@dataclass(slots=True)
class Health:
    threads: int = 0
    messages: int = 0
    audit_entries: int = 0
    index: str = Shape.MISSING
    backup: str = Shape.MISSING
    by_source_type: dict[str, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    repaired: list[Problem] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Examination:
    """One reading of every file. It notes each problem with the action that mends it."""

    def __init__(self, root: str) -> None:
        self.store = Store(root, warn=lambda _: None)  # what a warning would say becomes a problem
        self.health = Health()
        self.mends: dict[Problem, Callable[[], object]] = {}
        self._headers: set[ThreadHeader] = set()
        self._sources: Counter[str] = Counter()

    def run(self) -> Health:
        store, health = self.store, self.health
        if not os.path.exists(store.root):
            self._note("no_mailbox", store.root, f"There is no mailbox at {store.root}. Check the path.")
        try:
            store.secret_key()
        except (Refusal, OSError) as error:
            self._note("unreadable_key", store.path(".secret_key"), explain(error))
        for thread_id in sorted(store.thread_ids()):
            self._thread(store.folder(thread_id))
        for name in members.member_names(store)[len(members.BUILT_IN) :]:
            self._member(name)
        for folder in (store.root, store.threads, store.path("members")):
            self._leftovers(folder)
        if os.path.isdir(store.threads):
            self._derived_files()
        health.threads, health.messages = len(self._headers), self._sources.total()
        health.by_source_type = dict(sorted(self._sources.items()))
        health.audit_entries = sum(1 for _ in audit.newest_first(store))
        return health

    def _note(self, code: str, path: str, message: str, mend: Callable[[], object] | None = None) -> None:
        problem = Problem(code, path, message, repairable=mend is not None)
        self.health.problems.append(problem)
        if mend:
            self.mends[problem] = mend

    def _thread(self, folder: ThreadFolder) -> None:
        state, unlabelled = ThreadState(), 0
        for entry in folder.entries():
            if loaded := folder.load(entry.name):
                message = folder.check(*loaded)
                state.add(message)
                self._sources[str(message.source_type)] += 1
                unlabelled += "source_type" not in loaded[1]
                if message.signature_status is SignatureStatus.INVALID:
                    cause = "It was altered, or signed with another key."
                    self._note("bad_signature", entry.path, f"{entry.path} fails its signature. {cause}")
        stored = folder.stored_header()
        for name, error in sorted(folder.damaged.items()):
            self._damaged_file(folder, name, error)
        if unlabelled:
            found = f"{folder.path} has {unlabelled} message(s) with no source type."
            self._note("unlabelled", folder.path, f"{found} Run 'lingmessage annotate --force'.")
        if header := state.header(folder.thread_id, stored):
            self._headers.add(header)
        if header and not stored:
            path, data = folder.file(HEADER_FILE), encode_file(replace(header, status=ThreadStatus.ACTIVE))
            found = f"{folder.path} has no readable {HEADER_FILE}."
            self._note("no_header", path, found, lambda: create_file(path, data))
        self._leftovers(folder.path)

    def _damaged_file(self, folder: ThreadFolder, name: str, error: Refusal | OSError) -> None:
        path = folder.file(name)

        def set_aside() -> None:
            time.sleep(min(max(os.stat(path).st_mtime + STILL_SECONDS - time.time(), 0), STILL_SECONDS))
            with locked(folder):
                if not (folder.stored_header() if name == HEADER_FILE else folder.claimed(name)):
                    self.store.set_aside(path)

        # A file that only we cannot open may be sound.
        self._note("damaged_file", path, explain(error), None if isinstance(error, OSError) else set_aside)

    def _member(self, name: str) -> None:
        path = members.member_file(self.store, name)

        def rejoin() -> None:
            self.store.set_aside(path)
            members.join(self.store, name, "", "")

        try:
            read_object(path)
        except (Refusal, OSError) as error:
            self._note("damaged_file", path, explain(error), None if isinstance(error, OSError) else rejoin)

    def _leftovers(self, folder: str) -> None:
        with suppress(OSError):
            for name in os.listdir(folder):
                if name.endswith(TEMP_SUFFIX):
                    self._leftover(os.path.join(folder, name))

    def _leftover(self, path: str) -> None:
        with suppress(FileNotFoundError):
            if time.time() - os.stat(path).st_mtime > ABANDONED_SECONDS:
                found = f"{path} is left from a write that did not finish."
                self._note("leftover", path, found, lambda: self.store.set_aside(path))

    def _derived_files(self) -> None:
        """The cache and a stale index are not faults, and are simply renewed."""
        store, exporter = self.store, Exporter(self.store)

        def agrees(database: Connection) -> bool:
            cached = listing.threads(database, {}, recent=False, limit=None, offset=0)
            return set(cached) == self._headers and database.execute("PRAGMA quick_check").fetchone() == (
                "ok",
            )

        if not cache.query(store, agrees, only=dict.fromkeys(store.thread_ids()), thorough=True):
            cache.discard(store)
            cache.query(store, listing.summary)
        if shape_of(store, thorough=True) is Shape.DAMAGED:
            path = store.path(INDEX_FILE)
            self._note("damaged_index", path, f"{path} is not valid JSON.", exporter.after_listing)
        else:
            exporter.after_listing()
        self.health.index = shape_of(store, thorough=True)
        self.health.backup = shape_of(store, BACKUP_FILE, thorough=True)


def examine(root: str) -> Health:
    return Examination(root).run()


def repair(root: str) -> Health:
    before = Examination(root)
    cache.discard(before.store)
    for hint in Path(before.store.threads).glob(f"*/{HINT_FILE}"):
        hint.unlink(missing_ok=True)
    before.run()
    for mend in before.mends.values():
        mend()
    health = examine(root)
    remaining = set(health.problems)
    health.repaired = [problem for problem in before.mends if problem not in remaining]
    if health.repaired:
        audit.record(before.store, [audit.line("repair", details=f"repaired={len(health.repaired)}")])
    return health
