"""A roundtable: rounds of statements, then a proposal, votes, and a decision or "no agreement"."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lingbase.phrases import Phrase, joined, translate
from lingloom.discuss.file_steps import options_of, run_once
from lingloom.discuss.questions import MAX_REASON_CHARS, Questions, as_mail, is_on_trial
from lingloom.discuss.thread_log import Draft, RoundtableOptions, ThreadLog
from lingloom.discuss.transcript import Entry
from lingloom.discuss.trial import TrialQuestions
from lingloom.discuss.wording import language_of, subject_of
from lingloom.specs import Node
from lingloom.templates.base import BudgetSpent, Outcome, Question, Run
from lingloom.templates.routing import route
from lingmessage.types import MessageType

TEMPLATE = "roundtable"
RESULT = "__result__"
UNREADABLE = "unreadable"


class Ballot(NamedTuple):
    choice: str
    reason: str


async def hold(run: Run) -> Outcome:
    table = _Roundtable(run, RoundtableOptions(**options_of(run)))
    limit = None
    try:
        await table.talk()
        await table.vote()
    except BudgetSpent as spent:
        limit = spent.limit
    return Outcome(await table.conclude(limit), limit)


class _Roundtable:
    def __init__(self, run: Run, options: RoundtableOptions) -> None:
        self._run = run
        self._options = options
        self._topic = run.message
        self._language = language_of(run.message)
        self._log = ThreadLog(run, options)
        (self._chair,) = run.team.with_role("chair")
        self._chair_name = self._chair.agent
        self._members = {node.id: node for node in run.team.with_role("member")}
        self._voting_round = options.rounds + 1
        """The round of the proposal and the votes."""
        self._rounds_held = 0
        self._speakers: list[str] = []
        self._proposal = self._proposal_id = ""
        self._ballots: dict[str, Ballot] = {}

    async def talk(self) -> None:
        if not self._log.thread_id:
            self._log.said.append(await self._opener())
        had_nothing_new = False
        for round in range(1, self._voting_round):
            writers = await self._read_new_mail(round) if self._log.thread_id else []
            if had_nothing_new and not writers:
                return
            speakers, goes_on = await self._pick(round)
            if not self._log.thread_id:  # only now, so that a model that does not work leaves no thread
                await self._open()
            writers = list(dict.fromkeys([*writers, *await self._read_new_mail(round)]))
            if not (goes_on or writers or round == 1):
                return
            self._rounds_held = round
            is_new = [await self._speak(round, self._members[name], writers) for name in speakers]
            had_nothing_new = not any(is_new)

    async def vote(self) -> None:
        round = self._voting_round
        await self._log.read_new(round)
        self._proposal = await self._write(self._chair, self._questions(self._chair).proposal(), round)
        if not self._proposal:
            return
        await self._log.read_new(round)
        questions = {name: self._questions(node).vote(self._proposal) for name, node in self._members.items()}
        subject = subject_of("proposal", self._chair_name, self._topic, self._language)
        proposal = Draft(self._chair_name, MessageType.PROPOSAL, subject, self._proposal)
        self._proposal_id = await self._log.post(round, proposal)
        # All at once, so that nobody sees another's vote.
        cast = await self._run.gather(
            route(self._run, self._members[name], question, round, {}) for name, question in questions.items()
        )
        for name, (step, decision) in zip(questions, cast, strict=True):
            vote = decision.data.get("vote")
            ballot = Ballot(vote, step.text) if vote else Ballot(UNREADABLE, "")
            title = f"{ballot.choice}: {self._topic[:80]}"
            body = "\n".join(filter(None, ballot))
            await self._log.post(round, Draft(name, MessageType.VOTE, title, body, self._proposal_id))
            self._ballots[name] = ballot

    async def conclude(self, limit: str | None) -> str:
        """Post the outcome and record the result. Return the outcome's text."""
        if not self._log.thread_id:
            await self._open()
        choices = Counter(ballot.choice for ballot in self._ballots.values())
        counts = {choice: choices[choice] for choice in ("yes", "no", "abstain", UNREADABLE)}
        is_decided = counts["yes"] * 2 > len(self._members)
        outcome = "decided" if is_decided else "no_agreement"
        verdict = Phrase("Decided: {}", self._proposal) if is_decided else Phrase("No agreement.")
        parts = (verdict, await self._describe_votes(counts, limit))
        text = "\n\n".join(translate(part, self._language) for part in parts)
        draft = Draft(
            self._chair_name,
            MessageType.DECISION if is_decided else MessageType.SUMMARY,
            subject_of(outcome, self._chair_name, self._topic, self._language),
            text,
            self._proposal_id,
            {"ignored" if choice == UNREADABLE else choice: count for choice, count in counts.items()},
        )
        message_id = await self._log.post(self._voting_round, draft)
        await run_once(self._run, RESULT, self._voting_round, lambda: self._result(is_decided, message_id))
        return text

    def _questions(self, node: Node) -> Questions:
        return (TrialQuestions if is_on_trial(node) else Questions)(
            self._run, node, self._topic, self._log.said
        )

    async def _opener(self) -> Entry:
        options = self._options
        node = next((node for node in self._run.team.nodes if node.id == options.initiator), None)
        written = (
            "" if options.body or not node else await self._write(node, self._questions(node).opening(), 0)
        )
        text = options.body or written or self._topic
        return Entry("", options.initiator, MessageType.OPEN, text, bool(written))

    async def _open(self) -> None:
        initiator, said = self._options.initiator, self._log.said
        if not said:  # the budget ran out over the opener
            said.append(Entry("", initiator, MessageType.OPEN, self._topic, False))
        await self._log.open(subject_of("open", initiator, self._topic, self._language))

    async def _read_new_mail(self, round: int) -> list[str]:
        """Take in new mail, and return who has written in person since a persona last made a statement."""
        writers: list[str] = []
        for entry in await self._log.read_new(round):
            if entry.is_persona:
                if entry.kind == MessageType.REPLY:
                    writers.clear()
            elif self._options.thread_id or entry.kind != MessageType.OPEN:
                writers.append(entry.sender)
        return writers

    async def _pick(self, round: int) -> tuple[list[str], bool]:
        """The chair's speakers, and whether it would go on.

        Where it names none, or too few to begin with, the quietest members speak.
        """
        has_opened = self._options.initiator if round == 1 and len(self._members) > 1 else None
        names = [name for name in self._members if name != has_opened]
        most = min(self._options.speakers, len(names))
        question = self._questions(self._chair).pick([self._members[name] for name in names], most)
        fallback = {"next_speakers": [], "should_continue": True}
        _, decision = await route(self._run, self._chair, question, round, fallback)
        choice = decision.data
        chosen: list[str] = choice["next_speakers"]
        if round == 1 or not chosen:
            spoken = Counter(entry.sender for entry in self._log.said)
            others = sorted((name for name in names if name not in chosen), key=spoken.__getitem__)
            chosen = [*chosen, *others]
        return chosen[:most], choice["should_continue"]

    async def _speak(self, round: int, node: Node, writers: Sequence[str]) -> bool:
        """Return whether the member said something new."""
        before = [entry.text for entry in self._log.said if entry.sender == node.id and entry.is_persona]
        question = self._questions(node).statement(has_spoken=bool(before), writers=writers)
        text = await self._write(node, question, round)
        if not text or text in before:
            return False
        kind = "continued" if self._options.thread_id else "again" if before else "first"
        subject = subject_of(kind, node.id, self._topic, self._language)
        await self._log.post(round, Draft(node.id, MessageType.REPLY, subject, text))
        self._speakers.append(node.id)
        return True

    async def _write(self, node: Node, question: Question, round: int) -> str:
        step = await self._run.ask(node, question, round)
        return as_mail(step.text, node.agent, is_cut_off=step.limit is not None)

    async def _describe_votes(self, counts: Mapping[str, int], limit: str | None) -> Phrase:
        if not self._ballots and limit:
            return Phrase("The roundtable reached its {} limit.", limit)
        if not self._ballots:
            return Phrase("The chair made no proposal.")
        dissent = {name: ballot.reason for name, ballot in self._ballots.items() if ballot.choice == "no"}
        in_person = await self._log.objections_in_person(self._voting_round, self._proposal_id)
        dissent |= {Phrase("{} (in person)", name): reason for name, reason in in_person.items()}
        lines = (
            Phrase("Dissent from {}: {}", name, " ".join(reason[:MAX_REASON_CHARS].split()) or "-")
            for name, reason in dissent.items()
        )
        tally = Phrase("Votes of the personas: {} yes, {} no, {} abstain, {} unreadable.", *counts.values())
        return joined("\n", [tally, *lines])

    def _result(self, is_decided: bool, message_id: str) -> dict[str, Any]:
        opened = [] if self._options.thread_id else [self._options.initiator]
        return {
            "thread_id": self._log.thread_id,
            "rounds": self._rounds_held,
            "speakers": list(dict.fromkeys([*opened, *self._speakers])),
            "messages_generated": len(self._speakers),
            "consensus_reached": is_decided,
            "proposal": self._proposal,
            "proposal_id": self._proposal_id or None,
            "decision_id": message_id if is_decided else None,
            "votes": {name: ballot.choice for name, ballot in self._ballots.items()},
        }
