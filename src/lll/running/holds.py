"""Tasks that wait for a person to fix the repository, and releasing them once that is done."""

from __future__ import annotations

from functools import cache

from lingbase.errors import Refusal
from lll.git.repository import Repository
from lll.store.rows import is_on_hold
from lll.workdir import Workdir

HOLDS = {"dirty_repo": Repository.require_committed, "branch_in_use": Repository.require_movable}


def lift_holds(workdir: Workdir) -> bool:
    """Return whether any task may now go on."""

    @cache
    def still_holds(repo: str, code: str) -> bool:
        try:
            HOLDS[code](Repository(workdir.layout, repo))
        except Refusal as refusal:
            return refusal.code == code  # any other trouble is for the attempt to report
        return False

    queue = workdir.queue
    with queue.reading():
        held = workdir.schedule.on_hold()
    lifted = [
        row["id"] for row in held if not (row.get("repo") and still_holds(row["repo"], row["waits"]["for"]))
    ]
    if lifted:
        with queue.changing(despite_damage=True):
            for row in filter(None, map(queue.rows.get, lifted)):
                if is_on_hold(row):
                    # An attempt that never started has no output, so the next brief shows the one before.
                    run_id = row.get("run_id" if row.get("work_done") else "previous_run_id")
                    queue.put(row, waits=None, run_id=run_id)
    return bool(lifted)
