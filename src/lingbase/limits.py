"""Size limits that all parts share."""

from __future__ import annotations

from lingbase.errors import Refusal
from lingbase.phrases import English, Phrase

MAX_TEXT_CHARS = 1_000_000
MAX_RECORD_BYTES = 16 * 1024 * 1024


def check_text_length(text: str, what: English) -> None:
    if len(text) > MAX_TEXT_CHARS:
        raise Refusal(
            "too_long",
            "The {} is over the limit of {:,} characters. Shorten it.",
            Phrase(what),
            MAX_TEXT_CHARS,
        )


def too_large(what: object) -> Refusal:
    return Refusal(
        "too_large", "{} is over the limit of {} MB. Make it smaller.", what, MAX_RECORD_BYTES >> 20
    )
