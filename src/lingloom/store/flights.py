"""Who books the calls that a run had in flight: the run itself, or its successor if it crashed.

Nothing is written before a call. So a successor takes each call that it has to make first for one that was
in flight, unless the run has said otherwise.
"""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from lingloom.steps import StepKey
from lingloom.store.schema.log import turns
from lingloom.store.sql import Prepared, binds
from lingloom.store.steps import HOLDS_FENCE, Fence
from lingloom.text import to_json

ALL_BOOKED = "*"

_NOTE = Prepared(turns.update().where(*HOLDS_FENCE).values(binds(turns, "unsent")))


def note_unsent(db: Connection, fence: Fence, waiting: Iterable[StepKey]) -> None:
    _NOTE.run(db, turn_id=fence.turn_id, held_epoch=fence.epoch, unsent=to_json(list(waiting)))


def note_all_booked(db: Connection, fence: Fence) -> None:
    _NOTE.run(db, turn_id=fence.turn_id, held_epoch=fence.epoch, unsent=ALL_BOOKED)


def was_sent(unsent: str | None, key: StepKey) -> bool:
    return unsent is None or (unsent != ALL_BOOKED and to_json(key) not in unsent)


def take_over(db: Connection, turn_id: int, lost_epoch: int) -> None:
    db.execute(turns.update().filter_by(id=turn_id).values(unsent=None, lost_epoch=lost_epoch))


def was_taken_over(db: Connection, fence: Fence) -> bool:
    lost = db.scalar(select(turns.c.lost_epoch).filter_by(id=fence.turn_id).with_for_update(key_share=True))
    return bool(lost and lost >= fence.epoch)
