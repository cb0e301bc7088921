"""What all commands share."""

import functools
import gc
import sys
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from lingbase.errors import Refusal
from lingbase.limits import MAX_TEXT_CHARS
from lingbase.replies import json_text, print_json, print_text, printable

Command = Callable[..., Any]


def _note_json(context: click.Context, _: click.Parameter, value: bool) -> None:
    if value:
        context.meta["json"] = True


JSON = click.option(
    "--json", is_flag=True, expose_value=False, callback=_note_json, help="Print one JSON object."
)
MAILBOX = click.option("--mailbox", metavar="PATH", help="Default: $LINGMESSAGE_HOME, else ~/.lingmessage.")


def stacked(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several options as one decorator, in this order."""
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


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


@contextmanager
def loading() -> Iterator[None]:
    """For the imports of large libraries. Their objects last until exit, so the collector skips them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def with_loom(command: Callable[..., Awaitable[int | None]]) -> Callable[..., int | None]:
    """Run an async command with an open `Loom` as its first argument, and give it `--json`."""

    @JSON
    @functools.wraps(command)
    def run(**options: Any) -> int | None:
        with loading():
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


async def print_json_list(key: str, batches: AsyncIterable[Sequence[object]]) -> int:
    """Print a reply as its list is read, and return the exit code. `ok` comes last, when it is known."""
    from asyncio import CancelledError

    ending: Mapping[str, object] = {"ok": True}
    code = 0
    sys.stdout.write(f"{{{json_text(key)}: [")
    try:
        comma = ""
        async for batch in batches:
            sys.stdout.write(comma + json_text(batch)[1:-1])
            comma = ", "
    except Refusal as refusal:
        ending, code = refusal.reply(), 1
    except CancelledError:  # Ctrl-C, which would otherwise be a second reply inside this one
        ending, code = Refusal("interrupted", "Interrupted.").reply(), 130
    print(f"], {json_text(ending)[1:]}")
    return code


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line a row. Rich's own tables take seconds over a long roster."""
    from rich.cells import cell_len

    lines = [[_one_line(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    titles, *body = (
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    )
    click.secho(titles, bold=True)
    sys.stdout.write("".join(f"{line}\n" for line in body))


def reply_table(
    data: Mapping[str, object], header: Sequence[str], rows: Sequence[Sequence[object]], if_empty: str = ""
) -> None:
    """Print the data under `--json`. Otherwise print the table, or `if_empty` if it has no rows."""
    reply(data, if_empty if if_empty and not rows else lambda: print_table(header, rows))


def _one_line(cell: object) -> str:
    return "" if cell is None else printable(" ".join(str(cell).splitlines()).replace("\t", " "))
