"""Who changed what. A row commits with the change that it describes."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, or_, select

from lingloom.records import Page
from lingloom.store.schema.accounts import audit, users
from lingloom.store.sql import holding, paged
from lingloom.text import to_json
from lingloom.times import now_ms, to_datetime

_MOST_WORDS = 10
_MOST_NAMESAKES = 50


class AuditEntry(NamedTuple):
    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    detail: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"at": self.at.isoformat()}


def record(db: Connection, actor: str, action: str, subject: str, /, **detail: Any) -> None:
    row = {"at_ms": now_ms(), "actor": actor, "action": action, "subject": subject, "detail": to_json(detail)}
    db.execute(audit.insert(), row)


def search(db: Connection, text: str, limit: int, offset: int) -> Page[AuditEntry]:
    """Newest first. Each word of `text` is part of the actor, the action, the subject or the details."""
    conditions = (_mentions(db, word) for word in text.split()[:_MOST_WORDS])
    statement = select(audit).where(*conditions).order_by(audit.c.id.desc())
    return paged(db, statement, _describe, limit=limit, offset=offset)


def _mentions(db: Connection, word: str) -> ColumnElement[bool]:
    """A word of a display name stands for its user, since a class's user names are often numbers."""
    named = select(users.c.name).where(holding(word, users.c.display_name)).order_by(users.c.name)
    names = db.scalars(named.limit(_MOST_NAMESAKES)).all()
    return or_(
        holding(word, audit.c.actor, audit.c.action, audit.c.subject),
        holding(to_json(word)[1:-1], audit.c.detail),  # stored JSON escapes all that is not ASCII
        audit.c.actor.in_(names),
        audit.c.subject.in_(names),
        *(audit.c.detail.contains(f'"user":{to_json(name)}', autoescape=True) for name in names),
    )


def _describe(row: Any) -> AuditEntry:
    detail = json.loads(row.detail)
    return AuditEntry(row.id, to_datetime(row.at_ms), row.actor, row.action, row.subject, detail)
