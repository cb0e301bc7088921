"""The embedders of knowledge bases, and the vectors that each has made."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, exists, func, select

from lingbase.phrases import pack
from lingloom.specs import EmbedderSpec
from lingloom.store.liveness import Liveness
from lingloom.store.schema.knowledge import embedders, knowledge_bases, passages, vectors
from lingloom.store.sql import Prepared, Query, in_batches, inserting


class EmbedderRow(NamedTuple):
    id: int
    spec_text: str
    is_searched: bool
    dimensions: int | None
    error: str | None
    base_id: int
    base_name: str
    base_version: int

    @property
    def spec(self) -> EmbedderSpec:
        return EmbedderSpec.from_text(self.spec_text)


_newer = embedders.alias("newer")
_CHOSEN = (
    select(
        *embedders.c["id", "spec", "is_searched", "dimensions", "error"],
        *knowledge_bases.c["id", "name", "version"],
    )
    .join(knowledge_bases)
    .where(~exists().where(_newer.c.base_id == embedders.c.base_id, _newer.c.id > embedders.c.id))
)
_OF_BASE = Query(EmbedderRow, _CHOSEN.where(embedders.c.base_id == bindparam("base_id")))
_KEYS = Prepared(
    select(*passages.c["id", "fingerprint"])
    .where(passages.c.base_id == bindparam("base_id"))
    .where(exists().where(vectors.c.embedder_id == bindparam("id"), vectors.c.passage_id == passages.c.id))
)
_ADD_VECTOR = inserting(vectors, "DO NOTHING")


def chosen(db: Connection, base_id: int) -> EmbedderRow | None:
    """The one that the base's settings name. Until it has all its vectors, an older one may be searched."""
    return _OF_BASE.first(db, base_id=base_id)


def all_chosen(db: Connection) -> list[EmbedderRow]:
    return list(map(EmbedderRow._make, db.execute(_CHOSEN)))


def choose(db: Connection, base_id: int, spec: EmbedderSpec | None) -> None:
    has_it = False
    for row in db.execute(select(embedders).filter_by(base_id=base_id).with_for_update()).all():
        if spec and EmbedderSpec.from_text(row.spec).identity == spec.identity:
            has_it = True
            db.execute(embedders.update().filter_by(id=row.id).values(spec=spec.to_text()))
        elif not (spec and row.is_searched):
            db.execute(embedders.delete().filter_by(id=row.id))
    if spec and not has_it:
        values = {"base_id": base_id, "connection": spec.connection, "spec": spec.to_text()}
        db.execute(embedders.insert().values(**values, is_searched=False, version=0))


def claim(db: Connection, embedder_id: int, liveness: Liveness) -> bool:
    """Become the only process that buys this embedder's vectors, unless a live one is that."""
    owner = db.scalar(select(embedders.c.owner).filter_by(id=embedder_id).with_for_update())
    if owner not in (None, liveness.me) and liveness.is_alive(db, owner):
        return False
    db.execute(embedders.update().filter_by(id=embedder_id).values(owner=liveness.me))
    return True


def release(db: Connection, embedder_id: int, owner: str, error: str | None) -> None:
    own = embedders.update().filter_by(id=embedder_id, owner=owner)
    db.execute(own.values(owner=None, error=error and pack(error)))


def swap_in(db: Connection, embedder: EmbedderRow) -> None:
    """Search by this embedder from now on, and delete the one before it with its vectors."""
    if db.execute(embedders.update().filter_by(id=embedder.id).values(is_searched=True)).rowcount:
        older = (embedders.c.base_id == embedder.base_id) & (embedders.c.id < embedder.id)
        db.execute(embedders.delete().where(older))


def lacking(db: Connection, embedder: EmbedderRow) -> list[int]:
    """The ids of the passages that have no vector yet."""
    has_one = exists().where(vectors.c.embedder_id == embedder.id, vectors.c.passage_id == passages.c.id)
    ids = select(passages.c.id).where(passages.c.base_id == embedder.base_id, ~has_one)
    return list(db.scalars(ids.order_by(passages.c.id)))


def add_vectors(
    db: Connection, embedder: EmbedderRow, owner: str, made: Mapping[int, bytes], dimensions: int
) -> bool:
    """Keep those whose passages are still there. Return whether this owner is to go on with this embedder."""
    own = embedders.update().filter_by(id=embedder.id, owner=owner)
    own = own.where(func.coalesce(embedders.c.dimensions, dimensions) == dimensions)
    changes = {"dimensions": dimensions, "version": embedders.c.version + 1, "error": None}
    if not db.execute(own.values(changes)).rowcount:
        return False
    there = select(passages.c.id).where(passages.c.id.in_(made)).with_for_update(read=True, key_share=True)
    for passage_id in db.scalars(there).all():
        _ADD_VECTOR.run(db, embedder_id=embedder.id, passage_id=passage_id, vector=made[passage_id])
    now = chosen(db, embedder.base_id)
    return now is not None and now.id == embedder.id


def keys(db: Connection, base_id: int, embedder_id: int) -> Iterable[tuple[int, int]]:
    """The id and fingerprint of each passage that has a vector."""
    rows: Iterable[tuple[int, int]] = _KEYS.run(db, base_id=base_id, id=embedder_id)
    return rows


def load_vectors(db: Connection, embedder_id: int, ids: Iterable[int]) -> dict[int, bytes]:
    own = select(*vectors.c["passage_id", "vector"]).filter_by(embedder_id=embedder_id)
    return {
        row.passage_id: row.vector
        for some in in_batches(ids)
        for row in db.execute(own.where(vectors.c.passage_id.in_(some)))
    }
