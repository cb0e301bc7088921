"""Commands that maintain the database. Most open no Loom, so that they work on a broken one."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lingbase.errors import Refusal
from lingbase.replies import UsageError
from lingloom.cli.common import JSON, counted, loading, print_table, reply, wants_json, with_loom

if TYPE_CHECKING:
    from lingloom.loom import Loom
    from lingloom.settings import Settings


def _settings() -> "Settings":
    from lingloom.settings import Settings

    return Settings.load()


@click.command()
@JSON
def migrate() -> None:
    """Create the database, or bring it to this release's schema. Safe when two run at once."""
    with loading():
        from lingloom.operations.database import upgrade

    found, schema = upgrade(_settings())
    done = "is up to date at" if found == schema else f"went from {found} to" if found else "was created with"
    reply({"schema": schema, "previous": found}, f"The database {done} schema {schema}.")


@click.command()
@click.argument("file", required=False)
@click.option("--force", is_flag=True, help="Write over FILE if it exists.")
@JSON
def backup(file: str | None, force: bool) -> None:
    """Save the database as it is at one moment, also while it is in use. The master key is left out.

    FILE may be a folder, or - for standard output. Without it, the backup goes to backups/ in the home.
    """
    with loading():
        from lingloom.operations import backup as backups

    settings = _settings()
    if file == "-":
        if wants_json() or sys.stdout.isatty():
            raise UsageError("Send the backup to a file or a pipe, without --json.")
        backups.write_backup(settings, sys.stdout.buffer)
        click.echo(backups.key_notice(settings), err=True)
        return
    path, rows = backups.save_backup(settings, Path(file) if file else None, overwrite=force)
    notice = backups.key_notice(settings)
    data = {"file": str(path), "rows": rows, "includes_master_key": False, "notice": notice}
    reply(data, f"Saved {_contents(rows)} to {path}.\n{notice}")


@click.command()
@click.argument("file")
@click.option("--force", is_flag=True, help="Replace what the database holds.")
@click.option("--drop-tokens", is_flag=True, help="Do without the stored tokens and their master key.")
@JSON
def restore(file: str, force: bool, drop_tokens: bool) -> None:
    """Fill a new database, SQLite or PostgreSQL, from a backup. FILE may be - for standard input."""
    with loading():
        from lingloom.operations.restore import restore_backup

    with click.open_file(file, "rb") as source:
        rows = restore_backup(_settings(), source, replace=force, drop_tokens=drop_tokens)
    advice = " Enter the tokens of connections and toolsets again." if drop_tokens else ""
    reply({"rows": rows}, f"Restored {_contents(rows)}.{advice}")


def _contents(rows: dict[str, int]) -> str:
    counts = {name: rows.get(name, 0) for name in ("conversations", "turns", "teams", "users")}
    counts |= {name: rows[name] for name in ("documents", "attachments") if rows.get(name)}
    return ", ".join(counted(count, name[:-1]) for name, count in counts.items())


@click.command()
@click.option("--older-than", required=True, metavar="AGE", help="Such as 12h, 90d, 4w or 1y.")
@click.option("--hidden-only", is_flag=True, help="Keep the conversations that show in chat history.")
@click.option("--dry-run", is_flag=True, help="Count, and delete nothing.")
@with_loom
async def prune(loom: "Loom", older_than: str, hidden_only: bool, dry_run: bool) -> None:
    """Delete conversations that have been unused for AGE. Usage totals and the audit log stay."""
    from lingloom.operations.periods import parse_duration
    from lingloom.operations.prune import prune_conversations

    age = parse_duration(older_than)
    gone = await prune_conversations(loom, age, hidden_only=hidden_only, dry_run=dry_run)
    what = f"{counted(gone.conversations, 'conversation')} with {counted(gone.turns, 'turn')}"
    reply({**gone._asdict(), "dry_run": dry_run}, f"{'Would delete' if dry_run else 'Deleted'} {what}.")


@click.command()
@click.option("--offline", is_flag=True, help="Do not call the model services.")
@JSON
def doctor(offline: bool) -> None:
    """Check the database, secrets, connections and disk. Exits 1 if any check fails."""
    with loading():
        import asyncio

        from lingloom.operations.doctor import examine

    checks = asyncio.run(examine(_settings(), offline=offline))
    listed = [check._asdict() for check in checks]
    if not wants_json():
        print_table(("Check", "Result", "Detail"), checks)
    if failed := [check.name for check in checks if check.status == "failed"]:
        raise Refusal("unhealthy", f"These checks failed: {', '.join(failed)}.", checks=listed)
    reply({"checks": listed}, "No check failed.")
