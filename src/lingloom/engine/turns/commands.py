"""What a caller can do to stored turns. Everything here runs inside one transaction."""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from sqlalchemy import Connection

from lingbase.phrases import Phrase
from lingloom.engine.caps import check_cap
from lingloom.engine.claim import Claim, load_claim
from lingloom.engine.turns.admission import check_standing, require_access, title_of
from lingloom.engine.turns.ownership import Owners, is_free, settle
from lingloom.errors import Conflict, NotFound
from lingloom.records import CHAT_SOURCE, OPERATOR, Caller, Status, Turn
from lingloom.steps import ApprovalStep, IntentStep, next_position
from lingloom.store import audit, conversations, steps, turns
from lingloom.store.client_history import delete_conversations
from lingloom.store.liveness import Liveness
from lingloom.store.rows import ConversationRow, TurnRow
from lingloom.store.turns import Ending
from lingloom.text import storable

T = TypeVar("T")


def stop(
    db: Connection,
    name: str,
    caller: Caller,
    number: int | None,
    begun: Mapping[int, str] | None = None,
) -> list[Turn]:
    """Stop one turn, or all that have not ended. A chat keeps the answers that had `begun`, by turn id."""
    conversation = require_access(conversations.lock(db, name), name, caller)
    stopped = []
    for head in turns.open_in(db, conversation):
        if number in (None, head.number):
            row = turns.lock(db, conversation.id, head.number)
            if row.status not in (Status.DONE, Status.FAILED):
                half = begun.get(row.id, "") if begun and conversation.source == CHAT_SOURCE else ""
                ending = Ending(Status.STOPPED, text=storable(half) or None)
                settle(db, conversation, row, steps.load(db, row.id), ending)
                stopped.append(turns.load_one(db, conversation, row.number))
    return stopped


@contextmanager
def stopping_disabled_users(db: Connection) -> Iterator[None]:
    """Stop the turns of whoever is disabled in this block, which also withdraws their approvals."""
    before = conversations.open_of_disabled_users(db)
    yield
    for name in sorted(conversations.open_of_disabled_users(db) - before):
        stop(db, name, OPERATOR, None)


def revive(
    db: Connection, name: str, caller: Caller, liveness: Liveness, last_seen: int | None = None
) -> list[Turn]:
    """The turns that `resume ID` sees to. If none is open, a last turn that broke off is queued again."""
    conversation = require_access(conversations.lock(db, name), name, caller)
    check_standing(conversation, caller)
    if last_seen not in (None, conversation.turn_count):
        message = "The last turn is {}, not {}, so nothing was resumed. Only the last turn can be."
        raise Conflict("not_last_turn", message, conversation.turn_count, last_seen)
    ahead = turns.open_in(db, conversation)
    numbers = [turn.number for turn in ahead]
    if not ahead:
        last = turns.lock(db, conversation.id, conversation.turn_count)
        if last.status == Status.DONE:
            return []
        check_cap(db, conversation, caller.key_id)
        _queue_again(db, last, caller, liveness.me)
        numbers = [last.number]
    elif ahead[0].status == Status.WAITING:
        numbers = numbers[:1]
    elif is_free(db, ahead[0], liveness) and ahead[0].owner != liveness.me:
        _queue_again(db, turns.lock(db, conversation.id, numbers[0]), caller, liveness.me)
    return [turns.load_one(db, conversation, number) for number in numbers]


def _queue_again(db: Connection, row: TurnRow, caller: Caller, owner: str) -> None:
    """Resuming a turn by name is also the approval to repeat a workflow that was interrupted in it."""
    recorded = steps.load(db, row.id)
    latest = {step.key: step for step in recorded}
    interrupted = [step.key for step in latest.values() if isinstance(step, IntentStep) and not step.tool]
    for position, key in enumerate(interrupted, next_position(recorded)):
        approval = ApprovalStep(key=key, position=position, approved=True, by=caller.user)
        steps.add(db, steps.Fence(row.id, row.epoch), approval)
    # One that was running stays so, which tells its next run that it follows a crash.
    turns.reopen(db, row.id, Status.RUNNING if row.status == Status.RUNNING else Status.QUEUED, owner)


def abandoned(db: Connection, liveness: Liveness, followed: Container[int], limit: int) -> list[Turn]:
    """Turns that should be moving and that nobody sees to."""
    owners = Owners(db, liveness)
    blocked: set[str] = set()
    found: list[Turn] = []
    for row in turns.all_open(db):
        if row.status == Status.WAITING:
            blocked.add(row.conversation)
        elif row.conversation in blocked or len(found) >= limit or row.id in followed:
            continue
        elif owners.has_left(row.owner, row.created_ms):
            found.append(turns.load_one(db, conversations.get(db, row.conversation), row.number))
    return found


def delete(db: Connection, name: str, caller: Caller) -> None:
    stop(db, name, caller, None)  # books what a running turn has spent
    delete_conversations(db, [conversations.get(db, name).id])


def visible(db: Connection, name: str, caller: Caller) -> ConversationRow:
    return require_access(conversations.find(db, name), name, caller)


def show(db: Connection, name: str, caller: Caller, last: int | None, before: int | None) -> list[Turn]:
    conversation = visible(db, name, caller)
    newest = conversation.turn_count if before is None else max(0, min(conversation.turn_count, before - 1))
    return turns.load(db, conversation, 1 if last is None else max(1, newest - last + 1), newest)


def one_turn(db: Connection, name: str, number: int, caller: Caller) -> Turn:
    conversation = visible(db, name, caller)
    if not 1 <= number <= conversation.turn_count:
        raise NotFound(
            "turn", number, advice=Phrase("Conversation {!r} has {}.", name, conversation.turn_count)
        )
    return turns.load_one(db, conversation, number)


def rename(db: Connection, name: str, caller: Caller, title: str) -> None:
    conversations.rename(db, visible(db, name, caller).id, title_of(title))


def as_it_ran(db: Connection, name: str, number: int, caller: Caller) -> Claim:
    """A turn with its history, for a replay."""
    turn = one_turn(db, name, number, caller)
    conversation = conversations.get(db, name)
    row = turns.get(db, conversation.id, number)
    return load_claim(db, conversation, row, list(turn.steps))


def note(db: Connection, name: str, actor: str, action: str, detail: dict[str, Any]) -> ConversationRow:
    """Record an admin's access to a conversation, and return the conversation."""
    found = visible(db, name, OPERATOR)
    audit.record(db, actor, f"conversation.{action}", found.name, user=found.user_name, **detail)
    return found


def audited(command: Callable[..., T], action: str, actor: str | None) -> Callable[..., T]:
    """The command, with an audit row in the same commit if an admin is named."""
    if actor is None:
        return command

    def run(db: Connection, name: str, *args: Any) -> T:
        note(db, name, actor, action, {})
        return command(db, name, *args)

    return run
