"""Connections and their tokens. A change reaches running conversations without a new revision."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, select

from lingbase.errors import Refusal
from lingloom.catalog.edit import Edit, existing
from lingloom.errors import Conflict
from lingloom.providers.base import Endpoint
from lingloom.records import now_ms
from lingloom.specs import ConnectionSpec
from lingloom.store.schema.catalog import agents, connections, revision_connections, revisions
from lingloom.store.schema.log import conversations
from lingloom.store.sql import save as save_row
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


def listed(connection: Connection, vault: Vault) -> list[ConnectionInfo]:
    rows = connection.execute(select(connections).order_by(connections.c.name))
    return [describe(vault.endpoint(row.name, row.spec, row.sealed_token)) for row in rows]


def endpoint(connection: Connection, vault: Vault, name: str) -> Endpoint:
    row = existing(connection, connections, name)
    return vault.endpoint(row.name, row.spec, row.sealed_token)


def describe(found: Endpoint) -> ConnectionInfo:
    return ConnectionInfo(found.name, found.spec, mask(found.token) if found.token else None)


def save(
    edit: Edit, name: str, spec: ConnectionSpec, token: str | None, is_new: bool | None
) -> ConnectionInfo:
    """A token of None is kept, unless the address changes: it must never go to another host unasked."""
    row = edit.previous(connections, name, is_new)
    old = edit.vault.endpoint(name, row.spec, row.sealed_token) if row else None
    if old and old.spec.kind != spec.kind and (user := _first_user(edit.sql, name)):
        raise Conflict(
            "connection_in_use", f"The kind of {name!r} cannot change while {user} uses it. Add another."
        )
    if token is None and old and old.spec.url == spec.url:
        token = old.token
    new = Endpoint(name, spec, _checked(token, name, spec))
    if new != old:
        edit.vault.prove_key(edit.sql)
        sealed = edit.vault.seal(new.token) if new.token else None
        save_row(
            edit.sql,
            connections,
            {"name": name},
            spec=spec.to_text(),
            sealed_token=sealed,
            updated_ms=now_ms(),
        )
        token_changed = new.token != (old.token if old else None)
        edit.audit("connection.update" if old else "connection.create", name, token_changed=token_changed)
    return describe(new)


def delete(edit: Edit, name: str) -> None:
    existing(edit.sql, connections, name)
    _drop_spent_trials(edit.sql, name)
    if user := _first_user(edit.sql, name):
        raise Conflict("connection_in_use", f"Connection {name!r} is used by {user}. Disable it instead.")
    edit.sql.execute(connections.delete().filter_by(name=name))
    edit.audit("connection.delete", name)


def _checked(token: str | None, name: str, spec: ConnectionSpec) -> str | None:
    token = (token or "").strip()
    if not re.fullmatch(r"[ -~]{0,4096}", token):
        raise Refusal(
            "invalid_token", f"The token of {name!r} must be one line of at most 4,096 ASCII characters."
        )
    if not token and spec.kind == "coze":
        raise Refusal("token_required", f"The Coze connection {name!r} needs a token. Give one.")
    return token or None


def _drop_spent_trials(connection: Connection, name: str) -> None:
    """Nobody can see an unpublished revision whose conversations are gone, so it must block nothing."""
    on_it = revisions.c.id.in_(select(revision_connections.c.revision_id).filter_by(connection=name))
    is_used = select(conversations.c.id).where(conversations.c.revision_id == revisions.c.id).exists()
    connection.execute(revisions.delete().where(revisions.c.version.is_(None), on_it, ~is_used))


def _first_user(connection: Connection, name: str) -> str | None:
    if agent := connection.scalar(select(agents.c.name).filter_by(connection=name).limit(1)):
        return f"agent {agent!r}"
    frozen = select(revisions.c.team).join(revision_connections).filter_by(connection=name)
    team = connection.scalar(frozen.limit(1))
    return f"a revision of team {team!r}" if team else None
