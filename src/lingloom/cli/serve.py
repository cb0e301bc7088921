"""The `serve` and `worker` commands."""

import sys
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

import click

from lingbase.errors import Refusal
from lingloom.cli.common import JSON, loading, reply, with_loom

if TYPE_CHECKING:
    from lingloom.loom import Loom


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 lets other machines in.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8123, show_default=True, help="0 takes a free one."
)
@JSON
def serve(host: str, port: int) -> None:
    """Serve the chat, the console and the APIs, until SIGTERM or Ctrl-C.

    The first start shows the admin's password, unless LINGLOOM_ADMIN_PASSWORD sets it.
    """
    with loading():
        from lingloom.operations.logs import configure_logging
        from lingloom.settings import Settings
        from lingloom.web import server
        from lingloom.web.app import first_password_notice

    def announce(url: str, password: str | None) -> None:
        lines = [f"Chat     {url}", f"Console  {url}/admin", f"API      {url}/v1"]
        if password:
            lines += ["", first_password_notice(password)]
        reply({"url": url, "admin_password": password}, "\n".join(lines))
        sys.stdout.flush()

    settings = Settings.load()
    configure_logging(settings)
    server.serve(settings, host, port, announce)


@click.command()
@with_loom
async def worker(loom: "Loom") -> None:
    """Run turns for the servers that share this PostgreSQL database.

    On SIGTERM or Ctrl-C it takes no more, gives running turns 20 seconds, and leaves the rest to other
    processes. A second signal leaves them at once.
    """
    from lingloom.operations.logs import configure_logging
    from lingloom.operations.stopping import DRAIN_SECONDS, exit_by_deadline

    if loom.settings.is_sqlite:
        raise Refusal(
            "worker_needs_postgresql",
            "A worker needs PostgreSQL. Set LINGLOOM_DATABASE_URL, or run `lingloom serve` alone.",
        )
    configure_logging(loom.settings)
    await _until_signalled(loom.keep_recovering(as_worker=True))
    exit_by_deadline()
    await _until_signalled(loom.drain(DRAIN_SECONDS))
    reply({}, "The worker has stopped.")


async def _until_signalled(job: Coroutine[Any, Any, None]) -> None:
    import asyncio
    import signal

    task = asyncio.create_task(job)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
