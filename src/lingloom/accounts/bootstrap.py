"""The user that every installation starts with."""

from sqlalchemy import Connection

from lingloom.records import ADMIN, now_ms
from lingloom.store import audit
from lingloom.store.schema.accounts import users
from lingloom.store.sql import find


def ensure_admin(connection: Connection) -> None:
    """Add `admin`, who has no password until the first `serve`."""
    if find(connection, users, name=ADMIN) is None:
        connection.execute(users.insert().values(name=ADMIN, role="admin", created_ms=now_ms()))
        audit.record(connection, ADMIN, "user.bootstrap", ADMIN)
