"""A function as a tool: its docstring describes it, and its signature is all that it accepts."""

import inspect
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Annotated, Any, get_args

from anyio import to_thread
from mcp import types
from pydantic import BeforeValidator, Field

from lingbase.errors import Refusal
from lingloom.mcp.access import Access, Call
from lingloom.mcp.results import Result
from lingloom.tools.base import ADMIN_TOOL
from lingloom.tools.signature import Signature, WrongArguments

Function = Callable[..., Any]


class Mark(Enum):
    """On a parameter: how the server was started decides whether an agent may give it."""

    MEMBER = "--as"
    WORKDIR = "--workdir"
    COMMAND = "--allow-commands"


def about(text: str, **limits: Any) -> Any:
    return Field(description=text, **limits)


Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Member = Annotated[str, about("Your name in the mailbox"), Mark.MEMBER]
Offset = Annotated[int, about("The next_offset of the page before", ge=0)]
Start = Annotated[int, about("The next_start of the part before", ge=0)]
Limit = Annotated[int, Field(ge=1, le=200)]
Wait = Annotated[float, about("Seconds to wait", ge=0, le=3600)]


class Tool:
    def __init__(
        self, function: Function, access: Access, *, only_reads: bool, may_destroy: bool, acts_as_admin: bool
    ) -> None:
        self.name = function.__name__.rstrip("_")
        self._function = function
        self._fixed: dict[str, str] = {}
        self._withheld: dict[str, Mark] = {}
        settled = {Mark.MEMBER: access.member, Mark.WORKDIR: access.workdir}
        for name, parameter in inspect.signature(function).parameters.items():
            mark = next((x for x in get_args(parameter.annotation) if isinstance(x, Mark)), None)
            if mark and (value := settled.get(mark)):
                self._fixed[name], self._withheld[name] = value, mark
            elif mark is Mark.COMMAND and not access.allows_commands:
                self._withheld[name] = mark
        self._signature = Signature(function, self.name, hidden=["call", *self._withheld])
        self.definition = types.Tool(
            name=self.name,
            description=" ".join(self._signature.description.split()),
            inputSchema=self._signature.schema(with_null=False),
            annotations=types.ToolAnnotations(readOnlyHint=only_reads, destructiveHint=may_destroy),
            _meta={ADMIN_TOOL: True} if acts_as_admin else None,
        )

    async def run(self, call: Call, given: dict[str, Any]) -> Result:
        arguments = self._parse(given) | self._fixed
        bound = partial(self._function, call, **arguments)
        if inspect.iscoroutinefunction(bound):
            return dict(await bound())
        # In a thread, so that a wait or a check holds up no other call.
        return dict(await to_thread.run_sync(bound, abandon_on_cancel=True))

    def _parse(self, given: dict[str, Any]) -> dict[str, Any]:
        given = {name: x for name, x in given.items() if x is not None and x != self._fixed.get(name)}
        for name, mark in self._withheld.items():
            if name in given and mark is Mark.COMMAND:
                message = f"{name} needs a server that was started with {mark.value}. Leave it out."
                raise Refusal("commands_not_allowed", message)
            if name in given:
                message = f"This server's {mark.value} fixes {name} as {self._fixed[name]!r}. Leave it out."
                raise Refusal("fixed_argument", message)
        try:
            return self._signature.parse(given)
        except WrongArguments as error:
            raise Refusal("invalid_arguments", str(error)) from None
