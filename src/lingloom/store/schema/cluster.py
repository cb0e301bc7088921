"""What the processes that share a PostgreSQL database note about themselves. None of it is worth a backup."""

from sqlalchemy import BigInteger, Column, Table, Text

from lingloom.store.schema.base import metadata, required

owners = Table(
    "owners",
    metadata,
    Column("name", Text, primary_key=True),
    required("seen_ms", BigInteger),
    info={"transient": True},
)
"""Each process's last heartbeat, by the database's clock."""

commits = Table(
    "commits",
    metadata,
    Column("writer", Text, primary_key=True),
    required("serial", BigInteger),
    required("seen_ms", BigInteger),
    info={"transient": True},
)
"""How often each writer has committed, which tells it the fate of a commit whose reply was lost."""
