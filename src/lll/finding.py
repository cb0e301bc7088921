"""Finding workdirs, and checking that this installation can work."""

from __future__ import annotations

import os
import shutil
import sys
from os.path import exists, isdir, join

from lingbase import __version__
from lingbase.errors import Refusal
from lingbase.files import StrPath, make_folder
from lll.agents import AGENTS
from lll.executors import EXECUTORS
from lll.layout import OLD_ROOT, absolute, work_root
from lll.naming import name_report
from lll.store.rows import DELIVERIES, Row
from lll.times import stamp
from lll.validating import validate
from lll.workdir import Workdir

_MARKERS = (
    *("mission.md", "internal/tasks.jsonl", "internal/recovery-state.md", "internal/recovery.json"),
    *("tasks.jsonl", "collab/tasks.jsonl"),
)


def list_workdirs(root: StrPath | None = None, *, include_all: bool = False, limit: int = 50) -> Row:
    """List the workdirs in `root`, or else in the work root and ~/dop-work, newest first."""
    roots = [absolute(root)] if root else list(dict.fromkeys(map(absolute, (work_root(), OLD_ROOT))))
    found = []
    for folder in (join(parent, name) for parent in filter(isdir, roots) for name in os.listdir(parent)):
        markers = [marker for marker in _MARKERS if exists(join(folder, marker))]
        if markers or (include_all and isdir(folder)):
            changed = max(os.path.getmtime(join(folder, name)) for name in ("", *markers))
            found.append((changed, folder, markers))
    workdirs = [
        {
            "name": os.path.basename(folder),
            "path": folder,
            "is_lll": bool(markers),
            "markers": markers,
            "mtime": stamp(int(changed)),
            "name_validation": name_report(folder),
        }
        for changed, folder, markers in sorted(found, reverse=True)[: limit or None]
    ]
    return {"root": roots[0], "roots": roots, "total": len(found), "workdirs": workdirs}


def doctor(
    path: StrPath | None = None,
    *,
    root: StrPath | None = None,
    mode: str = "auto",
    create_root: bool = False,
) -> Row:
    source, root = os.path.dirname(os.path.abspath(__file__)), absolute(root or work_root())
    if create_root:
        make_folder(root)
    nearest = root if exists(root) else os.path.dirname(root)
    is_usable = os.access(nearest, os.W_OK) and not os.path.isfile(root)
    about_root = root if is_usable else f"{root} cannot be written. Choose another with --root."
    checks = [
        ("python", sys.version_info[:2] >= (3, 11), sys.version.split()[0]),
        ("source_dir", exists(join(source, "running", "guardian.py")), source),
        ("work_root", is_usable, about_root),
    ]
    if path:
        checks += _workdir_checks(path, mode)
    return {
        "ok": all(ok for _, ok, _ in checks),
        "version": __version__,
        "executable": sys.executable,
        "source_dir": source,
        "default_root": root,
        "checks": [{"name": name, "ok": ok, "detail": detail} for name, ok, detail in checks],
        "capabilities": {
            "executors": list(EXECUTORS),
            "deliveries": list(DELIVERIES),
            "agents": [name for name in AGENTS if shutil.which(name)],
            "git": bool(shutil.which("git")),
        },
        **({"workdir_name": name_report(absolute(path))} if path else {}),
    }


def _workdir_checks(path: StrPath, mode: str) -> list[tuple[str, bool, str]]:
    try:
        workdir = Workdir(path)
    except Refusal as error:
        return [("workdir", False, error.message)]
    report = validate(workdir, mode=mode)
    checks = [
        ("workdir", True, f"{workdir.root} (layout {workdir.layout.name})"),
        ("workdir_validate", report["ok"], " ".join(report["messages"][:5]) or "valid"),
    ]
    if any(row.get("repo") for row in workdir.queue.rows.values()):
        git = shutil.which("git")
        checks.append(("git", bool(git), git or "Tasks with a repo need git. Install it."))
    return checks
