"""The report: what was done and where it is, and what failed or waits and why.

It is made from the queue alone, so it runs no git command and can be shown anywhere.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from lll.graph import Explainer
from lll.overview import count_and_select, describe_counts, read_mission
from lll.statuses import ACTIVE, ALL, DONE, FAILED
from lll.store.rows import Row
from lll.texts import one_line, some
from lll.times import format_duration, moment_of
from lll.workdir import Workdir

_GROUPS = ("failed", "waiting", "running", "done", "cancelled")
_GROUP_OF_STATUS = {
    **dict.fromkeys(FAILED, "failed"),
    **dict.fromkeys(ACTIVE, "running"),
    **dict.fromkeys(DONE, "done"),
    "cancelled": "cancelled",
}


def read_report(workdir: Workdir, *, limit: int | None = None) -> Row:
    """Failed tasks come first, and `limit` is the most that are listed. `text` is the report as text."""
    with workdir.queue.reading() as rows:
        counts, tasks = count_and_select(rows, ALL)
        listed = sorted(tasks, key=lambda row: _GROUPS.index(_group_of(row)))[:limit]
        explainer = Explainer(workdir.layout, rows)
        entries = [_entry(workdir, row, explainer) for row in listed]
    report = {
        "objective": one_line(read_mission(workdir)["objective"].partition("\n\n")[0], 300),
        "counts": counts,
        "total": len(tasks),
        "branches": [
            {
                "repo": repo,
                "branch": branch,
                "merge_command": shlex.join(["git", "-C", repo, "merge", branch]),
            }
            for repo, branch in _integration_branches(workdir, tasks).items()
        ],
        "tasks": entries,
    }
    return report | {"text": _render(workdir, report)}


def _integration_branches(workdir: Workdir, tasks: Iterable[Row]) -> dict[str, str]:
    """The latest of each repository. A copied workdir goes on in a new one, which has the earlier merges."""
    merged = (x for x in tasks if x["status"] in DONE and x.get("integration_branch") and x.get("repo"))
    in_order = sorted(merged, key=lambda row: moment_of(row.get("claimed_at")))
    return {workdir.layout.resolve(row["repo"]): row["integration_branch"] for row in in_order}


def _group_of(row: Row) -> str:
    return _GROUP_OF_STATUS.get(row["status"], "waiting")


def _entry(workdir: Workdir, row: Row, explainer: Explainer) -> Row:
    group = _group_of(row)
    why = explainer.why_waiting(row) or _why_open(row, group)
    is_done = group == "done"
    diffstat = (is_done and row.get("diffstat")) or {}
    is_left = is_done and row.get("worktree") and not row.get("commit")
    question, to_accept = (row["status"] == "blocked" and row.get(x) for x in ("question", "to_accept"))
    return {
        "id": row["id"],
        "title": one_line(row.get("title") or "", 120),
        "status": row["status"],
        "group": group,
        "why": one_line(why, 1000) if why else None,
        "proposed": bool(row.get("proposed")),
        "question": one_line(question["text"], 1000) if question else None,
        "to_accept": to_accept["files"] if to_accept else [],
        "failed_in": row.get("failed_in") if group == "failed" else None,
        "checked": is_done and bool(row.get("checked")),
        "attempts": row.get("attempts") or 0,
        "seconds": row.get("seconds_spent"),
        "commit": row.get("commit") if is_done else None,
        "merged": is_done and bool(row.get("integration_branch")),
        "branch": row.get("branch"),
        "worktree": workdir.layout.resolve(row["worktree"]) if is_left else None,
        **{name: diffstat.get(name) for name in ("files", "added", "removed")},
        **{name: diffstat.get(name) or [] for name in ("paths", "protected")},
    }


def _why_open(row: Row, group: str) -> str | None:
    error: str | None = row.get("error")
    if group == "waiting":
        return f"ready to run; its last failure: {error}" if error else "ready to run"
    return error if group == "failed" else None


def _render(workdir: Workdir, report: Row) -> str:
    lines = [
        f"Tasks: {describe_counts(report['counts'])}",
        f"Objective: {report['objective']}",
        f"Workdir: {workdir.root}",
    ]
    for group in _GROUPS:
        if tasks := [task for task in report["tasks"] if task["group"] == group]:
            lines += ["", group.title(), *(line for task in tasks for line in _task_lines(task))]
    if more := report["total"] - len(report["tasks"]):
        lines += ["", f"And {more:,} more: see 'lll report'."]
    for place in report["branches"]:
        lines += ["", f"The merged work is on {place['branch']}. To take it:", f"  {place['merge_command']}"]
    return "\n".join(lines)


def _task_lines(task: Row) -> list[str]:
    cost = [_counted(task["attempts"], "attempt")] if task["attempts"] else []
    cost += [format_duration(task["seconds"])] if task["seconds"] is not None else []
    cost += ["unchecked"] if task["group"] == "done" and not task["checked"] else []
    details = [task["why"]]
    if task["commit"]:
        details.append(f"{task['commit'][:12]} {'merged' if task['merged'] else 'on ' + str(task['branch'])}")
    elif task["worktree"]:
        details.append(f"uncommitted in {task['worktree']}")
    if task["files"] is not None:
        names = (
            f": {', '.join(task['paths'][:5])}{', ...' if task['files'] > 5 else ''}" if task["files"] else ""
        )
        details.append(f"{_counted(task['files'], 'file')}, +{task['added']} -{task['removed']}{names}")
    if task["protected"]:
        details.append(f"changed protected files: {some(task['protected'], 5)}")
    head = f"  {task['id']} {task['title']}".rstrip() + (f" ({', '.join(cost)})" if cost else "")
    return [head, *(f"    {detail}" for detail in details if detail)]


def _counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
