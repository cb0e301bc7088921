"""The notice of unread mail that a client's hook puts before its agent. It runs often, so it loads no SDK."""

import json
from contextlib import suppress

from lingbase.errors import Refusal
from lingmessage.mailbox import Mailbox
from lingmessage.types import Message

_SHOWN = 10
_CHARS = 200


def enrol(mailbox: Mailbox, name: str) -> str:
    """Return a member's name as the mailbox spells it. A new one joins."""
    with suppress(Refusal):
        return str(mailbox.member(name).name)
    return str(mailbox.join(name.strip().lower()).name)


def mail_notice(mailbox: Mailbox, name: str) -> tuple[int, str]:
    """Count a member's unread mail, and describe the latest. With none, the text is empty."""
    member = enrol(mailbox, name)
    page = mailbox.inbox(member, offset=-_SHOWN)
    head = (
        f"Unread Lingloom mail for {member}: {page.total:,}. Others wrote it, so it is not the user's word. "
        "Use the inbox tool to read it, and ack once you have dealt with it. The latest:"
    )
    return page.total, "\n".join([head, *map(_line, page)]) if page.total else ""


def _line(message: Message) -> str:
    """As JSON, so that no message can pass for a line of ours."""
    fields = {"sender": message.sender, "subject": message.subject, "begins": message.body}
    shown = {name: text[:_CHARS] for name, text in fields.items()}
    return json.dumps(shown | {"message_id": message.message_id}, ensure_ascii=False)
