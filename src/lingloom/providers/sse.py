"""Server-sent events, read a network chunk at a time."""

from lingbase.limits import MAX_RECORD_BYTES
from lingloom.providers import failures
from lingloom.providers.failures import Failure

Event = tuple[bytes, bytes]
"""A name, empty if none was given, and the data."""


class EventParser:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._name = b""
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes. An empty chunk ends the stream."""
        self._size += len(chunk)
        whole, newline, rest = (chunk or b"\n\n").rpartition(b"\n")
        events: list[Event] = []
        if newline:
            lines = b"".join((*self._unfinished, whole, newline))
            events = self._parse(lines.removeprefix(b"\xef\xbb\xbf").splitlines())
            self._unfinished.clear()
        if rest:
            self._unfinished.append(rest)
        if events:
            self._size = len(rest)
        elif self._size > MAX_RECORD_BYTES:
            raise Failure(failures.TOO_LARGE)
        return events

    def _parse(self, lines: list[bytes]) -> list[Event]:
        events = []
        data = self._data
        for line in lines:
            if not line:
                if data or self._name:
                    events.append((self._name, b"\n".join(data)))
                    data.clear()
                    self._name = b""
            elif line.startswith(b"data:"):
                data.append(line[5:].strip())
            elif line.startswith(b"event:"):
                self._name = line[6:].strip()
        return events
