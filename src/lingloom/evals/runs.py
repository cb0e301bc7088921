"""Stored runs and their results. Everything here runs inside one transaction."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, or_, select

from lingbase.phrases import Phrase, pack, unpack
from lingloom.engine.turns import commands
from lingloom.errors import Conflict, NotFound
from lingloom.evals.results import Result, Spent
from lingloom.records import EVAL_SOURCE, OPERATOR, Page
from lingloom.store import conversations, replies
from lingloom.store.liveness import Liveness
from lingloom.store.schema import log
from lingloom.store.schema.evals import results, runs
from lingloom.store.sql import advisory_lock, find, paged
from lingloom.text import storable
from lingloom.times import now_ms, to_datetime

KEPT_RUNS = 20
"""Of each team and set."""
KEPT_DAYS = 90
RESUMED_DAYS = 7
_DAY_MS = 86_400_000


class Identity(NamedTuple):
    """A run that broke off is continued by the next that has all this in common with it."""

    team: str
    set_name: str
    set_id: int | None
    revision: int | None
    team_digest: str
    cases_digest: str
    date: str
    is_fresh: bool
    calls_coze: bool
    total: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    id: int
    identity: Identity
    started_by: str
    started_at: datetime
    status: str
    """`running`, `done` or `stopped`."""
    stopped: str | None
    """Why it is stopped."""
    passed: int
    failed: int
    spent: Spent

    @property
    def left(self) -> int:
        return self.identity.total - self.passed - self.failed

    @property
    def prefix(self) -> str:
        """The start of its conversations' ids."""
        return f"{_prefix(self.id)}{round(self.started_at.timestamp() * 1000)}"

    def to_json(self) -> dict[str, Any]:
        own = {key: value for key, value in asdict(self).items() if key not in ("identity", "spent")}
        about = {key: value for key, value in self.identity._asdict().items() if "digest" not in key}
        derived = {"left": self.left, "started_at": self.started_at.isoformat()}
        return own | about | self.spent._asdict() | derived


def begin(db: Connection, wanted: Sequence[Identity], actor: str, liveness: Liveness) -> list[Run]:
    """Take up those that broke off, and add the others."""
    advisory_lock(db, "evals")
    ids = [_take_up(db, each, liveness) or _add(db, each, actor) for each in wanted]
    db.execute(runs.update().where(runs.c.id.in_(ids)).values(owner=liveness.me, stopped=None))
    of_set = select(runs.c.id).filter_by(team=wanted[0].team, set_name=wanted[0].set_name)
    surplus = db.scalars(of_set.order_by(runs.c.id.desc()).offset(KEPT_RUNS)).all()
    delete(db, runs.c.id.in_(surplus) & runs.c.id.not_in(ids))
    drop_before(db, now_ms() - KEPT_DAYS * _DAY_MS)
    return [get(db, run_id, liveness) for run_id in ids]


def _take_up(db: Connection, wanted: Identity, liveness: Liveness) -> int | None:
    is_open = or_(runs.c.owner.is_not(None), runs.c.stopped.is_not(None))
    is_recent = runs.c.started_ms > now_ms() - RESUMED_DAYS * _DAY_MS
    row = db.execute(select(runs).filter_by(**wanted._asdict()).where(is_open, is_recent)).first()
    if row and row.owner and liveness.is_alive(db, row.owner):
        message = "Run {} of {!r} is still going on. Wait for it, or stop it."
        raise Conflict("run_in_progress", message, row.id, wanted.set_name)
    return row.id if row else None


def _add(db: Connection, wanted: Identity, actor: str) -> int:
    added = runs.insert().values(**wanted._asdict(), started_by=actor, started_ms=now_ms())
    return int(db.execute(added.returning(runs.c.id)).scalar_one())


