"""Copying the first turns of a conversation. The copy needs no row that goes with its original."""

import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, literal, select

from lingloom.messages import File
from lingloom.steps import ReplyStep, SearchStep
from lingloom.store import attachments, conversations, documents, files, passages
from lingloom.store.rows import ConversationRow
from lingloom.store.schema import log
from lingloom.store.sql import Prepared, binds
from lingloom.store.turns import ANSWERED_BY
from lingloom.text import to_json
from lingloom.times import now_ms

# A copy was never run and spent nothing, so it has no owner, no key and no usage.
_COPIED = (
    *("number", "status", "epoch", "created_ms", "ended_ms", "booked", "answer_position", "exchange_tokens"),
    *("limit_name", "error_code", "error_message", "options", "parts", "acts", "text", "input"),
)
_AMENDED = (ReplyStep.kind, SearchStep.kind)
_OF_USAGE = ("cached_tokens", "estimated")
_AMEND_STEP = Prepared(
    log.steps.update()
    .filter_by(turn_id=bindparam("of_turn"), position=bindparam("at"))
    .values(binds(log.steps, "data"))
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
    _copy_log(db, original.id, fork.id, kept)
    answered_by = {} if revision_id == original.revision_id else {ANSWERED_BY: original.version}
    _amend_steps(db, fork.id, passage_ids=_amend_turns(db, fork.id, answered_by))
    return fork


def titles_like(db: Connection, user_id: int, start: str) -> set[str]:
    titles = select(log.conversations.c.title).filter_by(user_id=user_id)
    return set(db.scalars(titles.where(log.conversations.c.title.startswith(start, autoescape=True))))


def read_upload(db: Connection, file: File) -> attachments.Upload:
    """A stored attachment, to be sent with another message."""
    pieces = passages.of_document(db, file.document_id) if file.document_id else None
    return attachments.Upload(file, files.read(db, file.digest), pieces)


def _copy_log(db: Connection, original_id: int, fork_id: int, kept: int) -> None:
    old, new = log.turns.alias("old"), log.turns
    is_kept = (old.c.conversation_id == original_id, old.c.number <= kept)
    turns = select(literal(fork_id), *old.c[_COPIED]).where(*is_kept).order_by(old.c.number)
    db.execute(new.insert().from_select(["conversation_id", *_COPIED], turns))
    changed = {"turn_id": new.c.id, **dict.fromkeys(("input_tokens", "output_tokens", "cost"), literal(0))}
    steps = select(*(changed.get(column.name, column) for column in log.steps.c)).where(
        *is_kept,
        log.steps.c.turn_id == old.c.id,
        new.c.conversation_id == fork_id,
        new.c.number == old.c.number,
    )
    db.execute(log.steps.insert().from_select(log.steps.c.keys(), steps))


def _amend_turns(db: Connection, fork_id: int, answered_by: dict[str, int]) -> dict[int, int]:
    """Give them files of their own. Return the id of each attached passage's copy."""
    passage_ids: dict[int, int] = {}
    turns = select(*log.turns.c["id", "options", "parts"]).filter_by(conversation_id=fork_id)
    for turn_id, options, parts in db.execute(turns.order_by(log.turns.c.number)).all():
        if parts or answered_by:
            copies = [_copy_file(db, fork_id, file, passage_ids) for file in attachments.parsed(parts)]
            options = answered_by | json.loads(options or "{}")
            amended = {
                "options": to_json(options) if options else None,
                "parts": attachments.as_parts(copies),
            }
            db.execute(log.turns.update().filter_by(id=turn_id), amended)
    return passage_ids


def _copy_file(db: Connection, fork_id: int, file: File, passage_ids: dict[int, int]) -> File:
    files.attach(db, fork_id, file.digest)
    if file.document_id is None:
        return file
    old = passages.of_document(db, file.document_id)
    document_id = documents.add(db, documents.private_base(db, fork_id), file.name, file.digest, old)
    new = passages.of_document(db, document_id)
    passage_ids |= {passage.id: copy.id for passage, copy in zip(old, new, strict=True)}
    return file.model_copy(update={"document_id": document_id})


def _amend_steps(db: Connection, fork_id: int, passage_ids: Mapping[int, int]) -> None:
    """Take out what replies say of their usage, and point searches at the copied passages."""
    steps = select(*log.steps.c["turn_id", "position", "kind", "data"]).join(log.turns)
    steps = steps.where(log.turns.c.conversation_id == fork_id, log.steps.c.data.is_not(None))
    amended = []
    for turn_id, position, kind, stored in db.execute(steps.where(log.steps.c.kind.in_(_AMENDED))):
        data = {name: value for name, value in json.loads(stored).items() if name not in _OF_USAGE}
        for shown in data["passages"] if kind == SearchStep.kind else ():
            shown["id"] = passage_ids.get(shown["id"], shown["id"])
        if (text := to_json(data) if data else None) != stored:
            amended.append({"of_turn": turn_id, "at": position, "data": text})
    _AMEND_STEP.run_many(db, amended)
