"""What happened: conversations, turns and the events of a running turn."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar

from lingbase.phrases import English, Phrase
from lingloom.messages import File
from lingloom.steps import (
    ClientCallStep,
    ReplyStep,
    RequestReason,
    RequestStep,
    Step,
    StepKey,
    Usage,
    is_typed,
    open_requests,
)
from lingloom.text import exact_json
from lingloom.times import to_datetime

T = TypeVar("T")

ADMIN = "admin"


class Flat:
    """A dataclass whose JSON is its fields, with times in ISO 8601."""

    __slots__ = ()

    def to_json(self: Any) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return values | {name: at.isoformat() for name, at in values.items() if isinstance(at, datetime)}


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"

    @property
    def is_active(self) -> bool:
        """Whether the turn will move on without anyone's help."""
        return self in ("queued", "running")

    @property
    def is_open(self) -> bool:
        return self.is_active or self is Status.WAITING


class Problem(NamedTuple):
    """Why a turn failed."""

    code: str
    message: str


class Extra(NamedTuple):
    """What a turn spent without a step: calls that were dropped or lost, and embedding its searches."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    unpriced_tokens: int = 0


class Issue(NamedTuple("Issue", [("path", str), ("code", str), ("message", Phrase)])):
    """One broken rule in a definition. `path` is dotted, such as `nodes.2.role`."""

    def __new__(cls, path: str, code: str, message: English, *values: object) -> Self:
        return super().__new__(cls, path, code, Phrase(message, *values))


@dataclass(frozen=True, slots=True, kw_only=True)
class Approval:
    """A call that waits for a person's yes or no."""

    id: str
    conversation: str
    turn: int
    team: str
    user: str
    """Who asked the team."""
    tool: str
    toolset: str
    arguments: dict[str, Any]
    reason: RequestReason
    cause: str
    """Why its outcome is unknown, if that is the reason."""
    approver: str
    """`admin`, `user` or `group:NAME`. An admin can answer any."""
    requested_at: datetime

    @classmethod
    def of(
        cls, request: RequestStep, turn_id: int, turn: int, conversation: str, team: str, user: str
    ) -> Self:
        return cls(
            id=f"{turn_id}-{request.position}",
            conversation=conversation,
            turn=turn,
            team=team,
            user=user,
            tool=request.tool,
            toolset=request.toolset,
            arguments=request.arguments,
            reason=request.reason,
            cause=request.text,
            approver=request.approver,
            requested_at=to_datetime(request.started_ms),
        )

    @property
    def group(self) -> str | None:
        """The group whose members can answer it, if the approver is one."""
        return self.approver.partition("group:")[2] or None

    @property
    def approver_in_words(self) -> str:
        if self.group:
            return Phrase("a member of group {!r}", self.group)
        return Phrase("user {!r}", self.user) if self.approver == "user" else Phrase("an admin")

    def to_json(self) -> dict[str, Any]:
        # A client that reads numbers as floats would show a long id wrongly, so it gets the text as well.
        shown = exact_json(self.arguments, indent=2)
        return asdict(self) | {"arguments_text": shown, "requested_at": self.requested_at.isoformat()}