def record(db: Connection, run_id: int, result: Result, used: Sequence[str]) -> str | None:
    """Store a result in place of its conversations. Return why the run must stop, if it must."""
    row = db.execute(select(runs).filter_by(id=run_id).with_for_update(key_share=True)).first()
    for name in used:
        if conversations.find(db, name):
            commands.delete(db, name, OPERATOR)
    if row is None:
        return Phrase("The run was deleted.")
    values = {"position": result.position, "case_digest": result.case_digest, "passed": int(result.passed)}
    failures = [each | {"message": pack(each["message"])} for each in result.failures]
    # Not escaped, so that it can be searched.
    detail = storable(json.dumps(result.detail | {"failures": failures}, ensure_ascii=False))
    db.execute(results.insert(), {"run_id": run_id, "detail": detail, **values, **result.spent._asdict()})
    return unpack(row.stopped) if row.stopped else None


def release(db: Connection, ids: Sequence[int], stopped: str | None) -> None:
    db.execute(runs.update().where(runs.c.id.in_(ids)).values(owner=None, stopped=stopped and pack(stopped)))


def ask_to_stop(db: Connection, run_id: int, reason: str) -> None:
    db.execute(
        runs.update().filter_by(id=run_id).where(runs.c.owner.is_not(None)).values(stopped=pack(reason))
    )


def delete(db: Connection, condition: ColumnElement[bool]) -> None:
    """With the conversations that a killed run has left."""
    if not (ids := db.scalars(select(runs.c.id).where(condition)).all()):
        return
    prefixes = tuple(map(_prefix, ids))
    for name in db.scalars(select(log.conversations.c.name).filter_by(source=EVAL_SOURCE)).all():
        if name.startswith(prefixes):
            commands.delete(db, name, OPERATOR)
    db.execute(runs.delete().where(condition))


def drop_before(db: Connection, cutoff_ms: int) -> None:
    delete(db, runs.c.started_ms < cutoff_ms)
    replies.drop_unused_since(db, cutoff_ms)


def existing(db: Connection, run_id: int) -> Any:
    if 0 < run_id < 2**63 and (row := find(db, runs, id=run_id)):
        return row
    raise NotFound("test run", run_id, advice=Phrase("A set keeps its last {} runs.", KEPT_RUNS))


def get(db: Connection, run_id: int, liveness: Liveness) -> Run:
    return _describe(db, existing(db, run_id), liveness)


def search(db: Connection, where: dict[str, Any], liveness: Liveness, limit: int, offset: int) -> Page[Run]:
    """Newest first."""
    statement = select(runs).filter_by(**where).order_by(runs.c.id.desc())
    page = paged(db, statement, lambda row: row, limit=limit, offset=offset)
    return Page([_describe(db, row, liveness) for row in page.items], page.total)


def last_date(db: Connection, team: str, set_name: str) -> str | None:
    of_file = select(runs.c.date).filter_by(team=team, set_name=set_name, set_id=None)
    date: str | None = db.scalar(of_file.order_by(runs.c.id.desc()).limit(1))
    return date


def positions(db: Connection, run_id: int) -> set[int]:
    return set(db.scalars(select(results.c.position).filter_by(run_id=run_id)))


def _describe(db: Connection, row: Any, liveness: Liveness) -> Run:
    sums = (func.coalesce(func.sum(results.c[name]), 0) for name in ("passed", *Spent._fields))
    done, passed, *spent = db.execute(select(func.count(), *sums).where(results.c.run_id == row.id)).one()
    is_running = row.owner is not None and liveness.is_alive(db, row.owner)
    status = "done" if done == row.total else "running" if is_running else "stopped"
    return Run(
        id=row.id,
        identity=Identity._make(getattr(row, name) for name in Identity._fields),
        started_by=row.started_by,
        started_at=to_datetime(row.started_ms),
        status=status,
        stopped=unpack(row.stopped or Phrase("Its process ended.")) if status == "stopped" else None,
        passed=int(passed),
        failed=done - int(passed),
        # PostgreSQL sums whole numbers as decimals.
        spent=Spent._make(
            kind(sum_) for kind, sum_ in zip(Spent.__annotations__.values(), spent, strict=True)
        ),
    )


def _prefix(run_id: int) -> str:
    return f"{EVAL_SOURCE}-{run_id}-"
