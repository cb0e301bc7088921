"""Opening sessions that notice a lost peer, from either end."""

from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from sqlalchemy import URL, Engine, create_engine

NOW_MS = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
"""The database's clock, which is the only one that all machines share."""

RETRY_SECONDS = 0.2

# The system's own timeouts would leave a call to a vanished server hanging for a quarter of an hour.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
    "client_encoding": "utf8",
}


def conninfo(url: URL, purpose: str) -> str:
    """The URL's own parameters win. `purpose` shows in `pg_stat_activity`."""
    address = url.translate_connect_args(username="user", database="dbname")
    given = {name: ",".join(values) for name, values in url.normalized_query.items()}
    return make_conninfo("", **{**_DEFAULTS, "application_name": f"lingloom {purpose}", **address, **given})


def open_engine(url: URL, readers: int) -> Engine:
    return create_engine(
        url,
        creator=lambda: psycopg.connect(conninfo(url, "reader")),
        pool_size=readers,
        pool_pre_ping=True,
        pool_use_lifo=True,
        hide_parameters=True,
    )


def connect(url: URL, purpose: str, settings: Mapping[str, str]) -> psycopg.Connection[Any]:
    session = psycopg.connect(conninfo(url, purpose), autocommit=True)
    session.execute("; ".join(f"SET {name} = '{value}'" for name, value in settings.items()))
    return session


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
