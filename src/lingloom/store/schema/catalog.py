"""Connections, toolsets, agents, teams and their revisions."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Integer, Table, Text, UniqueConstraint, false

from lingloom.store.schema.base import RowId, metadata, numbered_table, required

connections = Table(
    "connections",
    metadata,
    Column("name", Text, primary_key=True),
    required("spec", Text),
    Column("sealed_token", Text),
    required("updated_ms", BigInteger),
    # Who last changed it by hand, and the keys changed so, with spaces between. Applying a file clears both.
    Column("edited_by", Text),
    Column("edited_keys", Text),
)

toolsets = Table(
    "toolsets",
    metadata,
    Column("name", Text, primary_key=True),
    required("spec", Text),
    Column("sealed_token", Text),
    required("updated_ms", BigInteger),
    # A JSON list of the tools that it offered when it was last asked.
    required("tools", Text),
    # As for a connection.
    Column("edited_by", Text),
    Column("edited_keys", Text),
)

agents = Table(
    "agents",
    metadata,
    Column("name", Text, primary_key=True),
    required("connection", Text, ForeignKey("connections.name"), index=True),
    required("spec", Text),
    required("updated_ms", BigInteger, index=True),
    # Who made the last change. Null if a team file or a rollback made it, since those can be repeated.
    Column("edited_by", Text),
)

teams = Table(
    "teams",
    metadata,
    Column("name", Text, primary_key=True),
    required("draft", Text),
    required("draft_version", Integer),
    # Not a foreign key: the two tables would then refer to each other.
    Column("revision_id", RowId),
    required("last_version", Integer),
    required("enabled", Boolean),
    # A JSON list of the groups that may use the team besides admins; null for everyone.
    Column("audience", Text),
    required("updated_ms", BigInteger),
    required("is_default", Boolean, server_default=false()),
)

revisions = numbered_table(
    "revisions",
    required("team", Text),
    # Null for a revision that was never published, such as a draft on trial.
    Column("version", Integer),
    required("digest", Text, index=True),
    required("context_tokens", Integer),
    required("published_by", Text),
    required("published_ms", BigInteger),
    required("blueprint", Text),
    UniqueConstraint("team", "version"),
)

revision_connections = Table(
    "revision_connections",
    metadata,
    Column("revision_id", RowId, ForeignKey("revisions.id", ondelete="CASCADE"), primary_key=True),
    Column("connection", Text, ForeignKey("connections.name"), primary_key=True),
)

revision_toolsets = Table(
    "revision_toolsets",
    metadata,
    Column("revision_id", RowId, ForeignKey("revisions.id", ondelete="CASCADE"), primary_key=True),
    Column("toolset", Text, ForeignKey("toolsets.name"), primary_key=True),
)
