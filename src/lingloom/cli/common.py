"""What all commands share."""

import functools
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

import click

from lingbase.errors import Refusal
from lingbase.limits import MAX_TEXT_CHARS
from lingbase.replies import print_json, print_text, printable


def _note_json(context: click.Context, _: click.Parameter, value: bool) -> None:
    if value:
        context.meta["json"] = True


JSON = click.option(
    "--json", is_flag=True, expose_value=False, callback=_note_json, help="Print one JSON object."
)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def text_or_stdin(_: click.Context, __: click.Parameter, text: str) -> str:
    if text != "-":
        return text
    try:
        with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as stdin:
            return stdin.read(MAX_TEXT_CHARS + 1)
    except UnicodeDecodeError:
        raise Refusal("not_utf8", "Standard input is not UTF-8 text. Convert it to UTF-8.") from None


def with_loom(command: Callable[..., Awaitable[int | None]]) -> Callable[..., int | None]:
    """Run an async command with an open `Loom` as its first argument, and give it `--json`."""

    @JSON
    @functools.wraps(command)
    def run(**options: Any) -> int | None:
        import asyncio

        from lingloom.loom import Loom
        from lingloom.operations.exporters import start_telemetry

        async def call() -> int | None:
            async with Loom() as loom:
                start_telemetry(loom.settings)
                return await command(loom, **options)

        return asyncio.run(call())

    return run


def reply(data: Mapping[str, object], text: str | Callable[[], None]) -> None:
    """Print the data under `--json`. Otherwise print the text, or call it."""
    if wants_json():
        print_json(data)
    elif isinstance(text, str):
        print_text(text)
    else:
        text()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(title, overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*("" if cell is None else printable(str(cell)) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 10_000  # a pipe gets one line a row
    console.print(table)
