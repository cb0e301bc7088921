"""The `worker` command."""

from typing import TYPE_CHECKING

import click

from lingbase.errors import Refusal
from lingloom.cli.common import reply, with_loom

if TYPE_CHECKING:
    from lingloom.loom import Loom

DRAIN_SECONDS = 20


@click.command()
@with_loom
async def worker(loom: "Loom") -> None:
    """Run turns for the servers that share this PostgreSQL database.

    On SIGTERM or Ctrl-C it takes no more, gives running turns 20 seconds, and leaves the rest to other
    processes. A second signal leaves them at once.
    """
    import asyncio
    import signal

    from lingloom.operations.logs import configure_logging

    if loom.settings.is_sqlite:
        raise Refusal(
            "worker_needs_postgresql",
            "A worker needs PostgreSQL. Set LINGLOOM_DATABASE_URL, or run `lingloom serve` alone.",
        )
    configure_logging(loom.settings)
    for duty in (loom.keep_recovering, lambda: loom.drain(DRAIN_SECONDS)):
        task = asyncio.create_task(duty())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
    reply({}, "The worker has stopped.")
