"""The types that pass between the engine and a toolset."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from lingbase.errors import Refusal
from lingbase.phrases import English
from lingloom.specs import ToolsetSpec, ToolSpec

MAX_TOOLSET_TOOLS = 5000
START_SECONDS = 60
ADMIN_TOOL = "lingloom/acts_as_admin"
"""In the `_meta` of an MCP tool that must never be offered to an agent."""


@dataclass(frozen=True, slots=True)
class Toolset:
    """A toolset as it stands now, with its secrets in the clear."""

    name: str
    spec: ToolsetSpec
    token: str | None = field(default=None, repr=False)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """The values of `spec.env` that are stored encrypted."""

    @property
    def runs_here(self) -> bool:
        return self.spec.kind == "python" or bool(self.spec.command)

    @property
    def start_seconds(self) -> float:
        """A process or a module gets a minute to start, however short its calls must be."""
        return max(self.spec.timeout_seconds, START_SECONDS if self.runs_here else 0)


class ToolContext(NamedTuple):
    """Who a call is for. A model cannot set any of it."""

    user: str
    conversation: str
    idempotency_key: str
    """The same whenever this one call is repeated."""


class Outcome(NamedTuple):
    """How a call ended, for the model to read."""

    text: str
    is_error: bool = False


class CutOff(Exception):
    """A call was sent and gave no result, so it may have acted. The message says what happened."""


class Unusable(Refusal):
    """A toolset cannot be used, and no call was sent. The message is a clause that names the cause."""

    def __init__(self, cause: English, *values: object) -> None:
        super().__init__("toolset_unusable", cause, *values)


class Client(Protocol):
    """One kind of toolset, for one spec and token. The toolbox adds time limits and hides secrets."""

    async def discover(self) -> list[ToolSpec]:
        """The tools under the toolset's own names, which the toolbox repairs."""

    async def connect(self, tool: ToolSpec) -> None:
        """Do all that comes before a call is sent. Nearly free when it is done already."""

    async def call(self, tool: ToolSpec, arguments: dict[str, Any], context: ToolContext) -> Outcome:
        """Send the call once. Raises `Unusable` only if it surely did not arrive."""

    async def close(self) -> None: ...
