"""The `worker` command."""

from typing import TYPE_CHECKING

import click

from lingloom.cli.common import reply, with_loom

if TYPE_CHECKING:
    from lingloom.loom import Loom


@click.command()
@with_loom
async def worker(loom: "Loom") -> None:
    """Run turns for the servers that share this database, until SIGTERM or Ctrl-C."""
    await loom.keep_recovering()
    reply({}, "Stopped.")
