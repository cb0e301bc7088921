"""Knowledge bases as `Loom.knowledge` offers them."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingloom.catalog import knowledge as catalog
from lingloom.catalog.edit import Edit
from lingloom.documents.reader import Reader
from lingloom.errors import ProviderError, Unavailable
from lingloom.knowledge import reports, sources
from lingloom.knowledge.adding import Added, Addition
from lingloom.knowledge.embedding import Embedding
from lingloom.knowledge.progress import OnProgress
from lingloom.knowledge.purchases import REST_SECONDS, Purchases, own_payer
from lingloom.knowledge.reports import BaseInfo
from lingloom.knowledge.searcher import Searcher
from lingloom.records import Passage
from lingloom.specs import KnowledgeSpec
from lingloom.store import documents, files, passages, versions
from lingloom.store.database import Database
from lingloom.store.facade import Facade, T, reads
from lingloom.store.liveness import Liveness
from lingloom.store.vault import Vault

log = logging.getLogger("lingloom.knowledge")

MAX_RESULTS = 1000
UPKEEP_SECONDS = 1.0


class Knowledge(Facade):
    def __init__(
        self,
        database: Database,
        vault: Vault,
        liveness: Liveness,
        reader: Reader,
        purchases: Purchases,
        searcher: Searcher,
    ) -> None:
        self._database = database
        self._vault = vault
        self._reader = reader
        self._searcher = searcher
        self._embedding = Embedding(database, purchases, liveness)

    async def add(
        self,
        name: str,
        *given: sources.Given,
        prune: bool = False,
        embed: bool = True,
        on_progress: OnProgress | None = None,
    ) -> Added:
        """Add files, folders and `Upload`s that are new or have changed. The base is made if there is none.

        `prune` removes the documents whose files have gone from these folders. With `embed=False` it
        returns once keywords find the documents, and leaves their vectors to a server.
        """
        listing = await asyncio.to_thread(sources.listing, given)
        base_id = await self._edit(catalog.ensure, name)
        addition = Addition(self._database, self._reader, base_id, name, self._actor)
        result = await addition.run(listing, on_progress)
        if prune and result.missing:
            await self._edit(_remove, name, result.missing)
            result.removed, result.missing = result.missing, []
        await self._searcher.refresh(name)
        if embed:
            try:
                await self.embed(name, on_progress=on_progress)
            except ProviderError as error:
                result.embedding_error = error.message
        return result

    async def add_listed(self, paths: Mapping[str, Sequence[sources.Given]]) -> None:
        """Add the `documents` that a team file lists for each base, and warn of what was left out."""
        for name, given in paths.items():
            result = await self.add(name, *given)
            for document, reason in result.skipped:
                log.warning("%s: skipped %r. %s", name, document, reason)
            if result.embedding_error:
                log.warning("%s: only keywords find its new passages. %s", name, result.embedding_error)

    async def embed(self, name: str, *, on_progress: OnProgress | None = None) -> int:
        """Wait until every passage has a vector, if the base has an embedder. Return how many lacked one."""
        base = await self._database.read(catalog.get, name)
        if count := await self._embedding.complete(base.id, self._actor, on_progress):
            await self._searcher.refresh(name)
        return count

    async def remove(self, name: str, *documents: str) -> None:
        """Delete these documents with their text and files, or none if one is unknown."""
        await self._edit(_remove, name, documents)
        await self._searcher.refresh(name)

    async def search(self, name: str | Sequence[str], text: str, *, limit: int = 10) -> list[Passage]:
        """The passages that fit best, of one base or of several."""
        if not 1 <= limit <= MAX_RESULTS:
            raise Refusal("invalid_limit", "A search returns 1 to {:,} passages, not {}.", MAX_RESULTS, limit)
        names = [name] if isinstance(name, str) else list(name)
        payer = own_payer(self._actor, "+".join(names))
        found = await self._searcher.search(names, text, limit=limit, payer=payer)
        answered = {passage.knowledge for passage in found}
        for silent in (each for each in names if each not in answered):
            await self._database.read(catalog.get, silent)  # refuses one that does not exist
        return found

    bases = reads(reports.bases)
    base = reads(reports.base)
    documents = reads(reports.documents)

    async def save(
        self,
        name: str,
        spec: KnowledgeSpec,
        *,
        is_new: bool | None = None,
        local_models: Collection[str] | None = None,
    ) -> BaseInfo:
        """Make a base or change its settings. `is_new` demands that there is none, or that there is one."""
        await self._edit(catalog.save, name, spec, is_new, local_models)
        return await self.base(name)

    async def delete(self, name: str) -> None:
        """With all its documents. Refused while an agent or a published team uses it."""
        await self._edit(catalog.delete, name)
        await self._searcher.refresh(name)

    async def passages(self, name: str, document: str) -> list[Passage]:
        return await self._database.read(
            lambda sql: passages.of_document(sql, reports.document(sql, name, document).id)
        )

    async def file(self, name: str, document: str) -> bytes:
        return await self._database.read(
            lambda sql: files.read(sql, reports.document(sql, name, document).digest)
        )

    async def keep_up(self) -> None:
        """Add the vectors that are lacking, and keep this process's indexes current, until cancelled."""
        try:
            while True:
                try:
                    with suppress(Unavailable):  # the recovery of turns reports a database that is away
                        await self._embedding.start_where_needed()
                        await self._searcher.refresh()
                except Exception:
                    log.exception("the search index was not updated")
                    await asyncio.sleep(REST_SECONDS)
                await asyncio.sleep(UPKEEP_SECONDS)
        finally:
            await self._embedding.close()

    async def _edit(self, change: Callable[..., T], *args: Any) -> T:
        def job(db: Connection) -> T:
            return change(Edit(db, self._vault, self._actor), *args)

        return await versions.edit(self._database, "catalog", job)


def _remove(edit: Edit, name: str, names: Sequence[str]) -> None:
    rows = [reports.document(edit.db, name, each) for each in dict.fromkeys(names)]
    documents.remove(edit.db, catalog.get(edit.db, name).id, [row.id for row in rows])
    for row in rows:
        edit.audit("knowledge.remove", name, document=row.name)
