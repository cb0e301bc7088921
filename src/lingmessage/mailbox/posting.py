"""Starting threads and adding to them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from lingmessage import drafts, members, times
from lingmessage.errors import MailError
from lingmessage.mailbox.reading import Reading
from lingmessage.state import pause_of
from lingmessage.types import (
    ALL,
    Message,
    MessageType,
    SourceType,
    ThreadHeader,
    create_message,
    create_thread_header,
)


class Posting(Reading):
    def open_thread(
        self,
        sender: str,
        recipients: Iterable[str],
        channel: str,
        topic: str,
        subject: str,
        body: str,
        message_type: str = MessageType.OPEN,
        metadata: Mapping[str, object] | None = None,
        source_type: str = SourceType.INFERRED,
        source_trace: str = "",
        signature: str = "",
        *,
        key: str = "",
        sign: bool = False,
        persona: bool = False,
    ) -> tuple[ThreadHeader, Message]:
        """Start a thread with `recipients`, or with everyone if they include "all".

        A repeat with the same sender and `key` returns the first result. `sign` uses the mailbox's key.
        `persona` marks mail that a model wrote in the sender's name.
        """
        sender = drafts.resolve_sender(self._store, sender, persona=persona)
        typed = [recipients] if isinstance(recipients, str) else recipients
        invited = [members.resolve_recipient(self._store, name) for name in typed] or [ALL]
        drafts.check_channel(channel)
        drafts.check_text(topic, "topic")
        message = create_message(
            sender, ALL, message_type, channel, subject, body, "", "", metadata, source_type, source_trace
        )
        message = drafts.finish(message, key=key, persona=persona, sign=sign, opens=True)
        message = drafts.seal(self._store, message, signature=signature, sign=sign)
        message = self._writer.post(
            create_thread_header(topic, channel, [*invited, sender], message), message
        )
        return self.thread(message.thread_id), message

    def reply(
        self,
        thread_id: str,
        sender: str,
        recipient: str,
        subject: str,
        body: str,
        message_type: str = MessageType.REPLY,
        metadata: Mapping[str, object] | None = None,
        source_type: str = SourceType.INFERRED,
        source_trace: str = "",
        signature: str = "",
        *,
        reply_to: str = "",
        key: str = "",
        sign: bool = False,
        persona: bool = False,
    ) -> Message:
        """Add to a thread. An empty subject becomes "Re: " and the topic. A `key` holds within its thread."""
        sender = drafts.resolve_sender(self._store, sender, persona=persona)
        recipient = members.resolve_recipient(self._store, recipient)
        origin = (metadata, source_type, source_trace)
        draft = create_message(
            sender, recipient, message_type, "", subject, body, thread_id, reply_to, *origin
        )
        draft = drafts.finish(draft, key=key, persona=persona, sign=sign, opens=False)
        overrides = bool(pause_of(draft)) or draft.message_type is MessageType.VOTE

        def compose(header: ThreadHeader) -> Message:
            title = subject or f"Re: {header.topic}"[: drafts.MAX_TITLE_CHARS]
            sent = times.after(header.updated_at, always=overrides)
            message = replace(draft, channel=header.channel, subject=title, timestamp=sent)
            return drafts.seal(self._store, message, signature=signature, sign=sign)

        return self._writer.append(thread_id, draft.message_id, compose)

    def post(self, message: Message, signature: str = "") -> Message:
        """Store a message from `create_message`, starting its thread if need be. A repeat is harmless."""
        sender = drafts.resolve_sender(self._store, message.sender, persona=message.is_persona)
        recipient = members.resolve_recipient(self._store, message.recipient)
        drafts.check_content(message)
        drafts.check_channel(message.channel)
        message = replace(message, sender=sender, recipient=recipient)
        message = drafts.seal(self._store, message, signature=signature)
        header = create_thread_header(message.subject, message.channel, [recipient, sender], message)
        stored = self._writer.post(header, message)
        if stored is not message and stored != Message.from_dict(message.to_dict()):
            advice = "Mail is never replaced: make a new message."
            raise MailError("duplicate_id", f"Another message has the id {message.message_id}. {advice}")
        return stored

    def ingest(self, header: ThreadHeader, messages: Sequence[Message]) -> list[Message]:
        """Store a thread's history from another system, and return the messages that were not here yet.

        Senders need not be members, and the thread may be closed. Derive the ids, and a repeat adds nothing.
        """
        drafts.check_text(header.topic, "topic")
        for message in messages:
            drafts.check_content(message)
            if message.thread_id != header.thread_id:
                raise MailError("invalid_message", f"Message {message.message_id} is of another thread.")
        sealed = [drafts.seal(self._store, message) for message in messages]
        return self._writer.ingest(header, sealed) if sealed else []
