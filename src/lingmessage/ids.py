"""Ids of threads and messages. They become file names."""

from __future__ import annotations

import json
import os

from lingbase.phrases import English, Phrase
from lingmessage.errors import MailError

MAX_ID_BYTES = 200
_SEPARATORS = frozenset("/\\:" if os.name == "nt" else "/\\")


def new_id() -> str:
    return os.urandom(16).hex()


def derive_id(*parts: object) -> str:
    """The same parts always give the same id. Stored mail depends on this recipe: never change it."""
    from hashlib import sha256

    return sha256(json.dumps(parts).encode()).hexdigest()[:32]


def is_id(text: str) -> bool:
    """Other programs choose their own ids, so anything that is one visible file name will do."""
    return (
        text.isprintable()
        and 0 < len(text.encode()) <= MAX_ID_BYTES
        and not text.startswith(".")
        and _SEPARATORS.isdisjoint(text)
    )


def check_id(text: str, kind: English) -> str:
    if not is_id(text):
        raise MailError(
            "invalid_id", "{!r} is not a {} id. Copy one from 'list' or 'read'.", text[:100], Phrase(kind)
        )
    return text
