"""The child process, which reads one file after another.

A request and its reply are each a length and a pickle, on standard input and output. Parsers are imported
when they are first needed, so the process starts quickly.
"""

import os
import pickle
import re
import struct
import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from lingloom.documents.base import MB, Unreadable, no_text
from lingloom.documents.omissions import GARBLED_NOTE
from lingloom.documents.passages import cut
from lingloom.text import storable

LENGTH = struct.Struct("<Q")
IMAGE = "images"
SHEETS = "sheets"
MAX_MEMORY_BYTES = 2048 * MB
MAX_TEXT_CHARS = 200_000_000
MAX_GARBLED_SHARE = 0.1

# Control characters, characters that mean something only in one font, and the mark for a lost character.
_GARBLED = re.compile("[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd]")


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a library which prints cannot damage a reply
    _confine()
    # openpyxl imports numpy if it can, which is slow and reserves memory for each core.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    while header := sys.stdin.buffer.read(LENGTH.size):
        reply = pickle.dumps(_answer(*pickle.loads(sys.stdin.buffer.read(*LENGTH.unpack(header)))))
        replies.write(LENGTH.pack(len(reply)) + reply)
        replies.flush()


def _confine() -> None:
    """Cap our memory, and end with the parent even in the middle of a file."""
    if sys.platform == "win32":
        return
    import resource
    import select
    import threading

    def exit_with_parent() -> None:
        watch = select.poll()
        watch.register(0, select.POLLHUP)
        watch.poll()
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # the limit is lower already, or the system has none
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))


def _answer(kind: str, data: bytes) -> object:
    try:
        if kind == SHEETS:
            return import_module(f"{__package__}.excel").cells(data)
        module = import_module(f"{__package__}.{kind}")
        return _read(module, data) if kind != IMAGE else module.prepare(data)
    except Unreadable as refusal:
        return refusal
    except MemoryError:
        return Unreadable("Reading it needs over {:,} MB of memory. Split it up.", MAX_MEMORY_BYTES // MB)
    except ImportError as error:
        return Unreadable("A library that reads it cannot be loaded ({}). Install Lingloom again.", error)
    except Exception:  # parsers raise errors of every class for a damaged file
        return Unreadable("It is damaged, or not of the type that its name says. Open it and save it again.")


def _read(module: ModuleType, data: bytes) -> list[tuple[int | None, str, str]]:
    if not data:
        raise Unreadable("It is empty, so there was no text found. Check that it was saved or copied whole.")
    pieces = [(page, storable(heading), storable(text)) for page, heading, text in cut(module.read(data))]
    if not pieces:
        raise no_text()
    length = sum([len(text) for _, _, text in pieces])
    if length > MAX_TEXT_CHARS:  # a small workbook can repeat one long cell, and the parent holds the reply
        raise Unreadable("It has over {} million characters. Split it into parts.", MAX_TEXT_CHARS // 10**6)
    garbled = [len(_GARBLED.findall(text)) for _, _, text in pieces]
    if sum(garbled) > MAX_GARBLED_SHARE * length:
        raise Unreadable(
            "Its text comes out garbled. Export it again from the original, "
            "or run text recognition (OCR) on it."
        )
    return [
        (page, heading, GARBLED_NOTE if count * 2 > len(text) else text)
        for (page, heading, text), count in zip(pieces, garbled, strict=True)
    ]


if __name__ == "__main__":
    main()
