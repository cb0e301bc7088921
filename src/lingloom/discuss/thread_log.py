"""What a roundtable posts in its thread and reads there, each recorded as a step."""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

from lingloom.discuss.file_steps import require_folder, run_once
from lingloom.discuss.transcript import Entry, read_ends
from lingloom.templates.base import Run
from lingloom.text import storable
from lingmessage import Mailbox
from lingmessage.errors import MailError
from lingmessage.types import ALL, Message, MessageType, ThreadStatus

POSTED = "__posted__"
READ = "__heard__"
COUNTED = "__counted__"
TRACE = "discuss_engine"
MEMBERS_KEY = "members"
"""The metadata that says who took part, so that `continue` has the same members."""


class RoundtableOptions(NamedTuple):
    """What a roundtable is to do. It is stored with the turn, whose message is the topic."""

    mailbox: str
    rounds: int
    speakers: int
    thread_id: str = ""
    """Empty for a new thread."""
    initiator: str = ""
    channel: str = ""
    body: str = ""
    key: str = ""
    """Names the thread to open."""
    conversation: str = ""
    nonce: str = ""
    """Names the other posts. A conversation's id would not do: it comes again if the record is deleted."""


class Draft(NamedTuple):
    sender: str
    kind: MessageType
    subject: str
    body: str
    reply_to: str = ""
    metadata: dict[str, object] | None = None


class ThreadLog:
    def __init__(self, run: Run, options: RoundtableOptions) -> None:
        self.thread_id = options.thread_id
        self.said: list[Entry] = []
        self._run = run
        self._options = options
        self._mailbox = Mailbox(options.mailbox)
        self._members = [node.id for node in run.team.with_role("member")]
        self._posts = count()

    async def open(self, subject: str) -> None:
        """Start the thread with the one entry that has been said so far.

        An earlier roundtable may have opened it in other words, so the opener is read back like any mail.
        """
        opener = self.said.pop()
        options, metadata = self._options, {MEMBERS_KEY: ",".join(self._members)}

        def start(_: str) -> Message:
            for name in (*self._members, opener.sender):
                self._mailbox.join(name)
            return self._mailbox.open_thread(
                *(opener.sender, self._members, options.channel, self._run.message, subject, opener.text),
                metadata={**metadata, "source": TRACE} if opener.is_persona else metadata,
                source_trace=f"{TRACE}:initiator:{opener.sender}",
                key=options.key,
                persona=opener.is_persona,
            )[1]

        await self._record(0, start)

    async def post(self, round: int, draft: Draft) -> str:
        """Post a persona's mail, and return its id."""
        is_continued = bool(self._options.thread_id)
        metadata = {
            "source": TRACE,
            "round": f"cont-{round}" if is_continued else round,
            "conversation": self._options.conversation,
            MEMBERS_KEY: ",".join(self._members),
            **(draft.metadata or {}),
        }
        trace = f"{TRACE}{':continue' if is_continued else ''}:round:{round}:speaker:{draft.sender}"

        def send(key: str) -> Message:
            letter = (self.thread_id, draft.sender, ALL, draft.subject, draft.body, draft.kind, metadata)
            return self._mailbox.reply(
                *letter, source_trace=trace, reply_to=draft.reply_to, key=key, persona=True
            )

        message_id = await self._record(round, send)
        self.said.append(Entry(message_id, draft.sender, draft.kind, draft.body, True))
        return message_id

    async def read_new(self, round: int) -> list[Entry]:
        """Take in the mail that others have posted since the last look."""
        known = {entry.id for entry in self.said}

        def read() -> dict[str, Any]:
            # Each read looks at every file of the thread, so the opener is fetched only once.
            header, messages = read_ends(require_folder(self._mailbox), self.thread_id, with_first=not known)
            if header.status is ThreadStatus.CLOSED:
                raise MailError("thread_closed", "Thread {} is closed. Start a new one.", self.thread_id)
            if header.status is ThreadStatus.FROZEN:
                raise MailError("thread_frozen", "Thread {} is frozen. Thaw it first.", self.thread_id)
            return {"mail": [Entry.of(message) for message in messages if message.message_id not in known]}

        heard = await run_once(self._run, READ, round, read)
        news = [Entry(*entry) for entry in heard["mail"]]
        self.said += news
        return news

    async def objections_in_person(self, round: int, proposal_id: str) -> dict[str, str]:
        """The reason of each real member who has voted no meanwhile."""

        def read() -> dict[str, Any]:
            tally = self._mailbox.tally(proposal_id)
            return {"no": {voter: storable(tally.reasons.get(voter, "")) for voter in tally.voters("no")}}

        return dict((await run_once(self._run, COUNTED, round, read))["no"])

    async def _record(self, round: int, send: Callable[[str], Message]) -> str:
        number = next(self._posts)

        def job() -> dict[str, Any]:
            require_folder(self._mailbox)
            message = send(f"{self._options.nonce}:{number}")
            return {"thread_id": message.thread_id, "message_id": message.message_id}

        posted = await run_once(self._run, POSTED, round, job)
        self.thread_id = posted["thread_id"]
        return str(posted["message_id"])
