"""What models replied in test runs, by the digest of the call."""

from sqlalchemy import Connection

from lingloom.store.schema.evals import replies
from lingloom.store.sql import inserting
from lingloom.times import now_ms

_KEEP = inserting(replies, "(digest) DO UPDATE SET used_ms = excluded.used_ms, reply = excluded.reply")


def use(db: Connection, digest: str) -> str | None:
    used = replies.update().filter_by(digest=digest).values(used_ms=now_ms())
    return db.scalars(used.returning(replies.c.reply)).one_or_none()


def keep(db: Connection, digest: str, reply: str) -> None:
    _KEEP.run(db, digest=digest, used_ms=now_ms(), reply=reply)


def drop_unused_since(db: Connection, cutoff_ms: int) -> None:
    db.execute(replies.delete().where(replies.c.used_ms < cutoff_ms))
