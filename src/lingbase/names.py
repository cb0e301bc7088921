"""Names of connections, agents, teams and members."""

from __future__ import annotations

import re
from collections.abc import Iterable

from lingbase.errors import Refusal

NAME_PATTERN = r"[a-z][a-z0-9_-]{0,79}"
NAME_RULE = "1 to 80 of a-z, 0-9, _ and -, starting with a letter"


def check_name(name: str, kind: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise Refusal("invalid_name", f"{name[:100]!r} is not a valid {kind} name. Use {NAME_RULE}.")
    return name


def suggest(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest known name, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(name[:100].lower(), list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
