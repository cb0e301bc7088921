"""The user's hook command, which is run when a person is needed and when a run has ended."""

from __future__ import annotations

import os
from os.path import join

from lingbase.errors import Refusal
from lll.overview import waiting_reasons
from lll.reporting import read_report
from lll.running.shell import Shell, own_shell
from lll.store.rows import Row, request_of
from lll.texts import explain, one_line, write_text
from lll.workdir import Workdir

_HOOK_SECONDS = 60


def announce_requests(workdir: Workdir) -> None:
    """Run the hook for each new question, and for each new change that awaits acceptance.

    A task is marked after the hook has run. So a kill loses no event, but may repeat one with its id.
    """
    command = _hook_of(workdir)
    if not command or not _unannounced(workdir):
        return
    queue = workdir.queue
    with own_shell(workdir.layout, "hook", "notify", _HOOK_SECONDS) as shell:
        for row, key in _unannounced(workdir):
            if row.get("question"):
                event, text = "question", f"{row['id']} asks: {row['question']['text']}"
            else:
                event, text = "review", f"{row['id']} is {waiting_reasons(workdir, [row])[row['id']]}"
            _run(workdir, shell, command, text, LLL_EVENT=event, LLL_EVENT_ID=key, LLL_TASK_ID=row["id"])
            with queue.changing(despite_damage=True):
                if current := queue.rows.get(row["id"]):
                    queue.put(current, announced=key)


def announce_end(workdir: Workdir) -> None:
    if command := _hook_of(workdir):
        with own_shell(workdir.layout, "hook", "notify", _HOOK_SECONDS) as shell:
            text = read_report(workdir)["text"]
            _run(workdir, shell, command, text, LLL_EVENT="finished", LLL_EVENT_ID=shell.job.run_id)


def _hook_of(workdir: Workdir) -> str | None:
    if os.environ.get("LLL_EVENT"):  # a hook that starts `lll` must not wait for itself
        return None
    try:
        command: str | None = workdir.settings().get("hook_cmd")
    except Refusal as damage:
        workdir.warn(damage.message)
        return None
    return command


def _unannounced(workdir: Workdir) -> list[tuple[Row, str]]:
    with workdir.queue.reading() as rows:
        return [
            (row, key) for row in rows.values() if (key := request_of(row)) and key != row.get("announced")
        ]


def _run(workdir: Workdir, shell: Shell, command: str, text: str, **variables: str) -> None:
    """The text is the command's input. A hook that fails stops no work."""
    path = join(shell.folder, "message.txt")
    summary = one_line(text.partition("\n")[0].replace("\0", " "), 500).encode(errors="replace").decode()
    try:
        write_text(path, f"{text}\n", how=os.O_TRUNC)
        variables["LLL_MESSAGE"] = summary
        shell.require(
            shell.run(command, workdir.root, "hook.log", stdin=path, variables=variables), "The hook"
        )
    except (Refusal, OSError) as error:
        workdir.warn(explain(error))
