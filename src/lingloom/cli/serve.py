"""The `serve` command."""

import sys

import click

from lingloom.cli.common import JSON, loading, reply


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
