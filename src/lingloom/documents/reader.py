"""Reads files in child processes, so that none can stall or crash the server."""

import asyncio
import pickle
import sys
from bisect import bisect
from collections import defaultdict
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Any, cast

from lingloom.documents.base import FORMATS, MB, Piece, Sheets, Unreadable, check_size, suffix_of
from lingloom.documents.worker import IMAGE, LENGTH, SHEETS
from lingloom.errors import Unavailable

MAX_SECONDS = 300
IDLE_SECONDS = 60
# Images, and documents of each class of size, have a queue of their own: a note never waits for a book.
SIZE_CLASSES = (1 * MB, 10 * MB)
CHILDREN_PER_QUEUE = 2

Child = asyncio.subprocess.Process


class Reader:
    """Serves one event loop. Children start when they are needed, and end when they have been idle."""

    def __init__(self, max_seconds: float = MAX_SECONDS) -> None:
        self._max_seconds = max_seconds
        self._queues: defaultdict[object, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(CHILDREN_PER_QUEUE)
        )
        self._children: dict[Child, asyncio.Task[int]] = {}
        """Those that have not ended, each with the task that waits for its end."""
        self._idle: dict[Child, asyncio.TimerHandle] = {}
        self._is_closed = False

    async def pieces(self, name: str, data: bytes) -> list[Piece]:
        """A document's passages, or `Unreadable`. The name's suffix gives its type."""
        kind = FORMATS.get(suffix_of(name))
        if kind is None:
            raise Unreadable("Its type is unknown. Save it as one of {}.", ", ".join(FORMATS))
        return list(map(Piece._make, await self._read(kind, data, bisect(SIZE_CLASSES, len(data)))))

    async def image(self, data: bytes) -> tuple[str, bytes]:
        """The media type and bytes to send to a model, or `Unreadable`."""
        return cast(tuple[str, bytes], await self._read(IMAGE, data, IMAGE))

    async def sheets(self, data: bytes) -> Sheets:
        """The cells of a workbook's visible sheets as text, or `Unreadable`."""
        return cast(Sheets, await self._read(SHEETS, data, SHEETS))

    async def close(self) -> None:
        self._is_closed = True
        for child in self._children:
            self._stop(child)
        await asyncio.gather(*self._children.values())

    async def _read(self, kind: str, data: bytes, queue: object) -> Any:
        check_size(len(data))
        async with self._queues[queue]:
            request, reply = pickle.dumps((kind, data)), None
            if self._idle:
                child, timer = self._idle.popitem()
                timer.cancel()
                reply = await self._ask(child, request)
            # A used child may have died of an earlier file or while idle. Only a new one's death counts.
            if reply is None:
                reply = await self._ask(await self._start(), request)
        if reply is None:
            self._check_open()
            raise Unreadable("It crashed the reader or used up its memory. Save it again, or split it up.")
        if isinstance(reply, Unreadable):
            raise reply
        return reply

    async def _ask(self, child: Child, request: bytes) -> Any:
        """The child's reply, or None if it died."""
        assert child.stdin
        assert child.stdout
        reply = None
        try:
            self._check_open()
            async with asyncio.timeout(self._max_seconds):
                child.stdin.write(LENGTH.pack(len(request)) + request)
                header = await child.stdout.readexactly(LENGTH.size)
                reply = pickle.loads(await child.stdout.readexactly(*LENGTH.unpack(header)))
        except asyncio.IncompleteReadError:
            pass
        except TimeoutError:
            raise Unreadable("Reading it took over {:g} s. Split it into parts.", self._max_seconds) from None
        finally:
            if reply is None:
                self._stop(child)
            else:
                self._idle[child] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._stop, child)
        return reply

    async def _start(self) -> Child:
        self._check_open()
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__package__}.worker"),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            limit=sys.maxsize // 2,  # a pipe that has paused for want of a reader would never report its end
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self._children[child] = ending = asyncio.create_task(child.wait())
        ending.add_done_callback(lambda _: self._children.pop(child))
        return child

    def _stop(self, child: Child) -> None:
        if timer := self._idle.pop(child, None):
            timer.cancel()
        with suppress(ProcessLookupError):
            child.kill()

    def _check_open(self) -> None:
        if self._is_closed:
            raise Unavailable("shutting_down", "Lingloom is shutting down. Try again when it is back.")
