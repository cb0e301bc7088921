"""Size limits that all parts share."""

from __future__ import annotations

from lingbase.errors import Refusal

MAX_TEXT_CHARS = 1_000_000
MAX_RECORD_BYTES = 16 * 1024 * 1024


def check_text_length(text: str, what: str) -> None:
    if len(text) > MAX_TEXT_CHARS:
        raise Refusal(
            "too_long", f"The {what} is over the limit of {MAX_TEXT_CHARS:,} characters. Shorten it."
        )


def too_large(what: object) -> Refusal:
    return Refusal("too_large", f"{what} is over the limit of {MAX_RECORD_BYTES >> 20} MB. Make it smaller.")
