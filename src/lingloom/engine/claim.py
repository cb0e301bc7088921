"""A turn that this process owns, with all that running it needs."""

import time
from typing import NamedTuple

from sqlalchemy import Connection

from lingloom.history import fit_history, tokens_of
from lingloom.messages import Exchange
from lingloom.records import Turn
from lingloom.steps import Step
from lingloom.store import client_history, revisions, turns
from lingloom.store.rows import ConversationRow, TurnRow
from lingloom.store.sql import once_a_batch
from lingloom.store.steps import Fence
from lingloom.store.usage import Payer


class Claim(NamedTuple):
    conversation: ConversationRow
    row: TurnRow
    recorded: list[Step]
    client_system: str
    history: list[Exchange]
    connections: list[revisions.Sealed]
    toolsets: list[revisions.Sealed]
    taken_at: float
    """By `time.monotonic`."""
    follows_crash: bool = False
    """Whether the turn was taken from a run that never ended it."""

    @property
    def fence(self) -> Fence:
        return Fence(self.row.id, self.row.epoch)

    @property
    def payer(self) -> Payer:
        return payer_of(self.conversation, self.row)

    def describe(self) -> Turn:
        return turns.describe(self.conversation, self.row, self.recorded)


def payer_of(conversation: ConversationRow, row: TurnRow) -> Payer:
    return Payer(conversation.user_name, row.key_id or 0, conversation.team, row.id)


def load_claim(db: Connection, conversation: ConversationRow, row: TurnRow, recorded: list[Step]) -> Claim:
    system, history = load_context(db, conversation, row.number)
    services = once_a_batch(db, revisions.services_of, conversation.revision_id)
    return Claim(conversation, row, recorded, system, history, *services, time.monotonic())


def load_context(db: Connection, conversation: ConversationRow, number: int) -> tuple[str, list[Exchange]]:
    """The client's system message, and as much history before this turn as any agent of the team takes."""
    budget = conversation.context_tokens
    history = turns.history(db, conversation.id, number, budget)
    if conversation.client_history and (left := budget - tokens_of(history)) >= 0:
        history = client_history.history_of(db, conversation, left) + history
    return client_history.system_of(db, conversation), fit_history(history, budget)
