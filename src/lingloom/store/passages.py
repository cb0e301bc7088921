"""Passages. Steps name them by id, so an id never comes to mean another text."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any, Protocol

from sqlalchemy import Connection, bindparam, select

from lingloom.records import Passage
from lingloom.store.schema.knowledge import documents, knowledge_bases, passages
from lingloom.store.sql import Prepared, binds, in_batches
from lingloom.text import storable


class Piece(Protocol):
    """A passage before it is stored."""

    @property
    def page(self) -> int | None: ...

    @property
    def heading(self) -> str | None: ...

    @property
    def text(self) -> str: ...


_DESCRIBED = select(
    *passages.c["id", "document_id", "page", "heading", "text"],
    documents.c.name.label("document"),
    knowledge_bases.c.name.label("knowledge"),
    knowledge_bases.c.downloads.label("may_download"),
).select_from(passages.join(documents).join(knowledge_bases))
_BY_IDS = _DESCRIBED.where(passages.c.id.in_(bindparam("ids", expanding=True)))
_KEYS = Prepared(select(*passages.c["id", "fingerprint"]).filter_by(base_id=bindparam("base_id")))
_PLACES = Prepared(
    select(*passages.c["fingerprint", "id", "position", "page"])
    .filter_by(document_id=bindparam("document_id"))
    .order_by(passages.c.position)
)
_ADD = Prepared(passages.insert().inline().values(binds(passages, *passages.c.keys()[1:])))
_MOVE = Prepared(passages.update().filter_by(id=bindparam("id")).values(binds(passages, "position", "page")))


def load(db: Connection, ids: Iterable[int]) -> dict[int, Passage]:
    """One that was removed is left out."""
    rows = (row for some in in_batches(ids) for row in db.execute(_BY_IDS, {"ids": some}))
    return {row.id: Passage(**row._asdict()) for row in rows}


def of_document(db: Connection, document_id: int, limit: int | None = None) -> list[Passage]:
    statement = _DESCRIBED.where(passages.c.document_id == document_id).order_by(passages.c.position)
    return [Passage(**row._asdict()) for row in db.execute(statement.limit(limit))]


def keys(db: Connection, base_id: int) -> Iterable[tuple[int, int]]:
    """The id and fingerprint of each of a base's passages."""
    rows: Iterable[tuple[int, int]] = _KEYS.run(db, base_id=base_id)
    return rows


def put(db: Connection, base_id: int, document_id: int, name: str, pieces: Sequence[Piece]) -> None:
    """Make these the document's passages. One with the same heading and text keeps its id and its vectors."""
    old: defaultdict[int, deque[Any]] = defaultdict(deque)
    for fingerprint, *place in _PLACES.run(db, document_id=document_id):
        old[fingerprint].append(place)
    for position, piece in enumerate(pieces):
        heading, text = storable(piece.heading or ""), storable(piece.text)
        fingerprint = _fingerprint(name, heading, text)
        if same := old.get(fingerprint):
            passage_id, *place = same.popleft()
            if place != [position, piece.page]:
                _MOVE.run(db, id=passage_id, position=position, page=piece.page)
            continue
        _ADD.run(
            db,
            document_id=document_id,
            base_id=base_id,
            position=position,
            fingerprint=fingerprint,
            page=piece.page,
            heading=heading,
            text=text,
        )
    for gone in in_batches(place[0] for places in old.values() for place in places):
        db.execute(passages.delete().where(passages.c.id.in_(gone)))


def _fingerprint(*parts: str) -> int:
    return int.from_bytes(blake2b("\0".join(parts).encode(), digest_size=8).digest(), signed=True)
