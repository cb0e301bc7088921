"""Why an attempt failed, and the one place where that is put into words."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from lingbase.phrases import English, Phrase, joined, unless_changed
from lingloom.errors import ProviderError
from lingloom.providers.base import Endpoint
from lingloom.text import storable

MAX_DETAIL_CHARS = 400


class Cause(NamedTuple):
    code: str
    what: English
    advice: English
    transient: bool = False


_LATER = Phrase("Try again later")
DISABLED = Cause("connection_disabled", "is disabled", "Enable it, or give the agent another connection")
EXPIRED = Cause("token_expired", "has an expired token", "Give the connection a new token")
BAD_TOKEN = Cause("token_refused", "refused the token", "Give the connection a valid token")
UNSENDABLE_TOKEN = Cause(
    "token_refused", "has a token with a line break or a non-ASCII character", "Enter the token again"
)
FORBIDDEN = Cause("provider_forbidden", "denied access", "Check what the token is allowed to use")
NO_CREDIT = Cause("provider_quota", "is out of credit or quota", "Check the account's balance and limits")
RATE_LIMITED = Cause(
    "provider_rate_limited",
    "is limiting requests",
    Phrase("{}, or lower max_concurrent", _LATER),
    transient=True,
)
UNREACHABLE = Cause(
    "provider_unreachable",
    "cannot be reached",
    "Check its base_url and that the service is up",
    transient=True,
)
UNTRUSTED = Cause(
    "provider_unreachable",
    "has no secure link to its service",
    "Check its base_url, or name the service's certificate authority in SSL_CERT_FILE",
)
SILENT = Cause(
    "provider_timeout", "timed out", Phrase("{}, or raise timeout_seconds", _LATER), transient=True
)
NEVER_BEGAN = SILENT._replace(
    advice=Phrase("{}, or raise timeout_seconds for a model that thinks longer", _LATER)
)
"""It is not retried: each try would be as long, and be paid for."""
SERVICE_FAULT = Cause("provider_failed", "had a fault at the service", _LATER, transient=True)
REDIRECTED = Cause("provider_redirected", "answered with a redirect", "Set base_url to the final address")
NOT_FOUND = Cause(
    "model_not_found", "did not find the model or address", "Check the model's name and the base_url"
)
NO_MODEL_LISTED = Cause(
    "model_not_found", "lists no model for chat", "Check OPENAI_BASE_URL, or name one in LINGLOOM_MODEL"
)
TOO_LONG = Cause(
    "context_too_long",
    "was given more text than the model can read",
    "Send less at once, or use a model that reads more",
)
WOULD_BE_CUT = TOO_LONG._replace(
    advice="Send less at once, or start Ollama with a higher OLLAMA_CONTEXT_LENGTH"
)
REJECTED = Cause(
    "provider_rejected", "rejected the request", "Check the model's and the connection's settings"
)
NO_EMBEDDINGS = Cause(
    "provider_rejected", "cannot embed text", "Give the embedder an openai or local connection"
)
FILTERED = Cause("reply_filtered", "withheld the reply by its content filter", "Reword the message")
CUT_OFF = Cause("reply_cut_off", "broke off before the end of its reply", _LATER, transient=True)
GARBLED = Cause("reply_unreadable", "sent a reply that cannot be read", "Check its kind and base_url")
EMPTY = Cause("reply_empty", "sent an empty reply", "Try again, or reword the message", transient=True)
ALL_REASONING = Cause(
    "reply_empty", "reached its output limit before it began to answer", "Raise the agent's max_output_tokens"
)
TOO_LARGE = Cause("too_large", "sent a reply over the limit of 16 MB", "Set the agent's max_output_tokens")

OF_THE_REQUEST = {cause.code for cause in (TOO_LONG, REJECTED, FILTERED, TOO_LARGE)}
"""The codes of failures that say nothing against the service, so that no fallback is tried."""


@dataclass(eq=False)
class Failure(Exception):
    """A failed attempt. `detail` may quote the service, so only `explain` may show it."""

    cause: Cause
    detail: str = ""
    status: int = 0
    """The HTTP status or the service's own error code."""
    retry_after: float | None = None
    trace_id: str = ""

    def explain(self, endpoint: Endpoint) -> ProviderError:
        facts = [unless_changed(self.detail, quote(self.detail, endpoint.token))]
        if self.retry_after:
            facts.append(Phrase("it asks for a pause of {:,.0f} s", self.retry_after))
        if self.trace_id:
            facts.append(Phrase("trace id {}", quote(self.trace_id, endpoint.token)))
        aside = Phrase(" ({})", joined("; ", filter(None, facts))) if any(facts) else ""
        code, what, advice, transient = self.cause
        message = Phrase("Connection {!r} {}{}. {}.", endpoint.name, Phrase(what), aside, Phrase(advice))
        return ProviderError(code, message, transient=transient, retry_after=self.retry_after)


def quote(text: str, token: str | None) -> str:
    """One short, printable line. The token goes before the cut, which could otherwise leave half of it."""
    if token := (token or "").strip():
        # A placeholder such as "x" is hidden only as a whole word, so that the rest stays readable.
        pattern = re.escape(token) if len(token) >= 8 else rf"(?<!\w){re.escape(token)}(?!\w)"
        text = re.sub(pattern, "[token]", text)
    line = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text[: MAX_DETAIL_CHARS * 20]).strip(" .")
    return storable(line if len(line) <= MAX_DETAIL_CHARS else line[:MAX_DETAIL_CHARS] + "…")
