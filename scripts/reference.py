"""Print the command reference: `python -P scripts/reference.py > docs/commands.md`."""

import argparse
from collections.abc import Iterator

import click

import lingmessage.cli
import lll.cli
from lingloom.cli.commands import lingloom

INTRO = """# Command reference

Generated from the commands' help by `scripts/reference.py`.

Every command takes `--json` and then prints one JSON object with `ok`. A refusal is
`{"ok": false, "error": {"code", "message"}}` with exit code 1. Wrong usage exits with 2. Without `--json`,
the message goes to standard error.
"""

Row = tuple[str, str]


def entry(name: str, about: str, operands: list[str], options: list[Row]) -> str:
    lines = [f"### {name}", "", f"`{' '.join([name, *operands])}`", "", " ".join(about.split())]
    if shown := [(flag, text) for flag, text in options if flag != "--json" and "--help" not in flag]:
        lines += ["", "| Option | Meaning |", "|---|---|"]
        lines += ["| `{}` | {} |".format(*(cell.replace("|", "\\|") for cell in row)) for row in shown]
    return "\n".join([*lines, ""])


def click_entries(command: click.Command, name: str) -> Iterator[str]:
    context = click.Context(command)
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from click_entries(command.get_command(context, child), f"{name} {child}")
    else:
        options = [p.get_help_record(context) for p in command.params if isinstance(p, click.Option)]
        about = (command.help or "").partition("\b")[0]
        yield entry(name, about, command.collect_usage_pieces(context)[1:], list(filter(None, options)))


def argparse_entries(parser: argparse.ArgumentParser, name: str, about: str = "") -> Iterator[str]:
    operands, options = [], []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for listed in action._choices_actions:
                yield from argparse_entries(action.choices[listed.dest], f"{name} {listed.dest}", listed.help)
            return
        value = action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper()
        if not action.option_strings:
            operands.append(
                {"?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}.get(action.nargs, value)
            )
        elif action.help != argparse.SUPPRESS:
            flag = ", ".join(action.option_strings) + ("" if action.nargs == 0 else f" {value}")
            meaning = (action.help or "") % vars(action)
            options.append((flag, f"{meaning} [required]".strip() if action.required else meaning))
    yield entry(name, parser.description or about, operands, options)


if __name__ == "__main__":
    print(INTRO)
    print("## lingloom\n", *click_entries(lingloom, "lingloom"), sep="\n")
    print("## lingmessage\n", *argparse_entries(lingmessage.cli.build_parser(), "lingmessage"), sep="\n")
    print("## lll\n", *argparse_entries(lll.cli.build_parser(), "lll"), sep="\n", end="")
