"""What servers need: sessions, clients' histories, daily caps and heartbeats."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "commits",
        sa.Column("writer", sa.Text(), nullable=False),
        sa.Column("serial", sa.BigInteger(), nullable=False),
        sa.Column("seen_ms", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("writer", name=op.f("commits_pk")),
    )
    op.create_table(
        "login_attempts",
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("at_ms", sa.BigInteger(), nullable=False),
    )
    op.create_index(op.f("login_attempts_at_ms_ix"), "login_attempts", ["at_ms"])
    op.create_index(op.f("login_attempts_origin_ix"), "login_attempts", ["origin"])
    op.create_table(
        "owners",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("seen_ms", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("owners_pk")),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("user_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("expires_ms", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name=op.f("sessions_user_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("digest", name=op.f("sessions_pk")),
    )
    op.create_index(op.f("sessions_expires_ms_ix"), "sessions", ["expires_ms"])
    op.create_index(op.f("sessions_user_id_ix"), "sessions", ["user_id"])
    op.create_table(
        "client_exchanges",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("turn_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=True),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("message", sa.Text(), nullable=True),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["turn_id"], ["turns.id"], name=op.f("client_exchanges_turn_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("digest", name=op.f("client_exchanges_pk")),
    )
    op.create_index(op.f("client_exchanges_turn_id_ix"), "client_exchanges", ["turn_id"])
    op.create_table(
        "client_histories",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("parent", sa.Text(), nullable=True),
        sa.Column("exchange", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["exchange"], ["client_exchanges.digest"], name=op.f("client_histories_exchange_fk")
        ),
        sa.PrimaryKeyConstraint("digest", name=op.f("client_histories_pk")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("client_histories_exchange_ix"), "client_histories", ["exchange"])
    op.create_index(op.f("client_histories_parent_ix"), "client_histories", ["parent"])
    op.add_column("conversations", sa.Column("client_system", sa.Text(), nullable=True))
    op.add_column("conversations", sa.Column("client_history", sa.Text(), nullable=True))
    op.create_index(
        "conversations_client_history_ix",
        "conversations",
        ["client_history"],
        sqlite_where=sa.text("client_history IS NOT NULL"),
        postgresql_where=sa.text("client_history IS NOT NULL"),
    )
    op.create_index(
        "conversations_client_system_ix",
        "conversations",
        ["client_system"],
        sqlite_where=sa.text("client_system IS NOT NULL"),
        postgresql_where=sa.text("client_system IS NOT NULL"),
    )
    op.add_column("turns", sa.Column("reserved_tokens", sa.BigInteger(), nullable=True))
