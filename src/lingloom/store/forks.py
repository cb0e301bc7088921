"""Copying the first turns of a conversation. The copy needs no row that goes with its original."""

import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, select

from lingloom.messages import File
from lingloom.steps import ReplyStep, SearchStep, Step, Usage
from lingloom.store import attachments, conversations, documents, files, passages, steps
from lingloom.store.rows import ConversationRow
from lingloom.store.schema import log
from lingloom.store.turns import ANSWERED_BY
from lingloom.text import to_json
from lingloom.times import now_ms

# A copy was never run and spent nothing, so it has no owner, no key and no usage.
_COPIED = (
    *("number", "status", "epoch", "created_ms", "ended_ms", "booked", "answer_position", "exchange_tokens"),
    *("limit_name", "error_code", "error_message", "options", "parts", "acts", "text", "input"),
)


def start(
    db: Connection,
    original: ConversationRow,
    name: str,
    *,
    kept: int,
    revision_id: int,
    title: str,
    memory: Mapping[str, Any],
) -> ConversationRow:
    """Add a conversation with copies of the first `kept` turns of a locked one. They must all have ended."""
    now = now_ms()
    db.execute(
        log.conversations.insert().values(
            name=name,
            user_id=original.user_id,
            revision_id=revision_id,
            source=original.source,
            title=title,
            turn_count=kept,
            created_ms=now,
            updated_ms=now,
            memory=to_json(memory) if memory else None,
            client_system=original.client_system,
            client_history=original.client_history,
            forked_from=original.name,
        )
    )
    fork = conversations.get(db, name)
    copier = _Copier(db, original, fork)
    ids = select(log.turns.c.id).filter_by(conversation_id=original.id).where(log.turns.c.number <= kept)
    for turn_id in db.scalars(ids.order_by(log.turns.c.number)).all():
        copier.copy_turn(turn_id)
    return fork


def titles_like(db: Connection, user_id: int, start: str) -> set[str]:
    titles = select(log.conversations.c.title).filter_by(user_id=user_id)
    return set(db.scalars(titles.where(log.conversations.c.title.startswith(start, autoescape=True))))


def read_upload(db: Connection, file: File) -> attachments.Upload:
    """A stored attachment, to be sent with another message."""
    pieces = passages.of_document(db, file.document_id) if file.document_id else None
    return attachments.Upload(file, files.read(db, file.digest), pieces)


class _Copier:
    def __init__(self, db: Connection, original: ConversationRow, fork: ConversationRow) -> None:
        self._db = db
        self._original = original
        self._fork = fork
        self._passage_ids: dict[int, int] = {}
        """Of each passage of an attached document, its copy's."""

    def copy_turn(self, turn_id: int) -> None:
        db = self._db
        row = db.execute(select(*log.turns.c[_COPIED]).where(log.turns.c.id == turn_id)).one()
        parts = [
            self._copy_file(file).model_dump(exclude_defaults=True) for file in attachments.parsed(row.parts)
        ]
        values = row._asdict() | {
            "conversation_id": self._fork.id,
            "parts": to_json(parts) if parts else None,
        }
        if self._fork.revision_id != self._original.revision_id:
            values["options"] = to_json(
                {ANSWERED_BY: self._original.version, **json.loads(row.options or "{}")}
            )
        copy_id = db.scalar(log.turns.insert().returning(log.turns.c.id), values)
        copies = [self._copy_step(step).to_row()._asdict() for step in steps.load(db, turn_id)]
        if copies:
            db.execute(log.steps.insert(), [copy | {"turn_id": copy_id} for copy in copies])

    def _copy_file(self, file: File) -> File:
        db = self._db
        files.attach(db, self._fork.id, file.digest)
        if file.document_id is None:
            return file
        old = passages.of_document(db, file.document_id)
        base_id = documents.private_base(db, self._fork.id)
        document_id = documents.add(db, base_id, file.name, file.digest, old)
        new = passages.of_document(db, document_id)
        self._passage_ids |= {passage.id: copy.id for passage, copy in zip(old, new, strict=True)}
        return file.model_copy(update={"document_id": document_id})

    def _copy_step(self, step: Step) -> Step:
        changes: dict[str, Any] = {"usage": Usage(), "cost": 0}
        if isinstance(step, ReplyStep):
            changes |= {"cached_tokens": 0, "estimated": False}
        elif isinstance(step, SearchStep):
            ids = self._passage_ids
            changes["passages"] = [p.model_copy(update={"id": ids.get(p.id, p.id)}) for p in step.passages]
        return step.model_copy(update=changes)
