"""Asking a model for tasks, and reading them. Nothing in its reply is trusted."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from lingloom.discuss.questions import is_on_trial, short_text
from lingloom.discuss.transcript import Entry, quoted
from lingloom.discuss.wording import language_for_prompt
from lingloom.specs import Node
from lingloom.templates.base import Question, from_user
from lingloom.templates.control import as_text, match_name, split_control
from lingloom.templates.routing import object_schema, unusable

PERSON = "person"
SCRIPT = "script"
AGENT = "agent"
TEAM = "team:"
MAX_FIELD_CHARS = 10_000
MAX_TITLE_CHARS = 200

ASK = """Split the work that carries out this decision into at most {most} tasks, and no more than it needs.
Write in {language}. Reply with only a JSON object whose key "tasks" lists them in order. Each has these keys:
{keys}"""
KEYS = {
    "title": "a few words",
    "goal": "what to do, in full, for a worker who has not read the discussion",
    "acceptance": "a list of what must be true of the result",
    "depends_on": "the numbers of the tasks that must be done first, counting from 1",
    "sources": "the numbers of the messages that call for this task",
    "worker": "who does it, one of:{workers}",
    "command": 'for a script, the POSIX shell command, safe to run twice; otherwise ""',
    "check": 'a shell command that exits 0 only if the result is right, and else prints why; or ""',
}
SHELL = (
    "Commands and checks run in one shared folder, which starts empty. "
    "A team's check finds the team's answer in the file $LLL_ANSWER_FILE."
)
CODE = (
    "The tasks change this repository. Each works in a checkout of its own, which has its dependencies' "
    "work, and is merged once its check passes. Name in each goal the files that it concerns. "
    "Commands and checks run at the root of that checkout."
)
ASK_BRIEFLY = (
    "List the {most} different tasks that carry out this decision, in JSON. "
    "Give each a title, a goal, and how we know it is done."
)


class PlanRules(NamedTuple):
    """What a plan may hold."""

    teams: dict[str, str]
    """The description of each team that can be given a task."""
    max_tasks: int
    commands: bool
    layout: str = ""
    """The files of the repository, if the plan is for one."""
    check: str = ""
    """That repository's own check."""
    has_agent: bool = False

    @property
    def workers(self) -> dict[str, str]:
        return {
            **({AGENT: "a coding agent, who reads and edits the repository"} if self.has_agent else {}),
            **{TEAM + name: f"agents who can only write text. {about}" for name, about in self.teams.items()},
            **({SCRIPT: "a shell command"} if self.commands else {}),
            PERSON: "a person or their own agent, for what nobody else can do",
        }


class Task(NamedTuple):
    title: str
    goal: str
    acceptance: list[str]
    depends_on: list[int]
    """Counted from 1."""
    sources: list[str]
    """Message ids."""
    worker: str
    command: str
    check: str


class _Unusable(Exception):
    pass


def ask_for_tasks(
    node: Node, rules: PlanRules, topic: str, shown: Sequence[Entry], decision: str
) -> Question:
    fields, prompt = (
        _briefly(node, rules, decision) if is_on_trial(node) else _in_full(rules, topic, shown, decision)
    )
    tasks = {"type": "array", "items": object_schema(**fields), "minItems": 1, "maxItems": rules.max_tasks}
    read = partial(_read, rules=rules, message_ids=[entry.id for entry in shown])
    return Question([from_user(*prompt)], schema=object_schema(tasks=tasks), read=read)


def _in_full(
    rules: PlanRules, topic: str, shown: Sequence[Entry], decision: str
) -> tuple[dict[str, Any], list[str]]:
    """The schema of each key of a task, and the parts of the prompt."""
    text, numbers = {"type": "string"}, {"type": "array", "items": {"type": "integer"}}
    fields = {
        "title": text,
        "goal": text,
        "acceptance": {"type": "array", "items": text},
        "depends_on": numbers,
        "sources": numbers,
        "worker": {"type": "string", "enum": list(rules.workers)},
        **({"command": text, "check": text} if rules.commands else {}),
    }
    workers = "".join(f'\n  "{name}": {about.strip()}' for name, about in rules.workers.items())
    keys = "\n".join(f"- {key}: {KEYS[key]}" for key in fields).replace("{workers}", workers)
    numbered = quoted(entry._replace(sender=f"[{n}] {entry.sender}") for n, entry in enumerate(shown, 1))
    task = ASK.format(most=rules.max_tasks, language=language_for_prompt(topic), keys=keys)
    parts = [f"The discussion of: {topic}", numbered, f"The decision:\n{decision}", task]
    if rules.layout:
        check = f"Every merge must also pass this, which is the check of a task that has none: {rules.check}"
        parts[-1:-1] = [f"The repository's files:\n{rules.layout}"]
        return fields, [*parts, CODE, *([check] if rules.check else [])]
    return fields, [*parts, SHELL] if rules.commands else parts


