"""The cap on calls at once. Unlike a semaphore, it can change while calls run, and it says who must wait."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable


class Gate:
    """Lets `capacity` calls through, first come, first served."""

    def __init__(self) -> None:
        self.capacity = 0
        self.running = 0
        self.waiting: OrderedDict[asyncio.Future[None], None] = OrderedDict()

    def resize(self, capacity: int) -> None:
        self.capacity = capacity
        self._admit()

    def leave(self) -> None:
        self.running -= 1
        self._admit()

    async def wait(self) -> None:
        admitted = asyncio.get_running_loop().create_future()
        self.waiting[admitted] = None
        try:
            await admitted
        except asyncio.CancelledError:
            self.waiting.pop(admitted, None)
            if not admitted.cancelled():  # the place came in the same instant
                self.leave()
            raise

    def _admit(self) -> None:
        while self.waiting and self.running < self.capacity:
            admitted, _ = self.waiting.popitem(last=False)
            if not admitted.cancelled():
                self.running += 1
                admitted.set_result(None)


class Slot:
    __slots__ = ("_gate", "_on_wait")

    def __init__(self, gate: Gate, on_wait: Callable[[], None]) -> None:
        self._gate = gate
        self._on_wait = on_wait

    async def __aenter__(self) -> None:
        gate = self._gate
        if gate.running < gate.capacity:
            gate.running += 1
        else:
            self._on_wait()
            await gate.wait()

    async def __aexit__(self, *_: object) -> None:
        self._gate.leave()
