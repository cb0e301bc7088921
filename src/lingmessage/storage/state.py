"""What is derived from a thread's messages: its count, participants and status."""

from __future__ import annotations

from lingmessage import times
from lingmessage.storage.members import canonical
from lingmessage.types import ALL, Json, Message, MessageType, ThreadHeader, ThreadStatus, as_channel

FREEZE = "[freeze]"
THAW = "[thaw]"


def pause_of(message: Message) -> str:
    """`FREEZE` or `THAW` if the message is one, otherwise nothing."""
    is_pause = message.message_type is MessageType.SUMMARY and message.subject in (FREEZE, THAW)
    return message.subject if is_pause else ""


class ThreadState:
    """A summary that takes messages in any order, so that a cache can add to it one file at a time.

    `vars(state)` is JSON, and `ThreadState(that)` restores it.
    """

    def __init__(self, saved: Json | None = None) -> None:
        self.count = 0
        self.first: list[str] = []  # time, id, subject, channel, recipient
        self.pause: list[str] = []  # time, id and subject of the latest freeze or thaw
        self.latest = ""
        self.names: dict[str, bool] = {}  # every sender and recipient, and whether it has sent mail
        self.decided = False
        self.closed = False
        if saved is not None:
            vars(self).update({name: saved[name] for name in vars(self)})

    def add(self, message: Message) -> None:
        position = list(message.position)
        self.count += 1
        if message.timestamp > self.latest and times.is_normal(message.timestamp):
            self.latest = message.timestamp
        if not self.first or position < self.first[:2]:
            self.first = [*position, message.subject, str(message.channel), str(message.recipient)]
        if pause := pause_of(message):
            self.pause = max(self.pause, [*message.precedence, pause])
        sender = str(message.sender)
        self.names[sender] = self.names.get(sender, False) or not pause
        if canonical(message.recipient) != ALL:
            self.names.setdefault(str(message.recipient), False)
        self.decided |= message.message_type is MessageType.DECISION
        self.closed |= message.message_type is MessageType.CLOSING

    def status(self, stored: ThreadHeader | None) -> ThreadStatus:
        # An import, or another program, may have recorded an outcome that no message states.
        recorded = stored.status if stored else None
        if self.closed or recorded is ThreadStatus.CLOSED:
            return ThreadStatus.CLOSED
        if self.pause[2] == FREEZE if self.pause else recorded is ThreadStatus.FROZEN:
            return ThreadStatus.FROZEN
        if self.decided or recorded is ThreadStatus.DECIDED:
            return ThreadStatus.DECIDED
        return ThreadStatus.ACTIVE if sum(self.names.values()) > 1 else ThreadStatus.OPEN

    def header(self, thread_id: str, stored: ThreadHeader | None) -> ThreadHeader | None:
        """The thread as it stands. Without a `thread.json`, the first message stands in for it."""
        if not stored and not self.first:
            return None
        started, _, topic, channel, recipient = self.first or [""] * 5
        invited: tuple[str, ...] = (recipient,)
        if stored:
            started = times.normalise(stored.created_at) or started
            topic, channel, invited = stored.topic or topic, stored.channel, stored.participants or invited
        return ThreadHeader(
            thread_id,
            topic,
            as_channel(channel),
            self.status(stored),
            tuple(filter(None, dict.fromkeys((*invited, *sorted(self.names))))),
            started,
            self.latest or started,
            self.count,
            stored.summary if stored else "",
        )
