"""Commands for team files."""

from __future__ import annotations

import json
import sys
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from lingbase.replies import warn
from lingloom.cli.common import reply, reply_table, with_loom

if TYPE_CHECKING:
    from lingloom.catalog.changes import Change
    from lingloom.catalog.rollback import Kept
    from lingloom.catalog.transfer import Preview
    from lingloom.loom import Loom


@click.command()
@click.argument("file")
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--force", is_flag=True, help="Overwrite drafts and edits made in the console.")
@with_loom
async def apply(loom: Loom, file: str, dry_run: bool, force: bool) -> None:
    """Publish the teams of a team file that changed.

    All of FILE is checked first. If anything is wrong, nothing changes.
    """
    if dry_run:
        preview = await loom.catalog.preview(file, force=force)
        reply({"dry_run": True, **preview.to_json()}, "\n".join(_preview_lines(preview)))
        return
    applied = await loom.apply(file, force=force)
    lines = [
        f"{a.team}: {'published as' if a.changed else 'unchanged at'} revision {a.revision}" for a in applied
    ]
    reply({"teams": [a._asdict() for a in applied]}, "\n".join(lines) or "Saved. The file has no teams.")
    await _warn_of_expiry(loom)


@click.command()
@click.argument("team")
@click.argument("revision", type=int)
@with_loom
async def rollback(loom: Loom, team: str, revision: int) -> None:
    """Make an earlier revision the live one, with its agents as they were.

    New conversations get it at once. No revision is deleted, so another rollback undoes this one.

    \b
    Example: lingloom rollback desk 3
    """
    done = await loom.catalog.rollback(team, revision)
    if done.previous == revision:
        lines = [f"{team}: revision {revision} is live already"]
    else:
        lines = [f"{team}: revision {revision} is live, in place of {done.previous}"]
        lines += _change_lines(await loom.catalog.changes(team, done.previous, revision))
        lines += map(_kept_line, done.kept)
    reply(done._asdict() | {"kept": [each._asdict() for each in done.kept]}, "\n".join(lines))


@click.command()
@with_loom
async def teams(loom: Loom) -> None:
    """List the teams and their published revisions."""
    found = await loom.catalog.team_summaries()
    rows = [
        (t["team"], t["revision"] or "draft", t["template"], _open_to(t), t["description"]) for t in found
    ]
    reply_table({"teams": found}, ("Team", "Revision", "Template", "Open to", "Description"), rows)
    await _warn_of_expiry(loom)


@click.command("default-team")
@click.argument("team", required=False)
@with_loom
async def choose_default(loom: Loom, team: str | None) -> None:
    """Show or set the team that a new chat opens on. '' sets none."""
    from lingloom.operations.default_team import default_team, set_default_team

    if team is not None:
        await set_default_team(loom, team or None)
    name = await default_team(loom)
    reply({"team": name}, f"New chats open on {name}." if name else "There is no default team.")


@click.command()
@with_loom
async def tools(loom: Loom) -> None:
    """List each toolset's tools, and whether they read, act or wait for an approval.

    These are the tools that were found by the last `apply`. `lingloom doctor` asks for them anew.
    """
    found = (await loom.catalog.toolsets()).values()
    rows = [
        (
            toolset.name,
            tool.name,
            f"waits for {tool.approver}" if tool.effect == "waits" else tool.effect,
            textwrap.shorten(tool.description, 70, placeholder="…"),
        )
        for toolset in found
        for tool in toolset.tools.values()
    ]
    header = ("Toolset", "Tool", "A call", "Description")
    nothing = "There are no tools. Add a [tools.NAME] table to a team file, and apply it."
    reply_table({"toolsets": [toolset.summary() for toolset in found]}, header, rows, nothing)


@click.command()
@click.argument("team", required=False)
@with_loom
async def export(loom: Loom, team: str | None) -> None:
    """Print a team file, without tokens or other secrets.

    \b
    Example: lingloom export review > review.toml
    """
    from lingloom.catalog.transfer import to_toml

    document = await loom.catalog.export(team)

    def write_file() -> None:
        sys.stdout.buffer.write(to_toml(document).encode())  # TOML is UTF-8, whatever the console is

    reply(document, write_file)


def _preview_lines(preview: Preview) -> Iterator[str]:
    for action, subject, detail in preview.saved:
        if action not in ("team.publish", "team.draft.update"):  # the lines of each team say more
            shown = {key: value for key, value in detail.items() if (key, value) != ("token_changed", False)}
            yield f"{action} {subject} {json.dumps(shown, ensure_ascii=False) if shown else ''}".rstrip()
    for team, revision, changed in preview.teams:
        yield f"{team}: {'would be published as' if changed else 'unchanged at'} revision {revision}"
        yield from _change_lines(preview.changes.get(team, []))
    yield "Nothing was changed: this was a dry run."


def _change_lines(changes: list[Change]) -> Iterator[str]:
    for change in changes:
        yield "  " + " ".join(filter(None, (change.part, change.name, change.field)))
        yield from (f"    {line.sign} {line.text}" for line in change.lines)


def _kept_line(kept: Kept) -> str:
    subject = "The draft" if kept.kind == "draft" else f"Agent {kept.name!r}"
    what = "unpublished changes"
    if kept.shared_with:
        what = f"newer settings, since {kept.shared_with!r} is published with them"
    return f"{subject} keeps its {what}. They go live when you next publish this team."


def _open_to(team: dict[str, Any]) -> str:
    if not team["enabled"]:
        return "nobody"
    return "everyone" if team["groups"] is None else ", ".join(("admins", *team["groups"]))


async def _warn_of_expiry(loom: Loom) -> None:
    for found in await loom.catalog.connections():
        if found.expires_soon:
            warn(f"The token of {found.name!r} lasts only until {found.spec.token_expires_at:%Y-%m-%d}.")
