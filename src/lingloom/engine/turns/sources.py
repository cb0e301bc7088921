"""Opening what a turn was shown. A caller reaches only the passages and files of their own turns."""

from typing import NamedTuple

from sqlalchemy import Connection

from lingloom.engine.turns.commands import one_turn
from lingloom.errors import Forbidden, NotFound
from lingloom.records import Caller, Citation, Passage
from lingloom.steps import shown_passages
from lingloom.store import documents, files, passages


class Download(NamedTuple):
    name: str
    data: bytes
    image_type: str | None = None
    """Set only for an image that we encoded ourselves, which is safe to show in a page."""


def shown(db: Connection, name: str, number: int, caller: Caller) -> list[Citation]:
    return [Citation.of(*entry) for entry in _by_mark(db, name, number, caller).items()]


def _by_mark(db: Connection, name: str, number: int, caller: Caller) -> dict[int, Passage | None]:
    ids = shown_passages(one_turn(db, name, number, caller).steps)
    found = passages.load(db, ids.values())
    return {mark: found.get(ids[mark]) for mark in sorted(ids)}


def document(db: Connection, name: str, number: int, mark: int, caller: Caller) -> Download:
    passage = _by_mark(db, name, number, caller).get(mark)
    if passage and not (passage.may_download or caller.is_admin):
        raise Forbidden(
            "downloads_off", "The files of the knowledge base {!r} are not given out.", passage.knowledge
        )
    if not (passage and (file := documents.file_of(db, passage.document_id))):
        raise NotFound("passage", mark, advice="It was not shown in this turn, or its document was removed.")
    return Download(*file)


def attachment(db: Connection, name: str, number: int, index: int, caller: Caller) -> Download:
    attached = one_turn(db, name, number, caller).attachments
    if not 0 <= index < len(attached):
        raise NotFound("attachment", index)
    file = attached[index]
    return Download(file.name, files.read(db, file.digest), None if file.document_id else file.media_type)
