"""A cache of something about each passage, in a folder of segments that are written once and never changed.

A passage's key is its id and its fingerprint. The keys in the database decide what the cache must hold, so it
cannot mislead after a restore, and any file of it can be deleted or damaged at any time.
"""

import io
import logging
import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from lingbase.files import replace_file

log = logging.getLogger("lingloom.knowledge")

MAX_ROWS = 32_768
"""Removing a passage rewrites its segment, so this bounds that work."""
_ROWS_AT_ONCE = 1024

Keys = NDArray[np.int64]
"""A row of id and fingerprint for each passage."""


class Segment(Protocol):
    """A named tuple of arrays."""

    @property
    def keys(self) -> Keys: ...

    @classmethod
    def joined(cls, parts: Sequence[Any]) -> Any: ...

    def only(self, kept: NDArray[np.bool_]) -> Any: ...

    def __iter__(self) -> Iterator[Any]: ...


S = TypeVar("S", bound=Segment)


class Segments(Generic[S]):
    """Without a folder it is only in memory. With one, the caller must keep other processes out."""

    def __init__(self, kind: type[S], folder: Path | None, saved: dict[str, S] | None = None) -> None:
        self.folder = folder
        self._kind = kind
        self._by_name = saved or {}
        self.all = list(self._by_name.values())
        self.keys = np.concatenate([np.empty((0, 2), np.int64), *(segment.keys for segment in self.all)])
        self.ids = self.keys[:, 0]

    def updated(self, keys: Iterable[tuple[int, int]], build: Callable[[Keys], S]) -> Self:
        """A cache of exactly these passages. Searches that are under way keep this one."""
        wanted = np.fromiter(chain.from_iterable(keys), np.int64).reshape(-1, 2)
        wanted = wanted[np.argsort(wanted[:, 0], kind="stable")]
        is_missing = np.ones(len(wanted), np.bool_)
        on_disk = self._read_folder()
        kept: dict[str, S] = {}
        for name, segment in (on_disk | self._by_name).items() if len(wanted) else ():
            places = np.searchsorted(wanted[:, 0], segment.keys[:, 0]).clip(max=len(wanted) - 1)
            stays = (wanted[places] == segment.keys).all(axis=1) & is_missing[places]
            is_missing[places[stays]] = False
            if stays.all() and (name in on_disk or self.folder is None):
                kept[name] = segment
            elif stays.any():
                kept |= self._save(segment.only(stays))
        for keys_of_one in _cut(wanted[is_missing], MAX_ROWS):
            kept |= self._save(self._kind.joined(list(map(build, _cut(keys_of_one, _ROWS_AT_ONCE)))))
        while names := _worth_joining(kept):
            kept |= self._save(self._kind.joined([kept.pop(name) for name in names]))
        for path in self._paths():
            if path.name not in kept:
                with suppress(OSError):
                    path.unlink()
        return type(self)(self._kind, self.folder, kept)

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob("*")) if self.folder else []

    def _read_folder(self) -> dict[str, S]:
        found = {}
        for path in self._paths():
            if path.name in self._by_name:
                found[path.name] = self._by_name[path.name]
                continue
            with suppress(OSError):
                data = path.read_bytes()
                if data and path.name.startswith(_checksum(data)):
                    file, arrays = io.BytesIO(data), []
                    while file.tell() < len(data):
                        arrays.append(np.load(file))
                    found[path.name] = self._kind(*arrays)
        return found

    def _save(self, segment: S) -> dict[str, S]:
        name = secrets.token_hex(8)
        if self.folder:
            file = io.BytesIO()
            for array in segment:
                np.save(file, array)
            data = file.getvalue()
            name = f"{_checksum(data)}-{name}"
            try:
                self.folder.mkdir(exist_ok=True)
                replace_file(self.folder / name, data, sync=False)
            except OSError as error:
                log.warning("the search index is kept only in memory: %s", error)
        return {name: segment}


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def _cut(keys: Keys, size: int) -> Iterator[Keys]:
    return (keys[start : start + size] for start in range(0, len(keys), size))


def _worth_joining(segments: dict[str, S]) -> list[str]:
    """Two of like size. So there are few segments, and a passage is rewritten only a few times."""
    by_size = sorted((len(segment.keys), name) for name, segment in segments.items())
    for (small, first), (large, second) in pairwise(by_size):
        if large <= max(4 * small, _ROWS_AT_ONCE) and small + large <= MAX_ROWS:
            return [second, first]
    return []
