"""What is said to a model, and what it says back."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from lingloom.text import estimate_tokens


class Record(BaseModel):
    """Frozen data that is stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class ToolCall(Record):
    id: str
    name: str
    arguments: str
    """JSON as the model wrote it, which may not parse."""
    echo: dict[str, Any] = {}
    """Fields of the service's own, which it wants back unchanged."""


class ToolChoice(Record):
    """Which of a client's own tools may be called."""

    names: tuple[str, ...] = ()
    is_required: bool = False


class ToolResult(NamedTuple):
    call_id: str
    text: str


class Attachment(NamedTuple):
    """An image or a document to send with a message. The name's suffix tells its type."""

    name: str
    data: bytes
    is_earlier: bool = False
    """It came with one of the earlier messages that a client brought."""


class File(Record):
    """An attachment as it is stored."""

    name: str
    digest: str
    media_type: str
    size: int
    tokens: int = 0
    is_earlier: bool = False
    document_id: int | None = None
    """None for an image."""

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(include={"name", "media_type", "size"}) | {"is_image": not self.document_id}


class Image(NamedTuple):
    file: File
    data: bytes


Part = ToolCall | ToolResult | Image


class Message(NamedTuple):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    """Its text."""
    parts: tuple[Part, ...] = ()
    """What it holds besides text."""
    echo: Mapping[str, Any] | None = None
    """Fields of the service's own, which it wants back unchanged."""

    def tokens(self) -> int:
        """An estimate for all the text that a model reads of it."""
        tokens = estimate_tokens(self.content)
        for part in self.parts:
            if isinstance(part, ToolResult):
                tokens += estimate_tokens(part.text)
            elif isinstance(part, ToolCall):
                tokens += estimate_tokens(part.name + part.arguments)
        return tokens

    @property
    def images(self) -> list[Image]:
        return [part for part in self.parts if isinstance(part, Image)]


class Exchange(NamedTuple):
    """An earlier turn, as agents see it."""

    turn: int
    message: str
    """Followed by a note of the tools that acted for it, if it `has_acts`."""
    answer: str
    tokens: int
    has_acts: bool = False
