"""Text from a toolset, made fit to store: within the size limit, and without the toolset's secrets."""

import json
from typing import Any
from urllib.parse import quote, quote_plus

from lingbase.limits import MAX_RECORD_BYTES
from lingloom.specs import LOGIN_IN_URL
from lingloom.text import storable
from lingloom.tools.base import Toolset

CUT_MARK = f"\n[The result was cut here, at the limit of {MAX_RECORD_BYTES >> 20} MB.]"
HIDDEN = "***"

# Shorter values are switches such as "true", and hiding them would garble every result.
_MIN_SECRET_CHARS = 6


class Cleaner:
    def __init__(self, toolset: Toolset) -> None:
        # An error may quote an address's password alone, and a command's arguments may hold an address too.
        passwords = LOGIN_IN_URL.findall(" ".join([*toolset.secrets, *toolset.spec.command]))
        secrets = [secret for secret in (*toolset.secrets, *passwords) if len(secret) >= _MIN_SECRET_CHARS]
        token = (toolset.token or "").strip()
        # A token may come with its scheme, as in "Basic ...".
        secrets += [x for x in (token, token.rpartition(" ")[2]) if len(x) > len(HIDDEN)]
        forms = {form for secret in secrets for form in _spellings(secret)}
        self._secrets = sorted(forms, key=len, reverse=True)

    def text(self, text: str) -> str:
        text = storable(text[: MAX_RECORD_BYTES + 1])
        mark = ""
        if len(text) > MAX_RECORD_BYTES // 4 and len(data := text.encode()) > MAX_RECORD_BYTES:
            text, mark = data[: MAX_RECORD_BYTES - len(CUT_MARK)].decode(errors="ignore"), CUT_MARK
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        if mark and self._secrets:  # the cut may have left the start of one
            text = text[: -len(self._secrets[0])]
        return text + mark

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {storable(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def not_text(media_type: object, size: int) -> str:
    return f"[{media_type}, {size:,} bytes. Only text can be shown.]"


def _spellings(secret: str) -> set[str]:
    """As it is, and as a service would echo it inside JSON or an address."""
    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, escaped.replace("/", "\\/"), quote(secret), quote_plus(secret)}
