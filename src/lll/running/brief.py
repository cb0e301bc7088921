"""The brief of an attempt: all that a worker with no memory needs."""

from __future__ import annotations

from collections.abc import Sequence
from os.path import join

from lll.layout import Layout
from lll.store.folders import CONTRACT, read_handoff
from lll.store.rows import DEFAULT_ACCEPTANCE, Row, attempts_allowed
from lll.texts import bullets, excerpt, fenced, one_line
from lll.workdir import Workdir

OUTPUT_LOGS = {
    "stdout.log": "The command's output",
    "stderr.log": "The command's errors",
    "verify.log": "The check's output",
    "verify.log.stderr": "The check's errors",
    "merge-verify.log": "The check's output after the merge",
    "merge-verify.log.stderr": "The check's errors after the merge",
}
ANSWER_FILE = "answer.md"
NEEDS_PERSON = "NEEDS A PERSON:"
_EXCERPT_BYTES = 4000
_TEAM_BYTES = 48_000  # for the inputs, and again for the dependencies: a team cannot open a file
_DEPENDENCIES_SHOWN = 20
_TEAM_ASKS = f" If it cannot be done without a person, reply only with {NEEDS_PERSON} and your question."


def run_folder(layout: Layout, task_id: str, run_id: str) -> str:
    return join(layout.task_folder(task_id), "artifacts", run_id)


def output_of(layout: Layout, task_id: str, run_id: str, size: int = _EXCERPT_BYTES) -> dict[str, str]:
    """Return the end of each log of an attempt that is not empty."""
    folder = run_folder(layout, task_id, run_id)
    return {name: text for name in OUTPUT_LOGS if (text := excerpt(join(folder, name), size, from_end=True))}


def write_brief(workdir: Workdir, task: Row, cwd: str, member: str | None, mail: Sequence[Row]) -> str:
    layout = workdir.layout
    folder = layout.task_folder(task["id"])
    check = task.get("claimed_check")
    facts = [
        f"Attempt {task.get('attempts') or 0} of {attempts_allowed(task)}",
        f"Work in: {cwd}",
        f"Task folder (read its task.md too): {folder}",
        f"Workdir, which the inputs are relative to: {layout.root}",
    ]
    mission = excerpt(layout.mission, _EXCERPT_BYTES)
    answered = [entry.get("message_id") for entry in task.get("answers") or ()]
    sections = {
        "Goal": task.get("goal") or "",
        "Acceptance": bullets(task.get("acceptance") or ()),
        "Check": check and f"The task is done only when this exits 0 where you work:\n\n{fenced(check)}",
        "Inputs": bullets(task.get("inputs") or ()),
        "The last attempt": _last_attempt(layout, task),
        "Answers to this task's questions": "\n\n".join(map(_answer, task.get("answers") or ())),
        "Unread mail": "\n\n".join(_letter(x) for x in mail if x["message_id"] not in answered),
        "Results of the tasks that this one depends on": _dependencies(workdir, task),
        "The mission that this task serves": mission and fenced(mission),
        "Rules": f"{CONTRACT} {_how_to_ask(task, member)}" if member else CONTRACT,
    }
    if task.get("team") and task.get("runner"):
        sections |= _for_a_team(layout, task, may_ask=bool(member))
        # Small models copy a Markdown document back, and answer what they read last.
        sections["Goal"] = f"{task.get('title') or ''}\n{sections.pop('Goal')}".strip()
        return "\n\n".join(f"{heading}:\n{text}" for heading, text in sections.items() if text)
    body = "".join(f"\n## {heading}\n\n{text}\n" for heading, text in sections.items() if text)
    return f"# Task {task['id']}: {task.get('title') or ''}\n\n{bullets(facts)}\n{body}"


def _for_a_team(layout: Layout, task: Row, *, may_ask: bool) -> dict[str, str]:
    """The sections that differ for a worker who can only read the brief and reply."""
    check = task.get("claimed_check")
    judged = "Your answer is saved as $LLL_ANSWER_FILE. This must then exit 0:"
    return {
        "Acceptance": bullets(x for x in task.get("acceptance") or () if x != DEFAULT_ACCEPTANCE),
        "Check": f"{judged}\n\n{fenced(check)}" if check else "",
        "Inputs": _inputs_in_full(layout, task),
        "Rules": f"Reply with the finished work itself, and nothing else.{_TEAM_ASKS if may_ask else ''}",
    }


def _how_to_ask(task: Row, member: str) -> str:
    return (
        f"In the mailbox you are {member}. If you cannot go on without a person, "
        f"use `lll task ask WORKDIR {task['id']} QUESTION` and stop: the next attempt gets the answer."
    )


def _answer(entry: Row) -> str:
    return (
        f"Asked:\n{fenced(str(entry['question']))}\n\n{entry['by']} answered:\n{fenced(str(entry['answer']))}"
    )


def _letter(message: Row) -> str:
    body = message["body"]
    if len(body) > _EXCERPT_BYTES:
        body = f"{body[:_EXCERPT_BYTES]}\n[The rest is in thread {message['thread_id']}]"
    sender = f"{'a model speaking as ' if message['is_persona'] else ''}{one_line(message['sender'], 100)}"
    return f"From {sender}, about {one_line(message['subject'], 200)!r}:\n{fenced(body)}"


def _inputs_in_full(layout: Layout, task: Row) -> str:
    paths = {
        name: path for name in task.get("inputs") or () if (path := layout.resolve(name)) != layout.mission
    }
    texts = {name: excerpt(path, _TEAM_BYTES // len(paths)) for name, path in paths.items()}
    return "\n\n".join(
        f"{name}:\n{fenced(text)}" if text else f"{name} is missing, empty or not a file."
        for name, text in texts.items()
    )


def _last_attempt(layout: Layout, task: Row) -> str:
    run_id = task.get("previous_run_id")
    if not run_id:
        return ""
    output = output_of(layout, task["id"], run_id)
    parts = [
        task.get("error") or "It was not finished.",
        f"Its files: {run_folder(layout, task['id'], run_id)}",
    ]
    return "\n\n".join(
        [*map(str, parts), *(f"{OUTPUT_LOGS[name]}:\n{fenced(text)}" for name, text in output.items())]
    )


def _dependencies(workdir: Workdir, task: Row) -> str:
    layout, parts = workdir.layout, []
    ids = task.get("depends_on") or []
    size = max(_EXCERPT_BYTES, _TEAM_BYTES // len(ids) if ids and task.get("team") else 0)
    for row in filter(None, map(workdir.queue.rows.get, ids[:_DEPENDENCIES_SHOWN])):
        parts.append(
            f"### {row['id']}: {row.get('title') or ''}\n\nIts folder: {layout.task_folder(row['id'])}"
        )
        if handoff := read_handoff(layout, row, _EXCERPT_BYTES):
            parts.append(fenced(handoff))
        if run_id := row.get("run_id"):
            log = join(run_folder(layout, row["id"], run_id), "stdout.log")
            if output := excerpt(log, size, from_end=True):
                parts.append(f"Its output:\n{fenced(output)}")
    if len(ids) > _DEPENDENCIES_SHOWN:
        parts.append(f"{len(ids) - _DEPENDENCIES_SHOWN:,} more have their folders in {layout.agents}.")
    return "\n\n".join(parts)
