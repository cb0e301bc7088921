"""The `user`, `key` and `rotate-key` commands."""

import sys
from collections.abc import Awaitable, Callable
from datetime import UTC, date, datetime, time, tzinfo
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from lingbase.replies import UsageError
from lingloom.cli.common import JSON, reply, reply_table, stacked, with_loom

if TYPE_CHECKING:
    from lingloom.accounts.users import Credentials, User
    from lingloom.loom import Loom
    from lingloom.records import Page

T = TypeVar("T")


class _Cap(click.ParamType[Any]):
    """A number, or the word `none`, which stays a word so that it differs from no option."""

    name = "tokens"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return "none" if str(value).lower() == "none" else click.INT.convert(value, param, ctx)


_CAP = click.option("--daily-tokens", type=_Cap(), help="The most tokens a day, or 'none'.")
_PASSWORD = click.option(
    "--password", help="Left out, one is generated and shown. '-' asks for it, or reads standard input."
)
_SEARCH = click.option("--search", default="", help="Only those that hold this text.")
_USER_FIELDS = stacked(
    click.option("--display-name"),
    click.option("--group", help="A group is made when it is first named. '' is no group."),
    click.option("--role", type=click.Choice(["admin", "manager", "user"])),
    click.option(
        "--manages",
        metavar="GROUP",
        multiple=True,
        help="A group that a manager looks after; give it once for each. '' or left out: their own group.",
    ),
    _CAP,
)
_KEY_FIELDS = stacked(
    click.option("--label", help="What the key is for."),
    _CAP,
    click.option(
        "--expires", metavar="WHEN", help="A time from now (90d), a last day (2030-06-30), or 'none'."
    ),
    click.option("--teams", metavar="A,B", help="The only teams that it may ask. '' lifts the limit."),
    click.option("--requests-per-minute", type=_Cap(), metavar="NUMBER", help="A rate limit, or 'none'."),
)
_IS_GROUP = click.option("--group", "is_group", is_flag=True, help="NAME is a group.")
_OUTPUT = click.option(
    "--output", type=click.Path(path_type=Path), help="Write the passwords to this new CSV file."
)
_YES = click.option("--yes", is_flag=True, help="Do not ask first at a terminal.")


@click.group()
@JSON
def user() -> None:
    """Manage who can sign in."""


@user.command()
@click.argument("name")
@_PASSWORD
@_USER_FIELDS
@with_loom
async def add(loom: "Loom", name: str, password: str | None, **options: Any) -> None:
    """Add a user."""
    _reply_credentials(
        await loom.accounts.add_user(name, _read_password(password), **_given(options)), "Added"
    )


@user.command("list")
@_SEARCH
@click.option("--group", help="Only this group's members.")
@with_loom
async def list_users(loom: "Loom", search: str, group: str | None) -> None:
    """List the users."""
    found = await _all_pages(partial(loom.accounts.users, search, group=group))
    header = ("NAME", "DISPLAY NAME", "ROLE", "GROUP", "STATE", "DAILY TOKENS")
    rows = [(u.name, u.display_name, u.role, u.group, _state(u), u.daily_tokens) for u in found]
    reply_table({"users": [u.to_json() for u in found]}, header, rows)


@user.command("set")
@click.argument("name")
@_USER_FIELDS
@with_loom
async def set_user(loom: "Loom", name: str, **options: Any) -> None:
    """Change a user's display name, group, role or daily cap."""
    if not (fields := _given(options)):
        raise UsageError("Name what to change: --display-name, --group, --role, --manages or --daily-tokens.")
    changed = await loom.accounts.update_user(name, **fields)
    reply({"user": changed.to_json()}, f"Changed {changed.name}.")


@user.command()
@click.argument("name")
@_IS_GROUP
@with_loom
async def disable(loom: "Loom", name: str, is_group: bool) -> None:
    """Disable a user or a whole group, at once. Their conversations are kept."""
    await _set_active(loom, name, is_group, active=False)


@user.command()
@click.argument("name")
@_IS_GROUP
@with_loom
async def enable(loom: "Loom", name: str, is_group: bool) -> None:
    """Enable a disabled user or group again."""
    await _set_active(loom, name, is_group, active=True)


@user.command("reset-password")
@click.argument("name")
@_PASSWORD
@with_loom
async def reset_password(loom: "Loom", name: str, password: str | None) -> None:
    """Give a user a new password, and sign them out everywhere."""
    _reply_credentials(await loom.accounts.reset_password(name, _read_password(password)), "Reset")


@user.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--preview", is_flag=True, help="Show what would change, and change nothing.")
@_OUTPUT
@click.option("--encoding", default="utf-8", show_default=True, help="Such as gb18030, cp1252 or utf-16.")
@click.option(
    "--namesakes",
    type=click.Choice(["move", "add"]),
    help="For people named like a user in another group: move that user, or add another.",
)
@click.option("--new", metavar="NAME", multiple=True, help="Add this namesake as another person.")
@_YES
@with_loom
async def import_(loom: "Loom", file: Path, namesakes: Any, new: tuple[str, ...], **how: Any) -> None:
    """Add everyone in an .xlsx or CSV roster, with generated passwords to hand out.

    The columns are name, display name, group and daily cap. People who exist keep their passwords.
    """
    from lingloom.accounts.roster_plan import Answers
    from lingloom.cli import handout

    await handout.import_roster(loom, file, Answers(namesakes, new), **how)


