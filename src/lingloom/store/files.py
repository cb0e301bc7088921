"""The bytes of documents and attachments, stored once each."""

import hashlib
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, bindparam, exists, select

from lingloom.errors import NotFound
from lingloom.store.schema.knowledge import attachments, documents, file_parts, files, knowledge_bases
from lingloom.store.sql import advisory_lock, in_batches, inserting

PART_BYTES = 256 * 1024
_TOPIC = "files"

_ADD = inserting(files, "DO NOTHING")
_ADD_PART = inserting(file_parts)
_ATTACH = inserting(attachments, "DO NOTHING")
_DROP_UNUSED = files.delete().where(
    files.c.digest.in_(bindparam("digests", expanding=True)),
    ~exists().where(documents.c.digest == files.c.digest),
    ~exists().where(attachments.c.digest == files.c.digest),
)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def add(db: Connection, data: bytes) -> str:
    """Return its digest. The same transaction must attach it or add its document, or it is never deleted."""
    digest = digest_of(data)
    advisory_lock(db, _TOPIC)  # a file that is found here must not be dropped before the commit
    if _ADD.run(db, digest=digest, size=len(data)).rowcount:
        for position, start in enumerate(range(0, len(data), PART_BYTES)):
            _ADD_PART.run(db, digest=digest, position=position, data=data[start : start + PART_BYTES])
    return digest


def read(db: Connection, digest: str) -> bytes:
    parts = select(file_parts.c.data).select_from(files.outerjoin(file_parts)).where(files.c.digest == digest)
    if not (found := db.scalars(parts.order_by(file_parts.c.position)).all()):
        raise NotFound("file", digest)
    return b"".join(filter(None, found))


def attach(db: Connection, conversation_id: int, digest: str) -> None:
    """Keep a file for as long as this conversation lasts."""
    _ATTACH.run(db, conversation_id=conversation_id, digest=digest)


def of_conversations(db: Connection, ids: Collection[int]) -> list[str]:
    attached = select(attachments.c.digest).where(attachments.c.conversation_id.in_(ids))
    private = (
        select(documents.c.digest).join(knowledge_bases).where(knowledge_bases.c.conversation_id.in_(ids))
    )
    return list(db.scalars(attached.union(private)))


def drop_unused(db: Connection, digests: Iterable[str]) -> None:
    """Delete those that no document or attachment names any more."""
    for some in in_batches(digests):
        advisory_lock(db, _TOPIC)
        db.execute(_DROP_UNUSED, {"digests": some})
