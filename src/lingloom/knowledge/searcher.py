"""Searching knowledge bases. Nothing heavy is imported until there is one to search."""

import asyncio
import shutil
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from lingloom.knowledge.purchases import Purchases
from lingloom.records import Passage
from lingloom.specs import EmbedderSpec
from lingloom.store import bases as stored_bases
from lingloom.store import passages
from lingloom.store.bases import BaseRow
from lingloom.store.database import Database
from lingloom.store.usage import Payer

if TYPE_CHECKING:
    from lingloom.knowledge.index import Index

MAX_QUERY_CHARS = 2000
MAX_PRIVATE_INDEXES = 64
MAX_PRIVATE_PASSAGES = 200_000


class Searcher:
    def __init__(self, database: Database, purchases: Purchases, folder: Path) -> None:
        self._database = database
        self._purchases = purchases
        self._folder = folder
        self._indexes: dict[int, Index] = {}
        self._updating: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def search(
        self, bases: Sequence[str], text: str, *, limit: int, payer: Payer, conversation_id: int | None = None
    ) -> list[Passage]:
        """The best passages of these bases and of the conversation's own. A base that is gone is passed over.

        `payer` is charged for embedding the text.
        """
        if not (text := _shortened(text)) or limit < 1:
            return []
        found = await self._database.read(stored_bases.searched, bases, conversation_id)
        indexes = [index for base in found if (index := await self._index(base))]
        if not indexes:
            return []
        queries = await self._queries(indexes, text, payer)
        return await self._database.read(_find, indexes, text, queries, limit)

    async def refresh(self, name: str | None = None) -> None:
        """Update the index of one base or of all, and delete the indexes of bases that are gone."""
        cached = {path.name for path in self._folder.glob("*")}  # before the read, which then knows them all
        held = [base_id for base_id, index in self._indexes.items() if index.base.name]
        named = {base.id: base for base in await self._database.read(stored_bases.named)}
        for base_id in held - named.keys():
            self._indexes.pop(base_id, None)
        for folder in cached - set(map(str, named)):
            await asyncio.to_thread(shutil.rmtree, self._folder / folder, ignore_errors=True)
        for base in named.values():
            if name in (None, base.name):
                await self._index(base)

    async def _queries(self, indexes: Sequence["Index"], text: str, payer: Payer) -> dict[int, bytes]:
        """The text's vector for each base whose embedder answers. Bases on one model share one call."""
        asking: dict[object, Coroutine[None, None, bytes | None]] = {}
        models = {}
        for base in (index.base for index in indexes if index.vectors.all):
            if base.embedder_spec and base.dimensions and base.name:
                spec = EmbedderSpec.from_text(base.embedder_spec)
                models[base.id] = model = spec.identity, base.dimensions
                if model not in asking:
                    asking[model] = self._purchases.query(spec, text, base.dimensions, payer)
        vectors = dict(zip(asking, await asyncio.gather(*asking.values()), strict=True))
        return {base_id: vector for base_id, model in models.items() if (vector := vectors[model])}

    async def _index(self, base: BaseRow) -> "Index | None":
        if (index := self._indexes.get(base.id)) and index.base == base:
            return index
        async with self._updating.setdefault(base.id, asyncio.Lock()):
            index = self._indexes.get(base.id)
            if index and index.base == base:
                return index
            # An attachment leaves nothing on disk, so deleting its conversation need not reach every server.
            folder = self._folder / str(base.id) if base.name else None
            index = await asyncio.to_thread(_updated, self._database, base.id, index, folder)
            self._indexes.pop(base.id, None)
            if index:
                self._indexes[base.id] = index
            self._forget_old_attachments()
            return index

    def _forget_old_attachments(self) -> None:
        """The newest index always stays. Another is built again when it is next searched."""
        private = [index for index in reversed(self._indexes.values()) if index.base.name is None]
        totals = accumulate(len(index.postings.ids) for index in private)
        for place, (index, total) in enumerate(zip(private, totals, strict=True)):
            if place and (place >= MAX_PRIVATE_INDEXES or total > MAX_PRIVATE_PASSAGES):
                del self._indexes[index.base.id]


def _shortened(text: str) -> str:
    """A long message has its question at the start or at the end."""
    text, half = text.strip(), MAX_QUERY_CHARS // 2
    return text if len(text) <= MAX_QUERY_CHARS else f"{text[: half - 1]} {text[-half:]}"


def _updated(database: Database, base_id: int, old: "Index | None", folder: Path | None) -> "Index | None":
    from lingloom.knowledge.index import updated  # loads numpy, here on a thread and not on the event loop

    return updated(database, base_id, old, folder)


def _find(
    db: Connection, indexes: Sequence["Index"], text: str, queries: Mapping[int, bytes], limit: int
) -> list[Passage]:
    from lingloom.knowledge.ranking import best

    scores = best(indexes, text, queries, limit)
    found = passages.load(db, scores)
    return [replace(found[key], score=round(score, 4)) for key, score in scores.items() if key in found]
