"""Finding the waiting question that a client answers, when all it sends is its history."""

from collections.abc import Sequence
from functools import cache

from sqlalchemy import Connection

from lingloom.records import Turn
from lingloom.steps import PersonStep, ReplyStep, Step
from lingloom.store import conversations, turns
from lingloom.store.client_history import digested


def answered_by(
    db: Connection,
    user: str,
    team: str,
    system: str,
    history: Sequence[tuple[str, str]],
    message_id: str | None,
) -> tuple[str, int | None] | None:
    """The conversation, and its turn unless this message has reached that before."""
    if message_id and (place := turns.with_receipt(db, user, message_id)):
        return place.conversation, None
    said = [text.strip() for exchange in history[-100:] for text in exchange]
    likeness: dict[tuple[str, int], tuple[bool, bool]] = {}
    digests_before = cache(lambda exchanges: digested(user, system, history[:-exchanges]).digests)
    for name, number in turns.asking(db, user, team):
        conversation = conversations.get(db, name)
        dialogue = _dialogue(turns.load_one(db, conversation, number))
        if len(dialogue) % 2 == 0 and said[-len(dialogue) :] == dialogue:
            its_system, its_history = digests_before(len(dialogue) // 2)
            likeness[name, number] = (
                its_history == conversation.client_history,
                its_system == conversation.client_system,
            )
    # One key may serve many people who were asked the same, so what came before decides among them. It need
    # not match, since clients drop old messages and put the time in their system message.
    return max(likeness, key=likeness.__getitem__, default=None)


def is_question_or_answer(step: Step) -> bool:
    """Whether the step is an agent's question to the person, or the person's answer."""
    return isinstance(step, PersonStep) or (isinstance(step, ReplyStep) and bool(step.question))


def _dialogue(turn: Turn) -> list[str]:
    spoken = filter(is_question_or_answer, turn.steps)
    return [turn.input.strip(), *(step.text.strip() for step in spoken)]
