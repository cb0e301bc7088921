"""A real PostgreSQL server in a temporary folder, on a free loopback port.

    with Postgres() as server, server.database() as url:
        ...

Tests take the fixture `postgres_url` (an empty database) or `home` (a home on each database in turn).
"""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

SECRETS = {
    "LINGLOOM_MASTER_KEY": "the-master-key-of-the-tests-0123456789",
    "CHAINLIT_AUTH_SECRET": "the-auth-secret-of-the-tests-0123456789",
}
"""What must be set beside a PostgreSQL URL."""

_QUICK = ("fsync=off", "full_page_writes=off", "shared_buffers=32MB", "autovacuum=off")


def programs():
    """The folder of the server's programs, or None. Debian keeps them off PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = shutil.which("initdb") or (debian[-1] if debian else None)
    return Path(initdb).resolve().parent if initdb else None


def unprivileged():
    """Options for `subprocess` that drop root's rights, if we have them."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    """`durable` keeps PostgreSQL's own defaults, for benchmarks. Without it only a power cut loses data."""

    def __init__(self, *, durable=False):
        self._settings = ("max_connections=300", "unix_socket_directories=", *(() if durable else _QUICK))
        self._numbers = itertools.count(1)
        self._process = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="lingloom-postgres-"))
        if account := unprivileged():
            os.chown(self._folder, account["user"], account["group"])
        options = ("--username=lingloom", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
        if self._spawn("initdb", *options).wait():
            raise RuntimeError((self._folder / "log").read_text())
        self.port = free_port()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def url(self, database="postgres"):
        return f"postgresql://lingloom@127.0.0.1:{self.port}/{database}"

    def log(self):
        return (self._folder / "log").read_text()

    def start(self):
        settings = [word for setting in self._settings for word in ("-c", setting)]
        self._process = self._spawn("postgres", "-h", "127.0.0.1", "-p", str(self.port), *settings)
        deadline = time.monotonic() + 60
        while True:
            try:
                return self.execute("SELECT 1")
            except psycopg.OperationalError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(self.log()) from None
                time.sleep(0.02)

    def stop(self, *, crash=False):
        """End all sessions. After a `crash`, the next start recovers from the write-ahead log."""
        self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._process.wait()

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as session:
            session.execute(statement)

    @contextmanager
    def database(self, options=""):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        try:
            yield self.url(name)
        finally:
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _spawn(self, program, *args):
        with (self._folder / "log").open("a") as log:
            command = [programs() / program, "-D", self._folder / "data", *args]
            return subprocess.Popen(command, stdout=log, stderr=log, cwd=self._folder, **unprivileged())


def query(url, statement, *values):
    """The rows of one statement, for looking behind the product's back."""
    with psycopg.connect(url, autocommit=True) as session:
        cursor = session.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []


def has_joined(url, count):
    """Whether this many processes listen to the job queue."""
    listeners = """
        SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND state = 'idle' AND query = 'LISTEN "lingloom_queue"'
    """
    return query(url, listeners)[0][0] >= count
