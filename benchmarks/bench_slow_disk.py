"""The turns on a simulated slow disk: a preloaded library adds 2 ms to the syncs of all engines alike.

Syncs of different files may overlap, as on a network disk. This needs Linux and `cc`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from benchmarks import report
from benchmarks.bench_tools import tool_turns
from benchmarks.bench_turns import MARKS, sqlite_file, throughput, turn_times
from benchmarks.commands import python
from benchmarks.peers import AS_A_SERVER, ENGINES
from benchmarks.workload import model_server
from tests.support.postgres import Postgres

ADDED_MS = 2
LIBRARY = f"""
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int file) {{ usleep({ADDED_MS * 1000}); return syscall(SYS_fsync, file); }}
int fdatasync(int file) {{ usleep({ADDED_MS * 1000}); return syscall(SYS_fdatasync, file); }}
"""
COMMIT_MS = """
import sqlite3, sys, timeit
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (text)")
print(min(timeit.repeat(lambda: db.execute("INSERT INTO log VALUES (1)"), number=1)) * 1000, file=sys.stderr)
"""


@contextmanager
def slow_syncs() -> Iterator[None]:
    """In the processes that are started from now on."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)  # PostgreSQL may run as another user
        build = ["cc", "-shared", "-fPIC", "-x", "c", "-o", folder / "slow.so", "-"]
        subprocess.run(build, input=LIBRARY, text=True, check=True)
        with patch.dict(os.environ, LD_PRELOAD=str(folder / "slow.so")):
            ms = float(python(folder, COMMIT_MS, str(folder / "probe.db")))
            report.check("ms of the quickest commit on the simulated disk", ms, at_least=ADDED_MS)
            yield


def main() -> None:
    if sys.platform != "linux" or not shutil.which("cc"):
        report.console.print("Skipped: the slow disk needs Linux and cc.")
        return
    how = f"model over HTTP, a simulated sync of {ADDED_MS} ms"
    on_postgresql = {name: engine for name, engine in ENGINES.items() if name != AS_A_SERVER}
    with slow_syncs(), model_server() as model_url, Postgres(durable=True) as server:
        for name, engines, database in (
            ("SQLite", ENGINES, sqlite_file),
            ("PostgreSQL", on_postgresql, server.database),
        ):
            turn_times(f"{name}, {how}", engines, database, model_url, marks=MARKS[:1])
            throughput(f"{name}, {how}", engines, database, model_url, turns=2)
        tool_turns(f"SQLite, {how}")
