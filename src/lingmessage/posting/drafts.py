"""The checks that a message passes before anything is written."""

from __future__ import annotations

import re
from dataclasses import replace

from lingbase.limits import MAX_TEXT_CHARS
from lingbase.phrases import Phrase
from lingmessage.errors import MailError
from lingmessage.ids import check_id, derive_id
from lingmessage.signing import sign_whole, signature_of, verify_signature
from lingmessage.storage.members import canonical, check_new_name, resolve_member
from lingmessage.storage.store import Store
from lingmessage.types import PERSONA_MARK, Message, SignatureStatus, SourceType, check_text


def check_channel(channel: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,79}", channel):
        message = "{!r} is not a valid channel name. Use 1 to 80 letters, digits, '_', '.' and '-'."
        raise MailError("invalid_name", message, channel[:100])


def check_content(message: Message) -> None:
    check_id(message.thread_id, "thread")
    check_id(message.message_id, "message")
    check_text(message.subject, "subject")
    check_text(message.body, "body", MAX_TEXT_CHARS)


def resolve_sender(store: Store, sender: str, *, persona: bool) -> str:
    """A model may write as a persona under any valid name, even one that has not joined."""
    return check_new_name(canonical(sender)) if persona else resolve_member(store, sender)


def persona_refusal() -> MailError:
    return MailError("persona_unsigned", "A persona's mail is always 'inferred' and never signed.")


def apply_options(message: Message, *, key: str, persona: bool, sign: bool, opens: bool) -> Message:
    """Apply the options of a post to a new message."""
    if persona:
        if sign or message.source_type is not SourceType.INFERRED:
            raise persona_refusal()
        metadata = dict([*message.metadata, PERSONA_MARK])
        message = replace(message, metadata=tuple(sorted(metadata.items())))
    if key:
        author = (str(message.sender), persona, key)
        thread_id = derive_id("thread", *author) if opens else message.thread_id
        message_id = derive_id("opener" if opens else "reply", thread_id, *author)
        message = replace(message, thread_id=thread_id, message_id=message_id)
    check_content(message)
    return message


def sign_or_verify(store: Store, message: Message, *, signature: str = "", sign: bool = False) -> Message:
    """Sign the message if asked to. Otherwise, if it claims to be verified, check its signature."""
    if sign:
        signature = sign_whole(message, store.require_key())
    elif message.source_type != SourceType.VERIFIED:
        return message
    else:
        key, signature = store.require_key(), signature or signature_of(message)
        if not signature:
            advice = Phrase("Pass sign=True, or post() it with the result of sign_message().")
            raise MailError("bad_signature", "A 'verified' message needs a signature. {}", advice)
        if not verify_signature(message, signature, key):
            advice = Phrase("Sign it again with the mailbox's key.")
            raise MailError("bad_signature", "The signature does not match the message. {}", advice)
    return replace(
        message, source_type=SourceType.VERIFIED, signature=signature, signature_status=SignatureStatus.VALID
    )
