"""What a template is, and what it may ask of the engine."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from lingloom.messages import Message
from lingloom.records import Issue
from lingloom.specs import AgentSpec, Node, TeamSpec
from lingloom.steps import DecisionStep, ReplyStep, Step

T = TypeVar("T")

Reader = Callable[[str], tuple[str, dict[str, Any]]]
"""Splits a reply into the text for people and further fields of its step."""


class Question(NamedTuple):
    """What to put to one agent."""

    messages: Sequence[Message]
    brief: str = ""
    """Its role in the team, placed after its own instructions."""
    with_history: bool = False
    is_last: bool = False
    """The reply is the turn's answer, and streams as such."""
    may_act: bool = False
    """The agent does the work, so it gets its tools that act as well as those that read."""
    is_routing: bool = False
    """The reply steers the program, and is of no use unless it is whole."""
    schema: Mapping[str, Any] | None = None
    read: Reader | None = None
    opening: re.Pattern[str] | None = None
    """A reply that starts like this goes on with the answer, in a JSON string, which streams."""
    is_converting: bool = False
    """The agent only changes the form of an answer, so it gets neither its tools nor its documents."""
    stops: Sequence[str] = ()
    """The reply is ended once the answer in it has come to one of these."""


class Outcome(NamedTuple):
    answer: ReplyStep | str
    limit: str | None = None


class BudgetSpent(Exception):
    """A limit of the turn is reached. Unless the program catches this, its best work so far is the answer."""

    def __init__(self, limit: str) -> None:
        self.limit = limit


class Run(Protocol):
    """One turn in progress. Each step is returned from the log if it is there, so a rerun asks nothing twice.

    A program must therefore depend only on these attributes and on the steps that it gets back.
    """

    team: TeamSpec
    agents: Mapping[str, AgentSpec]
    message: str
    options: Mapping[str, Any]
    """What the interface stored with the message."""

    async def ask(self, node: Node, question: Question, round: int = 1) -> ReplyStep: ...

    async def decide(
        self, name: str, find: Callable[[], Awaitable[Mapping[str, Any]]], round: int = 1
    ) -> DecisionStep:
        """Record what `find` returns as the fields of a step. A crash can make it run twice."""

    def is_new(self, step: Step) -> bool:
        """Whether this run made the step, rather than an earlier run of the turn."""

    async def gather(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        """Run jobs at once. If one fails the others still finish, since their calls are paid for."""

    def recall(self, name: str) -> Any:
        """What an earlier turn remembered. It can change, so use it only inside `decide`."""

    def remember(self, name: str, value: object) -> None:
        """Keep a value for later turns. Call it inside `decide`."""

    def keep(self, step: ReplyStep) -> None:
        """Name the best work so far: it is the answer if the budget runs out."""


Program = Callable[[Run], Awaitable[Outcome]]


NODE_KEYS = ("instructions", "description")


@dataclass(frozen=True, kw_only=True)
class Template:
    summary: str
    program: Program
    roles: Mapping[str, tuple[int, int]]
    """The fewest and the most nodes of each role."""
    edges: tuple[tuple[str, str], ...] = ()
    """The pairs of roles that an edge may join."""
    requires_edges: bool = True
    """Whether every edge that is allowed must be there."""
    workflow_roles: tuple[str, ...] = ()
    config_keys: tuple[str, ...] = NODE_KEYS
    """What a node's `config` may hold."""
    check: Callable[[TeamSpec], Iterable[Issue]] = lambda team: ()


def from_user(*parts: str) -> Message:
    return Message("user", "\n\n".join(parts))


def section(title: str, text: str) -> str:
    return f"## {title}\n{text}"


def roster(run: Run, nodes: Iterable[Node]) -> str:
    """One line for each node, saying what it is for."""
    lines = []
    for node in nodes:
        agent = run.agents[node.agent]
        purpose = str(node.config.get("description") or agent.description or agent.instructions[:200])
        lines.append(f"- {node.id}: {' '.join(purpose.split()) or node.agent}")
    return "\n".join(lines)
