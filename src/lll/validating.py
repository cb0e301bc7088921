"""Checking a workdir's structure."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from os.path import exists, join

from lingbase.errors import Refusal
from lingbase.jsonl import CutOffLine, read_rows
from lll.definitions import check_out, default_out, definition_fault
from lll.graph import describe_cycle, find_cycles
from lll.mail.link import load_link
from lll.naming import name_advice, name_report
from lll.records import VERDICTS, as_list, read_validation
from lll.statuses import ACTIVE, CLOSED
from lll.store.folders import FOLDERS_AT_ONCE, TASK_FILES
from lll.store.rows import Row, has_lease_expired, is_untouched
from lll.texts import read_object, some
from lll.workdir import Workdir

_MAX_MESSAGES = 50
_OLD_ROOT_NAMES = (
    *("output", "00-index.md", "00_index.md", "99-next-steps.md", "99_next_steps.md"),
    *("Next Step.md", "Next Steps.md"),
)
_URL_OR_THE_LIKE = r"[A-Za-z][\w+.-]+:(?!\d+(-\d+)?$)"
_RECOVERY_KEYS = ("updated_at", "status", "checkpoint", "next_action", "resume_order")


class Inspection:
    """One pass over a workdir's files, and what it found."""

    def __init__(self, workdir: Workdir, mode: str, strict_name: bool) -> None:
        self.workdir, self.layout = workdir, workdir.layout
        self.faults: list[str] = []
        self.warnings: list[str] = []
        self.claimants: dict[str, set[str]] = {}
        self.validation: Row = {}
        self.logged_verdict: str | None = None
        self.begun_since_verdict: set[str] = set()
        if mode not in ("auto", "full", "lite"):
            raise Refusal("invalid_option", f"{mode!r} is not a mode. Use auto, full or lite.")
        self.mode = mode if mode != "auto" else "lite" if self.layout.name == "lite" else "full"
        self.name = name_report(workdir.root)
        if not self.name["ok"]:
            (self.faults if strict_name else self.warnings).append(name_advice(self.name))
        self.rows: dict[str, Row] = {}
        checks = (self._queue, self._files, self._logs, self._verdict, self._recovery, workdir.settings)
        for check in (*checks, lambda: load_link(self.layout)):
            try:
                check()
            except Refusal as damage:
                self.faults.append(damage.message)

    def _queue(self) -> None:
        with self.workdir.queue.reading() as rows:
            self.rows = dict(rows)
            self.faults += [problem.message for problem in self.workdir.queue.damage]
        self.faults += map(describe_cycle, find_cycles(self.rows, self.rows))
        agents = self.layout.agents
        folders = {name.lower() for name in os.listdir(agents)} if os.path.isdir(agents) else set()
        for row in self.rows.values():
            self.faults += self._task_faults(row, folders)
            if row["status"] in ACTIVE and has_lease_expired(row):
                self.warnings.append(
                    f"The lease of {row['id']} has run out. Recover it with 'lll run reaper'."
                )

    def _task_faults(self, row: Row, folders: set[str]) -> Iterator[str]:
        task_id, folder = row["id"], self.layout.task_folder(row["id"])
        if missing := [key for key in row.get("depends_on") or () if key not in self.rows]:
            yield (
                f"{task_id} depends on {some(missing)}, which is not in the queue. "
                "Add it, or drop the dependency."
            )
        if row["status"] not in CLOSED and (fault := definition_fault(row)):
            yield f"{task_id} cannot run. {fault} Mend it with 'lll task edit'."
        has_folder = task_id.lower() in folders  # some file systems ignore case
        out = row.get("out") or default_out(self.layout, task_id)
        if out != default_out(self.layout, task_id) or (has_folder and os.path.islink(folder)):
            try:
                check_out(self.layout, task_id, out)
            except Refusal as error:
                yield error.message
        if self.mode == "full" and not (len(self.rows) > FOLDERS_AT_ONCE and is_untouched(row)):
            # `artifacts/` is not asked for: git drops it when it is empty.
            present = os.listdir(folder) if os.path.isdir(folder) else []
            if lacking := [name for name in TASK_FILES if name not in present]:
                yield (
                    f"{self.layout.relative(folder)} lacks {', '.join(lacking)}. "
                    "'lll init --force' adds them."
                )

    def _files(self) -> None:
        layout = self.layout
        needed = [layout.mission]
        if self.mode == "full":
            needed += [layout.queue, layout.runs, layout.recovery]
            needed += [] if layout.name == "0.2" else [layout.registry]
            needed += [layout.errors, layout.traces, layout.validation] if layout.is_current else []
            needed += [layout.handoff] if layout.name in ("0.1", "lite") else []
        self.faults += [
            f"{layout.relative(x)} is missing. 'lll init --force' adds it." for x in needed if not exists(x)
        ]
        if layout.is_current:
            strays = [name for name in _OLD_ROOT_NAMES if exists(join(layout.root, name))]
            advice = "Deliverables sit at the root, named after their subject, with next steps inside."
            self.faults += [f"{name} belongs to an older layout. {advice}" for name in strays]

    def _logs(self) -> None:
        layout = self.layout
        unsupported: dict[str, list[str]] = {}
        for path in filter(exists, (layout.runs, layout.errors, layout.traces)):
            for number, row in read_rows(path):
                where = f"{layout.relative(path)} line {number}"
                if isinstance(row, CutOffLine):
                    self.warnings.append(f"{where} was cut off by a crash, and is ignored.")
                elif isinstance(row, Refusal):
                    self.faults.append(row.message)
                elif path == layout.runs:
                    self._read_event(row)
                elif path == layout.errors:  # a fault's evidence may well be a file that was missing
                    self.warnings += self._missing_evidence(row, where)
                else:  # a later row about the same item replaces an earlier one
                    missing = [] if row.get("status") == "superseded" else self._missing_evidence(row, where)
                    unsupported[str(row.get("item") or where)] = missing
        self.faults += [message for messages in unsupported.values() for message in messages]

    def _read_event(self, row: Row) -> None:
        task_id = str(row.get("task_id"))
        if row.get("event") in ("queued", "claimed"):
            self.begun_since_verdict.add(task_id)
        if row.get("event") == "validation_updated":
            self.logged_verdict, self.begun_since_verdict = row.get("message"), set()
        elif row.get("event") == "claimed":
            self.claimants.setdefault(task_id, set()).add(str(row.get("message")))
        elif row.get("event") == "removed" and task_id not in self.rows:
            self.warnings.append(f"{task_id} was removed from the queue by hand. Its row is in the run log.")

    def _missing_evidence(self, row: Row, where: str) -> list[str]:
        def is_missing(item: object) -> bool:
            if not isinstance(item, str) or re.match(_URL_OR_THE_LIKE, item):
                return False
            places = (item, re.sub(r"(#.*|:\d+(-\d+)?)$", "", item))  # it may point inside a file
            return "\0" in item or not any(exists(self.layout.resolve(place)) for place in places)

        missing = filter(is_missing, as_list(row.get("evidence")))
        return [
            f"{where}: the evidence {item[:200]} does not exist. Restore it, or record a correction."
            for item in missing
        ]

    def _verdict(self) -> None:
        self.validation, where = read_validation(self.workdir), self.layout.relative(self.layout.validation)
        if self.validation["verdict"] not in VERDICTS:
            self.faults.append(
                f"{where}: {self.validation['verdict'][:80]!r} is not a verdict. Use {', '.join(VERDICTS)}."
            )
        self.faults += self._missing_evidence(self.validation, where)
        if self.layout.name == "0.2" and self.validation.get("schema") != "lll.validation.v1":
            self.faults.append(f"{where}: schema must be lll.validation.v1.")

    def _recovery(self) -> None:
        if self.layout.name == "0.2":
            recovery, where = read_object(self.layout.recovery), self.layout.relative(self.layout.recovery)
            if recovery.get("schema") != "lll.recovery.v1":
                self.faults.append(f"{where}: schema must be lll.recovery.v1.")
            if lacking := [key for key in _RECOVERY_KEYS if key not in recovery]:
                self.faults.append(f"{where} lacks {', '.join(lacking)}. Write them with 'lll checkpoint'.")


def validate(workdir: Workdir, *, mode: str = "auto", strict_name: bool = False) -> Row:
    """Check the files, the queue, its dependencies and the evidence. `messages` are the faults."""
    found = Inspection(workdir, mode, strict_name)
    lists = {"messages": capped(found.faults), "warnings": capped(found.warnings)}
    return {"ok": not found.faults, "mode": found.mode, **lists, "name": found.name}


def capped(messages: list[str]) -> list[str]:
    rest = len(messages) - _MAX_MESSAGES
    return messages if rest <= 0 else [*messages[:_MAX_MESSAGES], f"And {rest:,} more."]
