"""The edits of a connection or a toolset that were made other than with a team file."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for table in ("connections", "toolsets"):
        for column in ("edited_by", "edited_keys"):
            op.add_column(table, sa.Column(column, sa.Text(), nullable=True))
