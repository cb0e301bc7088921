"""How long a prompt each model has been found to take, in tokens as we estimate them."""

import time

from lingloom.providers.base import Call

KEEP_SECONDS = 3600
"""An operator may give the model a larger window."""


class Windows:
    def __init__(self) -> None:
        self._found: dict[tuple[object, ...], tuple[int, float]] = {}

    def size(self, call: Call) -> int | None:
        found = self._found and self._found.get(_key(call))
        return found[0] if found and time.monotonic() < found[1] else None

    def remember(self, call: Call, size: int) -> None:
        self._found[_key(call)] = size, time.monotonic() + KEEP_SECONDS


def _key(call: Call) -> tuple[object, ...]:
    """Many services count the longest reply as part of the window."""
    return call.endpoint.spec.url, call.agent.model, call.agent.max_output_tokens
