"""Adding files to a knowledge base. Each document is stored whole, in one transaction, or not at all."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection

from lingbase.phrases import Phrase
from lingloom.documents.base import MB, Piece, Unreadable
from lingloom.documents.omissions import describe_omissions
from lingloom.documents.reader import Reader
from lingloom.knowledge.progress import OnProgress, Progress, at_once
from lingloom.knowledge.sources import Listing, Source
from lingloom.store import audit, documents, files
from lingloom.store.database import Database
from lingloom.store.documents import Origin

_FILES_AT_ONCE = 32
_LARGE_FILES_AT_ONCE = 2
_LARGE_BYTES = 2 * MB


class Skipped(NamedTuple):
    document: str
    reason: str


@dataclass(slots=True)
class Added:
    """The names of documents, by what came of them."""

    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """Those of `added` that took the place of an earlier version."""
    incomplete: list[Skipped] = field(default_factory=list)
    """Those of `added` of which a part could not be read."""
    unchanged: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Kept, though their files have gone from a folder that was given."""
    removed: list[str] = field(default_factory=list)
    """The same with `prune`."""
    embedding_error: str | None = None
    """Why passages still lack vectors. Keywords find them meanwhile."""

    def to_json(self) -> dict[str, Any]:
        lists = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return lists | {name: [each._asdict() for each in lists[name]] for name in ("incomplete", "skipped")}


class Addition:
    def __init__(self, database: Database, reader: Reader, base_id: int, base: str, actor: str) -> None:
        self._database = database
        self._reader = reader
        self._base_id = base_id
        self._base = base
        self._actor = actor
        self._result = Added()
        self._stored: dict[str, Origin] = {}
        self._large = asyncio.Semaphore(_LARGE_FILES_AT_ONCE)

    async def run(self, listing: Listing, on_progress: OnProgress | None) -> Added:
        self._stored = await self._database.read(documents.origins, self._base_id)
        sources, result, done = self._one_of_each_name(listing.sources), self._result, 0

        async def add(source: Source) -> None:
            nonlocal done
            try:
                await self._add(source)
            except Unreadable as error:
                kept = Phrase(" Its earlier version stays.") if source.name in self._stored else ""
                result.skipped.append(Skipped(source.name, error.message + kept))
            done += 1
            if on_progress:
                on_progress(Progress("reading", done, len(sources), source.name))

        await at_once(add, sources, _FILES_AT_ONCE)
        result.missing = await asyncio.to_thread(self._missing, listing)
        for names in (result.added, result.replaced, result.unchanged, result.missing):
            names.sort()
        result.incomplete.sort()
        result.skipped.sort()
        return result

    def _one_of_each_name(self, sources: Sequence[Source]) -> list[Source]:
        firsts: dict[str, Source] = {}
        for source in sources:
            if (first := firsts.setdefault(source.name, source)).content != source.content:
                self._result.skipped.append(Skipped(source.name, _name_is_taken(source.path, first.path)))
        return list(firsts.values())

    async def _add(self, source: Source) -> None:
        old = self._stored.get(source.name)
        async with self._large if await asyncio.to_thread(source.size) > _LARGE_BYTES else nullcontext():
            data, digest, is_of_another_file = await asyncio.to_thread(_inspect, source, old)
            if old and old.digest == digest:
                if source.path not in (None, old.source) and not is_of_another_file:
                    await self._database.write(documents.set_source, old.id, source.path)
                self._result.unchanged.append(source.name)
                return
            # A file that is given by itself is meant to replace. One in a folder may only share the name.
            if old and is_of_another_file and source.folder:
                self._result.skipped.append(Skipped(source.name, _name_is_taken(source.path, old.source)))
                return
            pieces = await self._reader.pieces(source.name, data)
            await self._database.write(self._store, source, data, pieces)
        self._result.added.append(source.name)
        if omissions := describe_omissions(pieces):
            self._result.incomplete.append(Skipped(source.name, omissions))
        if old:
            self._result.replaced.append(source.name)

    def _store(self, db: Connection, source: Source, data: bytes, pieces: list[Piece]) -> None:
        documents.add(db, self._base_id, source.name, files.add(db, data), pieces, source.path)
        audit.record(db, self._actor, "knowledge.add", self._base, document=source.name)

    def _missing(self, listing: Listing) -> list[str]:
        seen = {source.name for source in listing.sources}
        folders = tuple(os.path.join(folder, "") for folder in listing.folders)
        return [
            name
            for name, old in self._stored.items()
            if name not in seen and old.source and old.source.startswith(folders) and _is_gone(old.source)
        ]


def _inspect(source: Source, old: Origin | None) -> tuple[bytes, str, bool]:
    """The bytes, their digest, and whether the document of this name came from another file that exists."""
    data = source.read()
    is_of_another_file = bool(old and old.source and old.source != source.path and not _is_gone(old.source))
    return data, files.digest_of(data), is_of_another_file


def _is_gone(path: str) -> bool:
    """A file that cannot be reached just now is not gone."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _name_is_taken(own: str | None, other: str | None) -> str:
    return Phrase(
        "{} has the same name as {}. Rename one, or add the folder that holds both. To replace the "
        "document, add this file by itself.",
        own or Phrase("It"),
        other or Phrase("another upload"),
    )
