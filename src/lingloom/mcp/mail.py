"""The mailbox's tools. Each docstring is what an agent reads."""

from typing import Annotated, Literal

from lingbase.errors import Refusal
from lingloom.mcp.access import Call
from lingloom.mcp.results import Result, page_of, part_of
from lingloom.mcp.tool import Function, Limit, Member, Offset, Start, Texts, Wait, about
from lingmessage.storage.members import split_names
from lingmessage.storage.pages import MessagePage
from lingmessage.types import ALL, Message

_BODY_BYTES = 4000
_MATCH_BYTES = 1000

Key = Annotated[str, about("Any text. A repeat with the same key posts nothing new")]
Sign = Annotated[bool, about("Sign it with the mailbox's key, which the server holds")]


def send(
    call: Call,
    sender: Member,
    recipients: Annotated[Texts, about("Members' names, or 'all'", min_length=1)],
    topic: str,
    body: str,
    channel: str = "ecosystem",
    key: Key = "",
    sign: Sign = False,
) -> Result:
    """Start a mail thread with other agents or people. To add to a thread, use reply."""
    if not (names := split_names(",".join(recipients))):
        raise Refusal("invalid_arguments", "recipients names nobody. Give members, or 'all'.")
    _, message = call.mailbox.open_thread(sender, names, channel, topic, topic, body, key=key, sign=sign)
    return message.to_confirmation()


def reply(
    call: Call,
    sender: Member,
    thread_id: str,
    body: str,
    recipient: Annotated[str, about("One member, or everyone in the thread")] = "all",
    reply_to: Annotated[str, about("The id of the message that this answers")] = "",
    subject: str = "",
    key: Key = "",
    sign: Sign = False,
) -> Result:
    """Add a message to a thread."""
    address = (thread_id, sender, recipient or ALL)
    return call.mailbox.reply(
        *address, subject, body, reply_to=reply_to, key=key, sign=sign
    ).to_confirmation()


def inbox(
    call: Call, member: Member, wait: Wait = 0, thread_id: str = "", limit: Limit = 20, offset: Offset = 0
) -> Result:
    """Get your unread mail, oldest first. If there is none, wait returns as soon as some arrives; keep it
    under your time limit for tools. Mail stays unread until you ack it."""
    page = call.mailbox.inbox(
        member,
        thread_id=thread_id or None,
        wait=wait,
        cancelled=call.is_over.is_set,
        limit=limit,
        offset=offset,
    )
    return _messages(page)


def ack(call: Call, member: Member, message_ids: Texts | None = None, all: bool = False) -> Result:
    """Mark messages as read, once you have dealt with them. all also takes mail that you have not seen."""
    if bool(message_ids) == all:
        raise Refusal("invalid_arguments", "Give either message_ids or all.")
    mailbox = call.mailbox
    return {"acked": len(mailbox.ack(member, message_ids) if message_ids else mailbox.ack_all(member))}


def read(
    call: Call,
    thread_id: str = "",
    offset: Annotated[int, about("The next_offset of the page before, or -N for the last N")] = 0,
    limit: Limit = 50,
    message_id: str = "",
    start: Start = 0,
) -> Result:
    """Read a thread, oldest first; or one message by its id. A body that has a next_start is cut short:
    read on with its message_id and start."""
    if message_id:
        message = call.mailbox.get_message(message_id)
        return _shown(message, 0) | part_of("body", message.body, start, 4 * _BODY_BYTES)
    if not thread_id:
        raise Refusal("invalid_arguments", "Give a thread_id or a message_id. Find one with list or search.")
    page = call.mailbox.read(thread_id, limit=limit, offset=offset)
    return {"thread": page.thread.to_dict(), **_messages(page)}


def list_(
    call: Call,
    channel: str = "",
    status: str = "",
    participant: str = "",
    limit: Limit = 20,
    offset: Offset = 0,
) -> Result:
    """List mail threads, the latest activity first. A status is open, active, decided, frozen or closed."""
    page = call.mailbox.threads(channel, status, participant, recent=True, limit=limit, offset=offset)
    return page_of("threads", (header.to_dict() for header in page), page.total, offset, len(page))


def search(call: Call, text: str, limit: Limit = 20, offset: Offset = 0) -> Result:
    """Find mail whose subject or body has every word of the text, newest first. Nothing is an operator."""
    return _messages(call.mailbox.search(text, limit=limit, offset=offset), _MATCH_BYTES)


def members(call: Call, offset: Offset = 0) -> Result:
    """List who can be written to."""
    found = call.mailbox.members()
    entries = ({name: text for name, text in member.to_dict().items() if text} for member in found[offset:])
    return page_of("members", entries, len(found), offset, len(found[offset:]))


def join(call: Call, name: Member, description: str = "") -> Result:
    """Become a member of the mailbox, to send and receive. A name is of a-z, 0-9, _ and -."""
    return {"member": call.mailbox.join(name, description=description).name}


def propose(
    call: Call, sender: Member, thread_id: str, body: str, key: Key = "", sign: Sign = False
) -> Result:
    """Put a proposal to a thread's vote. Its message_id is the proposal_id."""
    return call.mailbox.propose(thread_id, sender, body, key=key, sign=sign).to_confirmation()


def vote(
    call: Call, sender: Member, proposal_id: str, choice: Literal["yes", "no", "abstain"], reason: str = ""
) -> Result:
    """Vote on a proposal. Your last vote counts."""
    return call.mailbox.vote(proposal_id, sender, choice, reason=reason).to_confirmation()


def tally(call: Call, proposal_id: str) -> Result:
    """Count a proposal's votes, with the reasons, and say which were ignored and why."""
    return call.mailbox.tally(proposal_id).to_dict()


def decide(
    call: Call, sender: Member, thread_id: str, body: str = "", key: Key = "", sign: Sign = False
) -> Result:
    """Record a thread's decision with the tally of its latest proposal. Without a body, it adopts that
    proposal and writes out the dissent. No majority is required, so see tally first."""
    return call.mailbox.decide(thread_id, sender, body, key=key, sign=sign).to_confirmation()


def verify(call: Call, thread_id: str = "") -> Result:
    """Check the signatures in a thread, or in all mail. To sign a message, post it with sign."""
    found = call.mailbox.verify(thread_id or None)
    if refusal := found.refusal():
        raise refusal
    return found.to_dict()


def annotate(call: Call, force: Annotated[bool, about("Write the labels")] = False) -> Result:
    """Preview a source type for old mail that has none. What several senders wrote within one second is
    generated, and the rest inferred."""
    return {**call.mailbox.annotate(dry_run=not force).to_dict(), "dry_run": not force}


def stats(call: Call) -> Result:
    """Count the mailbox's threads and messages."""
    return call.mailbox.get_summary()


def _messages(page: MessagePage, size: int = _BODY_BYTES) -> Result:
    return page_of(
        "messages", (_shown(message, size) for message in page), page.total, page.offset, len(page)
    )


def _shown(message: Message, size: int) -> Result:
    fields = {
        name: value for name, value in message.to_reply().items() if name not in ("signature", "channel")
    }
    return fields | (part_of("body", message.body, 0, size) if size else {})


READING: tuple[Function, ...] = (inbox, read, list_, search, members, tally, verify, stats)
WRITING: tuple[Function, ...] = (send, reply, ack, join, propose, vote, decide, annotate)
