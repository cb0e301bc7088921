"""The `cap` and `time-zone` commands."""

from typing import TYPE_CHECKING, Any

import click

from lingbase.replies import UsageError
from lingloom.cli.common import JSON, counted, print_table, reply, stacked, with_loom

if TYPE_CHECKING:
    from lingloom.accounts.caps import CapStanding
    from lingloom.loom import Loom

_HOLDER = stacked(
    click.option("--user", metavar="NAME", help="One user."),
    click.option("--key", metavar="KEY", help="One key, by its id or prefix."),
    click.option("--each-in", "member", metavar="GROUP", help="Each member of a group."),
    click.option("--group", metavar="GROUP", help="A whole group together."),
    click.option("--everyone", is_flag=True, help="The whole installation."),
)
_PERIODS = click.Choice(["day", "month"], case_sensitive=False)
_WHOM = {
    "key": "key {}",
    "user": "user {}",
    "member": "each in {}",
    "group": "group {}",
    "everyone": "everyone",
}


@click.group()
@JSON
def cap() -> None:
    """Limit what can be spent in a day or a month."""


@cap.command("set")
@_HOLDER
@click.option("--tokens", type=int, metavar="N", help="A cap in tokens.")
@click.option("--money", type=float, metavar="SUM", help="A cap in the currency of the agents' prices.")
@click.option("--per", type=_PERIODS, default="day", show_default=True, help="The period of the cap.")
@with_loom
async def set_cap(loom: "Loom", tokens: int | None, money: float | None, per: Any, **holder: Any) -> None:
    """Add a cap, or change the one with the same holder, unit and period.

    \b
    Example: lingloom cap set --each-in 7B --tokens 50000
             lingloom cap set --everyone --money 200 --per month
    """
    done = await loom.accounts.set_cap(*_one(holder), tokens=tokens, money=money, per=per)
    reply(done.to_json(), lambda: _print([done]))
    if money is not None and (unpriced := await loom.catalog.unpriced_agents()):
        names = ", ".join(unpriced[:10]) + (", …" if len(unpriced) > 10 else "")
        click.echo(f"Under this cap, agents with no prices do not answer: {names}.", err=True)


@cap.command("list")
@with_loom
async def list_caps(loom: "Loom") -> None:
    """Show each cap, and how much of it is spent."""
    found = await loom.accounts.caps()
    nothing = "There are no caps. Add one with `lingloom cap set`."
    reply({"caps": [each.to_json() for each in found]}, (lambda: _print(found)) if found else nothing)


@cap.command("remove")
@_HOLDER
@click.option(
    "--unit", type=click.Choice(["tokens", "money"], case_sensitive=False), help="Only in this unit."
)
@click.option("--per", type=_PERIODS, help="Only for this period.")
@with_loom
async def remove_caps(loom: "Loom", unit: Any, per: Any, **holder: Any) -> None:
    """Remove a holder's caps.

    \b
    Example: lingloom cap remove --group 7B --per month
    """
    gone = await loom.accounts.remove_caps(*_one(holder), unit=unit, per=per)
    reply({"removed": [each.to_json() for each in gone]}, f"Removed {counted(len(gone), 'cap')}.")


@click.command("time-zone")
@click.argument("zone", required=False)
@with_loom
async def time_zone(loom: "Loom", zone: str | None) -> None:
    """Show or change the time zone in which days and months begin.

    \b
    Example: lingloom time-zone Asia/Shanghai
    """
    now = await (loom.accounts.time_zone() if zone is None else loom.accounts.set_time_zone(zone))
    reply({"time_zone": now.key}, now.key)


def _one(options: dict[str, Any]) -> tuple[Any, str]:
    given = [(holder, name) for holder, name in options.items() if name not in (None, False)]
    if len(given) != 1:
        raise UsageError("Give one of --user, --key, --each-in, --group and --everyone.")
    holder, name = given[0]
    return holder, "" if holder == "everyone" else name


def _figure(amount: float) -> str:
    return f"{amount:,.6f}".rstrip("0").rstrip(".")


def _print(caps: "list[CapStanding]") -> None:
    rows = [
        (
            _WHOM[each.holder].format(each.label),
            f"{_figure(each.amount)} {'in money' if each.unit == 'money' else 'tokens'} a {each.per}",
            _figure(each.spent) + (f" (most: {each.spent_by})" if each.spent_by else ""),
            f"{each.resets_at:%Y-%m-%d} ({each.resets_at.tzinfo})",
        )
        for each in caps
    ]
    print_table(("For", "Cap", "Spent", "Starts again"), rows)
