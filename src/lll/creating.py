"""Making a workdir. Nothing here replaces what someone wrote."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from os.path import exists, join

from lingbase.errors import Refusal
from lingbase.files import StrPath, create_file, make_folder, replace_file
from lingbase.jsonl import encode_line
from lingbase.limits import check_text_length
from lll.layout import Layout, absolute, work_root
from lll.naming import dated_name, name_advice, name_report
from lll.store.folders import make_task_folder, write_status
from lll.store.logs import error_row, event_row, trace_row
from lll.store.rows import DEFAULT_LEASE, Row, clean_settings, without_none
from lll.texts import block, find_section, indented_json, read_markdown, read_object, to_bytes
from lll.times import now
from lll.workdir import Workdir

NO_OBJECTIVE = "Not stated yet."


def create_workdir(
    path: StrPath | None = None,
    *,
    objective: str = "",
    lite: bool = False,
    repo: StrPath | None = None,
    verify: str | None = None,
    lease_ttl: float | None = None,
    delivery: str | None = None,
    setup: str | None = None,
    protect: Sequence[str] | None = None,
    hook: str | None = None,
    silence_timeout: float | None = None,
    force: bool = False,
    strict_name: bool = False,
    on_warning: Callable[[str], None] | None = None,
) -> Workdir:
    """Make a workdir: at `path`, or else in a dated folder in the work root.

    With `force`, an existing one gets the files that it lacks and the values that are given; "" empties
    one. A mission whose objective changes is first copied to `backups/`.
    """
    check_text_length(objective, "objective")
    given = {
        "repo": absolute(repo) if repo else None,
        "verify_cmd": verify,
        "lease_ttl_seconds": lease_ttl,
        "delivery": delivery,
        "setup_cmd": setup,
        "protect": protect,
        "hook_cmd": hook,
        "silence_seconds": silence_timeout,
    }
    settings = clean_settings(without_none(given))
    if lite and settings:
        raise Refusal("invalid_option", "A Lite workdir has no queue, so it takes no settings for tasks.")
    if repo and not os.path.isdir(settings["repo"]):
        raise Refusal("invalid_repo", f"The repo {settings['repo']} is not a folder. Check the path.")
    layout = Layout(absolute(path) if path else _new_dated_folder(objective))
    if strict_name and not (report := name_report(layout.root))["ok"]:
        raise Refusal("invalid_name", name_advice(report))
    if not force and (exists(layout.mission) or layout.name != "lite"):
        message = (
            f"{layout.root} is already a workdir. "
            "Continue it with 'lll resume', or add what it lacks with --force."
        )
        raise Refusal("workdir_exists", message)
    make_folder(layout.root)
    _write_mission(layout, objective.strip())
    if lite:
        create_file(join(layout.root, "notes.md"), b"# Notes\n")
    else:
        _write_state(layout, settings)
    workdir = Workdir(layout.root, on_warning=on_warning)
    if workdir.layout.name != "lite":
        with workdir.queue.changing(despite_damage=True):  # this also starts the journal
            for row in workdir.queue.rows.values():
                make_task_folder(layout, row)
                write_status(layout, row)
    return workdir


def add_queue(workdir: Workdir) -> None:
    """Turn a Lite workdir into a full one."""
    _write_state(workdir.layout, {})
    workdir.reopen()


def _new_dated_folder(objective: str) -> str:
    if not objective.strip():
        raise Refusal("no_objective", "Give a folder, or an --objective to name one after.")
    make_folder(root := work_root())
    stem = join(root, dated_name(objective))
    for number in count(1):
        folder = stem if number == 1 else f"{stem}-{number}"
        with suppress(FileExistsError):
            os.mkdir(folder)
            break
    return folder


def _write_mission(layout: Layout, objective: str) -> None:
    fields = {
        "mission_id": os.path.basename(layout.root),
        "created_at": now(),
        "updated_at": now(),
        "status": "initialized",
    }
    page = (
        f"# LLL Mission\n\n{block(fields)}\n\n## Objective\n{objective or NO_OBJECTIVE}\n\n"
        "## Success criteria\n\n- The objective is met, "
        "and someone who did none of the work has confirmed it.\n\n"
        "## Execution policy\n\n- Save state to this folder after each step. "
        "Deliverables go beside this file.\n"
    )
    if create_file(layout.mission, to_bytes(page)) or not objective:
        return
    old = read_markdown(layout.mission)
    section = find_section(old, "Objective")
    if section and section[1].strip() == objective:
        return
    make_folder(backups := join(layout.state, "backups"))
    create_file(
        join(backups, f"mission-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.md"), to_bytes(old)
    )
    before, after = (old[: section.start()], old[section.end() :]) if section else (old + "\n", "")
    replace_file(layout.mission, to_bytes(f"{before}## Objective\n{objective}\n\n{after}"))


def _write_state(layout: Layout, settings: Row) -> None:
    make_folder(layout.state)
    for folder in ("agents", "inputs", "locks", "logs"):
        os.makedirs(join(layout.state, folder), exist_ok=True)
    _write_config(layout, settings)
    made = "The workdir was created."
    files = {
        layout.runs: encode_line(event_row("workdir_created", message=made, artifacts=["mission.md"])),
        layout.errors: encode_line(error_row({"type": "init", "what_happened": made, "impact": "none"})),
        layout.traces: encode_line(
            trace_row({"type": "init", "item": "workdir", "evidence": ["mission.md"]})
        ),
        # Worktrees are repositories of their own, and the rest means nothing in a clone.
        join(layout.state, ".gitignore"): b"/locks/\n/worktrees/\n/agent-pause.json\n.*.tmp\n",
    }
    if layout.name != "0.2":
        start = {"status": "initialized", "last_updated": now(), "next_supervisor_action": "add tasks"}
        files |= {
            layout.registry: b"# Agent / Worker Registry\n\n| id | role | carrier | status | output "
            b"|\n|---|---|---|---|---|\n",
            layout.recovery: to_bytes(f"# Recovery State\n\n{block(start)}\n"),
            layout.handoff: to_bytes(f"# Internal LLL Handoff\n\n{block({'status': 'initialized'})}\n"),
            layout.validation: to_bytes(f"# Validation Report\n\n{block({'verdict': 'pending'})}\n"),
        }
    if not exists(layout.journal):  # with a journal, a missing queue file is restored from it
        files[layout.queue] = b""  # last, since it is what makes the workdir a full one
    for path, content in files.items():
        if not exists(path):
            create_file(path, content)


def _write_config(layout: Layout, settings: Row) -> None:
    old = read_object(layout.config)
    if not settings and (old or not layout.is_current):
        return
    config: Row = {
        "schema": "lll.config.v1",
        "version": 1,
        "mode": "lll",
        "workdir": layout.root,
        "default_executor": "shell",
        "lease_ttl_seconds": DEFAULT_LEASE,
        "repo": None,
        "git": {
            "use_worktree": bool(settings.get("repo")),
            "branch_prefix": "agent-loop/",
            "delivery": "handoff",
            "commit_policy": "on_verified_success",
        },
        "verify": {"default_cmd": None},
        **old,
        "updated_at": now(),
    }
    if settings.get("repo"):
        config["repo"] = layout.relative(settings["repo"])
    if "verify_cmd" in settings:
        config["verify"] = {"default_cmd": settings["verify_cmd"]}
    if "delivery" in settings:
        config["git"] = {**(config["git"] or {}), "delivery": settings["delivery"]}
    config |= {name: x for name, x in settings.items() if name not in ("repo", "verify_cmd", "delivery")}
    replace_file(layout.config, indented_json(config))
