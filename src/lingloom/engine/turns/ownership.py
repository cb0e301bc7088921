"""Taking a turn and ending it. Everything here runs inside one write transaction."""

from collections.abc import Sequence
from functools import cache, partial

from sqlalchemy import Connection

from lingloom.engine.acts import describe_acts
from lingloom.engine.claim import Claim, load_claim, payer_of
from lingloom.records import API_SOURCE, CHAT_SOURCE, Extra, Status
from lingloom.steps import Step, next_position
from lingloom.store import client_history, conversations, flights, steps, turns, usage
from lingloom.store.liveness import Liveness
from lingloom.store.rows import ConversationRow, OpenTurn, TurnRow
from lingloom.store.schema.log import Charge
from lingloom.store.steps import Entries, Fence
from lingloom.store.turns import NO_ANSWER, Ending
from lingloom.store.writer import Batched
from lingloom.text import estimate_tokens
from lingloom.times import now_ms

QUEUE = "queue"
"""The owner of a new turn until a worker claims it."""
QUEUE_PATIENCE_MS = 5000
"""After this, the job is taken to be lost, and the turn goes to whoever waits for it."""

_MESSAGE_AT_FAULT = ("provider_rejected", "context_too_long", "reply_filtered", "images_unsupported")
"""As history, a message that a service refuses would fail all later turns."""


class Owners:
    """Which turns nobody sees to, asking after each owner once."""

    def __init__(self, db: Connection, liveness: Liveness) -> None:
        self._is_alive = cache(partial(liveness.is_alive, db))
        self._unclaimed = (QUEUE, liveness.me)

    def has_left(self, owner: str | None, created_ms: int) -> bool:
        """Ask about this process's own turns only if it does not follow them."""
        if owner in self._unclaimed:
            return now_ms() - created_ms > QUEUE_PATIENCE_MS
        return owner is None or not self._is_alive(owner)


def is_free(db: Connection, head: OpenTurn, liveness: Liveness) -> bool:
    """Whether this process may take the first open turn of a conversation.

    Its own turns count, because it claims only while it runs nothing in that conversation.
    """
    if head.status == Status.WAITING:
        return False
    return head.owner is None or head.owner in (QUEUE, liveness.me) or not liveness.is_alive(db, head.owner)


def claim_next(db: Connection, name: str, up_to: int, liveness: Liveness) -> Claim | None:
    """Take the conversation's first open turn, if it is free and not after turn `up_to`."""
    conversation = conversations.lock(db, name)
    ahead = turns.open_in(db, conversation) if conversation else []
    if not (conversation and ahead) or ahead[0].number > up_to or not is_free(db, ahead[0], liveness):
        return None
    row = turns.lock(db, conversation.id, ahead[0].number)
    # A worker may just have taken it from the queue, or an owner that was presumed dead may have ended it.
    if row.owner != ahead[0].owner or not Status(row.status).is_active:
        return None
    turns.reopen(db, row.id, Status.RUNNING, liveness.me)
    # Read again: that owner's last step may have changed the memory while we waited for the turn's row.
    conversation = conversations.get(db, name)
    if follows_crash := row.status == Status.RUNNING:
        flights.take_over(db, row.id, row.epoch)
    row = row._replace(status=Status.RUNNING, owner=liveness.me, epoch=row.epoch + 1)
    claim = load_claim(db, conversation, row, steps.load(db, row.id))
    return claim._replace(follows_crash=follows_crash)


@Batched
def claim_queued(db: Connection, wanted: Sequence[tuple[int, str, str]]) -> list[Claim | None]:
    """Take turns from the queue, each given by id, conversation and the new owner, who is the same for all.

    Such a turn has no steps, and no open turn ahead of it.
    """
    taken = turns.take(db, [turn_id for turn_id, _, _ in wanted], QUEUE, owner=wanted[0][2])
    return [
        load_claim(db, conversations.get(db, name), row, []) if (row := taken.pop(turn_id, None)) else None
        for turn_id, name, _ in wanted
    ]


