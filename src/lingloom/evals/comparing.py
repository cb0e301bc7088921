"""Reading a run's results beside those of another run."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from lingbase.phrases import unpack
from lingloom.evals import runs
from lingloom.evals.results import Compared, Result, Spent, change_of
from lingloom.records import Page
from lingloom.store.schema.evals import results
from lingloom.store.sql import holding


def _outcomes(db: Connection, run_id: int, against: int | None) -> dict[int, set[str]]:
    """By position: `passed` or `failed`, and how that has changed."""
    columns = select(*results.c["position", "case_digest", "passed"]).order_by(results.c.position)
    before = {row.case_digest: row.passed for row in db.execute(columns.filter_by(run_id=against))}
    found: dict[int, set[str]] = {}
    for position, digest, passed in db.execute(columns.filter_by(run_id=run_id)):
        found[position] = {"passed" if passed else "failed"}
        if digest in before:
            found[position].add(change_of(bool(before[digest]), bool(passed)))
    return found


def changes(db: Connection, run_id: int, against: int | None) -> dict[str, int]:
    counts = Counter(word for words in _outcomes(db, run_id, against).values() for word in words)
    return {word: counts[word] for word in ("fixed", "broken", "same")}


def page_of_results(
    db: Connection,
    run_id: int,
    against: int | None,
    *,
    only: str | None,
    search: str,
    limit: int,
    offset: int,
) -> Page[Compared]:
    """Broken cases first, then failed and fixed ones."""
    for each in (run_id,) if against is None else (run_id, against):
        runs.existing(db, each)
    outcomes = _outcomes(db, run_id, against)
    matching = select(results.c.position).filter_by(run_id=run_id).where(holding(search, results.c.detail))
    found = db.scalars(matching) if search else outcomes
    ranks = {
        position: ([word not in outcomes[position] for word in ("broken", "failed", "fixed")], position)
        for position in found
        if only is None or only in outcomes[position]
    }
    shown = compared(db, run_id, against, sorted(ranks, key=ranks.__getitem__)[offset:][:limit])
    return Page(sorted(shown, key=lambda each: ranks[each.result.position]), len(ranks))


def compared(
    db: Connection, run_id: int, against: int | None, only: Sequence[int] | None = None
) -> list[Compared]:
    """The results at these positions, or all."""
    own = select(results).filter_by(run_id=run_id).order_by(results.c.position)
    other = select(results).filter_by(run_id=against)
    found = list(map(_result, db.execute(own if only is None else own.where(results.c.position.in_(only)))))
    if only is not None:
        other = other.where(results.c.case_digest.in_([result.case_digest for result in found]))
    before = {row.case_digest: _result(row) for row in db.execute(other)}
    return [Compared(result, before.get(result.case_digest)) for result in found]


def _result(row: Any) -> Result:
    spent = Spent._make(getattr(row, name) for name in Spent._fields)
    detail = json.loads(row.detail)
    detail["failures"] = [each | {"message": unpack(each["message"])} for each in detail["failures"]]
    return Result(position=row.position, case_digest=row.case_digest, spent=spent, **detail)
