"""Replies as people read them: in English, or in Chinese under a Chinese locale."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping

from lingbase.phrases import English, Phrase, is_chinese, locale, translate
from lingmessage.types import Message, SignatureStatus, ThreadHeader, sender_display

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from lingmessage.compat import ImportResult
    from lingmessage.posting.voting import Tally
    from lingmessage.storage.members import Member
    from lingmessage.storage.pages import MessagePage, Page, ThreadPage, Transcript
    from lingmessage.upkeep.health import Health
    from lingmessage.upkeep.verification import Verification

EXCERPT = 160
INBOX_BODY = 2_000
PROBLEMS_SHOWN = 20
CHOICES: dict[str, English] = {"yes": "  yes: {}  {}", "no": "  no: {}  {}", "abstain": "  abstain: {}  {}"}
POSTED: dict[str, English] = {
    "send": "Sent",
    "reply": "Replied",
    "propose": "Proposed",
    "vote": "Voted",
    "decide": "Decided",
    "close": "Closed",
    "freeze": "Frozen",
    "thaw": "Thawed",
}


def say(template: English, *values: object) -> str:
    return translate(Phrase(template, *values), locale())


def _flat(text: str) -> str:
    """A title stays on its line, so that it cannot pass for the heading of another message."""
    return " ".join(text.split())


def _remaining(page: Page) -> Iterator[str]:
    if page.remaining:
        yield say("{} more: use --offset {} or --all.", page.remaining, page.total - page.remaining)


def pairs(values: Mapping[str, object]) -> list[str]:
    return [f"{name}: {value}" for name, value in values.items()]


def posted(command: str, message: Message) -> list[str]:
    signed = " signed=true" if message.signature else ""
    thread = f"thread={message.thread_id} " if command == "send" else ""
    return [f"{say(POSTED[command])} {thread}msg={message.message_id}{signed}"]


def members(everyone: Iterable[Member]) -> Iterator[str]:
    for member in everyone:
        shown = "" if member.display_name == member.name else member.display_name
        yield f"{member.name:<14} {_flat(f'{shown} {member.description}')}".rstrip()


def _thread(header: ThreadHeader) -> Iterator[str]:
    yield f"  id={header.thread_id} channel={_flat(header.channel)} msgs={header.message_count}"
    yield say("  participants: {}", _flat(", ".join(header.participants)))
    if header.summary:
        yield say("  summary: {}", _flat(header.summary)[:80])


def threads(page: ThreadPage) -> Iterator[str]:
    if not page.total:
        yield say("No threads.")
    for header in page:
        yield f"[{header.status}] {_flat(header.topic)}"
        yield from _thread(header)
    yield from _remaining(page)


def _message(message: Message, body: str, *, with_thread: bool) -> str:
    names = [
        sender_display(name) if is_chinese(locale()) else str(name)
        for name in (message.sender, message.recipient)
    ]
    labels = {
        "id": message.message_id,
        "thread": message.thread_id if with_thread else "",
        "reply_to": message.reply_to,
        "to": names[1],
        "type": message.message_type,
        "source": f"{message.source_type}(persona)" if message.is_persona else message.source_type,
        "signature": "" if message.signature_status is SignatureStatus.UNSIGNED else message.signature_status,
        "time": message.timestamp,
    }
    heading = _flat(f"[{names[0]}] {message.subject}")
    details = _flat(" ".join(f"{name}={value}" for name, value in labels.items() if value))
    lines = body.rstrip("\r\n").split("\n") if body else []
    return "\n".join([heading, f"  {details}", *(f"    {line}" for line in lines), ""])


def transcript(page: Transcript) -> Iterator[str]:
    yield f"## {_flat(page.thread.topic)} [{page.thread.status}]"
    yield from _thread(page.thread)
    yield ""
    yield from (_message(message, message.body, with_thread=False) for message in page)
    yield say("{} message(s).", page.total)
    yield from _remaining(page)


def inbox(page: MessagePage) -> Iterator[str]:
    for message in page:
        body = message.body
        if (cut := len(body) - INBOX_BODY) > 0:
            body = body[:INBOX_BODY] + say("… ({} more characters: use 'read')", cut)
        yield _message(message, body, with_thread=True)
    yield say("{} unread.", page.total)
    yield from _remaining(page)


def matches(page: MessagePage, wanted: str) -> Iterator[str]:
    for message in page:
        start = max(message.body.lower().find(wanted.split()[0].lower()) - EXCERPT // 4, 0)
        before, after = "…" * (start > 0), "…" * (start + EXCERPT < len(message.body))
        yield _message(
            message, before + _flat(message.body[start : start + EXCERPT]) + after, with_thread=True
        )
    yield say("{} found.", page.total)
    yield from _remaining(page)


def tally(counted: Tally) -> Iterator[str]:
    yield _flat(counted.proposal.subject)
    for choice, line in CHOICES.items():
        voters = counted.voters(choice)
        yield say(line, len(voters), ", ".join(voters)).rstrip()
    yield say("  ignored: {}", counted.ignored)
    yield from (f"    id={message_id} {why}" for message_id, why in counted.ignored_votes.items())


def summary(counts: Mapping[str, Any]) -> list[str]:
    return pairs(
        {
            say("Threads"): counts["total_threads"],
            say("Messages"): counts["total_messages"],
            say("By channel"): json.dumps(counts["by_channel"], ensure_ascii=False),
            say("By status"): json.dumps(counts["by_status"]),
            say("Last updated"): _flat(counts["last_updated"]) or "-",
        }
    )


def _some(lines: list[str], *, verbose: bool) -> Iterator[str]:
    yield from lines if verbose else lines[:PROBLEMS_SHOWN]
    if not verbose and (more := len(lines) - PROBLEMS_SHOWN) > 0:
        yield say("{} more: use --verbose.", more)


def verification(found: Verification, *, verbose: bool) -> Iterator[str]:
    yield say("Valid signatures: {}", found.valid)
    yield say("Invalid signatures: {}", found.invalid)
    yield say("Unsigned: {}", found.unsigned)
    yield say("By source type: {}", json.dumps(found.by_source_type))
    yield from _some([f"{why}: {path}" for path, why in found.failures.items()], verbose=verbose)


def health(found: Health, *, verbose: bool) -> Iterator[str]:
    shapes = {
        "ours": say("sound"),
        "missing": say("none"),
        "damaged": say("damaged"),
        "foreign": say("another program's, left alone"),
    }
    yield say("Threads: {}", found.threads)
    yield say("Messages: {}", found.messages)
    yield say("Index: {}", shapes[found.index])
    yield say("Backup: {}", shapes[found.backup])
    yield say("Audit entries: {}", found.audit_entries)
    if verbose:
        yield say("By source type: {}", json.dumps(found.by_source_type))
    lines = [say("Problem: {}", Phrase(problem.message)) for problem in found.problems]
    lines += [say("Repaired: {} {}", problem.code, problem.path) for problem in found.repaired]
    yield from _some(lines, verbose=verbose)
    if any(problem.code in ("damaged_file", "leftover") for problem in found.repaired):
        yield say("The files that were moved are in set-aside/.")
    if found.ok:
        yield say("The mailbox is healthy.")


def imported(result: ImportResult) -> Iterator[str]:
    yield from (say("Imported thread={}", thread_id) for thread_id in result.thread_ids)
    share, new = f"{len(result.thread_ids)}/{result.discussions}", result.new_messages
    yield say("{} discussion(s) had messages; {} new message(s).", share, new)