@user.command("reset-passwords")
@click.argument("group")
@_OUTPUT
@_YES
@with_loom
async def reset_passwords(loom: "Loom", group: str, output: Path | None, yes: bool) -> None:
    """Give a group's ordinary users new passwords to hand out, and sign them out."""
    from lingloom.cli import handout

    await handout.reset_passwords(loom, group, output, yes=yes)


@click.group()
@JSON
def key() -> None:
    """Manage API keys. KEY is an id or a prefix from `key list`."""


@key.command()
@click.argument("holder", metavar="USER")
@_KEY_FIELDS
@with_loom
async def create(loom: "Loom", holder: str, **options: Any) -> None:
    """Make a key that acts as this user. It is shown only once."""
    made, secret = await loom.accounts.create_key(holder, **await _key_fields(loom, options))
    reply({**made.to_json(), "key": secret}, secret)


@key.command("list")
@click.argument("holder", metavar="[USER]", required=False)
@_SEARCH
@with_loom
async def list_keys(loom: "Loom", holder: str | None, search: str) -> None:
    """List the keys, newest first."""
    found = await _all_pages(partial(loom.accounts.keys, holder, search=search))
    header = ("ID", "PREFIX", "USER", "LABEL", "STATE", "DAILY TOKENS", "PER MINUTE", "TEAMS", "EXPIRES")
    rows = [
        (
            *(k.id, k.prefix, k.user, k.label, k.state, k.daily_tokens, k.requests_per_minute),
            k.teams and ",".join(k.teams),
            k.expires_at and f"{k.expires_at.astimezone():%Y-%m-%d %H:%M}",
        )
        for k in found
    ]
    reply_table({"keys": [k.to_json() for k in found]}, header, rows)


@key.command("set")
@click.argument("which", metavar="KEY")
@_KEY_FIELDS
@with_loom
async def set_key(loom: "Loom", which: str, **options: Any) -> None:
    """Change a key's label or limits."""
    if not (fields := await _key_fields(loom, options)):
        raise UsageError("Name what to change, such as --daily-tokens, --expires or --teams.")
    changed = await loom.accounts.update_key(which, **fields)
    reply(changed.to_json(), f"Changed key {changed.id} of {changed.user}.")


@key.command()
@click.argument("which", metavar="KEY")
@with_loom
async def revoke(loom: "Loom", which: str) -> None:
    """Revoke a key, at once. This cannot be undone."""
    revoked = await loom.accounts.revoke_key(which)
    reply(revoked.to_json(), f"Revoked key {revoked.id} of {revoked.user}.")


@click.command("rotate-key")
@with_loom
async def rotate_key(loom: "Loom") -> None:
    """Encrypt the stored tokens under a new master key. Servers can keep running.

    A generated key is replaced in the home. For a key from the environment, first set
    LINGLOOM_NEW_MASTER_KEY beside it on every machine.
    """
    tokens, key_file = await loom.accounts.rotate_master_key()
    next_step = (
        f"The new key is {key_file}: save a copy with your backups."
        if key_file
        else "Now put the value of LINGLOOM_NEW_MASTER_KEY in LINGLOOM_MASTER_KEY, and unset it."
    )
    reply(
        {"tokens": tokens, "key_file": key_file and str(key_file)},
        f"Tokens encrypted anew: {tokens}. {next_step} Earlier backups still need the earlier key.",
    )


def _given(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value not in (None, ())}
    lifted = [
        name for name in ("daily_tokens", "requests_per_minute", "expires") if given.get(name) == "none"
    ]
    return given | dict.fromkeys(lifted)


async def _key_fields(loom: "Loom", options: dict[str, Any]) -> dict[str, Any]:
    fields = _given(options)
    if "teams" in fields:
        fields["teams"] = fields["teams"].replace(",", " ").split() or None
    if "expires" in fields:
        when = fields.pop("expires")
        fields["expires_at"] = None if when is None else _expiry(when, await loom.accounts.time_zone())
    return fields


def _expiry(when: str, zone: tzinfo) -> datetime:
    """A day counts to its end."""
    from lingloom.operations.periods import parse_duration

    try:
        return datetime.combine(date.fromisoformat(when), time(23, 59, 59), zone)
    except ValueError:
        return datetime.now(UTC) + parse_duration(when)


def _read_password(password: str | None) -> str | None:
    if password != "-":
        return password
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline(1000).rstrip("\r\n")


async def _all_pages(fetch: Callable[..., Awaitable["Page[T]"]]) -> list[T]:
    from lingloom.store.sql import MAX_PAGE

    found: list[T] = []
    while items := (await fetch(limit=MAX_PAGE, offset=len(found))).items:
        found += items
    return found


async def _set_active(loom: "Loom", name: str, is_group: bool, *, active: bool) -> None:
    verb = "Enabled" if active else "Disabled"
    if is_group:
        group = await loom.accounts.set_group_active(name, active)
        reply({"group": group._asdict()}, f"{verb} the group {group.name}. Members: {group.users:,}.")
    else:
        changed = await loom.accounts.update_user(name, active=active)
        note = "" if changed.group_active else f" The group {changed.group} is disabled."
        reply({"user": changed.to_json()}, f"{verb} {changed.name}.{note}")


def _state(person: "User") -> str:
    return "disabled" if not person.active else "active" if person.group_active else "group disabled"


def _reply_credentials(made: "Credentials", verb: str) -> None:
    shown = f" The password is {made.password}" if made.password else ""
    reply({"user": made.user.to_json(), "password": made.password}, f"{verb} {made.user.name}.{shown}")