@Batched
def finish(db: Connection, runs: Sequence[tuple[Claim, list[Step], Ending, Entries]]) -> list[Extra | None]:
    """Record each run's last steps. Return its turn's extra spending, if that has ended as the run says.

    If the run has lost its turn, nothing is written.
    """
    steps.record.run(db, [(claim.fence, unwritten) for claim, _, _, unwritten in runs])
    ends = [_end(claim.conversation, claim.row, recorded, ending) for claim, recorded, ending, _ in runs]
    extras = turns.end_each(db, ends)
    for index, (claim, recorded, ending, _) in enumerate(runs):
        if extras[index]:
            _book(db, claim.conversation, claim.row, recorded, ending)
            if ending.status is Status.WAITING and _queue_if_answered(db, claim, recorded):
                extras[index] = None
    return extras


def _queue_if_answered(db: Connection, claim: Claim, recorded: list[Step]) -> bool:
    """An approval that was answered during the run would otherwise wake nobody."""
    if is_answered := steps.count(db, claim.row.id) > len(recorded):
        turns.reopen(db, claim.row.id, Status.QUEUED, claim.row.owner)
    return is_answered


def settle(
    db: Connection, conversation: ConversationRow, row: TurnRow, recorded: list[Step], ending: Ending
) -> None:
    """End a turn and book its usage, unless the epoch of `row` is past."""
    if any(turns.end_each(db, [_end(conversation, row, recorded, ending)])):
        _book(db, conversation, row, recorded, ending)


def _end(conversation: ConversationRow, row: TurnRow, recorded: list[Step], ending: Ending) -> turns.End:
    answer = turns.answer_of(ending.answer_position, ending.text, recorded)
    acts = describe_acts(recorded)
    is_history = _is_history(conversation, ending, acts)
    tokens = estimate_tokens(row.input + acts) + estimate_tokens(answer or NO_ANSWER) if is_history else None
    return turns.end_of(Fence(row.id, row.epoch), ending, next_position(recorded), tokens, acts)


def _book(
    db: Connection, conversation: ConversationRow, row: TurnRow, recorded: list[Step], ending: Ending
) -> None:
    """A turn counts once, at the time of its message, and with its last outcome. Tokens count as of now."""
    payer = payer_of(conversation, row)
    booked_ms = max((step.elapsed_ms for step in recorded if step.position < row.booked), default=0)
    outcome = Charge(
        turns=int(row.ended_ms is None),
        failures=int(ending.status is Status.FAILED) - row.failures,
        duration_ms=max((step.elapsed_ms for step in recorded), default=0) - booked_ms,
    )
    usage.book(db, payer, outcome, row.created_ms)
    if new := [step for step in recorded if step.position >= row.booked]:
        usage.book(db, payer, usage.charge_of(new))
    is_sent_back = conversation.source == API_SOURCE and ending.status is Status.DONE
    if is_sent_back and (answer := turns.answer_of(ending.answer_position, ending.text, recorded)):
        client_history.note_answer(db, conversation.user_name, row, answer)


def end_wait(db: Connection, conversation: ConversationRow, number: int) -> bool:
    """End the turn if it waits for its client. Its calls were its answer."""
    row = turns.lock(db, conversation.id, number)
    turn = turns.load_one(db, conversation, number)
    if turn.client_calls:
        called = ", ".join(call.tool for call in turn.client_calls)
        ending = Ending(Status.DONE, text=turn.text or f"[Called {called}.]")
        settle(db, conversation, row, list(turn.steps), ending)
    return bool(turn.client_calls)


def _is_history(conversation: ConversationRow, ending: Ending, acts: str) -> bool:
    """After a failure, a program sends its message again. A person in the chat writes "hello?"."""
    if ending.error is None:
        return ending.status is not Status.WAITING
    return bool(acts) or (conversation.source == CHAT_SOURCE and ending.error.code not in _MESSAGE_AT_FAULT)


def book_cut_off_calls(db: Connection, claim: Claim, dropped: list[Step], doubtful: list[Step]) -> None:
    """A stopped call is still paid for. Left out, stopping just before the end would get around a cap.

    A doubtful step that did reach the log is booked with its turn.
    """
    if flights.was_taken_over(db, claim.fence):  # the successor has booked them
        return
    logged = steps.load(db, claim.row.id) if doubtful else ()
    calls = {(step.key, step.started_ms) for step in logged}
    if lost := dropped + [step for step in doubtful if (step.key, step.started_ms) not in calls]:
        usage.book_extra(db, claim.payer, usage.charge_of(lost))
    flights.note_all_booked(db, claim.fence)
