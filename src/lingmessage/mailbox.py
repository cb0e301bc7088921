"""The Python API, which commands, tools and pages all use.

Modules that need SQLite, or that few commands use, are imported where they are called, for a quick start.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from lingbase.files import StrPath
from lingmessage import times
from lingmessage.cache import export
from lingmessage.errors import MailError
from lingmessage.posting import drafts
from lingmessage.posting.writer import Writer
from lingmessage.storage import audit, members
from lingmessage.storage.audit import AuditLogEntry
from lingmessage.storage.folder import LONG_THREAD, ThreadFolder
from lingmessage.storage.hint import Hint
from lingmessage.storage.members import Member
from lingmessage.storage.pages import MessagePage, ThreadPage, Transcript, sql_bounds
from lingmessage.storage.state import FREEZE, THAW, pause_of
from lingmessage.storage.store import Store, log_warning
from lingmessage.types import (
    ALL,
    MAX_TITLE_CHARS,
    Message,
    MessageType,
    SourceType,
    ThreadHeader,
    ThreadStatus,
    check_choice,
    check_text,
    create_message,
    create_thread_header,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypedDict, Unpack

    from lingmessage.annotate import AnnotationResult
    from lingmessage.posting.voting import Tally
    from lingmessage.upkeep.health import Health
    from lingmessage.upkeep.verification import Verification

    class PostOptions(TypedDict, total=False):
        """The arguments of `reply` that every other way of posting passes on."""

        key: str
        sign: bool
        persona: bool
        metadata: Mapping[str, object] | None
        source_type: str
        source_trace: str


__all__ = ["HOME_VARIABLE", "AuditLogEntry", "MailError", "Mailbox", "init_mailbox"]

HOME_VARIABLE = "LINGMESSAGE_HOME"


def _headline(text: str) -> str:
    return text.strip()[:80].partition("\n")[0].strip()


class Mailbox:
    """A folder of mail. Any number of threads and processes may use one at once.

    Nothing is created before the first write. Damaged files are reported to `on_warning`, or else logged.
    """

    def __init__(
        self, root: StrPath | None = None, *, on_warning: Callable[[str], None] | None = None
    ) -> None:
        self.root = Path(os.path.expanduser(root or os.environ.get(HOME_VARIABLE) or "~/.lingmessage"))
        self.warn = on_warning or log_warning
        self._store = Store(os.path.abspath(self.root), self.warn)
        self._exporter = export.Exporter(self._store)
        self._writer = Writer(self._store, self._exporter)

    def __repr__(self) -> str:
        return f"Mailbox({str(self.root)!r})"

    def join(self, name: str, *, display_name: str = "", description: str = "") -> Member:
        """Add a member. Joining again changes nothing."""
        return members.join(self._store, name, display_name, description)

    def members(self) -> tuple[Member, ...]:
        return tuple(members.load_member(self._store, name) for name in members.member_names(self._store))

    def member(self, name: str) -> Member:
        """Look up one member. An unknown name is refused, with a suggestion."""
        return members.load_member(self._store, members.resolve_member(self._store, name))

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
        check_text(topic, "topic")
        message = create_message(
            sender, ALL, message_type, channel, subject, body, "", "", metadata, source_type, source_trace
        )
        message = drafts.apply_options(message, key=key, persona=persona, sign=sign, opens=True)
        message = drafts.sign_or_verify(self._store, message, signature=signature, sign=sign)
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
        """Add to a thread. An empty subject becomes "Re: " and the topic. Keys are per thread."""
        sender = drafts.resolve_sender(self._store, sender, persona=persona)
        recipient = members.resolve_recipient(self._store, recipient)
        origin = (metadata, source_type, source_trace)
        draft = create_message(
            sender, recipient, message_type, "", subject, body, thread_id, reply_to, *origin
        )
        draft = drafts.apply_options(draft, key=key, persona=persona, sign=sign, opens=False)
        overrides = bool(pause_of(draft)) or draft.message_type is MessageType.VOTE

        def compose(header: ThreadHeader) -> Message:
            title = subject or f"Re: {header.topic}"[:MAX_TITLE_CHARS]
            sent = times.after(header.updated_at, always=overrides)
            message = replace(draft, channel=header.channel, subject=title, timestamp=sent)
            return drafts.sign_or_verify(self._store, message, signature=signature, sign=sign)

        return self._writer.append(thread_id, draft.message_id, compose)

    def post(self, message: Message, signature: str = "") -> Message:
        """Store a message from `create_message`, starting its thread if need be. A repeat is harmless."""
        sender = drafts.resolve_sender(self._store, message.sender, persona=message.is_persona)
        recipient = members.resolve_recipient(self._store, message.recipient)
        drafts.check_content(message)
        drafts.check_channel(message.channel)
        message = replace(message, sender=sender, recipient=recipient)
        message = drafts.sign_or_verify(self._store, message, signature=signature)
        header = create_thread_header(message.subject, message.channel, [recipient, sender], message)
        stored = self._writer.post(header, message)
        if stored is not message and stored != Message.from_dict(message.to_dict()):
            taken = "Another message has the id {}. Mail is never replaced: make a new message."
            raise MailError("duplicate_id", taken, message.message_id)
        return stored

    def ingest(self, header: ThreadHeader, messages: Sequence[Message]) -> list[Message]:
        """Store a thread's history from another system, and return the messages that were not here yet.

        Senders need not be members, and the thread may be closed. Derive the ids, and a repeat adds nothing.
        """
        check_text(header.topic, "topic")
        for message in messages:
            drafts.check_content(message)
            if message.thread_id != header.thread_id:
                raise MailError("invalid_message", "Message {} is of another thread.", message.message_id)
        checked = [drafts.sign_or_verify(self._store, message) for message in messages]
        return self._writer.ingest(header, checked) if checked else []

    def propose(
        self, thread_id: str, sender: str, body: str, *, subject: str = "", **options: Unpack[PostOptions]
    ) -> Message:
        if not body.strip():
            raise MailError("invalid_value", "The proposal is empty. Say in its body what is to be voted on.")
        title = subject or _headline(body)
        return self.reply(thread_id, sender, ALL, title, body, MessageType.PROPOSAL, **options)

    def vote(
        self, proposal_id: str, sender: str, choice: str, *, reason: str = "", **options: Unpack[PostOptions]
    ) -> Message:
        """Vote yes, no or abstain. A member's last vote counts. Where there is a key, the vote is signed."""
        from lingmessage.posting import voting

        choice = check_choice(choice, voting.CHOICES, "choice")
        proposal = voting.check_proposal(self.get_message(proposal_id))
        if not options.get("persona") and self._store.secret_key():
            options["sign"] = True
        subject, body = f"{choice}: {_headline(proposal.subject)}", f"{choice}\n{reason}".rstrip("\n")
        fields = (proposal.thread_id, sender, ALL, subject, body, MessageType.VOTE)
        return self.reply(*fields, reply_to=proposal.message_id, **options)

    def tally(self, proposal_id: str, *, personas: bool = False) -> Tally:
        """Count the members' votes; or with `personas`, those of the personas. They are never added up."""
        from lingmessage.posting import voting

        return voting.tally(self._store, self.get_message(proposal_id), personas=personas)

    def decide(
        self,
        thread_id: str,
        sender: str,
        body: str = "",
        *,
        proposal_id: str = "",
        subject: str = "",
        **options: Unpack[PostOptions],
    ) -> Message:
        """Record a decision on a proposal, by default the latest, with its tally and dissent."""
        from lingmessage.posting import voting

        personas, title = options.get("persona", False), subject or _headline(body)
        tally = self.tally(proposal_id, personas=personas) if proposal_id else None
        if tally := tally or voting.tally_latest(self._store, thread_id, personas=personas):
            options["metadata"] = {**tally.counts(), **(options.get("metadata") or {})}
            title, body = title or tally.proposal.subject, body or tally.describe()
            proposal_id = tally.proposal.message_id
        return self.reply(
            thread_id, sender, ALL, title, body, MessageType.DECISION, reply_to=proposal_id, **options
        )

    def close(self, thread_id: str, sender: str, body: str = "", **options: Unpack[PostOptions]) -> Message:
        """End a thread. It cannot be reopened."""
        return self.reply(thread_id, sender, ALL, _headline(body), body, MessageType.CLOSING, **options)

    def freeze(self, thread_id: str, sender: str, body: str = "", **options: Unpack[PostOptions]) -> Message:
        """Refuse new mail until `thaw`."""
        return self.reply(thread_id, sender, ALL, FREEZE, body, MessageType.SUMMARY, **options)

    def thaw(self, thread_id: str, sender: str, body: str = "", **options: Unpack[PostOptions]) -> Message:
        return self.reply(thread_id, sender, ALL, THAW, body, MessageType.SUMMARY, **options)

    def thread(self, thread_id: str) -> ThreadHeader:
        """A thread as it stands now. An unknown id is refused."""
        if header := self.load_thread_header(thread_id):
            return header
        raise ThreadFolder(self._store, thread_id).missing()

    def load_thread_header(self, thread_id: str) -> ThreadHeader | None:
        folder = ThreadFolder(self._store, thread_id)
        if not (hint := Hint(folder)).restore(recount=True):
            if len(folder.names()) > LONG_THREAD:  # a reader cannot save a hint, so use the cache
                from lingmessage.cache import listing

                page = listing.transcript(self._store, thread_id, 0, 0)
                return None if page is None else page.thread
            hint.scan()
        return hint.state.header(thread_id, folder.stored_header())

    def load_thread_messages(self, thread_id: str) -> tuple[Message, ...]:
        """Every message of a thread, oldest first."""
        folder = ThreadFolder(self._store, thread_id)
        return tuple(sorted(map(folder.check, folder.files()), key=lambda message: message.position))

    def load_thread_messages_iter(self, thread_id: str) -> Iterator[Message]:
        """Every message of a thread, oldest first, with only one in memory at a time."""
        from lingmessage.cache import listing

        yield from listing.transcript(self._store, thread_id, None, 0) or ()

    def read(self, thread_id: str, *, limit: int | None = None, offset: int = 0) -> Transcript:
        """A thread and a page of its messages, oldest first. A negative offset counts from the end."""
        from lingmessage.cache import listing

        if (transcript := listing.transcript(self._store, thread_id, limit, offset)) is None:
            raise ThreadFolder(self._store, thread_id).missing()
        return transcript

    def get_message(self, message_id: str) -> Message:
        """Find a message by its id, or by "THREAD/ID" if another program has used the id in two threads."""
        from lingmessage.cache import listing

        return listing.find_messages(self._store, [message_id])[0]

    def threads(
        self,
        channel: str | None = None,
        status: str | None = None,
        participant: str | None = None,
        *,
        recent: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> ThreadPage:
        """A page of threads: oldest first, or with `recent` by their latest mail."""
        from lingmessage.cache import database, listing

        wanted = {
            "channel": channel,
            "status": status and check_choice(status, ThreadStatus, "thread status"),
            "participant": participant and members.canonical(participant),
        }
        filters = {name: value for name, value in wanted.items() if value}
        page, is_exported = database.query(
            self._store,
            lambda db: (
                listing.threads(db, filters, recent=recent, limit=limit, offset=offset),
                export.is_current(self._store, db),
            ),
        )
        if not is_exported and os.path.isdir(self._store.threads):
            self._exporter.after_listing()
        return page

    def list_threads(
        self, channel: str | None = None, status: str | None = None, participant: str | None = None
    ) -> tuple[ThreadHeader, ...]:
        return self.threads(channel, status, participant).threads

    def search(self, text: str, *, limit: int | None = None, offset: int = 0) -> MessagePage:
        """Messages whose subject or body holds every word of `text`, newest first. There are no operators."""
        from lingmessage.cache.search import search

        return search(self._store, text, limit, offset)

    def inbox(
        self,
        member: str,
        *,
        thread_id: str | None = None,
        wait: float = 0,
        cancelled: Callable[[], bool] = bool,
        limit: int | None = None,
        offset: int = 0,
    ) -> MessagePage:
        """A member's unread mail, oldest first. With none, `wait` that many seconds, unless `cancelled()`.

        A negative offset counts from the end.
        """
        from lingmessage.cache.inbox import Inbox

        inbox = Inbox(self._store, members.resolve_member(self._store, member), thread_id)
        return inbox.wait(wait, limit, offset, cancelled)

    def ack(self, member: str, message_ids: Iterable[str]) -> list[str]:
        """Mark messages as read by one member. Return the ids that were not marked before."""
        from lingmessage.cache import listing
        from lingmessage.cache.inbox import Inbox

        inbox = Inbox(self._store, members.resolve_member(self._store, member), None)
        wanted = [message_ids] if isinstance(message_ids, str) else list(message_ids)
        found = listing.find_messages(self._store, wanted)
        return inbox.acknowledge(dict.fromkeys((message.thread_id, message.message_id) for message in found))

    def ack_all(self, member: str, *, thread_id: str | None = None) -> list[str]:
        from lingmessage.cache.inbox import Inbox

        return Inbox(self._store, members.resolve_member(self._store, member), thread_id).acknowledge(None)

    def get_summary(self) -> dict[str, Any]:
        from lingmessage.cache import database, listing

        return database.query(self._store, listing.summary)

    def get_audit_log(self, limit: int | None = 100) -> list[AuditLogEntry]:
        """The latest entries, newest first."""
        return list(islice(audit.newest_first(self._store), sql_bounds(limit, 0)[0]))

    def sign(self, message: Message) -> Message:
        """Return a copy signed with the mailbox's key, ready to `post`. The caller never sees the key."""
        if message.is_persona:
            raise drafts.persona_refusal()
        return drafts.sign_or_verify(self._store, message, sign=True)

    def verify(self, thread_id: str | None = None) -> Verification:
        """Check the signatures in one thread or all. Without a key this is refused."""
        from lingmessage.upkeep.verification import verify

        return verify(self._store, thread_id)

    def annotate(self, *, dry_run: bool = True) -> AnnotationResult:
        """Give a source type to old messages that have none."""
        from lingmessage.annotate import annotate_all

        return annotate_all(self._store.threads, dry_run, on_warning=self.warn)

    def health(self) -> Health:
        from lingmessage.upkeep.health import examine

        return examine(self._store.root)

    def repair(self) -> Health:
        """Mend what `health` finds, and report what is left. No message is ever deleted."""
        from lingmessage.upkeep.health import repair

        return repair(self._store.root)


def init_mailbox(root: StrPath | None = None) -> Mailbox:
    """Open a mailbox, and create its folder now."""
    mailbox = Mailbox(root)
    mailbox._store.create()
    return mailbox
