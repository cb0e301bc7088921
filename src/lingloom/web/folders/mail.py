"""Reading the mailbox, and writing to it as one admin."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice

from lingbase.limits import MAX_TEXT_CHARS
from lingloom.errors import Conflict, NotFound
from lingloom.records import Page
from lingloom.web.folders.author import Author
from lingloom.web.folders.bounds import LISTED, Json, clip, clip_all, confine
from lingmessage.ids import check_id
from lingmessage.mailbox import Mailbox, MailError
from lingmessage.posting.voting import Tally
from lingmessage.types import ALL, Message, ThreadHeader, sender_display

BODY_CHARS = 6000
"""How much of each message a page shows. The rest is asked for by the message's id."""
_ORIGIN = {"source": "console"}
# Not `.secret_key`: a secret is often a link, and no reply holds it.
_SHARED_PATHS = ("threads", "audit.log", "index.json")
_SHARED_FOLDERS = ("members", ".cache")


class MailDesk:
    """One request's use of the mailbox."""

    def __init__(self, root: str, user: str) -> None:
        self._root = os.path.realpath(root)
        self._warnings: list[str] = []
        self._mailbox = Mailbox(self._root, on_warning=self._warnings.append)
        self._author = Author(self._mailbox, user)
        confine(self._root, (os.path.join(self._root, name) for name in _SHARED_PATHS))
        for name in _SHARED_FOLDERS:
            self._confine_folder(name)

    def summary(self) -> Json:
        found = self._mailbox.get_summary()
        return {
            "root": clip(self._root),
            "threads": found["total_threads"],
            "messages": found["total_messages"],
            "channels": sorted(
                clip_all(name for name, _ in Counter(found["by_channel"]).most_common(LISTED))
            ),
            "members": [str(member.name) for member in self._mailbox.members()[: 10 * LISTED]],
            "aliases": self._aliases(),
            "warnings": self._unique_warnings(),
        }

    def threads(self, channel: str, status: str | None, member: str, limit: int, offset: int) -> Page[Json]:
        page = self._mailbox.threads(channel, status, member, recent=True, limit=limit, offset=offset)
        return Page([_header(thread) for thread in page], page.total)

    def search(self, text: str, limit: int, offset: int) -> Page[Json]:
        if not text.split():
            return Page()
        page = self._mailbox.search(text, limit=limit, offset=offset)
        return Page([_hit(message, text) for message in page], page.total)

    def header(self, thread_id: str) -> Json:
        with self._thread(thread_id):
            return _header(self._mailbox.thread(thread_id))

    def read(self, thread_id: str, limit: int, offset: int | None) -> Json:
        with self._thread(thread_id):
            page = self._mailbox.read(thread_id, limit=limit, offset=-limit if offset is None else offset)
            return {
                "thread": _header(page.thread),
                "offset": page.offset,
                "messages": [_message_json(message, BODY_CHARS) for message in page],
                "member": self._author.name(),
                "aliases": self._aliases(),
                "warnings": self._unique_warnings(),
            }

    def message(self, thread_id: str, message_id: str) -> Json:
        with self._thread(thread_id, message_id):
            return _message_json(self._mailbox.get_message(f"{thread_id}/{message_id}"), MAX_TEXT_CHARS)

    def tally(self, thread_id: str, proposal_id: str) -> Json:
        with self._thread(thread_id, proposal_id):
            count = partial(self._mailbox.tally, f"{thread_id}/{proposal_id}")
            members = count()
            ignored = Counter(members.ignored_votes.values())
            return {
                "members": _votes(members),
                "personas": _votes(count(personas=True)) if ignored.pop("persona", 0) else None,
                "ignored": dict(ignored),
                "own": members.votes.get(self._author.name_in(members)),
                "namesake": self._author.namesake_in(members),
            }

    def reply(self, thread_id: str, body: str, *, reply_to: str, key: str) -> Json:
        """Signed, if the mailbox has a key."""
        with self._thread(thread_id, reply_to):
            fields = (thread_id, self._author.enrol(), ALL, "", body)
            post = partial(self._mailbox.reply, *fields, metadata=_ORIGIN, reply_to=reply_to, key=key)
            try:
                return _message_json(post(sign=True), BODY_CHARS)
            except MailError as error:
                if error.code != "no_key":
                    raise
            return _message_json(post(), BODY_CHARS)

    def vote(self, thread_id: str, proposal_id: str, choice: str, *, reason: str, key: str) -> Json:
        with self._thread(thread_id, proposal_id):
            proposal, voter = f"{thread_id}/{proposal_id}", self._author.enrol()
            if len(self._author.memberships()) > 1:
                voter = self._author.name_in(self._mailbox.tally(proposal))
            cast = self._mailbox.vote(proposal, voter, choice, reason=reason, key=key, metadata=_ORIGIN)
            return _message_json(cast, BODY_CHARS)

    def _aliases(self) -> Json:
        return {name: clip(user) for name, user in islice(self._author.aliases().items(), 10 * LISTED)}

    def _unique_warnings(self) -> list[str]:
        return clip_all(dict.fromkeys(self._warnings), 1000)

    @contextmanager
    def _thread(self, thread_id: str, message_id: str = "") -> Iterator[None]:
        check_id(thread_id, "thread")
        try:
            yield
        except MailError as error:
            if error.code == "unknown_thread":
                raise NotFound("thread", thread_id) from None
            if error.code == "unknown_message":
                raise NotFound("message", message_id) from None
            if error.code in ("thread_closed", "thread_frozen"):
                raise Conflict(error.code, error.message) from None
            raise

    def _confine_folder(self, name: str) -> None:
        folder = os.path.join(self._root, name)
        confine(self._root, [folder])
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
            confine(self._root, (entry.path for entry in entries if not entry.is_file(follow_symlinks=False)))


def _header(thread: ThreadHeader) -> Json:
    texts = ("thread_id", "topic", "channel", "status", "created_at", "updated_at")
    return {name: clip(getattr(thread, name)) for name in texts} | {
        "participants": clip_all(thread.participants, 80),
        "message_count": thread.message_count,
    }


def _message_json(message: Message, size: int) -> Json:
    texts = (
        *("message_id", "thread_id", "sender", "recipient", "message_type", "subject", "timestamp"),
        *("reply_to", "source_type", "source_trace", "signature_status"),
    )
    return {name: clip(getattr(message, name)) for name in texts} | {
        "sender_name": clip(sender_display(message.sender)),
        "is_persona": message.is_persona,
        "body": clip(message.body, size),
        "is_cut": len(message.body) > size,
    }


def _hit(message: Message, text: str) -> Json:
    found = re.search(re.escape(text.split()[0]), message.body, re.IGNORECASE)
    start = max(0, found.start() - 30) if found else 0
    return _message_json(message, 200) | {
        "body": "…" * bool(start) + clip(message.body[start : start + 201], 200)
    }


def _votes(tally: Tally) -> Json:
    votes = [
        {"voter": clip(voter), "choice": choice, "reason": clip(tally.reasons.get(voter), 500)}
        for voter, choice in islice(tally.votes.items(), LISTED)
    ]
    return {"yes": tally.yes, "no": tally.no, "abstain": tally.abstain, "votes": votes}