def _briefly(node: Node, rules: PlanRules, decision: str) -> tuple[dict[str, Any], list[str]]:
    """The trial model would fill in any other key at random, and make tasks of the votes."""
    fields = {
        "title": short_text(node, 100),
        "goal": short_text(node, 300),
        "acceptance": short_text(node, 300),
    }
    return fields, [decision.partition("\n\n")[0], ASK_BRIEFLY.format(most=rules.max_tasks)]


def _read(reply: str, *, rules: PlanRules, message_ids: Sequence[str]) -> tuple[str, dict[str, Any]]:
    listed = (split_control(reply, ("tasks",)).fields or {}).get("tasks")
    try:
        if not isinstance(listed, list) or not 1 <= len(listed) <= rules.max_tasks:
            raise _Unusable(
                f'it must be one whole JSON object whose "tasks" lists 1 to {rules.max_tasks} tasks'
            )
        tasks = [_task(number, typed, rules, message_ids) for number, typed in enumerate(listed, 1)]
        _check_order(tasks)
    except _Unusable as error:
        return unusable("", reply, str(error))
    return "", {"tasks": [task._asdict() for task in tasks]}


def _task(number: int, typed: object, rules: PlanRules, message_ids: Sequence[str]) -> Task:
    if not isinstance(typed, Mapping):
        raise _Unusable(f"task {number} is not an object")
    title, goal = (_text(typed.get(key)) for key in ("title", "goal"))
    command, check = (_shell_line(typed.get(key)) for key in ("command", "check"))
    if not title or not goal:
        raise _Unusable(f"task {number} needs a title and a goal")
    worker = _worker(as_text(typed.get("worker")), command, rules)
    if worker is None:
        raise _Unusable(f"the worker of task {number} must be one of {', '.join(rules.workers)}")
    if worker == SCRIPT and not command:
        raise _Unusable(f"task {number} is a script, so it needs a command")
    # With no word on the order, the only safe one is as listed.
    needs = _listed(typed["depends_on"]) if "depends_on" in typed else [number - 1] if number > 1 else []
    cited = map(_number, _listed(typed.get("sources")))
    return Task(
        " ".join(title.split())[:MAX_TITLE_CHARS],
        goal,
        list(filter(None, map(_text, _listed(typed.get("acceptance"))))),
        list(dict.fromkeys(map(_number, needs))),
        list(dict.fromkeys(message_ids[n - 1] for n in cited if 1 <= n <= len(message_ids))),
        worker,
        command if worker == SCRIPT else "",
        check if rules.commands else "",
    )


def _worker(written: str, command: str, rules: PlanRules) -> str | None:
    if not written:
        return (
            SCRIPT if command and rules.commands else next(name for name in rules.workers if name != SCRIPT)
        )
    return match_name(written, rules.workers) or match_name(TEAM + written, rules.workers)


def _check_order(tasks: Sequence[Task]) -> None:
    needs = {number: task.depends_on for number, task in enumerate(tasks, 1)}
    for number, earlier in needs.items():
        if not needs.keys() >= set(earlier):
            raise _Unusable(f"depends_on of task {number} may hold only numbers from 1 to {len(tasks)}")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise _Unusable(f"tasks wait for each other: {' -> '.join(map(str, error.args[1]))}") from None


def _text(value: object) -> str:
    if len(text := as_text(value)) > MAX_FIELD_CHARS:
        raise _Unusable(f"no text may be over {MAX_FIELD_CHARS:,} characters")
    return text


def _shell_line(value: object) -> str:
    """JSON's `true`, written out, would be a check that cannot fail."""
    if value and not isinstance(value, str):
        raise _Unusable("a command or a check must be one string")
    return _text(value or "")


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def _number(value: object) -> int:
    """The number in 2, "2", "T2" or "task 2", and otherwise 0."""
    found = re.fullmatch(r"\D{0,10}(\d{1,6})\D?", as_text(value))
    return int(found[1]) if found else 0
