"""The settings of knowledge bases. They are live: a revision holds only their names."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Connection, Row, select

from lingbase.names import check_name, suggest
from lingbase.phrases import Phrase
from lingloom.catalog.edit import Edit, existing, not_installed
from lingloom.errors import Conflict, Invalid, NotFound
from lingloom.records import Issue
from lingloom.specs import AgentSpec, Blueprint, ConnectionSpec, KnowledgeSpec
from lingloom.store import documents, embedders
from lingloom.store.schema import catalog as tables
from lingloom.store.schema import knowledge as own
from lingloom.store.schema.knowledge import knowledge_bases
from lingloom.store.sql import find
from lingloom.text import storable


def listed(db: Connection) -> dict[str, KnowledgeSpec]:
    rows = db.execute(select(knowledge_bases).where(knowledge_bases.c.name.is_not(None))).all()
    return {row.name: spec_of(db, row) for row in sorted(rows, key=lambda row: row.name)}


def get(db: Connection, name: str) -> Row[Any]:
    if row := find(db, knowledge_bases, name=storable(name)):
        return row
    raise NotFound("knowledge base", name, _names(db), "`lingloom knowledge add` makes one.")


def spec_of(db: Connection, row: Row[Any]) -> KnowledgeSpec:
    embedder = embedders.chosen(db, row.id)
    return KnowledgeSpec(embedder=embedder.spec if embedder else None, downloads=row.downloads)


def ensure(edit: Edit, name: str) -> int:
    """The id of the base, which is made if there is none."""
    if not find(edit.db, knowledge_bases, name=check_name(name, "knowledge base")):
        save(edit, name, KnowledgeSpec(), True)
    return int(get(edit.db, name).id)


def save(
    edit: Edit,
    name: str,
    spec: KnowledgeSpec,
    is_new: bool | None,
    local_models: Collection[str] | None = None,
) -> None:
    """Given `local_models`, a new embedder must be one of them, since any other may be a path."""
    check_name(name, "knowledge base")
    row = get(edit.db, name) if is_new is False else find(edit.db, knowledge_bases, name=name)
    if row and is_new:
        raise Conflict("knowledge_exists", "The knowledge base {!r} exists. Choose another name.", name)
    if spec.embedder:
        service = existing(edit.db, tables.connections, spec.embedder.connection)
        reasons = {
            "coze": Phrase("is to Coze, which makes no vectors"),
            "environment": Phrase("may reach another service each time"),
        }
        if reason := reasons.get(ConnectionSpec.from_text(service.spec).kind):
            message = "Connection {!r} {}. Choose another."
            raise Invalid(
                Phrase("Knowledge base {!r}", name),
                [Issue("embedder.connection", "cannot_embed", message, service.name, reason)],
            )
        old = spec_of(edit.db, row).embedder if row else None
        is_kept = old is not None and old.identity == spec.embedder.identity
        if local_models is not None and spec.embedder.model not in local_models and not is_kept:
            raise Invalid(Phrase("Knowledge base {!r}", name), [not_installed("embedder.model")])
    if row and spec_of(edit.db, row) == spec:
        return
    if row:
        edit.db.execute(knowledge_bases.update().filter_by(id=row.id).values(downloads=spec.downloads))
    else:
        edit.db.execute(knowledge_bases.insert().values(name=name, downloads=spec.downloads, version=0))
    embedders.choose(edit.db, get(edit.db, name).id, spec.embedder)
    edit.audit("knowledge.update" if row else "knowledge.create", name, **spec.stored())


def delete(edit: Edit, name: str) -> None:
    base_id = get(edit.db, name).id
    if user := next(users(edit.db, name), None):
        message = "Knowledge base {!r} is used by {}. Take it out there first, and publish."
        raise Conflict("knowledge_in_use", message, name, user)
    edit.db.execute(select(knowledge_bases).filter_by(id=base_id).with_for_update())  # no more are added
    ids = edit.db.scalars(select(own.documents.c.id).filter_by(base_id=base_id)).all()
    documents.remove(edit.db, base_id, ids)
    edit.db.execute(knowledge_bases.delete().filter_by(id=base_id))
    edit.audit("knowledge.delete", name, documents=len(ids))


def users(db: Connection, name: str) -> Iterator[str]:
    """Agents and published teams. Conversations on earlier revisions go on without a base that is gone."""
    for agent in db.execute(select(tables.agents).order_by(tables.agents.c.name)).all():
        if name in AgentSpec.from_text(agent.spec).knowledge:
            yield Phrase("agent {!r}", agent.name)
    published = select(tables.revisions).where(tables.revisions.c.id.in_(select(tables.teams.c.revision_id)))
    mentions = tables.revisions.c.blueprint.contains(f'"{name}"', autoescape=True)  # spares parsing the rest
    for revision in db.execute(published.where(mentions)).all():
        if any(name in agent.knowledge for agent in Blueprint.from_text(revision.blueprint).agents.values()):
            yield Phrase("team {!r}", revision.team)


def check(db: Connection, agent: AgentSpec) -> Iterator[Issue]:
    known = _names(db) if agent.knowledge else []
    for name in agent.knowledge:
        if name not in known:
            advice = suggest(name, known) or Phrase(" Make it with: lingloom knowledge add {} FOLDER", name)
            yield Issue("knowledge", "unknown_knowledge", "There is no knowledge base {!r}.{}", name, advice)


def _names(db: Connection) -> list[str]:
    return list(db.scalars(select(knowledge_bases.c.name).where(knowledge_bases.c.name.is_not(None))))
