"""The files that come with a message. They last as long as their conversation."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from lingloom.messages import File
from lingloom.store import documents, files
from lingloom.store.passages import Piece
from lingloom.store.schema.log import turns
from lingloom.text import to_json


class Upload(NamedTuple):
    """A file that has been read, and is not stored yet."""

    file: File
    data: bytes
    pieces: Sequence[Piece] | None
    """None for an image."""


def add(db: Connection, conversation_id: int, uploads: Sequence[Upload]) -> str | None:
    """Store them, and return the `parts` of their turn."""
    stored = []
    for file, data, pieces in uploads:
        files.attach(db, conversation_id, files.add(db, data))
        if pieces is not None:
            base_id = documents.private_base(db, conversation_id)
            document_id = documents.add(db, base_id, file.name, file.digest, pieces)
            file = file.model_copy(update={"document_id": document_id})
        stored.append(file)
    return as_parts(stored)


def as_parts(stored: Sequence[File]) -> str | None:
    return to_json([file.model_dump(exclude_defaults=True) for file in stored]) if stored else None


def parsed(parts: str | None) -> tuple[File, ...]:
    return tuple(File(**fields) for fields in json.loads(parts)) if parts else ()


def of_conversation(db: Connection, conversation_id: int, number: int) -> list[File]:
    """The files of this turn and of its history, oldest first. One that was sent twice counts once."""
    is_seen = (turns.c.number == number) | ((turns.c.number < number) & turns.c.exchange_tokens.is_not(None))
    statement = select(turns.c.number, turns.c.parts).filter_by(conversation_id=conversation_id)
    found: dict[str, File] = {}
    for row in db.execute(statement.where(is_seen, turns.c.parts.is_not(None)).order_by(turns.c.number)):
        for file in parsed(row.parts):
            found.pop(file.digest, None)
            found[file.digest] = file.model_copy(
                update={"is_earlier": file.is_earlier or row.number < number}
            )
    return list(found.values())
