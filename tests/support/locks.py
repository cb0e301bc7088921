"""Another process's lock on the database."""

import sqlite3
from contextlib import closing, contextmanager

import psycopg


@contextmanager
def locked(loom):
    """Inside the block, turns can be read but not written."""
    if loom.settings.is_sqlite:
        with closing(sqlite3.connect(loom.database.path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield
    else:
        with psycopg.connect(loom.settings.url) as other:
            other.execute("LOCK TABLE turns IN EXCLUSIVE MODE")
            yield
