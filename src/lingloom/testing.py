"""For testing your own teams and tools, with no model service and none of your real data."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

from pydantic import Field

from lingloom.catalog.definitions import Definition, functions
from lingloom.errors import ProviderError
from lingloom.loom import Loom
from lingloom.providers.base import Call
from lingloom.providers.gateway import PROVIDERS
from lingloom.providers.provider import Provider
from lingloom.providers.reply import ReplyWriter
from lingloom.settings import Settings
from lingloom.tools.decorator import Function

__all__ = ["ScriptedModel", "TemporaryLoom", "call"]

STAND_IN_TOKEN = "not-a-real-token"


class _ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


_Part = str | dict[str, Any] | _ToolCall
_Reply = _Part | list[_Part]


def call(tool: str, /, **arguments: Any) -> _ToolCall:
    """A scripted reply that calls a tool: `call("refund", order="A1")`."""
    return _ToolCall(tool, arguments)


class ScriptedModel(Provider):
    """Gives these replies in order, whichever agent asks.

    A reply is text, a `call(...)`, a dict (sent as JSON, as a router replies), a list of those, or a function
    from the model call to any of them.
    """

    def __init__(self, *replies: _Reply | Callable[[Call], _Reply]) -> None:
        self.replies = deque(replies)
        """The replies that are still to come."""
        self.calls: list[Call] = []
        """What it was asked, with each call's `agent`, `prompt` and `tools`."""

    async def complete(self, call: Call, reply: ReplyWriter) -> None:
        self.calls.append(call)
        if not self.replies:
            raise ProviderError(
                "script_ended", f"The scripted model has no reply for call {len(self.calls)}."
            )
        scripted = self.replies.popleft()
        given = scripted(call) if callable(scripted) else scripted
        for part in given if isinstance(given, list) else [given]:
            if isinstance(part, _ToolCall):
                reply.call_tool(part.name, part.arguments)
            else:
                reply.write(part if isinstance(part, str) else json.dumps(part, ensure_ascii=False))


class _GivenSettings(Settings):
    """Reads neither the environment nor a `.env`."""

    variables: Mapping[str, str] = Field(default={}, repr=False)

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return (sources["init_settings"],)

    def variable(self, name: str) -> str | None:
        return self.variables.get(name, STAND_IN_TOKEN)

    def file_variables(self) -> dict[str, str | None]:
        return {}


class TemporaryLoom(Loom):
    """A `Loom` in a home that is deleted when it closes. It ignores the environment and any `.env`.

    Args:
        sources: Team files and definitions, which are applied when it opens.
        model: Takes the place of every connection's service.
        tools: Handed to it, each in place of a function of the same name in `sources`.
        knowledge: A file or folder for each knowledge base, by its name. These are added first.
        variables: What `token_env` and `${NAME}` find. Any other name gets a stand-in token.
    """

    def __init__(
        self,
        *sources: str | Path | Definition,
        model: Provider | None = None,
        tools: Iterable[Function] = (),
        knowledge: Mapping[str, str | Path] | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        handed = functions(sources, tools)
        self._sources = sources
        self._documents = knowledge or {}
        self._folder = TemporaryDirectory(prefix="lingloom-", ignore_cleanup_errors=True)
        super().__init__(
            settings=_GivenSettings(home=Path(self._folder.name), variables=variables or {}),
            providers=dict.fromkeys(PROVIDERS, model or ScriptedModel()),
            tools=handed,
        )

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.callback(self._folder.cleanup)
            await super().__aenter__()
            stack.push_async_callback(super().__aexit__)
            for name, documents in self._documents.items():
                await self.knowledge.add(name, documents)
            for path in (source for source in self._sources if not isinstance(source, Definition)):
                await self.apply(path)
            if definitions := [source for source in self._sources if isinstance(source, Definition)]:
                await self.apply(*definitions)
            self._closing = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    # The usual mailbox and workdirs are real data too.

    async def discuss(self, topic: str, **how: Any) -> Any:
        return await super().discuss(topic, **self._with_mailbox(how))

    async def continue_discussion(self, thread_id: str, **how: Any) -> Any:
        return await super().continue_discussion(thread_id, **self._with_mailbox(how))

    async def plan(self, thread_id: str, **how: Any) -> Any:
        how["workdir"] = how.get("workdir") or self.settings.home / "work" / thread_id
        return await super().plan(thread_id, **self._with_mailbox(how))

    def _with_mailbox(self, how: dict[str, Any]) -> dict[str, Any]:
        return how | {"mailbox": how.get("mailbox") or self.settings.home / "mail"}
