"""The steps of a turn, and their one encoding for the database, other processes and JSON."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import ConfigDict, Field

from lingloom.messages import Record, ToolCall, ToolChoice
from lingloom.text import to_json
from lingloom.times import now_ms, to_datetime

CLIENT = "(client)"
"""The toolset of a client's own tools."""
EARLIER = "(earlier)"
"""The node of an act from a turn that a fork left out."""

RequestReason = Literal["approval", "outcome_unknown"]
ToolStatus = Literal["ok", "error", "denied", "unknown"]


class Usage(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens


class StepKey(NamedTuple):
    """Names one call of a turn. Its intent, its result and a person's answer to it all share the key."""

    round: int
    node: str
    attempt: int = 0
    """How often the program had turned to this node before, in this round."""
    call: int = 0
    """How many calls the agent had made before, in this attempt."""

    def later(self, calls: int = 1) -> "StepKey":
        return StepKey(self.round, self.node, self.attempt, self.call + calls)

    def to_json(self) -> dict[str, Any]:
        return {"round": self.round, "node": self.node, "try": self.attempt, "call": self.call}


class StepRow(NamedTuple):
    """A step as flat values, named like the columns of its table."""

    position: int
    round: int
    node: str
    attempt: int
    call: int
    kind: str
    model: str | None
    input_tokens: int
    output_tokens: int
    cost: float
    started_ms: int
    duration_ms: int
    elapsed_ms: int
    data: str | None
    text: str
    reasoning: str


class Step(Record):
    """One entry of a turn's journal. Each kind is a subclass, whose own fields are stored as `data`."""

    kind: ClassVar[str]
    is_result: ClassVar[bool] = False
    """Whether it is what came of its call, as against a step that leads up to that."""

    key: StepKey
    position: int = 0
    """Its place in the turn, which the journal gives it."""
    text: str = ""
    reasoning: str = ""
    model: str | None = None
    """The model, bot or workflow that served it."""
    usage: Usage = Usage()
    cost: float = 0
    started_ms: int = Field(default_factory=now_ms)
    duration_ms: int = 0
    elapsed_ms: int = 0
    """The turn's running time when this step ended."""

    @property
    def node(self) -> str:
        return self.key.node

    @property
    def unpriced_tokens(self) -> int:
        return 0

    @property
    def data(self) -> dict[str, Any]:
        """The fields of its kind that are set."""
        return self.model_dump(exclude=_COMMON_FIELDS, exclude_defaults=True)

    def to_row(self) -> StepRow:
        data = self.data
        return StepRow(
            *(self.position, *self.key, self.kind, self.model, *self.usage, self.cost),
            *(self.started_ms, self.duration_ms, self.elapsed_ms),
            *(to_json(data) if data else None, self.text, self.reasoning),
        )

    @staticmethod
    def from_row(values: Sequence[Any]) -> "Step":
        fields = dict(zip(StepRow._fields, values, strict=True))
        key, usage = StepKey(*map(fields.pop, StepKey._fields)), Usage(*map(fields.pop, Usage._fields))
        kind, data = _KINDS[fields.pop("kind")], fields.pop("data")
        return kind(key=key, usage=usage, **fields, **(json.loads(data) if data else {}))

    def to_json(self) -> dict[str, Any]:
        return {
            "position": self.position,
            **self.key.to_json(),
            "kind": self.kind,
            "text": self.text,
            "reasoning": self.reasoning,
            "model": self.model,
            "data": self.data,
            "usage": self.usage._asdict(),
            "cost": self.cost,
            "started_at": to_datetime(self.started_ms).isoformat(),
            "duration_ms": self.duration_ms,
        }


class RoutingStep(Step):
    """A step that can steer its program. What only that program reads, such as a plan, is an extra field."""

    model_config = ConfigDict(extra="allow")
    is_result = True

    next_agent: str | None = None


class Reused(Record):
    """What a call took when it was bought."""

    tokens: int
    cost: float
    duration_ms: int


class ReplyStep(RoutingStep):
    """What a model said."""

    kind = "reply"

    limit: str | None = None
    """What cut it short, or kept it from calling tools. The calls of such a reply are not made."""
    tool_calls: tuple[ToolCall, ...] = ()
    echo: dict[str, Any] | None = None
    """Fields that came with the calls, which the service wants back unchanged."""
    estimated: bool = False
    """The service reported no usage."""
    free: bool = False
    """It had prices and cost nothing. Any other reply without a cost is unpriced."""
    cached_tokens: int = 0
    """How many of the input tokens the service had cached."""
    fallback_connection: str | None = None
    """Set if one of the agent's fallback models served it."""
    history_room: int | None = None
    """The tokens that its history was cut to, if the model reads less than the agent allows."""
    reused: Reused | None = None
    """Set if a test run took it from an earlier run. Its own usage and cost are then nothing."""
    question: bool = False
    """It asks the person something, and the agent goes on once they answer."""
    is_answer: bool = False
    """A router's reply whose text is the turn's answer, even if it was cut short."""
    suggestions: tuple[str, ...] = ()
    unusable: str | None = None
    """Why the program could not read it."""
    reply: str | None = None
    """The whole of an unusable reply, where `text` is less."""

    @property
    def unpriced_tokens(self) -> int:
        return 0 if self.cost or self.free else self.usage.total


class Bid(Record):
    node: str
    bid: float
    exclusive: bool
    topic: str


class DecisionStep(RoutingStep):
    """What the program found or chose without a model."""

    kind = "decision"

    bids: list[Bid] = Field(default=[])
    fallback: str | None = None
    """Why it decided in a router's place."""


class Shown(Record):
    number: int
    """What an answer cites it by."""
    id: int


class SearchStep(Step):
    """A search for `text`. It holds only the ids of passages, so a removed document leaves no text behind."""

    kind = "search"
    is_result = True

    passages: list[Shown] = Field(default=[])


class CallStep(Step):
    """A step of one call to a tool. For a Coze workflow, these fields are empty."""

    tool: str = ""
    toolset: str = ""
    arguments: dict[str, Any] = Field(default={})


class RequestStep(CallStep):
    """The call waits for a person's yes or no. If its outcome is unknown, `text` says why."""

    kind = "request"

    reason: RequestReason
    approver: str

    @property
    def answer_position(self) -> int:
        """This place is kept free, so that any process can record the answer while the turn runs on."""
        return self.position + 1


class IntentStep(CallStep):
    """A call that may act is about to be sent. If no result follows, nobody knows whether it acted."""

    kind = "intent"


class ClientCallStep(CallStep):
    """The call goes to the client, and the turn waits for its result."""

    kind = "client_call"


class ToolStep(CallStep):
    """What came of a call to a tool. `text` is its whole result."""

    kind = "tool"
    is_result = True

    status: ToolStatus
    is_act: bool = False
    is_spared: bool = False
    """The call was not made, since it would have repeated an act of a turn that a fork left out."""
    choice: ToolChoice | None = None
    """What the client that sent this result allows from here on."""


class OutputStep(Step):
    """The check of a typed answer. `text` is its JSON, unless there is a `fault`."""

    kind = "output"

    fault: str | None = None


class PersonStep(Step):
    """A person's answer to an agent's question."""

    kind = "person"


class ApprovalStep(Step):
    """A person's yes or no to one call. `text` is their reason."""

    kind = "approval"

    tool: str = ""
    approved: bool
    by: str


_COMMON_FIELDS = set(Step.model_fields)
_CALL_KINDS = (RequestStep, ApprovalStep, IntentStep, ClientCallStep, ToolStep)
_KINDS: dict[str, type[Step]] = {
    kind.kind: kind for kind in (ReplyStep, DecisionStep, PersonStep, SearchStep, OutputStep, *_CALL_KINDS)
}


def shown_passages(steps: Sequence[Step]) -> dict[int, int]:
    """The id of each passage that a turn was shown, by its number."""
    return {p.number: p.id for step in steps if isinstance(step, SearchStep) for p in step.passages}


def is_typed(steps: Sequence[Step]) -> bool:
    """Whether they end with a typed answer."""
    return bool(steps) and isinstance(steps[-1], OutputStep) and not steps[-1].fault


def next_position(steps: Sequence[Step]) -> int:
    if not steps:
        return 0
    last = steps[-1]
    return (last.answer_position if isinstance(last, RequestStep) else last.position) + 1


def open_requests(steps: Sequence[Step]) -> list[RequestStep]:
    taken = {step.position for step in steps}
    return [step for step in steps if isinstance(step, RequestStep) and step.answer_position not in taken]
