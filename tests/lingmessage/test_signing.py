import hashlib
import hmac
from dataclasses import replace

import pytest

from lingmessage.errors import MailError
from lingmessage.signing import SIGNED_FIELDS, sign_message, verify_signature
from lingmessage.types import Message, MessageType, SourceType, create_message

CANONICAL = (
    r'{"body":"\u597d\ud83d\ude00","channel":"c",%s"message_id":"m","message_type":"open",%s"recipient":"all",'
    r'"reply_to":"","sender":"lingyi","subject":"s","thread_id":"t","timestamp":"2026-01-01T00:00:00Z"}'
)
KNOWN = Message("m", "t", "lingyi", "all", MessageType.OPEN, "c", "s", "好😀", "2026-01-01T00:00:00Z")


def by_hand(text, key):
    return hmac.new(key.encode(), hashlib.sha256(text.encode()).hexdigest().encode(), "sha256").hexdigest()


@pytest.fixture
def claim():
    return create_message("lingyi", "all", "open", "c", "s", "b", source_type="verified", source_trace="ci")


def test_the_signature_follows_the_stored_format():
    assert sign_message(KNOWN, "密钥") == by_hand(CANONICAL % ("", ""), "密钥")
    assert not verify_signature(KNOWN, "签名", "密钥")


def test_a_signature_that_also_covers_metadata_is_accepted():
    text = CANONICAL % ('"delivery_status":"sent",', r'"metadata":"[[\"a\",\"1\"]]",')
    assert verify_signature(replace(KNOWN, metadata=(("a", "1"),)), by_hand(text, "k"), "k")


def test_a_signature_is_stored_and_checked_on_reading(mailbox, claim, secret, monkeypatch):
    mailbox.post(claim, signature=sign_message(claim, secret))

    def reading(key):
        monkeypatch.setenv("LINGMESSAGE_SECRET_KEY", key)
        (message,) = mailbox.load_thread_messages(claim.thread_id)
        return message.source_type, message.signature_status, message.source_trace

    assert reading(secret) == ("verified", "valid", "ci")
    assert reading("another") == ("inferred", "invalid", "ci")
    assert reading("") == ("inferred", "no_key", "ci")


def test_a_signature_in_the_trace_and_a_time_in_another_spelling_verify(mailbox, secret):
    trace = f"signature:{sign_message(KNOWN, secret)}"
    mailbox.post(replace(KNOWN, source_type=SourceType.VERIFIED, source_trace=trace))
    assert mailbox.get_message("m").source_type is SourceType.VERIFIED


@pytest.mark.usefixtures("secret")
@pytest.mark.parametrize("field", sorted(set(SIGNED_FIELDS) - {"thread_id"}))
def test_an_altered_message_never_reads_as_verified(mailbox, send, edit, field):
    message = send(sign=True)
    assert mailbox.search("hello").messages[0].source_type == "verified"
    path = edit(message, **{field: "vote"})
    if field == "message_id":
        path = path.rename(path.with_name("msg_vote.json"))
    for read in (mailbox.load_thread_messages(message.thread_id), mailbox.search("o").messages):
        assert [(found.source_type, found.signature_status) for found in read] == [("inferred", "invalid")]
    assert mailbox.verify().failures == {str(path): "invalid"}


@pytest.mark.usefixtures("secret")
def test_calling_itself_verified_proves_nothing(mailbox, thread, drop):
    path = drop(
        thread, "m", source_type="verified", source_trace="signed_by:sender", signature_status="valid"
    )
    assert mailbox.get_message("m").source_type == "inferred"
    assert mailbox.verify(thread).failures == {str(path): "unproved"}


def test_posting_as_verified_needs_a_key_and_the_right_signature(mailbox, claim, send, monkeypatch):
    for attempt in (
        lambda: mailbox.post(claim, sign_message(claim, "k")),
        lambda: send(sign=True),
        mailbox.verify,
    ):
        with pytest.raises(MailError, match="LINGMESSAGE_SECRET_KEY"):
            attempt()
    monkeypatch.setenv("LINGMESSAGE_SECRET_KEY", "k")
    for signature in ("", sign_message(claim, "other")):
        with pytest.raises(MailError, match="signature"):
            mailbox.post(claim, signature)
    assert not mailbox.root.exists()
    assert mailbox.post(mailbox.sign(claim)).signature_status == "valid"


def test_a_key_file_may_have_a_bom_but_must_be_readable(mailbox, thread, send, warnings):
    path = mailbox.root / ".secret_key"
    path.write_bytes(b"\xef\xbb\xbfkey\r\n")
    message = send(sign=True)
    assert verify_signature(message, message.signature, "key")
    proposal = mailbox.propose(thread, "lingyi", "Go")
    path.write_text("key", "utf-16")
    with pytest.raises(MailError, match="not UTF-8"):
        mailbox.tally(proposal.message_id)
    assert mailbox.get_message(message.message_id).signature_status == "no_key"
    assert ".secret_key" in warnings[0]
