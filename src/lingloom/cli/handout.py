"""Importing a roster file, and writing out the new passwords."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import click

from lingbase.errors import Refusal
from lingbase.files import replace_file, write_new_file
from lingbase.limits import MAX_RECORD_BYTES
from lingbase.replies import print_text, warn
from lingloom.accounts.roster_plan import Answers, Change, Preview
from lingloom.accounts.rosters import HANDOUT_HEADER, handout_rows, read_roster, with_passwords
from lingloom.accounts.users import Credentials
from lingloom.cli.common import print_table, reply, wants_json
from lingloom.loom import Loom
from lingloom.operations.spreadsheet import to_csv

_ACTIONS = {"add": "to add", "move": "to move", "update": "to update", "keep": "unchanged", "ask": "in doubt"}


async def import_roster(
    loom: Loom, file: Path, answers: Answers, output: Path | None, *, encoding: str, preview: bool, yes: bool
) -> None:
    with file.open("rb") as opened:
        data = opened.read(MAX_RECORD_BYTES + 1)
    roster = await read_roster(loom.reader, data, str(file), encoding)
    if preview:
        plan = await loom.accounts.rosters.preview(roster, answers)
        reply(plan.to_json(), lambda: _show(plan))
        return
    version = None
    with _reserved(output):
        if not yes and _can_ask():
            plan = await loom.accounts.rosters.preview(roster, answers)
            _show(plan)
            version = plan.version
            if all(change.action != "ask" for change in plan.changes):  # or the import says how to answer
                _confirm("Import it?")
        imported = await loom.accounts.rosters.apply(roster, answers, version)
    created, updated, unchanged = len(imported.created), len(imported.updated), len(imported.unchanged)
    summary = f"Added {created:,}, updated {updated:,}, unchanged {unchanged:,}."
    _hand_out(imported.created, output, imported.to_json(), summary)


async def reset_passwords(loom: Loom, group: str, output: Path | None, *, yes: bool) -> None:
    with _reserved(output):
        if not yes and _can_ask():
            _confirm(f"Sign out the users in {group}, and replace their passwords?")
        reset = await loom.accounts.rosters.reset_passwords(group)
    _hand_out(reset, output, {"users": with_passwords(reset)}, f"New passwords: {len(reset):,}.")


def _can_ask() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and not wants_json()


def _confirm(question: str) -> None:
    if not click.confirm(question):
        raise Refusal("declined", "Nothing was changed.")


def _show(plan: Preview) -> None:
    columns = [(heading, (field or "ignored").replace("_", " ")) for heading, field in plan.roster.columns]
    print_table(("COLUMN", "READ AS"), columns)
    print()
    print_table(("WHERE", "ACTION", "NAME", "DISPLAY NAME", "GROUP", "DAILY TOKENS"), map(_row, plan.changes))
    print()
    for place in plan.roster.left_out:
        print_text(f"Left out: {place}")
    counts = Counter[str](change.action for change in plan.changes)
    print_text(
        ", ".join(f"{counts[action]:,} {words}" for action, words in _ACTIONS.items() if counts[action]) + "."
    )
    if counts["ask"]:
        print_text("Those in doubt have the name of a user in another group. See --namesakes.")


def _row(change: Change) -> list[object]:
    def shown(value: object) -> object:
        return "-" if value in (None, "") else value

    now = change.to_json()
    was = now["was"] or now
    fields = [
        shown(now[field]) if was[field] == now[field] else f"{shown(was[field])} -> {shown(now[field])}"
        for field in ("display_name", "group", "daily_tokens")
    ]
    return [change.place, _ACTIONS[change.action], change.name, *fields]


def _hand_out(
    people: list[Credentials], output: Path | None, data: Mapping[str, object], summary: str
) -> None:
    rows = handout_rows(people)
    if output:
        try:
            replace_file(output, to_csv(HANDOUT_HEADER, rows), mode=0o600)
        except OSError as error:  # the passwords are in force now, so they must come out somehow
            warn(f"{output} could not be written: {error.strerror}. The passwords are shown here instead.")
            output = None

    def show() -> None:
        if rows and not output:
            print_table([title.upper() for title in HANDOUT_HEADER], rows)
        print_text(summary + (f" The passwords are in {output}." if output else ""))

    reply(data, show)


@contextmanager
def _reserved(path: Path | None) -> Iterator[None]:
    """Find out before anything changes whether the file can be made. An earlier list is never replaced."""
    if path:
        write_new_file(path, b"", mode=0o600)
    try:
        yield
    except BaseException:
        if path:
            os.unlink(path)
        raise
