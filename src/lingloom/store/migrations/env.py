"""Alembic's entry point. The caller holds the connection and its transaction."""

from alembic import context

from lingloom.store.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
