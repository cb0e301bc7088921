"""The documents of knowledge bases. Each change raises its base's version."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from lingloom.errors import Conflict
from lingloom.store import files, passages
from lingloom.store.passages import Piece
from lingloom.store.schema.knowledge import documents, knowledge_bases
from lingloom.store.sql import Prepared, binds, in_batches
from lingloom.text import storable
from lingloom.times import now_ms


class Origin(NamedTuple):
    id: int
    digest: str
    source: str | None


_ADD_PRIVATE_BASE = Prepared(
    knowledge_bases.insert()
    .inline()
    .values(binds(knowledge_bases, "conversation_id", "downloads", "version")),
    "ON CONFLICT (conversation_id) DO NOTHING",
)
_RAISE_VERSION = Prepared(
    knowledge_bases.update()
    .filter_by(id=bindparam("base_id"))
    .values(version=knowledge_bases.c.version + 1)
    .returning(knowledge_bases.c.name)
)
_BY_NAME = Prepared(select(*documents.c["id", "digest"]).filter_by(**binds(documents, "base_id", "name")))
_ADD = Prepared(
    documents.insert()
    .values(binds(documents, "base_id", "name", "digest", "source", "updated_ms"))
    .returning(documents.c.id)
)


def private_base(db: Connection, conversation_id: int) -> int:
    """The id of the base that only this conversation searches. Its owner may download what they sent."""
    own = select(knowledge_bases.c.id).filter_by(conversation_id=conversation_id)
    if (base_id := db.scalar(own)) is None:
        _ADD_PRIVATE_BASE.run(db, conversation_id=conversation_id, downloads=True, version=0)
        base_id = db.scalar(own)
    return int(base_id or 0)


def add(
    db: Connection,
    base_id: int,
    name: str,
    digest: str,
    pieces: Sequence[Piece],
    source: str | None = None,
) -> int:
    """Return the document's id. In a base that has a name, it replaces the document of the same name."""
    name = storable(name)
    is_named = _begin_change(db, base_id)
    values = {"digest": digest, "source": source, "updated_ms": now_ms()}
    if is_named and (old := _BY_NAME.first(db, base_id=base_id, name=name)):
        document_id: int = old.id
        db.execute(documents.update().filter_by(id=document_id).values(values))
        files.drop_unused(db, [old.digest])
    else:
        document_id = _ADD.first(db, base_id=base_id, name=name, **values).id
    passages.put(db, base_id, document_id, name, pieces)
    return document_id


def remove(db: Connection, base_id: int, ids: Iterable[int]) -> None:
    """With their passages and vectors, and the files that nothing else keeps."""
    _begin_change(db, base_id)
    for some in in_batches(ids):
        gone = documents.delete().where(documents.c.base_id == base_id, documents.c.id.in_(some))
        files.drop_unused(db, db.scalars(gone.returning(documents.c.digest)).all())


def origins(db: Connection, base_id: int) -> dict[str, Origin]:
    """By the document's name."""
    rows = db.execute(select(*documents.c["name", "id", "digest", "source"]).filter_by(base_id=base_id))
    return {name: Origin(*origin) for name, *origin in rows}


def set_source(db: Connection, document_id: int, source: str) -> None:
    db.execute(documents.update().filter_by(id=document_id).values(source=source))


def file_of(db: Connection, document_id: int) -> tuple[str, bytes] | None:
    """The name and the bytes, unless the document was removed."""
    row = db.execute(select(*documents.c["name", "digest"]).filter_by(id=document_id)).first()
    return (row.name, files.read(db, row.digest)) if row else None


def _begin_change(db: Connection, base_id: int) -> bool:
    """Return whether the base has a name. The update also locks it, so that changes take turns."""
    if (base := _RAISE_VERSION.first(db, base_id=base_id)) is None:
        raise Conflict("knowledge_deleted", "The knowledge base was deleted meanwhile.")
    return base.name is not None
