"""What connections and toolsets share: a sealed token, and revisions that depend on them."""

import re
from typing import Any

from sqlalchemy import Column, Connection, Row, Table, select

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.catalog import changes
from lingloom.catalog.edit import Edit, existing, kind_of
from lingloom.errors import Conflict
from lingloom.records import Issue
from lingloom.specs import Spec
from lingloom.store.schema.catalog import revisions
from lingloom.store.schema.log import conversations
from lingloom.store.sql import save as save_row
from lingloom.times import now_ms


def checked_token(name: str, token: str | None) -> str | None:
    token = (token or "").strip()
    if not re.fullmatch(r"[ -~]{0,4096}", token):
        raise Refusal(
            "invalid_token", "The token of {!r} must be one line of at most 4,096 ASCII characters.", name
        )
    return token or None


def unset_variable(path: str, variable: str) -> Issue:
    # Anything but a plain variable name may be the token itself, pasted in the wrong place.
    shown = variable if re.fullmatch(r"[A-Z_][A-Z0-9_]{0,60}", variable) else Phrase("that it names")
    message = "The variable {} is not set. Set it to the token, in the shell or in the home's .env."
    return Issue(path, "token_missing", message, shown)


def save(
    edit: Edit,
    table: Table,
    name: str,
    row: Row[Any] | None,
    secret: str | None,
    spec: Spec,
    *,
    is_token_given: bool,
    **values: str,
) -> None:
    """Replace `row` and audit that, unless nothing changes."""
    values["spec"] = spec.to_text()
    token_changed = secret != (edit.vault.unseal(row.sealed_token) if row and row.sealed_token else None)
    detail = changes.for_audit(spec.from_text(row.spec) if row else None, spec)
    if not row or token_changed or any(getattr(row, key) != value for key, value in values.items()):
        edit.vault.prove_key(edit.db)
        sealed = edit.vault.seal(secret) if secret else None
        save_row(edit.db, table, {"name": name}, sealed_token=sealed, updated_ms=now_ms(), **values)
        action = f"{kind_of(table)}.{'update' if row else 'create'}"
        edit.audit(action, name, token_changed=token_changed, **detail)
    changed = {*(detail if row else spec.stored()), *(["token"] if token_changed else [])}
    track_edits(edit, table, name, changed, left_out=() if is_token_given else ("token",))


def track_edits(
    edit: Edit, table: Table, name: str, changed: set[str], left_out: tuple[str, ...] = ()
) -> None:
    """Remember the keys that are changed by hand, and note it when a team file changes one of them back."""
    row = existing(edit.db, table, name)
    edited = set((row.edited_keys or "").split())
    if edit.is_by_hand and changed:
        keys = " ".join(sorted(edited | changed))
        save_row(edit.db, table, {"name": name}, edited_by=edit.actor, edited_keys=keys)
    elif not edit.is_by_hand and edited:
        if overwritten := edited & changed:
            edit.note_overwrite(table, row, sorted(overwritten))
        keys = " ".join(sorted((edited - changed).intersection(left_out)))  # the file has not taken these in
        editor = row.edited_by if keys else None
        save_row(edit.db, table, {"name": name}, edited_by=editor, edited_keys=keys or None)


def refuse_kind_change(what: str, name: str, user: str | None) -> None:
    if user:
        message = "The kind of {!r} cannot change while {} uses it. Add another."
        raise Conflict(f"{what}_in_use", message, name, user)


def first_revision(db: Connection, link: Column[str], name: str) -> str | None:
    """`link` is the column that ties revisions to connections, or to toolsets."""
    on_it = select(*revisions.c["id", "team", "version"]).join(link.table).where(link == name)
    if row := db.execute(on_it.where(revisions.c.version.is_not(None)).limit(1)).first():
        return Phrase("revision {} of team {!r}", row.version, row.team)
    if not (row := db.execute(on_it.limit(1)).first()):
        return None
    # Nobody can see an unpublished revision, and its team may be gone. Its conversations can be found.
    holders = select(conversations.c.name).filter_by(revision_id=row.id).order_by(conversations.c.id)
    names = ", ".join(map(repr, db.scalars(holders.limit(5))))
    return Phrase("a trial of {!r}", row.team) + (
        Phrase(", which is kept under Conversations as {}", names) if names else ""
    )


def drop_unused_trials(db: Connection, link: Column[str], name: str) -> None:
    """Delete unpublished revisions that have no conversations: nobody can see them to delete them."""
    on_it = revisions.c.id.in_(select(link.table.c.revision_id).where(link == name))
    is_used = select(conversations.c.id).where(conversations.c.revision_id == revisions.c.id).exists()
    db.execute(revisions.delete().where(revisions.c.version.is_(None), on_it, ~is_used))