@dataclass(frozen=True, slots=True, kw_only=True)
class Citation(Flat):
    """The passage behind a mark such as [1]. Only the number is left once its document is removed."""

    number: int
    document: str | None = None
    page: int | None = None
    heading: str = ""
    text: str = ""
    may_download: bool = False

    @classmethod
    def of(cls, number: int, passage: "Passage | None") -> Self:
        fields = ("document", "page", "heading", "text", "may_download") if passage else ()
        return cls(number=number, **{name: getattr(passage, name) for name in fields})

    @property
    def place(self) -> str:
        return f"{self.document}, page {self.page}" if self.page else self.document or "removed"


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One message with its answer."""

    id: int
    """Unique in the database, where `turn` counts within the conversation."""
    conversation: str
    turn: int
    team: str
    revision: int
    user: str = ADMIN
    input: str
    status: Status
    created_at: datetime
    text: str = ""
    """The answer. Of a waiting turn: its question, or what it has written before a call that waits."""
    limit: str | None = None
    error: Problem | None = None
    steps: tuple[Step, ...] = ()
    extra: Extra = field(default_factory=Extra)
    attachments: tuple[File, ...] = ()
    citations: tuple[Citation, ...] = ()
    """The passages that `text` cites, by rising number."""
    output: Any = None
    """A typed answer: an instance of the model that `ask` was given, or else its JSON, parsed."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """What the sender stored with the message."""

    @property
    def is_typed(self) -> bool:
        return self.status is Status.DONE and is_typed(self.steps)

    @property
    def client_calls(self) -> list[ClientCallStep]:
        """The calls of the client's own tools whose results the turn waits for."""
        latest = {step.key: step for step in self.steps} if self.status is Status.WAITING else {}
        return [step for step in latest.values() if isinstance(step, ClientCallStep)]

    @property
    def usage(self) -> Usage:
        """Of its steps and its `extra`, as are `cost` and `unpriced_tokens`."""
        parts: list[Usage | Extra] = [self.extra, *(step.usage for step in self.steps)]
        return Usage(sum(part.input_tokens for part in parts), sum(part.output_tokens for part in parts))

    @property
    def cost(self) -> float:
        return self.extra.cost + sum(step.cost for step in self.steps)

    @property
    def unpriced_tokens(self) -> int:
        return self.extra.unpriced_tokens + sum(step.unpriced_tokens for step in self.steps)

    @property
    def approvals(self) -> list[Approval]:
        """The calls that wait for a person. A turn that ends withdraws them."""
        requests = open_requests(self.steps) if self.status.is_open else []
        return [Approval.of(r, self.id, self.turn, self.conversation, self.team, self.user) for r in requests]

    @property
    def suggestions(self) -> list[str]:
        """Follow-up questions that came with the last reply."""
        last = self.steps[-1] if self.steps else None
        return list(last.suggestions) if isinstance(last, ReplyStep) else []

    def to_json(self) -> dict[str, Any]:
        return {
            "conversation": self.conversation,
            "turn": self.turn,
            "team": self.team,
            "revision": self.revision,
            "input": self.input,
            "attachments": [file.to_json() for file in self.attachments],
            "status": self.status.value,
            "text": self.text,
            "citations": [citation.to_json() for citation in self.citations],
            "output": json.loads(self.text) if self.is_typed else None,
            "metadata": self.metadata,
            "limit": self.limit,
            "error": self.error._asdict() if self.error else None,
            "approvals": [approval.to_json() for approval in self.approvals],
            "usage": self.usage._asdict(),
            "cost": self.cost,
            "unpriced_tokens": self.unpriced_tokens,
            "extra": self.extra._asdict(),
            "created_at": self.created_at.isoformat(),
            "steps": [step.to_json() for step in self.steps],
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Conversation:
    id: str
    user: str
    display_name: str = ""
    group: str | None = None
    team: str
    revision: int
    revision_id: int
    title: str
    source: str
    """The interface that began it. Sources in `HIDDEN_SOURCES` stay out of chat history."""
    turns: int
    forked_from: str | None = None
    """The id of its original, which may be gone."""
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Passage(Flat):
    """A part of a document, as it is searched and cited."""

    id: int
    document: str
    """The document's name."""
    document_id: int
    knowledge: str | None
    """The knowledge base's name. None for a document that was attached to a conversation."""
    page: int | None
    """The page or slide, from 1."""
    heading: str
    text: str
    score: float = 0
    """How well it fits a search. Only the scores of one search can be compared."""
    may_download: bool = False
    """Whether a user who was shown it may have the whole file."""


API_SOURCE = "api"
CHAT_SOURCE = "chat"
EVAL_SOURCE = "eval"
HIDDEN_SOURCES = (API_SOURCE, EVAL_SOURCE, "trial", "roundtable", "task", "mcp")

EventKind = Literal[
    "accepted", "queued", "step_start", "progress", "reasoning", "tool_start", "step_end", "answer", "end"
]


class Event(NamedTuple):
    """News of a turn.

    | kind | has | meaning |
    |---|---|---|
    | `accepted` | `turn` | The message is stored. Always first |
    | `queued` | `text` | It waits, and why |
    | `step_start` | `key` | An agent starts. Sent again when its call is retried: drop what it had said |
    | `progress`, `reasoning` | `key`, `text` | More of that agent's reply or reasoning |
    | `tool_start` | `key`, `text` | The tool of that name is called |
    | `step_end` | `key`, `step` | A step is recorded. It may come without a start |
    | `answer` | `text` | More of the answer. Joined, these equal the text of a turn that ends `done` |
    | `end` | `turn` | The turn is done, waiting, failed or stopped. Always last |
    """

    kind: EventKind
    text: str = ""
    key: StepKey | None = None
    step: Step | None = None
    turn: Turn | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    """Who asks."""

    user: str
    is_admin: bool = False
    group: str | None = None
    key_id: int | None = None
    is_operator: bool = False
    """They reach every conversation. Anyone else reaches only their own."""
    teams: tuple[str, ...] | None = None
    """The only teams that their key may use, if it names any."""

    def reaches(self, team: str) -> bool:
        return self.teams is None or team in self.teams

    def may_use(self, audience: Sequence[str] | None) -> bool:
        """Whether a team that is limited to these groups (None: not limited) is open to this caller."""
        if self.is_admin or audience is None:
            return True
        return self.group is not None and self.group.casefold() in map(str.casefold, audience)

    def may_ask(self, team: str, audience: Sequence[str] | None) -> bool:
        return self.reaches(team) and self.may_use(audience)

    def may_approve(self, approval: Approval) -> bool:
        is_own = approval.approver == "user" and approval.user == self.user
        is_approver = is_own or self.may_use([approval.group] if approval.group else [])
        return is_approver and self.reaches(approval.team)


OPERATOR = Caller(user=ADMIN, is_admin=True, is_operator=True)
"""Whoever runs the command or the Python API. They can open the database, so nothing is kept from them."""


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: list[T] = field(default_factory=list)
    total: int = 0
