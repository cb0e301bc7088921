"""The brief of an attempt: all that a worker with no memory needs."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Sequence
from os.path import join

from lll.executors import is_agents_work
from lll.layout import Layout
from lll.store.folders import CONTRACT, read_handoff
from lll.store.rows import DEFAULT_ACCEPTANCE, Row, attempts_allowed
from lll.store.runs import EXCERPT_BYTES, OUTPUT_LOGS, output_of, run_folder
from lll.texts import bullets, excerpt, fenced, one_line
from lll.workdir import Workdir

ANSWER_FILE = "answer.md"
NEEDS_PERSON = "NEEDS A PERSON:"
_TEAM_BYTES = 48_000  # for the inputs, and again for the dependencies: a team cannot open a file
_DEPENDENCIES_SHOWN = 20
_MISSION_HEAD = r"(?s)\A.*?## Objective\s*"
_TEAM_ASKS = f" If it cannot be done without a person, reply only with {NEEDS_PERSON} and your question."
_INTERRUPTED = "An earlier run had to stop and wait, so part of the work may already be in place."

Quote = Callable[[str], str]


def compose_brief(workdir: Workdir, task: Row, cwd: str, member: str | None, mail: Sequence[Row]) -> str:
    layout = workdir.layout
    folder = layout.task_folder(task["id"])
    check = task.get("claimed_check")
    facts = [
        f"Attempt {task.get('attempts') or 0} of {attempts_allowed(task)}",
        f"Work in: {cwd}",
        f"Task folder (read its task.md too): {folder}",
        f"Workdir, which the inputs are relative to: {layout.root}",
    ]
    is_for_team = bool(task.get("team") and task.get("runner"))
    # Small models copy a Markdown document back, so a team's brief is plain text.
    quote: Quote = str if is_for_team else fenced
    mission = excerpt(layout.mission, EXCERPT_BYTES)
    answered = [entry.get("message_id") for entry in task.get("answers") or ()]
    sections = {
        "Your only job now": _resolving(task),
        "Goal": task.get("goal") or "",
        "Acceptance": bullets(task.get("acceptance") or ()),
        "Check": check and f"The task is done only when this exits 0 where you work:\n\n{fenced(check)}",
        "Inputs": bullets(task.get("inputs") or ()),
        "The last attempt": _last_attempt(layout, task, quote),
        "An interruption": _INTERRUPTED if task.get("waits") and not is_for_team else "",
        "Answers to this task's questions": "\n\n".join(_answer(x, quote) for x in task.get("answers") or ()),
        "Unread mail": "\n\n".join(_quoted_mail(x, quote) for x in mail if x["message_id"] not in answered),
        "Results of the tasks that this one depends on": _dependencies(workdir, task, is_for_team),
        "The mission that this task serves": mission and fenced(mission),
        "Rules": " ".join(filter(None, (CONTRACT, _code_rules(task), _how_to_ask(layout, task, member)))),
    }
    if is_for_team:
        sections |= _for_a_team(layout, task, may_ask=bool(member))
        sections["Goal"] = f"{task.get('title') or ''}\n{sections.pop('Goal')}".strip()  # now read last
        return "\n\n".join(f"{heading}:\n{text}" for heading, text in sections.items() if text)
    body = "".join(f"\n## {heading}\n\n{text}\n" for heading, text in sections.items() if text)
    return f"# Task {task['id']}: {task.get('title') or ''}\n\n{bullets(facts)}\n{body}"


def _for_a_team(layout: Layout, task: Row, *, may_ask: bool) -> dict[str, str]:
    """The sections that differ for a worker who can only read the brief and reply."""
    check = task.get("claimed_check")
    judged = "Your answer is saved as $LLL_ANSWER_FILE. This must then exit 0:"
    return {
        "Acceptance": bullets(x for x in task.get("acceptance") or () if x != DEFAULT_ACCEPTANCE),
        "Check": f"{judged}\n{check}" if check else "",
        "Inputs": _inputs_in_full(layout, task),
        "The mission that this task serves": re.sub(
            _MISSION_HEAD, "", excerpt(layout.mission, EXCERPT_BYTES)
        ),
        "Rules": f"Reply with the finished work itself, and nothing else.{_TEAM_ASKS if may_ask else ''}",
    }


def _resolving(task: Row) -> str:
    if not task.get("conflicts"):
        return ""
    return (
        "The goal below has been met, and that work is in place here. Do not do it again. "
        "Other tasks were merged meanwhile, and these files conflict:\n\n"
        f"{bullets(task['conflicts'])}\n\n"
        "Resolve each conflict so that both sides' changes are kept. Change nothing else."
    )


def _code_rules(task: Row) -> str:
    if not (task.get("repo") and is_agents_work(task)):
        return ""
    allowed = f" You may change {', '.join(task['may_edit'])}." if task.get("may_edit") else ""
    return (
        "Leave your changes in the working directory: you need not commit them. Add tests freely, but "
        "the check must also pass with the existing tests, their configuration and its scripts as they were."
        f"{allowed}"
    )


def _how_to_ask(layout: Layout, task: Row, member: str | None) -> str:
    command = f"lll task ask {shlex.quote(layout.root)} {task['id']} QUESTION"
    name = f"In the mailbox you are {member}. " if member else ""
    return f"{name}If you need a person, use `{command}` and stop: the next attempt gets the answer."


def _answer(entry: Row, quote: Quote) -> str:
    return (
        f"Asked:\n{quote(str(entry['question']))}\n\n{entry['by']} answered:\n{quote(str(entry['answer']))}"
    )


def _quoted_mail(message: Row, quote: Quote) -> str:
    body = message["body"]
    if len(body) > EXCERPT_BYTES:
        body = f"{body[:EXCERPT_BYTES]}\n[The rest is in thread {message['thread_id']}]"
    sender = f"{'a model speaking as ' if message['is_persona'] else ''}{one_line(message['sender'], 100)}"
    return f"From {sender}, about {one_line(message['subject'], 200)!r}:\n{quote(body)}"


def _inputs_in_full(layout: Layout, task: Row) -> str:
    paths = {
        name: path for name in task.get("inputs") or () if (path := layout.resolve(name)) != layout.mission
    }
    texts = {name: excerpt(path, _TEAM_BYTES // len(paths)) for name, path in paths.items()}
    return "\n\n".join(
        f"{name}:\n{text}" if text else f"{name} is missing, empty or not a file."
        for name, text in texts.items()
    )


def _last_attempt(layout: Layout, task: Row, quote: Quote) -> str:
    run_id = task.get("previous_run_id")
    if not run_id:
        return ""
    output = output_of(layout, task["id"], run_id)
    parts = [
        task.get("error") or "It was not finished.",
        f"Its files: {run_folder(layout, task['id'], run_id)}",
    ]
    return "\n\n".join(
        [*map(str, parts), *(f"{OUTPUT_LOGS[name]}:\n{quote(text)}" for name, text in output.items())]
    )


def _dependencies(workdir: Workdir, task: Row, is_for_team: bool) -> str:
    layout, parts = workdir.layout, []
    ids = task.get("depends_on") or []
    size = max(EXCERPT_BYTES, _TEAM_BYTES // len(ids) if ids and is_for_team else 0)
    for row in filter(None, map(workdir.queue.rows.get, ids[:_DEPENDENCIES_SHOWN])):
        title = f"{row['id']}: {row.get('title') or ''}"
        log = row.get("run_id") and join(run_folder(layout, row["id"], row["run_id"]), "stdout.log")
        output = log and excerpt(log, size, from_end=True)
        # A team's answer is all that there is to know of its task.
        handoff = "" if output and row.get("team") else read_handoff(layout, row, EXCERPT_BYTES)
        if is_for_team:
            parts.append("\n".join(filter(None, (title, handoff, output))))
        else:
            parts += (f"### {title}", f"Its folder: {layout.task_folder(row['id'])}")
            parts += filter(None, (handoff and fenced(handoff), output and f"Its output:\n{fenced(output)}"))
    if len(ids) > _DEPENDENCIES_SHOWN:
        parts.append(f"{len(ids) - _DEPENDENCIES_SHOWN:,} more have their folders in {layout.agents}.")
    return "\n\n".join(parts)
