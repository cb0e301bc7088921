"""Names of connections, agents, teams and members."""

from __future__ import annotations

import re
from collections.abc import Iterable

from lingbase.errors import Refusal
from lingbase.phrases import English, Phrase

NAME_PATTERN = r"[a-z][a-z0-9_-]{0,79}"
NAME_RULE = Phrase("1 to 80 of a-z, 0-9, _ and -, starting with a letter")


def check_name(name: str, kind: English) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise Refusal(
            "invalid_name", "{!r} is not a valid {} name. Use {}.", name[:100], Phrase(kind), NAME_RULE
        )
    return name


def suggest(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest known name, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(name[:100].lower(), list(known), n=1)
    return Phrase(" Did you mean {!r}?", nearest[0]) if nearest else ""
