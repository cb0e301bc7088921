"""Counts the votes on a proposal, from the files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

from lingbase.phrases import Phrase
from lingmessage.errors import MailError
from lingmessage.storage.folder import ThreadFolder
from lingmessage.storage.members import canonical, member_names
from lingmessage.storage.store import Store
from lingmessage.types import Json, Message, MessageType, SignatureStatus

CHOICES = ("yes", "no", "abstain")
_VOTES = "\n\nVotes counted: "
_ADOPTED_CHARS = 100_000  # the longest proposal would leave no room for the rest
_WHY_IGNORED = {
    "persona": "cast by personas (a model speaking in a member's name)",
    "not_a_persona": "cast by members in person",
    "unreadable": "unreadable",
    "not_a_member": "not from a member",
}


@dataclass(frozen=True, slots=True)
class Tally:
    proposal: Message
    votes: dict[str, str]
    """Each voter's last choice."""
    reasons: dict[str, str]
    """What each voter wrote under that choice."""
    ignored_votes: dict[str, str]
    """Why a vote did not count, by its message id."""

    def voters(self, choice: str) -> list[str]:
        return [voter for voter, chosen in self.votes.items() if chosen == choice]

    @property
    def yes(self) -> int:
        return len(self.voters("yes"))

    @property
    def no(self) -> int:
        return len(self.voters("no"))

    @property
    def abstain(self) -> int:
        return len(self.voters("abstain"))

    @property
    def ignored(self) -> int:
        return len(self.ignored_votes)

    def counts(self) -> dict[str, int]:
        return {"yes": self.yes, "no": self.no, "abstain": self.abstain, "ignored": self.ignored}

    def to_dict(self) -> Json:
        return {
            "proposal_id": self.proposal.message_id,
            "thread_id": self.proposal.thread_id,
            **self.counts(),
            "votes": self.votes,
            "reasons": self.reasons,
            "ignored_votes": self.ignored_votes,
        }

    def describe(self) -> str:
        """The body of a decision that adopts the proposal: its text, the dissent, and last the votes."""
        text = self.proposal.body.strip() or self.proposal.subject
        parts = [f"Adopted: {text[:_ADOPTED_CHARS]}{' [...]' if text[_ADOPTED_CHARS:] else ''}"]
        parts += (
            f"Dissent from {x}: {self.reasons.get(x, '')[:500]}".rstrip(": ") for x in self.voters("no")
        )
        causes = Counter(_WHY_IGNORED.get(why, "not validly signed") for why in self.ignored_votes.values())
        ignored = "".join(f" Not counted: {count} {why}." for why, count in causes.items())
        return "\n\n".join(parts) + f"{_VOTES}{self.yes} yes, {self.no} no, {self.abstain} abstain.{ignored}"


def without_votes(decision: str) -> str:
    """A decision's body without the line of votes with which `Tally.describe` ends it."""
    rest, found, votes = decision.rpartition(_VOTES)
    return rest if found and "\n" not in votes else decision


def check_proposal(message: Message) -> Message:
    if message.message_type is not MessageType.PROPOSAL:
        found = Phrase(
            "Message {} is of type '{}', not a proposal.", message.message_id, message.message_type
        )
        raise MailError("not_a_proposal", "{} Give the id that 'propose' printed.", found)
    return message


def tally(store: Store, proposal: Message, *, personas: bool) -> Tally:
    votes = ThreadFolder(store, check_proposal(proposal).thread_id).messages_of_type(MessageType.VOTE)
    return _count(store, proposal, votes, personas=personas)


def tally_latest(store: Store, thread_id: str, *, personas: bool) -> Tally | None:
    """Count the votes on a thread's latest proposal, if it has any proposal."""
    found = list(ThreadFolder(store, thread_id).messages_of_type(MessageType.PROPOSAL, MessageType.VOTE))
    if not (proposals := [message for message in found if message.message_type is MessageType.PROPOSAL]):
        return None
    votes = (message for message in found if message.message_type is MessageType.VOTE)
    return _count(store, max(proposals, key=attrgetter("precedence")), votes, personas=personas)


def _count(store: Store, proposal: Message, all_votes: Iterable[Message], *, personas: bool) -> Tally:
    needs_signature, members = bool(store.secret_key()), set(member_names(store))

    def reason_to_ignore(vote: Message, choice: str) -> str:
        if vote.is_persona != personas:
            return "not_a_persona" if personas else "persona"
        if vote.reply_to != proposal.message_id or choice not in CHOICES:
            return "unreadable"
        if not personas and canonical(vote.sender) not in members:
            return "not_a_member"
        if not personas and needs_signature and vote.signature_status is not SignatureStatus.VALID:
            return str(vote.signature_status)
        return ""

    cast = [
        vote
        for vote in all_votes
        if (vote.reply_to or dict(vote.metadata).get("proposal")) == proposal.message_id
    ]
    votes, reasons, ignored = {}, {}, {}
    for vote in sorted(cast, key=attrgetter("precedence")):
        first_line, _, reason = vote.body.partition("\n")
        choice = first_line.strip().lower()
        if why := reason_to_ignore(vote, choice):
            ignored[vote.message_id] = why
        else:
            voter = str(canonical(vote.sender))
            votes[voter], reasons[voter] = choice, reason.strip()
    return Tally(proposal, votes, {voter: reason for voter, reason in reasons.items() if reason}, ignored)
