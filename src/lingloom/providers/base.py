"""The types that pass between the engine and a provider."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from lingloom.history import fit_history, tokens_of
from lingloom.messages import Exchange, Image, Message, ToolCall, ToolResult
from lingloom.specs import AgentSpec, ConnectionSpec, PublishedTool
from lingloom.steps import Usage
from lingloom.text import estimate_tokens


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A connection as it stands now, with its token in the clear."""

    name: str
    spec: ConnectionSpec
    token: str | None = field(default=None, repr=False)


ImagePart = Callable[[Image], dict[str, Any]]


def _as_data_url(image: Image) -> dict[str, Any]:
    url = f"data:{image.file.media_type};base64,{b64encode(image.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


class Prompt(NamedTuple):
    """All that an agent sees in one call."""

    system: str
    history: Sequence[Exchange]
    """Earlier turns, oldest first, already cut to the agent's `context_tokens`."""
    messages: Sequence[Message]
    """This turn's part. It starts with a user's message, and ends with one or with the results of tools."""

    def with_history_cut(self, tokens: int) -> "Prompt":
        return self._replace(history=fit_history(self.history, tokens))

    def as_chat(self, image_part: ImagePart = _as_data_url) -> list[dict[str, Any]]:
        chat: list[dict[str, Any]] = [{"role": "system", "content": self.system}] if self.system else []
        for _, message, answer, _, _ in self.history:
            chat += ({"role": "user", "content": message}, {"role": "assistant", "content": answer})
        chat += (entry for message in self.messages for entry in _as_chat(message, image_part))
        return chat


def _as_chat(message: Message, image_part: ImagePart) -> Iterator[dict[str, Any]]:
    """In OpenAI's format, where the result of each call is a message of its own."""
    if not message.parts:
        yield {"role": message.role, "content": message.content}
    elif images := message.images:
        text = {"type": "text", "text": message.content}
        yield {"role": message.role, "content": [text, *map(image_part, images)]}
    if calls := [part for part in message.parts if isinstance(part, ToolCall)]:
        tool_calls = [
            {**c.echo, "id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in calls
        ]
        content = message.content or None  # several services refuse an empty text
        yield {**(message.echo or {}), "role": message.role, "content": content, "tool_calls": tool_calls}
    for part in message.parts:
        if isinstance(part, ToolResult):
            yield {"role": "tool", "tool_call_id": part.call_id, "content": part.text}


class Call(NamedTuple):
    endpoint: Endpoint
    agent: AgentSpec
    prompt: Prompt
    user: str = "admin"
    turn: int = 1
    schema: Mapping[str, Any] | None = None
    """A JSON schema to hold the reply to, where the service can."""
    max_output_tokens: int | None = None
    state: Mapping[str, Any] | None = None
    """The last `Reply.state` of this node in this conversation."""
    person_said: str | None = None
    """The answer to the last reply's question."""
    tools: Sequence[PublishedTool] = ()
    """The tools that the model may call."""
    must_call: bool = False
    has_fallback: bool = False
    """Another model can take the call, so this one is left early if it fails or stays silent."""

    def request_tokens(self) -> int:
        """An estimate of all that is sent besides the history."""
        messages, tools = map(Message.tokens, self.prompt.messages), (tool.tokens for tool in self.tools)
        return estimate_tokens(self.prompt.system) + sum(messages) + sum(tools)

    def tokens(self) -> int:
        return self.request_tokens() + tokens_of(self.prompt.history)


class Reply(NamedTuple):
    text: str
    """The pieces given to `Listener.on_text` since the last retry, without reasoning.

    Only a `</think>` that nothing opened takes some of them back.
    """
    reasoning: str = ""
    usage: Usage | None = None
    """None when the service reported nothing: the engine then estimates."""
    truncated: bool = False
    """The service stopped at its output limit."""
    state: Mapping[str, Any] | None = None
    """JSON data to store with the reply and hand to this node's next call."""
    is_question: bool = False
    """`text` asks the person something, and the call goes on once they answer."""
    suggestions: Sequence[str] = ()
    tool_calls: Sequence[ToolCall] = ()
    echo: Mapping[str, Any] | None = None
    """Fields that came with the calls, which the service wants back unchanged."""
    cached_tokens: int = 0
    """How many of the input tokens the service had cached."""


class Listener(Protocol):
    """Is given a reply as it arrives. What a listener raises ends the call and passes through unchanged."""

    has_answered: bool
    """Some of the reply has gone to the user as the answer, so the call is never retried."""

    def on_text(self, text: str) -> None: ...

    def on_reasoning(self, text: str) -> None: ...

    def on_arguments(self, text: str) -> None:
        """More of a tool call has arrived."""

    def on_loss(self, usage: Usage | None) -> None:
        """An attempt failed after the service had done work that it will charge for."""

    def on_retry(self) -> None:
        """The call starts over: drop what has arrived so far."""
