"""Proposals, votes and decisions, and the messages that change a thread's status."""

from __future__ import annotations

from collections.abc import Mapping

from lingmessage.errors import MailError
from lingmessage.mailbox.posting import Posting
from lingmessage.state import FREEZE, THAW
from lingmessage.types import (
    ALL,
    Message,
    MessageType,
    check_choice,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict, Unpack

    from lingmessage.voting import Tally

    class PostOptions(TypedDict, total=False):
        """The arguments of `reply` that every other way of posting passes on."""

        key: str
        sign: bool
        persona: bool
        metadata: Mapping[str, object] | None
        source_type: str
        source_trace: str


def _headline(text: str) -> str:
    return text.strip()[:80].partition("\n")[0].strip()


class Deliberating(Posting):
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
        from lingmessage import voting

        choice = check_choice(choice, voting.CHOICES, "choice")
        proposal = voting.check_proposal(self.get_message(proposal_id))
        if not options.get("persona") and self._store.secret_key():
            options["sign"] = True
        subject, body = f"{choice}: {_headline(proposal.subject)}", f"{choice}\n{reason}".rstrip("\n")
        return self.reply(
            proposal.thread_id,
            sender,
            ALL,
            subject,
            body,
            MessageType.VOTE,
            reply_to=proposal.message_id,
            **options,
        )

    def tally(self, proposal_id: str, *, personas: bool = False) -> Tally:
        """Count the members' votes; or with `personas`, those of the personas. The two never mix."""
        from lingmessage import voting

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
        from lingmessage import voting

        personas, title = options.get("persona", False), subject or _headline(body)
        tally = (
            self.tally(proposal_id, personas=personas)
            if proposal_id
            else voting.tally_latest(self._store, thread_id, personas=personas)
        )
        if tally:
            proposal = tally.proposal
            options["metadata"] = {**tally.counts(), **(options.get("metadata") or {})}
            title, body, proposal_id = title or proposal.subject, body or tally.account(), proposal.message_id
        return self.reply(
            thread_id, sender, ALL, title, body, MessageType.DECISION, reply_to=proposal_id, **options
        )

    def close(self, thread_id: str, sender: str, body: str = "", **options: Unpack[PostOptions]) -> Message:
        """End a thread for good."""
        return self.reply(thread_id, sender, ALL, _headline(body), body, MessageType.CLOSING, **options)

    def freeze(self, thread_id: str, sender: str, body: str = "", **options: Unpack[PostOptions]) -> Message:
        """Refuse new mail until `thaw`."""
        return self.reply(thread_id, sender, ALL, FREEZE, body, MessageType.SUMMARY, **options)

    def thaw(self, thread_id: str, sender: str, body: str = "", **options: Unpack[PostOptions]) -> Message:
        return self.reply(thread_id, sender, ALL, THAW, body, MessageType.SUMMARY, **options)
