"""Commands that an agent's client starts."""

import click

from lingbase.replies import print_json, print_text
from lingloom.cli.common import JSON, MAILBOX, loading, wants_json


@click.command()
@click.option("--as", "member", metavar="NAME", help="Send all mail, and make all claims, as NAME.")
@MAILBOX
@click.option("--workdir", metavar="PATH", help="Work on this workdir alone.")
@click.option("--work-root", metavar="PATH", help="Work on any workdir in this folder. Default: ~/lll-work.")
@click.option("--allow-commands", is_flag=True, help="Let new tasks have commands, checks and teams.")
@JSON
def mcp(
    member: str | None, mailbox: str | None, workdir: str | None, work_root: str | None, allow_commands: bool
) -> None:
    """Give an agent mail, tasks and teams, as an MCP server on stdio.

    \b
    Example: claude mcp add lingloom -- lingloom mcp --as claude
    """
    if workdir and work_root:
        raise click.UsageError("Give --workdir or --work-root, not both.")
    with loading():
        import asyncio
        import signal

        from lingloom.mcp.access import Access
        from lingloom.mcp.server import serve

    # The SDK reads in a thread that nothing interrupts, and all that has been acknowledged is on disk.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    places = {"mailbox": mailbox, "workdir": workdir, "work_root": work_root}
    asyncio.run(serve(Access(member=member, allows_commands=allow_commands, **places)))


@click.command("mail-hook")
@click.option("--as", "member", metavar="NAME", required=True, help="The member whose mail it is.")
@MAILBOX
@JSON
def mail_hook(member: str, mailbox: str | None) -> None:
    """Print a short notice of unread mail, for an agent's hook.

    It prints nothing when there is none, and marks nothing as read.
    """
    from lingloom.mcp.hook import mail_notice
    from lingmessage.mailbox import Mailbox

    unread, notice = mail_notice(Mailbox(mailbox), member)
    if wants_json():
        print_json({"unread": unread, "additional_context": notice})
    elif notice:
        print_text(notice)
