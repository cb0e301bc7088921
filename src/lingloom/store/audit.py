"""Who changed what. A row commits with the change that it describes."""

from typing import Any

from sqlalchemy import Connection

from lingloom.records import now_ms
from lingloom.store.schema.accounts import audit
from lingloom.store.sql import to_json


def record(connection: Connection, actor: str, action: str, subject: str, **detail: Any) -> None:
    row = {"at_ms": now_ms(), "actor": actor, "action": action, "subject": subject, "detail": to_json(detail)}
    connection.execute(audit.insert(), row)
