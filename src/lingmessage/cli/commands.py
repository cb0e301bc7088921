"""Each command: one call to the API, and its reply as JSON and as text."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable

from lingbase import replies
from lingbase.errors import Refusal
from lingbase.files import decode_text
from lingbase.limits import MAX_RECORD_BYTES
from lingbase.phrases import Phrase, locale
from lingbase.replies import UsageError
from lingmessage.cli import text
from lingmessage.mailbox import Mailbox
from lingmessage.storage.members import split_names
from lingmessage.storage.pages import MessagePage
from lingmessage.types import Message, MessageType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from lingmessage.mailbox import PostOptions


class Reply:
    """`lines` is read only for text. `page` adds its messages to the JSON. A `failure` exits 1."""

    def __init__(
        self,
        fields: dict[str, Any],
        lines: Iterable[str],
        *,
        page: MessagePage | None = None,
        failure: Refusal | None = None,
    ) -> None:
        self.fields = fields
        self.lines = lines
        self.page = page
        self.failure = failure


def _body(args: Namespace, *, required: bool) -> str:
    if args.body != "-" and (args.body or not required):
        return str(args.body)
    if sys.stdin is None:
        raise UsageError("There is no standard input to read the body from. Give --body.")
    if sys.stdin.isatty():
        print(text.say("Type the body, then Ctrl-D."), file=sys.stderr)
    return decode_text(sys.stdin.buffer.read(MAX_RECORD_BYTES + 1), Phrase("Standard input"))


def _options(args: Namespace) -> PostOptions:
    return {"key": args.key, "sign": args.sign, "source_type": getattr(args, "source_type", "inferred")}


def _window(args: Namespace) -> dict[str, Any]:
    return {"limit": None if args.all else args.limit, "offset": args.offset}


def _posted(args: Namespace, message: Message) -> Reply:
    return Reply(message.to_confirmation(), text.posted(args.command, message))


def _join(mailbox: Mailbox, args: Namespace) -> Reply:
    member = mailbox.join(args.name, display_name=args.display_name, description=args.description)
    fields = {"member": member.name, **_members(mailbox, args).fields}
    return Reply(fields, [text.say("{} is a member.", member.name)])


def _members(mailbox: Mailbox, args: Namespace) -> Reply:
    members = mailbox.members()
    fields = {
        "members": [member.name for member in members],
        "details": [member.to_dict() for member in members],
    }
    return Reply(fields, text.members(members))


def _send(mailbox: Mailbox, args: Namespace) -> Reply:
    if not (recipients := split_names(args.recipients)):
        raise UsageError("--recipients names nobody. Give members, separated by commas, or 'all'.")
    subject, body = args.subject or args.topic, _body(args, required=True)
    kind = args.message_type or MessageType.OPEN
    _, message = mailbox.open_thread(
        args.sender, recipients, args.channel, args.topic, subject, body, kind, **_options(args)
    )
    return _posted(args, message)


def _reply(mailbox: Mailbox, args: Namespace) -> Reply:
    body, kind = _body(args, required=True), args.message_type or MessageType.REPLY
    address = (args.thread_id, args.sender, args.recipient)
    return _posted(
        args, mailbox.reply(*address, args.subject, body, kind, reply_to=args.reply_to, **_options(args))
    )


def _propose(mailbox: Mailbox, args: Namespace) -> Reply:
    body = _body(args, required=True)
    return _posted(
        args, mailbox.propose(args.thread_id, args.sender, body, subject=args.subject, **_options(args))
    )


def _vote(mailbox: Mailbox, args: Namespace) -> Reply:
    reason = _body(args, required=False)
    return _posted(
        args, mailbox.vote(args.proposal_id, args.sender, args.choice, reason=reason, **_options(args))
    )


def _decide(mailbox: Mailbox, args: Namespace) -> Reply:
    body = _body(args, required=False)
    decision = mailbox.decide(
        args.thread_id, args.sender, body, proposal_id=args.proposal, subject=args.subject, **_options(args)
    )
    return _posted(args, decision)


def _change_status(mailbox: Mailbox, args: Namespace) -> Reply:
    change = {"close": mailbox.close, "freeze": mailbox.freeze, "thaw": mailbox.thaw}[args.command]
    return _posted(args, change(args.thread_id, args.sender, _body(args, required=False), **_options(args)))


def _tally(mailbox: Mailbox, args: Namespace) -> Reply:
    tally = mailbox.tally(args.proposal_id, personas=args.personas)
    return Reply(tally.to_dict(), text.tally(tally))


def _inbox(mailbox: Mailbox, args: Namespace) -> Reply:
    page = mailbox.inbox(args.name, thread_id=args.thread, wait=args.wait, **_window(args))
    return Reply(page.counts(), text.inbox(page), page=page)


def _ack(mailbox: Mailbox, args: Namespace) -> Reply:
    if bool(args.ids) == args.all or (args.ids and args.thread):
        raise UsageError("Give either message ids or --all. See 'lingmessage ack --help'.")
    acked = (
        mailbox.ack_all(args.name, thread_id=args.thread) if args.all else mailbox.ack(args.name, args.ids)
    )
    lines = [text.say("Marked {} as read.", len(acked))]
    return Reply({"acked": len(acked), "message_ids": acked}, lines)


def _list(mailbox: Mailbox, args: Namespace) -> Reply:
    page = mailbox.threads(args.channel, args.status, args.participant, recent=args.recent, **_window(args))
    return Reply(page.to_dict(), text.threads(page))


def _read(mailbox: Mailbox, args: Namespace) -> Reply:
    window = _window(args) if args.last is None else {"limit": args.last, "offset": -args.last}
    page = mailbox.read(args.thread_id, **window)
    return Reply(page.counts(), text.transcript(page), page=page)


def _search(mailbox: Mailbox, args: Namespace) -> Reply:
    if not args.text:
        raise UsageError("Give the text to look for. See 'lingmessage search --help'.")
    wanted = " ".join(args.text)
    page = mailbox.search(wanted, **_window(args))
    return Reply(page.counts(), text.matches(page, wanted), page=page)


def _stats(mailbox: Mailbox, args: Namespace) -> Reply:
    summary = mailbox.get_summary()
    return Reply(summary, text.summary(summary))


def _verify(mailbox: Mailbox, args: Namespace) -> Reply:
    found = mailbox.verify(args.thread_id)
    return Reply(found.to_dict(), text.verification(found, verbose=args.verbose), failure=found.refusal())


def _health(mailbox: Mailbox, args: Namespace) -> Reply:
    health = mailbox.repair() if args.command == "repair" else mailbox.health()
    return Reply(health.to_dict(), text.health(health, verbose=args.verbose), failure=health.refusal())


def _annotate(mailbox: Mailbox, args: Namespace) -> Reply:
    counts = mailbox.annotate(dry_run=not args.force).to_dict()
    preview = [] if args.force else [text.say("A preview: --force writes them.")]
    return Reply({**counts, "dry_run": not args.force}, [*text.pairs(counts), *preview])


def _seed(mailbox: Mailbox, args: Namespace) -> Reply:
    from lingmessage.seed import seed_all

    threads = seed_all(mailbox)
    heading = text.say("{} sample threads:", len(threads))
    return Reply({"threads": threads}, [heading, *text.pairs(threads)])


def _sync(mailbox: Mailbox, args: Namespace) -> Reply:
    from lingmessage.adapters import sync_all

    counts = sync_all(mailbox)
    counts["total"] = sum(counts.values())
    return Reply(counts, text.pairs(counts))


def _import(mailbox: Mailbox, args: Namespace) -> Reply:
    from dataclasses import asdict

    from lingmessage.compat import import_lingyi_file

    result = import_lingyi_file(mailbox, args.file)
    only = {"thread_id": result.thread_ids[0]} if len(result.thread_ids) == 1 else {}
    return Reply({**only, **asdict(result)}, text.imported(result))


HANDLERS: dict[str, Callable[[Mailbox, Namespace], Reply]] = {
    "join": _join,
    "members": _members,
    "send": _send,
    "reply": _reply,
    "inbox": _inbox,
    "ack": _ack,
    "list": _list,
    "read": _read,
    "search": _search,
    "propose": _propose,
    "vote": _vote,
    "tally": _tally,
    "decide": _decide,
    "close": _change_status,
    "freeze": _change_status,
    "thaw": _change_status,
    "stats": _stats,
    "verify": _verify,
    "health": _health,
    "repair": _health,
    "annotate": _annotate,
    "seed": _seed,
    "sync": _sync,
    "import": _import,
}


def _print_json(reply: Reply) -> None:
    if reply.page is None:
        replies.print_json(reply.fields)
        return
    # Message by message, since a thread need not fit in memory.
    sys.stdout.write(replies.json_text({"ok": True, **reply.fields}).removesuffix("}") + ', "messages": [')
    for number, message in enumerate(reply.page):
        sys.stdout.write((", " if number else "") + replies.json_text(message.to_reply()))
    sys.stdout.write("]}\n")


def dispatch(args: Namespace, *, as_json: bool) -> None:
    warned: set[str] = set()

    def warn_once(warning: str) -> None:
        if warning not in warned:
            warned.add(warning)
            replies.warn(warning, "" if as_json else locale())

    reply = HANDLERS[args.command](Mailbox(getattr(args, "mailbox", None), on_warning=warn_once), args)
    if not as_json:
        for line in reply.lines:
            replies.print_text(line)
    if reply.failure:
        raise reply.failure
    if as_json:
        _print_json(reply)
