"""The table of commands."""

from importlib import import_module

import click

from lingbase import __version__
from lingbase.replies import UsageError
from lingloom.cli.common import JSON

# Each command, and the module here that holds it. A module imports the rest of Lingloom only when it runs.
COMMANDS = {
    "apply": "teams",
    "ask": "turns",
    "export": "teams",
    "approvals": "approvals",
    "approve": "approvals",
    "deny": "approvals",
    "resume": "turns",
    "fork": "turns",
    "show": "turns",
    "stop": "turns",
    "rollback": "teams",
    "teams": "teams",
    "default-team": "teams",
    "tools": "teams",
    "knowledge": "knowledge",
    "eval": "evals",
    "discuss": "discuss",
    "continue": "discuss",
    "plan": "discuss",
    "mcp": "mcp",
    "mail-hook": "mcp",
    "serve": "serve",
    "user": "accounts",
    "key": "accounts",
    "rotate-key": "accounts",
    "worker": "serve",
    "usage": "usage",
    "cap": "caps",
    "time-zone": "caps",
    "backup": "operations",
    "doctor": "operations",
    "migrate": "operations",
    "prune": "operations",
    "restore": "operations",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        members = vars(import_module(f"lingloom.cli.{COMMANDS[cmd_name]}")).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # given its errno, Click would exit with 1, as if for a refusal
            raise BrokenPipeError from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, message="lingloom %(version)s")
@JSON
def lingloom() -> None:
    """Teams of AI agents whose work survives a crash.

    \b
    Try: lingloom ask review "Why is the sky blue?"
    """


def dispatch(args: list[str]) -> int | None:
    try:
        code = lingloom.main(args or ["--help"], "lingloom", standalone_mode=False)
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "lingloom"
        raise UsageError(f"{error.format_message()} See '{command} --help'.") from None
    return code if isinstance(code, int) else None
