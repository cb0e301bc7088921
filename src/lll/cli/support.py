"""What the commands share: adding one, reading values, and printing a reply."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import lll
from lingbase.errors import Refusal
from lingbase.replies import Parser, print_json, print_text, warn

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[Parser]
else:
    Commands = object


_NOT_OPTIONS = ("workdir", "json", "handler", "parser", "schema")


class Reply(NamedTuple):
    """The JSON fields of a reply, and its plain form. `ok` false in the fields means exit 1."""

    fields: Mapping[str, Any]
    text: str


class Call:
    """One run of a command."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.warnings: list[str] = []

    @cached_property
    def workdir(self) -> lll.Workdir:
        return lll.Workdir(self.args.workdir, on_warning=self.warn)

    def warn(self, text: str) -> None:
        self.warnings = [*self.warnings[-49:], text]
        warn(text)

    def options(self, *names: str) -> dict[str, Any]:
        """The options that were given, or only the named ones. The API's own defaults serve for the rest."""
        names = names or tuple(name for name in vars(self.args) if name not in _NOT_OPTIONS)
        return {name: value for name in names if (value := getattr(self.args, name, None)) is not None}

    def run(self) -> int:
        try:
            reply: Reply = self.args.handler(self)
        except Refusal as refusal:
            refusal.details |= {"warnings": self.warnings} if self.warnings else {}
            raise
        fields = {"schema": f"lll.{self.args.schema}.v1"}
        if "workdir" in vars(self):
            fields["workdir"] = self.workdir.root
        whole: dict[str, Any] = {**fields, **reply.fields}
        if self.warnings:
            whole["warnings"] = [*whole.get("warnings", ()), *self.warnings]
        if self.args.json:
            print_json(whole)
        elif reply.text:
            print_text(reply.text)
        return 0 if whole.get("ok", True) else 1


def add_group(commands: Commands, name: str, summary: str) -> Commands:
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(
        required=True, metavar="COMMAND"
    )


def add_command(
    commands: Commands,
    name: str,
    handler: Callable[[Call], Reply],
    *,
    workdir: bool = True,
    schema: str | None = None,
) -> Parser:
    """Add a command. Its handler's docstring is its help."""
    text = handler.__doc__ or ""
    parser = commands.add_parser(name, help=text.partition("\n")[0], description=text)
    parser.set_defaults(
        handler=handler, parser=parser, schema=schema or ".".join(parser.prog.split()[1:]).replace("-", "_")
    )
    if workdir:
        parser.add_argument("workdir", metavar="WORKDIR", help="the workdir's folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def failure(code: str, messages: Sequence[str]) -> dict[str, object]:
    """The fields that mark a reply as failed, with the first message. Empty if there is no message."""
    return Refusal(code, messages[0]).reply() if messages else {}


def count(text: str) -> int:
    if not text.isdecimal() or len(text) > 12:
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a whole number, 0 or more")
    return int(text)


def add_duration(parser: Parser, flag: str, help: str, *, dest: str | None = None) -> None:
    parser.add_argument(flag, dest=dest, type=_duration, metavar="TIME", help=help)


def _duration(text: str) -> float:
    unit = {"s": 1, "m": 60, "h": 3600, "d": 86400}.get(text[-1:].lower())
    try:
        seconds = float(text[:-1]) * unit if unit else float(text)
    except ValueError:
        seconds = -1
    if not 0 <= seconds < 1e9:
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a length of time, such as 90, 30m or 8h")
    return seconds


def json_object(text: str) -> dict[str, Any]:
    value = json_or_text(text)
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a JSON object")
    return value


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
