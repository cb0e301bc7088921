"""Where a workdir keeps each file, in each of the layouts."""

from __future__ import annotations

import os
from os.path import exists, isdir, join

from lingbase.files import StrPath

ROOT_VARIABLE = "LINGLOOM_WORK_ROOT"
DEFAULT_ROOT = "~/lll-work"
OLD_ROOT = "~/dop-work"
QUEUE = "tasks.jsonl"
JOURNAL = "journal.jsonl"
CONFIG = "lll-config.json"


def absolute(path: StrPath) -> str:
    return os.path.realpath(os.path.expanduser(path))


def work_root() -> str:
    """The folder in which new workdirs are made, and in which they are looked for."""
    return absolute(os.environ.get(ROOT_VARIABLE, "").strip() or DEFAULT_ROOT)


def find_workdir(path: StrPath) -> str:
    """A bare name that is no folder here is looked for in the work root."""
    is_bare = bool(os.fspath(path)) and not os.path.dirname(path) and not exists(path)
    return absolute(found if is_bare and isdir(found := join(work_root(), path)) else path)


class Layout:
    """The paths of one workdir. `name` is lite, 0.1, 0.2, early, dop-collab or dop."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.name, self.state = _detect(root)
        self.is_current = self.name in ("lite", "0.1", "0.2")
        self.mission = join(root, "mission.md")
        self.queue = join(self.state, QUEUE)
        self.journal = join(self.state, JOURNAL)
        self.config = join(self.state, CONFIG)
        self.runs = join(self.state, "runs.jsonl")
        self.errors = join(self.state, "error-report.jsonl")
        self.traces = join(self.state, "traceability.jsonl")
        self.agents = join(self.state, "agents")
        self.locks = join(self.state, "locks")
        self.worktrees = join(self.state, "worktrees")
        self.pause = join(self.state, "agent-pause.json")
        self.link = join(self.state, "link.json")
        self.branches = join(self.state, "branches.json")
        self.registry = self._document(self.state, "agent-registry.md")
        documents = root if self.name == "dop-collab" else self.state
        self.handoff = join(documents, "handoff.md")
        if self.name == "0.2":
            self.recovery = join(documents, "recovery.json")
            self.validation = join(documents, "validation.json")
        else:
            self.recovery = self._document(documents, "recovery-state.md")
            self.validation = self._document(documents, "validation-report.md")
        old_folders = {"dop": "deliverables", "dop-collab": "readable", "early": "output"}
        self.deliverables = join(root, old_folders[self.name]) if self.name in old_folders else root

    def task_folder(self, task_id: str) -> str:
        return f"{self.agents}{os.sep}{task_id}"

    def relative(self, path: str) -> str:
        """Make a path inside the workdir relative, so that it survives a move. Others stay absolute."""
        if path == self.root:
            return "."
        inside = path.removeprefix(self.root + os.sep)
        return path if inside == path else inside.replace(os.sep, "/")

    def resolve(self, stored: str) -> str:
        return os.path.normpath(join(self.root, os.path.expanduser(stored)))

    def _document(self, folder: str, name: str) -> str:
        """Old layouts spelled these names with underscores, and later with hyphens."""
        path = join(folder, name)
        return path if self.is_current or exists(path) else join(folder, name.replace("-", "_"))


def _detect(root: str) -> tuple[str, str]:
    internal = join(root, "internal")
    if _has_queue(internal):
        if exists(join(internal, "recovery.json")):
            return "0.2", internal
        # An `output` folder that strayed into a newer workdir has none of the early layout's numbered pages.
        signs = ("internal/recovery_state.md", "output/90-error-report.md", "output/90_error_report.md")
        has_output = isdir(join(root, "output")) and not exists(join(internal, CONFIG))
        return "early" if has_output or any(exists(join(root, sign)) for sign in signs) else "0.1", internal
    for name, state in (("dop-collab", join(root, "collab")), ("dop", root)):
        if _has_queue(state) or exists(join(state, "runs.jsonl")):
            return name, state
    return "lite", internal


def _has_queue(folder: str) -> bool:
    return exists(join(folder, QUEUE)) or exists(join(folder, JOURNAL))
