"""Asking for the plan of a decided thread."""

import asyncio
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Protocol

from lingbase.errors import Refusal
from lingbase.files import StrPath
from lingloom.catalog import starters
from lingloom.discuss import planner
from lingloom.discuss.codebase import Codebase, layout_of, read_codebase
from lingloom.discuss.file_steps import mailbox_of
from lingloom.discuss.jobs import Host, Job, name_for, run_job
from lingloom.discuss.participants import BuiltInAgent, ModelOptions, Participants
from lingloom.discuss.tasklist import PlanRules
from lingloom.discuss.transcript import LATEST_MESSAGES, topic_of
from lingloom.discuss.workdirs import PlanRequest, is_begun, planned_rows
from lingloom.errors import NotFound, check_keywords
from lingloom.records import Status, Turn
from lingloom.settings import Settings
from lingloom.specs import Node
from lingloom.steps import Usage
from lingmessage import Mailbox
from lingmessage.types import Message, MessageType
from lll.layout import DEFAULT_ROOT, ROOT_VARIABLE, absolute
from lll.naming import slug
from lll.times import moment_of

DEFAULT_TASKS = 12
TRIAL_TASKS = 3
MAX_TASKS = 100
PLANNER = "planner"
BUILT_IN = {
    PLANNER: BuiltInAgent(
        "Turns a decision into tasks", "You turn a decision into a short plan of work.", 1000
    )
}
SHOWN = ("id", "title", "goal", "status", "depends_on", "acceptance", "proposed", "command", "team", "agent")


class PlanningHost(Host, Protocol):
    settings: Settings


class Planning(ModelOptions, total=False):
    mailbox: Mailbox | StrPath | None
    workdir: StrPath | None
    """Left out: a folder in the work root that is named after the decision."""
    planner: str | None
    """The catalog's agent who plans."""
    repo: StrPath | None
    """A git repository, on which the tasks then work. Their checked work is merged into one branch."""
    agent: str | None
    """With `repo`, the coding agent: claude, codex, gemini or a command. Without, the same as `planner`."""
    verify: str | None
    """The repository's own check, which guards every merge."""
    setup: str | None
    """The command that gives each worktree what git ignores."""
    teams: Sequence[str]
    """The teams that may be given tasks. Left out: all of your own, or else the starter `supervisor`."""
    max_tasks: int | None
    commands: bool
    """Whether the model may propose commands and checks."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    workdir: str
    thread_id: str
    decision_id: str
    passed_over_id: str | None
    """A roundtable's later decision, which does not count against a real member's."""
    tasks: list[dict[str, Any]]
    """The tasks as they are now. `proposed` is what awaits `lll task approve`."""
    conversation: str
    usage: Usage

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "usage": self.usage._asdict()}


async def plan(host: PlanningHost, thread_id: str, how: Planning) -> Plan:
    check_keywords(how, Planning)
    mailbox = mailbox_of(how.get("mailbox"))
    topic, decision, passed_over = await asyncio.to_thread(_decision_in_force, mailbox, thread_id)
    root = host.settings.variable(ROOT_VARIABLE) or DEFAULT_ROOT
    folder = absolute(how.get("workdir") or os.path.join(root, _folder_name(topic, decision)))
    code = await asyncio.to_thread(_codebase, how)
    request = PlanRequest(
        str(mailbox.root), thread_id, decision.message_id, folder, code._asdict() if code else None
    )
    await asyncio.to_thread(is_begun, request)
    agents = Participants(host, how, await host.catalog.agents(), BUILT_IN)
    rules = await _plan_rules(host, how, code)
    who_plans = how.get("planner") or (None if code else how.get("agent")) or PLANNER
    node = Node(id=PLANNER, role=PLANNER, agent=agents.require(who_plans))
    blueprint = await agents.blueprint(
        planner.TEMPLATE, [node.model_copy(update={"config": {"terms": rules._asdict()}})]
    )
    name = name_for(planner.TEMPLATE, request if code else request[:-1])
    job = Job(name, blueprint, topic, lambda _: request._asdict(), partial(_is_obsolete, request))
    turn = await run_job(host, job)
    return await asyncio.to_thread(_describe, request, turn, passed_over)


def _codebase(how: Planning) -> Codebase | None:
    repo = how.get("repo")
    if not repo:
        if how.get("verify") or how.get("setup") or (how.get("agent") and how.get("planner")):
            raise Refusal("invalid_option", "A check, a setup command and a coding agent need --repo too.")
        return None
    if how.get("teams"):
        raise Refusal(
            "invalid_option", "A team cannot edit a repository. With --repo, give --agent and no --team."
        )
    return read_codebase(repo, how.get("agent"), how.get("verify"), how.get("setup"))


def _decision_in_force(mailbox: Mailbox, thread_id: str) -> tuple[str, Message, str | None]:
    """The topic, the decision, and the id of a later one by personas, who never overrule a real member."""
    latest = mailbox.read(thread_id, offset=-LATEST_MESSAGES)
    decisions = _decisions(latest)
    if latest.offset and all(decision.is_persona for decision in decisions):
        decisions = _decisions(mailbox.load_thread_messages_iter(thread_id))
    if not decisions:
        advice = f"Go on with 'lingloom continue {thread_id}', or record one with 'lingmessage decide'."
        raise Refusal("not_decided", f"Thread {thread_id} has no decision. {advice}")
    last = decisions[-1]
    standing = next((decision for decision in reversed(decisions) if not decision.is_persona), last)
    return topic_of(latest.thread), standing, None if standing is last else last.message_id


def _decisions(messages: Iterable[Message]) -> list[Message]:
    return [message for message in messages if message.message_type is MessageType.DECISION]


def _folder_name(topic: str, decision: Message) -> str:
    """Made from the decision alone, so that a repeat finds the same folder."""
    decided = time.strftime("%Y%m%d-%H%M%S", time.localtime(moment_of(decision.timestamp)))
    return f"{decided}_{slug(topic)}-{slug(decision.message_id[:6])}"


async def _plan_rules(host: Host, how: Planning, code: Codebase | None) -> PlanRules:
    most = how.get("max_tasks")
    if most is None:
        most = TRIAL_TASKS if how.get("trial") else DEFAULT_TASKS
    if not 1 <= most <= MAX_TASKS:
        raise Refusal("invalid_option", f"The number of tasks must be 1 to {MAX_TASKS}, not {most}.")
    if code:
        layout = await asyncio.to_thread(layout_of, code.repo)
        return PlanRules({}, most, how.get("commands", True), layout, code.verify or "", bool(code.worker))
    offered = {team.name: team for team in await host.catalog.offered()}
    own = [name for name in offered if name not in starters.TEAMS]
    names = how.get("teams") or own or offered.keys() & {"supervisor"}
    for name in names:
        if name not in offered:
            raise NotFound("team", name, offered, "See 'lingloom teams'.")
    return PlanRules(
        {name: offered[name].spec.description[:200] for name in names}, most, how.get("commands", True)
    )


def _is_obsolete(request: PlanRequest, turn: Turn) -> bool:
    if turn.status is Status.DONE:
        return not is_begun(request)
    return turn.error is not None and turn.error.code == planner.NO_PLAN


def _describe(request: PlanRequest, turn: Turn, passed_over: str | None) -> Plan:
    return Plan(
        workdir=request.workdir,
        thread_id=request.thread_id,
        decision_id=request.decision_id,
        passed_over_id=passed_over,
        tasks=[{name: row.get(name) for name in SHOWN} for row in planned_rows(request)],
        conversation=turn.conversation,
        usage=turn.usage,
    )
