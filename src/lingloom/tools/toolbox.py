"""All calls to toolsets go through here, for what every kind needs: time limits, secrets and reconnecting."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

from lingbase.errors import Refusal
from lingbase.names import check_name
from lingbase.phrases import Phrase, unless_changed
from lingloom.specs import PublishedTool, ToolsetSpec, ToolSpec
from lingloom.tools.base import Client, CutOff, Outcome, ToolContext, Toolset, Unusable
from lingloom.tools.decorator import Function, marking_of
from lingloom.tools.results import Cleaner
from lingloom.tools.schemas import repair_name

MAX_CAUSE_CHARS = 1000

_EARLIER_TRY = "An earlier try of this call was cut off, and may have acted. Repeating it gave:\n"


@dataclass(eq=False, slots=True)
class _Link:
    toolset: Toolset
    client: Client
    cleaner: Cleaner
    users: int = 0

    def sentence(self, cause: object) -> str:
        """Shortened only after cleaning, which would not know the first half of a secret."""
        text = str(cause)
        return Phrase("{}.", unless_changed(text, self.cleaner.text(text)[:MAX_CAUSE_CHARS].rstrip(".")))


class Toolbox:
    """Serves one event loop. It never sends a call twice."""

    def __init__(self, functions: Iterable[Function] = ()) -> None:
        self._functions: dict[str, Function] = {}
        self.handed: dict[str, ToolsetSpec] = {}
        """A toolset for each function, by its name."""
        for function in functions:
            if not (marking := marking_of(function)):
                raise TypeError(f"{function!r} is not a tool. Put @tool above its definition.")
            if check_name(marking.name, "tool") in self.handed:
                message = "Two functions are named {}. Rename one, as with @tool(name=...)."
                raise Refusal("duplicate_tool", message, marking.name)
            self._functions[marking.name], self.handed[marking.name] = function, marking.rules
        self._current: dict[str, _Link] = {}
        self._open: set[_Link] = set()
        self._closing: set[asyncio.Task[None]] = set()

    async def discover(self, toolset: Toolset) -> list[ToolSpec]:
        """Ask for the tools over a new connection, so that trying a spec disturbs no call."""
        link = self._new_link(toolset)
        try:
            async with _starting(link):
                return _renamed(await link.client.discover(), link.cleaner)
        finally:
            await asyncio.shield(self._close_link(link))

    async def prepare(self, toolset: Toolset, tool: PublishedTool) -> None:
        """Start the process or import the module. A service's absence is left for the call to report."""
        if toolset.runs_here:
            with self._using(toolset) as link:
                async with _starting(link):
                    await link.client.connect(tool)

    def check(self, tool: PublishedTool, arguments: dict[str, Any]) -> str | None:
        """What is wrong with the arguments, worded for the model."""
        from lingloom.tools.arguments import check

        return check(tool, arguments)

    async def call(
        self,
        toolset: Toolset,
        tool: PublishedTool,
        arguments: dict[str, Any],
        context: ToolContext,
        *,
        is_repeat: bool = False,
    ) -> Outcome:
        """Raises `CutOff` if the call may have been sent, and gave no result.

        `is_repeat` says that an earlier try was cut off. A failure of this one cannot clear that doubt.
        """
        seconds = toolset.spec.timeout_seconds
        is_sent = False
        with self._using(toolset) as link:
            try:
                async with asyncio.timeout(seconds):
                    await link.client.connect(tool)
                    is_sent = True
                    text, is_error = await link.client.call(tool, arguments, context)
            except Unusable as error:
                return _not_sent(tool, link.sentence(error), is_repeat)
            except TimeoutError:
                if is_sent:
                    raise CutOff(f"{tool.name} gave no result in {seconds:g} s.") from None
                return _not_sent(tool, f"it did not answer in {seconds:g} s.", is_repeat)
            except CutOff as error:
                raise CutOff(f"{tool.name} gave no result: {link.sentence(error)}") from None
            doubt = _EARLIER_TRY if is_repeat and is_error else ""
            return Outcome(link.cleaner.text(doubt + text), is_error)

    async def close(self) -> None:
        self._current.clear()
        for link in list(self._open):
            self._close_link(link)
        if self._closing:
            await asyncio.wait(self._closing)

    @contextmanager
    def _using(self, toolset: Toolset) -> Iterator[_Link]:
        """A changed toolset gets a new link. The old one is closed once its last call has ended."""
        link = old = self._current.get(toolset.name)
        if link is None or (link.toolset is not toolset and link.toolset != toolset):
            link = self._current[toolset.name] = self._new_link(toolset)
            if old and not old.users:
                self._close_link(old)
        link.users += 1
        try:
            yield link
        finally:
            link.users -= 1
            if not link.users and self._current.get(toolset.name) is not link:
                self._close_link(link)

    def _new_link(self, toolset: Toolset) -> _Link:
        link = _Link(toolset, self._new_client(toolset), Cleaner(toolset))
        self._open.add(link)
        return link

    def _new_client(self, toolset: Toolset) -> Client:
        # Each kind is imported on first use, so that a team without tools pays for none.
        if toolset.spec.kind == "python":
            from lingloom.tools.python import PythonClient

            return PythonClient(toolset, self._functions.get(toolset.name))
        if toolset.spec.kind == "mcp":
            from lingloom.tools.mcp.client import McpClient

            return McpClient(toolset)
        from lingloom.tools.openapi.client import OpenApiClient

        return OpenApiClient(toolset)

    def _close_link(self, link: _Link) -> asyncio.Task[None]:
        self._open.discard(link)
        task = asyncio.create_task(link.client.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task


@asynccontextmanager
async def _starting(link: _Link) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds := link.toolset.start_seconds):
            yield
    except (Unusable, CutOff, TimeoutError) as error:
        cause = Phrase("it did not answer in {:g} s", seconds) if isinstance(error, TimeoutError) else error
        # A developer wants the traceback of a module. Any other cause could quote a secret.
        origin = error.__cause__ if link.toolset.spec.module else None
        message = "The toolset {} cannot be used: {}"
        raise Refusal("toolset_unusable", message, link.toolset.name, link.sentence(cause)) from origin


def _renamed(tools: list[ToolSpec], cleaner: Cleaner) -> list[ToolSpec]:
    named: dict[str, ToolSpec] = {}
    for tool in tools:
        if first := named.get(name := repair_name(tool.name)):
            both = Phrase(" ({!r} and {!r})", first.name[:100], tool.name[:100])
            detail = "" if first.name == tool.name else both
            raise Unusable("two of its tools are named {}{}. Rename one", name, detail)
        named[name] = tool
    return [
        tool.model_copy(update={"name": name, **cleaner.data(tool.model_dump(exclude={"name", "target"}))})
        for name, tool in named.items()
    ]


def _not_sent(tool: PublishedTool, cause: str, is_repeat: bool) -> Outcome:
    if is_repeat:
        raise CutOff(f"{tool.name} gave no result, and could not be called again: {cause}") from None
    return Outcome(f"The tool could not be called: {cause} Nothing was done.", is_error=True)
