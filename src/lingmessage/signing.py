"""HMAC-SHA256 signatures. The key is shared: a signature proves that a key holder wrote the message."""

from __future__ import annotations

import json
from dataclasses import replace

from lingmessage.errors import MailError
from lingmessage.types import Message, SignatureStatus, SourceType

TRACE_PREFIX = "signature:"
SIGNED_FIELDS = (
    "body",
    "channel",
    "message_id",
    "message_type",
    "recipient",
    "reply_to",
    "sender",
    "subject",
    "thread_id",
    "timestamp",
)
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def _sign(message: Message, secret_key: str, **more: str) -> str:
    import hashlib
    import hmac

    fields = {name: str(getattr(message, name)) for name in SIGNED_FIELDS} | more
    content = hashlib.sha256(_canonical(fields).encode()).hexdigest()
    return hmac.digest(secret_key.encode("utf-8", "surrogateescape"), content.encode(), "sha256").hex()


def sign_message(message: Message, secret_key: str) -> str:
    if not secret_key:
        raise MailError("no_key", "The secret key is empty. Give the mailbox's key.")
    return _sign(message, secret_key)


def _sign_with_metadata(message: Message, secret_key: str) -> str:
    """The form that one revision of LingMessage 0.2 wrote, which also signs a delivery status."""
    more = {"metadata": _canonical(message.metadata)} if message.metadata else {}
    return _sign(message, secret_key, delivery_status="sent", **more)


def sign_whole(message: Message, secret_key: str) -> str:
    """Like `sign_message`, but metadata, such as a decision's tally, is covered too."""
    return (_sign_with_metadata if message.metadata else _sign)(message, secret_key)


def verify_signature(message: Message, signature: str, secret_key: str) -> bool:
    from hmac import compare_digest

    if not secret_key or not signature.isascii():
        return False
    return any(compare_digest(signature, form(message, secret_key)) for form in (_sign, _sign_with_metadata))


def signature_of(message: Message) -> str:
    if not message.signature and message.source_trace.startswith(TRACE_PREFIX):
        return message.source_trace.removeprefix(TRACE_PREFIX)
    return message.signature


def checked(message: Message, secret_key: str, stored_time: str) -> Message:
    """Set `signature_status`, and take `verified` away from a message that cannot prove it."""
    signature = signature_of(message)
    if not signature:
        status = SignatureStatus.UNSIGNED
    elif not secret_key:
        status = SignatureStatus.NO_KEY
    # Its writer may have signed the time in another spelling than ours.
    elif verify_signature(message, signature, secret_key) or verify_signature(
        replace(message, timestamp=stored_time), signature, secret_key
    ):
        return replace(message, signature_status=SignatureStatus.VALID)
    else:
        status = SignatureStatus.INVALID
    source = SourceType.INFERRED if message.source_type is SourceType.VERIFIED else message.source_type
    return replace(message, signature_status=status, source_type=source)
