"""Connections and their tokens. A change reaches running conversations without a new revision."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, select

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.catalog import services
from lingloom.catalog.edit import Edit, existing
from lingloom.errors import Conflict
from lingloom.providers.base import Endpoint
from lingloom.specs import AgentSpec, ConnectionSpec
from lingloom.store.schema.catalog import agents, connections, revision_connections
from lingloom.store.schema.knowledge import embedders, knowledge_bases
from lingloom.store.vault import Vault, mask

EXPIRY_WARNING = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class ConnectionInfo:
    name: str
    spec: ConnectionSpec
    masked_token: str | None

    @property
    def expires_soon(self) -> bool:
        """Whether the token has expired, or will within a week."""
        expiry = self.spec.token_expires_at
        return expiry is not None and expiry - datetime.now(UTC) < EXPIRY_WARNING


def listed(db: Connection, vault: Vault) -> list[ConnectionInfo]:
    rows = db.execute(select(connections).order_by(connections.c.name))
    return [describe(vault.endpoint(row.name, row.spec, row.sealed_token)) for row in rows]


def endpoint(db: Connection, vault: Vault, name: str) -> Endpoint:
    row = existing(db, connections, name)
    return vault.endpoint(row.name, row.spec, row.sealed_token)


def describe(found: Endpoint) -> ConnectionInfo:
    return ConnectionInfo(found.name, found.spec, mask(found.token) if found.token else None)


def save(
    edit: Edit, name: str, spec: ConnectionSpec, token: str | None, is_new: bool | None
) -> ConnectionInfo:
    """A token of None is kept, unless the address changes: it must never go to another host unasked."""
    row = edit.previous(connections, name, is_new)
    old = edit.vault.endpoint(name, row.spec, row.sealed_token) if row else None
    if old and old.spec.kind != spec.kind:
        services.refuse_kind_change("connection", name, _first_user(edit.db, name))
    is_token_given = token is not None
    if token is None and old and old.spec.url == spec.url:
        token = old.token
    token = services.checked_token(name, token)
    if old and token != old.token and _has_old_expiry(spec, old.spec):
        spec = spec.model_copy(update={"token_expires_at": None})
    if token and spec.kind == "environment":
        raise Refusal(
            "invalid_token", "Connection {!r} reads its token from OPENAI_API_KEY. Give it none.", name
        )
    if not token and spec.kind == "coze":
        raise Refusal("token_required", "The Coze connection {!r} needs a token. Give one.", name)
    services.save(edit, connections, name, row, token, spec, is_token_given=is_token_given)
    return describe(Endpoint(name, spec, token))


def delete(edit: Edit, name: str) -> None:
    existing(edit.db, connections, name)
    services.drop_unused_trials(edit.db, revision_connections.c.connection, name)
    if user := _first_user(edit.db, name):
        message = "Connection {!r} is used by {}. Delete that first, or disable it."
        raise Conflict("connection_in_use", message, name, user)
    edit.db.execute(connections.delete().filter_by(name=name))
    edit.audit("connection.delete", name)


def _has_old_expiry(spec: ConnectionSpec, old: ConnectionSpec) -> bool:
    """A date that has passed, and was left as it was, belongs to the token that is being replaced."""
    expiry = spec.token_expires_at
    return expiry is not None and expiry == old.token_expires_at and expiry <= datetime.now(UTC)


def _first_user(db: Connection, name: str) -> str | None:
    for agent, spec in db.execute(select(agents.c.name, agents.c.spec)).all():
        if name in AgentSpec.from_text(spec).connections:
            return Phrase("agent {!r}", agent)
    if base := db.scalar(select(knowledge_bases.c.name).join(embedders).filter_by(connection=name).limit(1)):
        return Phrase("the embedder of knowledge base {!r}", base)
    return services.first_revision(db, revision_connections.c.connection, name)
