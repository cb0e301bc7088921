"""Says what is wrong with a mailbox, and mends it. Nothing here deletes a file of mail."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from sqlite3 import Connection

from lingbase.errors import Refusal
from lingbase.files import TEMP_SUFFIX, create_file
from lingbase.phrases import English, Phrase
from lingmessage.cache import database, indexer, listing
from lingmessage.cache.export import BACKUP_FILE, INDEX_FILE, Exporter, IndexKind, index_kind
from lingmessage.errors import MailError
from lingmessage.posting.writer import locked
from lingmessage.storage import audit, hint, members
from lingmessage.storage.disk import NotRegularFile, encode_entry, encode_file, explain, read_object, stamp_at
from lingmessage.storage.folder import HEADER_FILE, ThreadFolder, message_stamp
from lingmessage.storage.state import ThreadState
from lingmessage.storage.store import KEY_FILE, Store
from lingmessage.types import Record, SignatureStatus, ThreadStatus

# A temporary file younger than this may belong to a write that is still going on.
ABANDONED_SECONDS = 60
# How long a damaged file must stay unchanged before it is moved, since another program may be writing it.
UNCHANGED_SECONDS = 1.0
STAMP_BITS = 0xFFFFFFFF  # few enough for SQLite to add up

Digest = tuple[bytes, int]
"""A thread's entry in the cache, and the sum of its files' stamps."""


@dataclass(frozen=True, slots=True)
class Problem:
    code: str
    path: str
    message: str
    repairable: bool


@dataclass(slots=True)
class Health(Record):
    threads: int = 0
    messages: int = 0
    audit_entries: int = 0
    index: str = IndexKind.MISSING
    backup: str = IndexKind.MISSING
    by_source_type: dict[str, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    repaired: list[Problem] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def refusal(self) -> MailError | None:
        can_repair = any(problem.repairable for problem in self.problems)
        advice = Phrase("Run 'lingmessage repair'.") if can_repair else Phrase("Each says what to do.")
        found = Phrase("The mailbox has {} problem(s).", len(self.problems))
        return None if self.ok else MailError("unhealthy", "{} {}", found, advice, **self.to_dict())


class HealthCheck:
    """One reading of every file. It notes each problem with the action that mends it."""

    def __init__(self, root: str) -> None:
        self.store = Store(root, warn=lambda _: None)  # what a warning would say becomes a problem
        self.health = Health()
        self.repairs: dict[Problem, Callable[[], object]] = {}
        self._threads: dict[str, Digest] = {}
        self._stamps: dict[str, int] = {}
        self._sources: Counter[str] = Counter()

    def run(self) -> Health:
        store, health = self.store, self.health
        if not os.path.exists(store.root):
            self._add_problem(
                "no_mailbox", store.root, Phrase("There is no mailbox at {}. Check the path.", store.root)
            )
        try:
            store.secret_key()
        except (Refusal, OSError) as error:
            self._add_problem("unreadable_key", store.path(KEY_FILE), explain(error))
        for thread_id in sorted(store.thread_ids()):
            self._thread(ThreadFolder(store, thread_id))
        for name in members.member_names(store)[len(members.BUILT_IN) :]:
            self._member(name)
        for folder in (store.root, store.threads, store.path("members")):
            self._leftovers(folder)
        if os.path.isdir(store.threads):
            self._derived_files()
        health.threads, health.messages = len(self._threads), self._sources.total()
        health.by_source_type = {str(name): count for name, count in sorted(self._sources.items())}
        health.audit_entries = audit.count(store)
        return health

    def _add_problem(
        self, code: str, path: str, message: English, action: Callable[[], object] | None = None
    ) -> None:
        problem = Problem(code, path, message, repairable=action is not None)
        self.health.problems.append(problem)
        if action:
            self.repairs[problem] = action

    def _thread(self, folder: ThreadFolder) -> None:
        self._stamps[folder.thread_id] = stamp_at(folder.path)
        state, unlabelled, stamps = ThreadState(), 0, 0
        for file in folder.files():
            message = folder.check(file)
            state.add(message)
            self._sources[message.source_type] += 1
            unlabelled += "source_type" not in file.fields
            stamps += message_stamp(file.status) & STAMP_BITS
            if message.signature_status is SignatureStatus.INVALID:
                path, cause = folder.file(file.name), Phrase("It was altered, or signed with another key.")
                self._add_problem("bad_signature", path, Phrase("{} fails its signature. {}", path, cause))
        hint.discard_if_wrong(folder, state)
        stored = folder.stored_header()
        for name, error in sorted(folder.damaged.items()):
            self._damaged_file(folder, name, error)
        if unlabelled:
            found = Phrase("{} has {} message(s) with no source type.", folder.path, unlabelled)
            self._add_problem(
                "unlabelled", folder.path, Phrase("{} Run 'lingmessage annotate --force'.", found)
            )
        if header := state.header(folder.thread_id, stored):
            self._threads[folder.thread_id] = (encode_entry(header), stamps)
        if header and not stored and not isinstance(folder.damaged.get(HEADER_FILE), NotRegularFile):
            path, data = folder.file(HEADER_FILE), encode_file(replace(header, status=ThreadStatus.ACTIVE))
            found = Phrase("{} has no readable {}.", folder.path, HEADER_FILE)
            self._add_problem("no_header", path, found, lambda: create_file(path, data))
        if not folder.is_link:
            self._leftovers(folder.path)

    def _damaged_file(self, folder: ThreadFolder, name: str, error: Refusal | OSError) -> None:
        path = folder.file(name)

        def set_aside() -> None:
            time.sleep(
                min(max(os.stat(path).st_mtime + UNCHANGED_SECONDS - time.time(), 0), UNCHANGED_SECONDS)
            )
            with locked(folder):
                if not (folder.stored_header() if name == HEADER_FILE else folder.load(name)):
                    self.store.set_aside(path)

        # A file that we may not open, or a link's target, may be undamaged, so it is not moved.
        may_be_sound = isinstance(error, OSError | NotRegularFile)
        self._add_problem("damaged_file", path, explain(error), None if may_be_sound else set_aside)

    def _member(self, name: str) -> None:
        path = members.member_file(self.store, name)

        def rejoin() -> None:
            self.store.set_aside(path)
            members.join(self.store, name, "", "")

        try:
            read_object(path)
        except (Refusal, OSError) as error:
            self._add_problem(
                "damaged_file", path, explain(error), None if isinstance(error, OSError) else rejoin
            )

    def _leftovers(self, folder: str) -> None:
        with suppress(OSError):
            for name in os.listdir(folder):
                if name.endswith(TEMP_SUFFIX):
                    self._leftover(os.path.join(folder, name))

    def _leftover(self, path: str) -> None:
        with suppress(FileNotFoundError):
            if time.time() - os.stat(path).st_mtime > ABANDONED_SECONDS:
                found = Phrase("{} is left from a write that did not finish.", path)
                self._add_problem("leftover", path, found, lambda: self.store.set_aside(path))

    def _derived_files(self) -> None:
        """The cache and a stale index are not faults, and are simply renewed."""
        store, exporter = self.store, Exporter(self.store)

        if not database.query(store, self._cache_agrees):
            database.discard(store)
            database.query(store, listing.summary)
        if index_kind(store, thorough=True) is IndexKind.DAMAGED:
            path = store.path(INDEX_FILE)
            self._add_problem(
                "damaged_index", path, Phrase("{} is not valid JSON.", path), exporter.after_listing
            )
        else:
            exporter.after_listing()
        self.health.index = index_kind(store, thorough=True)
        self.health.backup = index_kind(store, BACKUP_FILE, thorough=True)

    def _cache_agrees(self, db: Connection) -> bool:
        for thread_id in self._differing(db):
            indexer.refresh(db, ThreadFolder(self.store, thread_id), thorough=True)
        # A thread that has had mail since it was read here is bound to differ.
        return db.execute("PRAGMA quick_check").fetchone() == ("ok",) and not any(
            stamp_at(ThreadFolder(self.store, thread_id).path) == self._stamps.get(thread_id, 0)
            for thread_id in self._differing(db)
        )

    def _differing(self, db: Connection) -> set[str]:
        rows = db.execute(
            "SELECT thread_id, entry, (SELECT ifnull(sum(stamp & ?), 0) FROM messages "
            "WHERE thread_id = threads.thread_id) FROM threads",
            (STAMP_BITS,),
        )
        cached = {thread_id: (entry, stamps) for thread_id, entry, stamps in rows}
        return {thread_id for thread_id, _ in cached.items() ^ self._threads.items()}


def examine(root: str) -> Health:
    return HealthCheck(root).run()


def repair(root: str) -> Health:
    before = HealthCheck(root)
    database.discard(before.store)
    before.run()
    if not before.repairs:
        return before.health
    for action in before.repairs.values():
        action()
    health = examine(root)
    remaining = set(health.problems)
    health.repaired = [problem for problem in before.repairs if problem not in remaining]
    if health.repaired:
        audit.record(before.store, [audit.line("repair", details=f"repaired={len(health.repaired)}")])
    return health
