"""Toolsets of kind `python`: the `@tool` functions of a module, or one that was handed to `Loom`."""

import asyncio
import contextvars
import inspect
import logging
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar, get_args

from pydantic_core import to_json

from lingbase.phrases import Phrase
from lingloom.specs import ToolSpec
from lingloom.tools import modules
from lingloom.tools.base import Outcome, ToolContext, Toolset, Unusable
from lingloom.tools.decorator import Function, Marking, marking_of
from lingloom.tools.signature import Signature, WrongArguments

T = TypeVar("T")

log = logging.getLogger(__name__)


class _Tool:
    def __init__(self, function: Function, marking: Marking) -> None:
        self.function = function
        self.marking = marking
        self.is_async = inspect.iscoroutinefunction(function)
        try:
            parameters = inspect.signature(function, eval_str=True).parameters.values()
            self.context_names = [
                x.name for x in parameters if ToolContext in (x.annotation, *get_args(x.annotation))
            ]
            self.signature = Signature(function, marking.name, hidden=self.context_names)
            self.spec = ToolSpec(
                name=marking.name,
                description=self.signature.description,
                parameters=self.signature.schema(),
                reads=marking.reads,
                target={"function": marking.name},
            )
        except Exception as error:  # an annotation is code, and may raise anything
            cause = str(error).partition("\n")[0].partition(". ")[0]
            raise Unusable(
                "the function {} cannot be described to a model: {}", marking.name, cause
            ) from error


class PythonClient:
    def __init__(self, toolset: Toolset, handed: Function | None) -> None:
        self._name = toolset.name
        self._spec = toolset.spec
        self._handed = handed
        self._tools: dict[str, _Tool] = {}

    async def discover(self) -> list[ToolSpec]:
        tools = await self._load()
        if self._spec.module:
            for tool in tools:
                self._require_rules(tool.marking)
        return [tool.spec for tool in tools]

    async def connect(self, tool: ToolSpec) -> None:
        if not self._tools:
            self._tools = {found.marking.name: found for found in await self._load()}
        if (name := tool.target["function"]) not in self._tools:
            raise Unusable(
                "the module {}, as this process loaded it, has no @tool {}. Restart the process, or publish "
                "the team again",
                self._spec.module,
                name,
            )

    async def call(self, tool: ToolSpec, arguments: dict[str, Any], context: ToolContext) -> Outcome:
        found = self._tools[str(tool.target["function"])]
        try:
            bound = partial(found.function, **found.signature.parse(arguments))
            bound.keywords.update(dict.fromkeys(found.context_names, context))
            result = bound() if found.is_async else await _in_thread(bound)
            if inspect.isawaitable(result):
                result = await result
        except WrongArguments as error:
            return Outcome(f"{error} Nothing was done.", is_error=True)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # A function that awaits a cancelled task of its own has failed, and must not stop the turn.
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            log.info("The tool %s of %s raised an error", tool.name, self._name, exc_info=True)
            return Outcome(f"{type(error).__name__}: {error}".removesuffix(": "), is_error=True)
        return Outcome(_as_text(result))

    async def close(self) -> None:
        pass

    async def _load(self) -> list[_Tool]:
        module = self._spec.module
        if not (module or self._handed):
            raise Unusable(
                "this process was not handed the function. Pass it as Loom(tools=[{}]), or put it in a "
                "module that a toolset names",
                self._name,
            )
        values: list[Any] = await _in_thread(self._import) if module else [self._handed]
        marked = {value: marking for value in values if (marking := marking_of(value))}
        if not marked:
            raise Unusable("the module {} has no function that is marked with @tool", module)
        return [_Tool(function, marking) for function, marking in marked.items()]

    def _import(self) -> list[Any]:
        module, folder = self._spec.module, self._spec.folder
        try:
            return list(vars(modules.load(module, folder)).values())
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
                places = Phrase("in {} or on Python's path", folder) if folder else Phrase("on Python's path")
                raise Unusable("this process finds no module {} {}", module, places) from error
            frames = [x for x in traceback.extract_tb(error.__traceback__) if x.name == "<module>"]
            where = Phrase(" ({}, line {})", frames[-1].filename, frames[-1].lineno) if frames else ""
            cause = f"{type(error).__name__}: {error}{where}"
            raise Unusable("the module {} cannot be imported: {}", module, cause) from error

    def _require_rules(self, marking: Marking) -> None:
        """A module's rules are its toolset's. One that only the function states would be ignored."""
        for key, wanted in marking.rules.model_dump(mode="json", exclude_unset=True).items():
            actual = getattr(self._spec, key)
            if not (marking.name in actual if isinstance(wanted, list) else wanted == actual):
                raise Unusable(
                    "@tool sets {} on {}, but a module's rules come from its toolset. Give the toolset {} = "
                    "{}",
                    key,
                    marking.name,
                    key,
                    to_json(wanted).decode(),
                )


async def _in_thread(work: Callable[[], T]) -> T:
    """A thread of its own: in a pool, functions that hang would hold up other calls, and the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except StopIteration as error:  # a future cannot carry it
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="tool", daemon=True).start()
    return await asyncio.wrap_future(future)


def _as_text(result: object) -> str:
    if isinstance(result, str):
        return result
    try:
        return to_json(result, fallback=str).decode()
    except ValueError:  # the function has acted, so a result that is not JSON is still a result
        return repr(result)
