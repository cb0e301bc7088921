"""What models replied in test runs, by the digest of the call."""

from sqlalchemy import Connection, bindparam

from lingloom.store.schema.evals import replies
from lingloom.store.sql import Prepared, binds, inserting
from lingloom.times import now_ms

_USE = Prepared(
    replies.update()
    .where(replies.c.digest == bindparam("wanted"))
    .values(binds(replies, "used_ms"))
    .returning(replies.c.reply)
)
_KEEP = inserting(replies, "(digest) DO UPDATE SET used_ms = excluded.used_ms, reply = excluded.reply")


def use(db: Connection, digest: str) -> str | None:
    found = _USE.first(db, wanted=digest, used_ms=now_ms())
    return found.reply if found else None


def keep(db: Connection, digest: str, reply: str) -> None:
    _KEEP.run(db, digest=digest, used_ms=now_ms(), reply=reply)


def drop_unused_since(db: Connection, cutoff_ms: int) -> None:
    db.execute(replies.delete().where(replies.c.used_ms < cutoff_ms))
