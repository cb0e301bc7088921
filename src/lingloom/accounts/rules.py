"""What a user's fields may hold."""

import re
import unicodedata
from collections.abc import Sequence

from lingbase.errors import Refusal
from lingbase.phrases import English, Phrase

ROLES = ("admin", "manager", "user")
MAX_NAME_CHARS = 128
MAX_LABEL_CHARS = 160
MAX_LISTED = 200
MAX_DAILY_TOKENS = 10**15


def folded(text: str) -> str:
    """Without the differences of letter case and full-width forms."""
    return unicodedata.normalize("NFKC", text).lower()


def canonical(name: str) -> str:
    """A user's name as it is stored and looked up."""
    typed = folded(name.strip()[: MAX_NAME_CHARS + 1])
    return typed if typed.isprintable() else ascii(typed)


def user_name(name: str) -> str:
    stored = canonical(name)
    if len(stored) > MAX_NAME_CHARS or not re.fullmatch(r"\w[\w.@+·-]*", stored):
        raise Refusal(
            "invalid_name",
            "{!r} is not a valid user name. Use 1 to {} letters (of any script), digits and _ . @ + -, with "
            "no spaces, starting with a letter or digit.",
            name[:100],
            MAX_NAME_CHARS,
        )
    return stored


def label(text: str, what: English) -> str:
    """One line of free text, such as a display name or a group."""
    line = " ".join(text.split())
    visible = re.sub("[\u200c\u200d]", "", line)  # Persian and emoji are written with joiners
    if len(line) > MAX_LABEL_CHARS or not visible.isprintable():
        message = "{!r} is not a valid {}. Use at most {} printable characters."
        raise Refusal("invalid_name", message, text[:100], Phrase(what), MAX_LABEL_CHARS)
    return line


def names(given: Sequence[str], what: English) -> Sequence[str]:
    if isinstance(given, str) or len(given) > MAX_LISTED:
        raise Refusal("invalid_field", "Give the {} as a list of at most {} names.", Phrase(what), MAX_LISTED)
    return given


def role(name: str) -> str:
    if name not in ROLES:
        raise Refusal("invalid_role", "{!r} is not a role. Choose from: {}.", name[:100], ", ".join(ROLES))
    return name


def daily_tokens(cap: int | None) -> int | None:
    if cap is not None and not 0 <= cap <= MAX_DAILY_TOKENS:
        raise Refusal("invalid_cap", "A daily cap of {} tokens is not from 0 to {:,}.", cap, MAX_DAILY_TOKENS)
    return cap
