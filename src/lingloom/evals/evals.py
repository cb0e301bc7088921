"""Test sets as `Loom.evals` offers them."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingbase.limits import MAX_RECORD_BYTES
from lingbase.phrases import Phrase
from lingloom.errors import NotFound, check_keywords
from lingloom.evals import comparing, planning, runs
from lingloom.evals.case_files import read_cases
from lingloom.evals.cases import Case, check_count, checked_day, placed
from lingloom.evals.from_turns import day_of
from lingloom.evals.planning import CaseSet, Running
from lingloom.evals.results import Compared
from lingloom.evals.running import Host, Job, OnResult, Runner
from lingloom.evals.runs import Identity, Run
from lingloom.evals.sets import SetInfo, Sets
from lingloom.records import Caller, Page
from lingloom.specs import Blueprint
from lingloom.store import revisions
from lingloom.store.facade import Facade, reads
from lingloom.store.liveness import Liveness

log = logging.getLogger("lingloom.evals")

Cases = str | Path | CaseSet | Sequence[Mapping[str, Any]]


@dataclass(frozen=True, slots=True)
class Report:
    run: Run
    against: Run | None
    cases: list[Compared]

    @property
    def ok(self) -> bool:
        """Whether every case ran and passed."""
        return not (self.run.failed or self.run.left)

    def count(self, change: str) -> int:
        return sum(case.change == change for case in self.cases)

    def to_json(self) -> dict[str, Any]:
        changes = {change: self.count(change) for change in ("fixed", "broken")} if self.against else {}
        against = self.against and self.against.to_json()
        return self.run.to_json() | changes | {"against": against, "cases": [c.to_json() for c in self.cases]}


class Standing(NamedTuple):
    kept: SetInfo
    draft: Run | None
    live: Run | None
    changes: dict[str, int] | None


class Evals(Facade):
    def __init__(self, host: Host, liveness: Liveness) -> None:
        self._host = host
        self._database = host.database
        self._liveness = liveness
        self._tasks: set[asyncio.Task[None]] = set()

    results = reads(comparing.page_of_results)

    @property
    def sets(self) -> Sets:
        return Sets(self._database).acting_as(self._actor)

    async def read(self, path: str | Path, encoding: str = "utf-8") -> CaseSet:
        """A file's cases. Its runs are known by the file's name."""
        data = await asyncio.to_thread(_start_of, Path(path))
        name = Path(path).name
        return CaseSet(name, await read_cases(self._host.reader, data, name, encoding))

    async def run(
        self, team: str, cases: Cases, *, on_result: OnResult | None = None, **how: Unpack[Running]
    ) -> Report:
        """Run a file, a kept set or a list of cases. After a kill, the same call goes on with them."""
        job = await self._job(team, await self._as_set(cases), how)
        await Runner(self._host, job, on_result).run()
        return await self.report(*(run.id for run, _ in reversed(job.runs)))

    async def start(self, team: str, cases: Cases, **how: Unpack[Running]) -> list[Run]:
        """Like `run`, without waiting. Return the run, and then the one that it is compared with."""
        job = await self._job(team, await self._as_set(cases), how)
        self._tasks.add(task := asyncio.create_task(self._run_alone(job)))
        task.add_done_callback(self._tasks.discard)
        return [run for run, _ in reversed(job.runs)]

    async def stop(self, run: int) -> None:
        """Let the cases in flight end, and start no more, in whichever process."""
        await self.get(run)
        await self._database.write(runs.ask_to_stop, run, Phrase("{} stopped it.", self._actor))

    async def get(self, run: int) -> Run:
        return await self._database.read(runs.get, run, self._liveness)

    async def runs(self, *, limit: int = 50, offset: int = 0, **where: Any) -> Page[Run]:
        """Newest first. `where` names fields of `Identity`."""
        return await self._database.read(runs.search, where, self._liveness, limit, offset)

    async def report(self, run: int, against: int | None = None) -> Report:
        def read(db: Connection) -> Report:
            found = runs.get(db, run, self._liveness)
            other = None if against is None else runs.get(db, against, self._liveness)
            return Report(found, other, comparing.compared(db, run, against))

        return await self._database.read(read)

    async def standings(self, team: str) -> list[Standing]:
        """How the draft and the live revision did on each of the team's sets, as all three are now."""
        catalog, found = self._host.catalog, await self._host.catalog.team(team)
        draft, standings = await catalog.freeze(team, found.draft), []
        for info in await self.sets.listed(team):
            kept = await self.sets.load(info.id)
            new = await self._latest(kept, draft)
            old = await self._latest(kept, found.published) if found.published else None
            changes = await self._database.read(comparing.changes, new.id, old.id) if new and old else None
            standings.append(Standing(info, new, old, changes))
        return standings

    async def _latest(self, kept: CaseSet, blueprint: Blueprint) -> Run | None:
        """It may have run as a draft and been published since."""
        try:
            judges = await planning.judges_of(self._host.catalog, kept.cases)
        except NotFound:  # no run can have had this judge as it is now
            return None
        same: dict[str, Any] = {"cases_digest": planning.cases_digest(kept.cases, judges), "date": kept.date}
        found = await self.runs(limit=1, set_id=kept.id, team_digest=revisions.digest(blueprint), **same)
        return next(iter(found.items), None)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run_alone(self, job: Job) -> None:
        try:
            await Runner(self._host, job).run()
        except Refusal as refusal:
            log.warning("a test run stopped: %s", refusal)
        except Exception:
            log.exception("a test run crashed")

    async def _as_set(self, cases: Cases) -> CaseSet:
        if isinstance(cases, CaseSet):
            return cases
        if isinstance(cases, str | Path):
            return await self.read(cases)
        check_count(len(cases), "The list")
        return CaseSet(
            "(list)", [Case.checked(given, Phrase("Case {}", n)) for n, given in enumerate(cases, 1)]
        )

    async def _job(self, team: str, given: CaseSet, how: Running) -> Job:
        check_keywords(how, Running)
        if not given.cases:
            raise Refusal("no_cases", "{!r} has no cases. Add one first.", given.name)
        catalog = self._host.catalog.acting_as(self._actor)
        targets = await planning.targets_of(catalog, team, how)
        cases = planning.with_judges(given.cases, how.get("judge"))
        judges = await planning.judges_of(catalog, cases)
        blueprints = [*(target.blueprint for target in targets), *judges.values()]
        await planning.check_limits(catalog, how, blueprints)
        await planning.check_tools(catalog, cases, targets)
        date = how.get("date") or given.date or await self._database.read(_date_of, team, given.name)
        options = (how.get("fresh", False), how.get("call_coze", False))
        common = (planning.cases_digest(cases, judges), checked_day(date), *options, len(cases))
        wanted = [
            Identity(team, given.name, given.id, target.revision, revisions.digest(target.blueprint), *common)
            for target in targets
        ]
        # Pinned even when published, so that a run does not keep a revision or its team from being deleted.
        revision_ids = [await catalog.pin(team, target.blueprint) for target in targets]
        judge_ids = {name: await catalog.pin(team, blueprint) for name, blueprint in judges.items()}
        begun = await self._database.write(runs.begin, wanted, self._actor, self._liveness)
        return Job(
            list(zip(begun, revision_ids, strict=True)),
            list(placed(cases)),
            judge_ids,
            Caller(user=self._actor, is_admin=True, is_operator=True),
            how,
        )


def _date_of(db: Connection, team: str, file_name: str) -> str:
    """A file keeps the date of its first run."""
    return runs.last_date(db, team, file_name) or day_of(db)


def _start_of(path: Path) -> bytes:
    """Enough to tell whether the file is too large."""
    with path.open("rb") as file:
        return file.read(MAX_RECORD_BYTES + 1)
