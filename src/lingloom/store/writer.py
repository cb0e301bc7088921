"""Group commit: one thread writes, and all the writes that are waiting share one sync.

Waking that thread and being woken by it costs as much as a commit on a fast disk. So outside a server, a
`Brief` write that comes alone is committed on the event loop, as long as commits are quick and no other
process holds the lock.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from queue import SimpleQueue
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from sqlalchemy import Connection

from lingloom.store.sql import batching

T = TypeVar("T")

QUICK_SECONDS = 0.002
"""After a slower commit, writes stay off the event loop until one is quick again."""


@dataclass(frozen=True, eq=False)
class Brief(Generic[T]):
    """Marks a job of a few statements by key."""

    run: Callable[..., T]


@dataclass(frozen=True, eq=False)
class Batched(Generic[T]):
    """Marks a brief job that serves all its waiting writes at once.

    It takes a list with the arguments of each write, and gives the result of each.
    """

    run: Callable[[Connection, list[Any]], Iterable[T]]
    may_overtake: bool = True
    """Whether its writes may go ahead of others, so that more of them are served together."""
    is_repeatable: bool = False
    """On PostgreSQL it is one statement that does no harm if it runs twice, so it needs no transaction."""


Job = Callable[..., T] | Brief[T] | Batched[T]


class TryAgain(Exception):
    """The transaction was undone through no fault of its writes."""


class Session(Protocol):
    """The writer's link to the database."""

    is_local: bool
    """Only then is it asked for a transaction that does not wait: a network can stall at any moment."""

    def transaction(self, *, waits: bool, is_repeatable: bool) -> AbstractContextManager[Connection]: ...

    def stop_waiting(self) -> None: ...

    def close(self) -> None: ...


OnFailure = Callable[[asyncio.Future[Any], Exception, Callable[[], None]], bool]
"""Takes a write's future, its error, and a way to submit it again. True leaves the future to it."""


class _Write(NamedTuple):
    job: Job[Any]
    args: tuple[Any, ...]
    future: asyncio.Future[Any]
    on_failure: OnFailure | None


class _Failed(NamedTuple):
    error: Exception


class GroupWriter:
    def __init__(self, session: Session, worded: Callable[[Exception], Exception]) -> None:
        self.may_use_loop = True
        self._session = session
        self._worded = worded
        self._is_quick = False
        self._waiting: list[_Write] = []
        self._batches: SimpleQueue[list[_Write] | None] = SimpleQueue()
        self._is_busy = False
        self._thread: threading.Thread | None = None

    def submit(
        self, job: Job[T], args: tuple[Any, ...], on_failure: OnFailure | None = None
    ) -> asyncio.Future[T]:
        future = asyncio.get_running_loop().create_future()
        self._add(_Write(job, args, future, on_failure))
        return future

    def _add(self, write: _Write) -> None:
        self._waiting.append(write)
        if not self._is_busy:
            self._is_busy = True
            # After the other tasks that are ready have added theirs.
            write.future.get_loop().call_soon(self._hand_over)

    async def close(self) -> None:
        """Finish what was submitted, then end the thread."""
        while self._is_busy:
            await asyncio.sleep(0.001)
        if self._thread:
            self._batches.put(None)
            self._thread.join()

    def _hand_over(self) -> None:
        batch, self._waiting = self._waiting, []
        if not batch:
            self._is_busy = False
            return
        is_brief = len(batch) == 1 and isinstance(batch[0].job, Brief | Batched)
        if is_brief and self.may_use_loop and self._is_quick and self._commit_here(batch):
            return
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="lingloom-write", daemon=True)
            self._thread.start()
        self._batches.put(_batched_first(batch))

    def _commit_here(self, batch: list[_Write]) -> bool:
        try:
            results = self._commit_some(batch, waits=False)
        except BaseException:  # Ctrl-C is raised on this thread, and `close` must not wait for ever
            batch[0].future.cancel()
            self._deliver([], [])
            raise
        if results:
            self._deliver(batch, results)
        return bool(results)

    def _work(self) -> None:
        while batch := self._batches.get():
            results: list[Any] = []
            while len(results) < len(batch):
                results += self._commit_some(batch[len(results) :])
            batch[0].future.get_loop().call_soon_threadsafe(self._deliver, batch, results)

    def _commit_some(self, batch: list[_Write], *, waits: bool = True) -> list[Any]:
        """Settle the first few writes. A failure splits the batch, which is cheaper than savepoints."""
        results: list[Any] = []
        is_in_job = False
        started = time.monotonic()
        job = batch[0].job  # the writes of one batched job stand together
        is_repeatable = isinstance(job, Batched) and job.is_repeatable and batch[-1].job is job
        try:
            with self._session.transaction(waits=waits, is_repeatable=is_repeatable) as db, batching(db):
                is_in_job = True
                for result in _run(db, batch):
                    results.append(result)
                is_in_job = False
        except Exception as error:
            if is_in_job and results:
                return self._commit_some(batch[: len(results)])
            if isinstance(error, TryAgain):
                return []
            if is_in_job and isinstance(job, Batched) and len(batch) > 1:
                return self._commit_some(batch[:1])
            return [_Failed(self._worded(error))] * (1 if is_in_job else len(batch))
        finally:
            self._is_quick = self._session.is_local and time.monotonic() - started < QUICK_SECONDS
        return results

    def _deliver(self, batch: list[_Write], results: list[Any]) -> None:
        for write, result in zip(batch, results, strict=True):
            if write.future.cancelled():
                continue
            if not isinstance(result, _Failed):
                write.future.set_result(result)
            elif not (
                write.on_failure and write.on_failure(write.future, result.error, partial(self._add, write))
            ):
                write.future.set_exception(result.error)
        asyncio.get_running_loop().call_soon(self._hand_over)


def _batched_first(batch: list[_Write]) -> list[_Write]:
    by_job: dict[object, list[_Write]] = {}
    for write in batch:
        overtakes = isinstance(write.job, Batched) and write.job.may_overtake
        by_job.setdefault(write.job if overtakes else None, []).append(write)
    others = by_job.pop(None, [])
    return [*chain.from_iterable(by_job.values()), *others]


def _run(db: Connection, batch: list[_Write]) -> Iterator[Any]:
    for job, writes in groupby(batch, lambda write: write.job):
        if isinstance(job, Batched):
            yield from job.run(db, [write.args for write in writes])
        else:
            run = job.run if isinstance(job, Brief) else job
            yield from (run(db, *write.args) for write in writes)
