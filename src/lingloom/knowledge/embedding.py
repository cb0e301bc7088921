"""Giving passages the vectors that they lack. One process at a time does so for a base."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile

from lingbase.errors import Refusal
from lingloom.errors import ProviderError, Unavailable
from lingloom.knowledge.progress import OnProgress, Progress, at_once
from lingloom.knowledge.purchases import REST_SECONDS, Bought, Purchases, own_payer
from lingloom.providers import failures
from lingloom.records import ADMIN, Passage
from lingloom.store import embedders, passages
from lingloom.store.database import Database
from lingloom.store.embedders import EmbedderRow
from lingloom.store.liveness import Liveness
from lingloom.store.sql import in_batches

log = logging.getLogger("lingloom.knowledge")

# How many passages are bought and stored together, and how many such batches at once.
_REMOTE = 32, 4
_LOCAL = 8, 1
_WAIT_SECONDS = 1.0
_REFUSED_TEXT = (failures.REJECTED.code, failures.FILTERED.code, failures.TOO_LONG.code)


class Embedding:
    def __init__(self, database: Database, purchases: Purchases, liveness: Liveness) -> None:
        self._database = database
        self._purchases = purchases
        self._liveness = liveness
        self._locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._complete: dict[int, tuple[int, int]] = {}
        """By base: its embedder and its version when it last had every vector."""
        self._resting_until: dict[int, float] = {}

    async def complete(self, base_id: int, user: str, on_progress: OnProgress | None = None) -> int:
        """Return how many vectors were lacking once none is, whichever process buys them."""
        total = 0
        while embedder := await self._database.read(embedders.chosen, base_id):
            lacking = len(await self._database.read(embedders.lacking, embedder))
            if embedder.is_searched and not lacking:
                break
            total = max(total, lacking)

            def report(left: int, total: int = total) -> None:
                if on_progress:
                    on_progress(Progress("embedding", max(0, total - left), total))

            report(lacking)
            if not await self._work(embedder, user, report):
                await asyncio.sleep(_WAIT_SECONDS)
        return total

    async def start_where_needed(self) -> None:
        """Begin on each base that has changed, and return. A server calls this again and again."""
        for embedder in await self._database.read(embedders.all_chosen):
            base_id, state = embedder.base_id, (embedder.id, embedder.base_version)
            is_resting = time.monotonic() < self._resting_until.get(embedder.id, 0)
            if not (base_id in self._tasks or is_resting or self._complete.get(base_id) == state):
                self._tasks[base_id] = asyncio.create_task(self._in_background(embedder))

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _in_background(self, embedder: EmbedderRow) -> None:
        try:
            if await self._work(embedder, ADMIN, lambda _: None):
                self._complete[embedder.base_id] = embedder.id, embedder.base_version
        except Exception as error:
            self._resting_until[embedder.id] = time.monotonic() + REST_SECONDS
            is_bug = not isinstance(error, Refusal)
            log.warning("knowledge base %r lacks vectors: %s", embedder.base_name, error, exc_info=is_bug)
        finally:
            del self._tasks[embedder.base_id]

    async def _work(self, embedder: EmbedderRow, user: str, report: Callable[[int], None]) -> bool:
        """Return whether it finished. It does not if someone else is at it, or the embedder is changed."""
        if (lock := self._locks[embedder.base_id]).locked():
            return False
        async with lock:
            error = None
            try:
                if not await self._database.write(embedders.claim, embedder.id, self._liveness):
                    return False
                if not await self._fill(embedder, user, report):
                    return False
                await self._database.write(embedders.swap_in, embedder)
            except ProviderError as failure:
                error = failure.message
                raise
            finally:
                with suppress(Unavailable):
                    await self._database.write(embedders.release, embedder.id, self._liveness.me, error)
        return True

    async def _fill(self, embedder: EmbedderRow, user: str, report: Callable[[int], None]) -> bool:
        """Return False if the embedder was changed or taken over meanwhile."""
        lacking = await self._database.read(embedders.lacking, embedder)
        endpoint = await self._purchases.endpoint(embedder.spec)
        size, lanes = _LOCAL if endpoint.spec.kind == "local" else _REMOTE
        left, goes_on = len(lacking), True

        async def add(ids: list[int]) -> None:
            nonlocal left, goes_on
            batch = list((await self._database.read(passages.load, ids)).values())
            if batch:
                vectors, dimensions = await self._buy(embedder, user, batch)
                made = dict(zip((passage.id for passage in batch), vectors, strict=True))
                me = self._liveness.me
                if not await self._database.write(embedders.add_vectors, embedder, me, made, dimensions):
                    goes_on = False
            left -= len(ids)
            report(left)

        await at_once(add, takewhile(lambda _: goes_on, in_batches(lacking, size)), lanes)
        return goes_on

    async def _buy(self, embedder: EmbedderRow, user: str, batch: Sequence[Passage]) -> Bought:
        async def buy(texts: list[str]) -> Bought:
            payer = own_payer(user, embedder.base_name)
            endpoint = await self._purchases.endpoint(embedder.spec)
            return await self._purchases.buy(endpoint, embedder.spec, texts, embedder.dimensions, payer)

        try:
            return await buy([f"{passage.heading}\n{passage.text}".lstrip() for passage in batch])
        except ProviderError as error:
            if error.code not in _REFUSED_TEXT:
                raise
        # A text that the service refuses must not hold up the rest. Its document's name stands in for it.
        if len(batch) == 1:
            return await buy([batch[0].document])
        singles = [await self._buy(embedder, user, [passage]) for passage in batch]
        return Bought([single.vectors[0] for single in singles], singles[0].dimensions)
