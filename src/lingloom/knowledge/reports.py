"""What knowledge bases hold, for people to read."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection, Row, func, select

from lingbase.phrases import Phrase, unpack
from lingloom.catalog import knowledge as catalog
from lingloom.errors import NotFound
from lingloom.knowledge.sources import document_name
from lingloom.records import Flat, Page
from lingloom.specs import KnowledgeSpec
from lingloom.store import embedders
from lingloom.store.schema import knowledge as tables
from lingloom.store.schema.knowledge import files, passages, vectors
from lingloom.store.sql import find, holding, paged
from lingloom.times import to_datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class BaseInfo:
    name: str
    spec: KnowledgeSpec
    documents: int
    passages: int
    lacking_vectors: int
    """Passages that the embedder of `spec` has yet to embed."""
    embedding_error: str | None
    """Why the last try to embed them failed."""

    def to_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "spec"}
        return fields | self.spec.model_dump(mode="json")


@dataclass(frozen=True, slots=True, kw_only=True)
class DocumentInfo(Flat):
    id: int
    document: str
    state: Literal["ready", "embedding"]
    """Keywords find it in both states. While it is `embedding`, some of its passages lack a vector."""
    size: int
    pages: int | None
    """The last page or slide that has text."""
    passages: int
    source: str | None
    """The path that it was added from. None for an upload."""
    updated_at: datetime


def bases(db: Connection) -> list[BaseInfo]:
    return [base(db, name) for name in catalog.listed(db)]


def base(db: Connection, name: str) -> BaseInfo:
    row = catalog.get(db, name)

    def count(table: Any, **where: int) -> int:
        return db.scalar(select(func.count()).select_from(table).filter_by(**where)) or 0

    embedder, total = embedders.chosen(db, row.id), count(passages, base_id=row.id)
    lacking = total - count(vectors, embedder_id=embedder.id) if embedder else 0
    return BaseInfo(
        name=name,
        spec=catalog.spec_of(db, row),
        documents=count(tables.documents, base_id=row.id),
        passages=total,
        lacking_vectors=lacking,
        embedding_error=unpack(embedder.error) if embedder and embedder.error and lacking else None,
    )


def documents(
    db: Connection, name: str, *, text: str = "", limit: int | None = None, offset: int = 0
) -> Page[DocumentInfo]:
    """In order of their names: all, or those with `text` in their name."""
    base_id = catalog.get(db, name).id
    embedder = embedders.chosen(db, base_id)
    own = passages.c.document_id == tables.documents.c.id
    has_vector = vectors.c.passage_id == passages.c.id, vectors.c.embedder_id == (embedder and embedder.id)
    statement = (
        select(tables.documents, files.c.size)
        .add_columns(
            select(func.count()).where(own).scalar_subquery().label("passages"),
            select(func.max(passages.c.page)).where(own).scalar_subquery().label("pages"),
            select(func.count()).where(own, *has_vector).scalar_subquery().label("vectors"),
        )
        .join(files)
        .where(tables.documents.c.base_id == base_id, holding(text, tables.documents.c.name))
        .order_by(tables.documents.c.name)
    )

    def describe(row: Row[Any]) -> DocumentInfo:
        return DocumentInfo(
            id=row.id,
            document=row.name,
            state="embedding" if embedder and row.vectors < row.passages else "ready",
            size=row.size,
            pages=row.pages,
            passages=row.passages,
            source=row.source,
            updated_at=to_datetime(row.updated_ms),
        )

    if limit is None:
        found = list(map(describe, db.execute(statement)))
        return Page(found[max(0, offset) :], len(found))
    return paged(db, statement, describe, limit=limit, offset=offset)


def document(db: Connection, name: str, wanted: str) -> Row[Any]:
    base_id = catalog.get(db, name).id
    if row := find(db, tables.documents, base_id=base_id, name=document_name(wanted)):
        return row
    known = db.scalars(select(tables.documents.c.name).filter_by(base_id=base_id)).all()
    raise NotFound("document", wanted, known, Phrase("`lingloom knowledge list {}` names them.", name))
