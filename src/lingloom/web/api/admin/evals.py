"""Test sets, their cases and their runs."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response

from lingbase.phrases import Phrase
from lingloom.errors import Invalid
from lingloom.evals import comparing
from lingloom.evals.case_files import read_cases
from lingloom.evals.cases import Case
from lingloom.evals.evals import Evals
from lingloom.evals.planning import DEFAULT_PARALLEL, Version, with_judges
from lingloom.records import Issue
from lingloom.text import storable
from lingloom.web.api.admin.common import Body, Json, Paged, Paging, Sliced, admin_router, attachment
from lingloom.web.auth import Admin, OpenLoom

router = admin_router("tests")

_FILE_BODY = {"requestBody": {"content": {"text/plain": {"schema": {"type": "string"}}}, "required": True}}


async def _evals(loom: OpenLoom, caller: Admin) -> Evals:
    return loom.evals.acting_as(caller.user)


AdminEvals = Annotated[Evals, Depends(_evals)]
Only = Literal["passed", "failed", "fixed", "broken"]


class NewSet(Body):
    name: str
    team: str
    date: str | None = None


class SetChange(Body):
    name: str | None = None
    date: str | None = None


class CaseBody(Body):
    case: dict[str, Any]
    version: int | None = None

    def checked(self) -> Case:
        case = Case.checked(self.case, "The case")
        if case.rubric and not case.judge:
            raise Invalid("The case", [Issue("judge", "no_judge", "A rubric needs an agent to judge it.")])
        return case


class OfTurn(Body):
    conversation: str
    turn: int
    set_id: int | None = None


class NewRun(Body):
    revision: Version = "live"
    against: Version | None = None
    fresh: bool = False
    call_coze: bool = False
    parallel: int = DEFAULT_PARALLEL
    max_tokens: int | None = None
    max_cost: float | None = None


@router.get("/test-sets")
async def list_test_sets(evals: AdminEvals, slicing: Sliced, team: str | None = None) -> Json:
    page = slicing.page(await evals.sets.listed(team), lambda each: (each.name, each.team))
    return {"items": [each._asdict() for each in page.items], "total": page.total}


@router.post("/test-sets", status_code=201)
async def create_test_set(evals: AdminEvals, body: NewSet) -> Json:
    """`date` is what instructions see. The default is today."""
    return (await evals.sets.create(body.name, body.team, body.date))._asdict()


@router.get("/test-sets/{id}")
async def get_test_set(evals: AdminEvals, id: int) -> Json:
    return (await evals.sets.get(id))._asdict()


@router.put("/test-sets/{id}")
async def change_test_set(evals: AdminEvals, id: int, body: SetChange) -> Json:
    """What is left out stays as it is."""
    return (await evals.sets.change(id, name=body.name, date=body.date))._asdict()


@router.delete("/test-sets/{id}", status_code=204)
async def delete_test_set(evals: AdminEvals, id: int) -> None:
    await evals.sets.delete(id)


@router.get("/test-sets/{id}/cases")
async def list_cases(evals: AdminEvals, id: int, paging: Paged) -> Json:
    page = await evals.sets.cases(id, paging.q, paging.limit, paging.offset)
    return {"items": [each.to_json() for each in page.items], "total": page.total}


@router.get("/test-sets/{id}/cases.jsonl", response_class=Response)
async def export_cases(evals: AdminEvals, id: int) -> Response:
    """A file for `lingloom eval`, with the set's date in each case that has none."""
    kept = await evals.sets.load(id)
    lines = (case.model_copy(update={"date": case.date or kept.date}).to_text() for case in kept.cases)
    return Response(
        "".join(f"{line}\n" for line in lines), 200, attachment("cases.jsonl"), "application/jsonl"
    )


@router.post("/test-sets/{id}/cases")
async def add_case(evals: AdminEvals, id: int, body: CaseBody) -> Json:
    """`added` is 0 if the set has this very case."""
    return {"added": await evals.sets.add(id, [body.checked()])}


@router.post("/test-sets/{id}/import", openapi_extra=_FILE_BODY)
async def import_cases(
    loom: OpenLoom, evals: AdminEvals, request: Request, id: int, judge: str | None = None
) -> Json:
    """Add the cases of a JSON Lines, CSV or .xlsx file that the set does not have yet, or none.

    `judge` is the agent for rubrics whose case names none.
    """
    cases = await read_cases(loom.reader, await request.body(), Phrase("The file"))
    added = await evals.sets.add(id, with_judges(cases, judge))
    return {"added": added, "unchanged": len(cases) - added}


@router.post("/test-cases")
async def make_case_of_turn(evals: AdminEvals, body: OfTurn) -> Json:
    """Without `set_id` it goes to the team's oldest set, or to a new one. A repeat returns the same case."""
    return (await evals.sets.add_turn(body.conversation, body.turn, body.set_id)).to_json()


@router.get("/test-cases/{id}")
async def get_case(evals: AdminEvals, id: int) -> Json:
    return (await evals.sets.case(id)).to_json()


@router.put("/test-cases/{id}")
async def save_case(evals: AdminEvals, id: int, body: CaseBody) -> Json:
    """Refused with 409 if `version` is given and is not the present one."""
    return (await evals.sets.save_case(id, body.checked(), body.version)).to_json()


@router.delete("/test-cases/{id}", status_code=204)
async def delete_case(evals: AdminEvals, id: int) -> None:
    await evals.sets.delete_case(id)


@router.post("/test-sets/{id}/runs", status_code=202)
async def start_test_run(evals: AdminEvals, id: int, body: NewRun) -> Json:
    """Returns at once. A run of the same cases and team that has broken off is continued."""
    team = (await evals.sets.get(id)).team
    run, *against = await evals.start(team, await evals.sets.load(id), **dict(body))
    return {"run": run.to_json(), "against": against[0].to_json() if against else None}


@router.get("/test-runs")
async def list_test_runs(
    evals: AdminEvals,
    paging: Paged,
    team: str | None = None,
    set_id: Annotated[int | None, Query(ge=1, lt=2**63)] = None,
) -> Json:
    """Newest first, those of files too. `q` is a set's or a file's whole name."""
    given = {"team": team and storable(team), "set_id": set_id, "set_name": storable(paging.q)}
    where = {name: value for name, value in given.items() if value}
    page = await evals.runs(limit=paging.limit, offset=paging.offset, **where)
    return {"items": [run.to_json() for run in page.items], "total": page.total}


@router.get("/test-runs/{id}")
async def get_test_run(loom: OpenLoom, evals: AdminEvals, id: int, against: int | None = None) -> Json:
    """`against` is another run's id. Cases that both have are counted as fixed, broken or the same."""
    run, other = await evals.get(id), None if against is None else await evals.get(against)
    changes = await loom.database.read(comparing.changes, id, other.id) if other else None
    return {"run": run.to_json(), "against": other and other.to_json(), "changes": changes}


@router.get("/test-runs/{id}/cases")
async def list_results(evals: AdminEvals, id: int, paging: Paged, only: Only | None = None) -> Json:
    """Failed cases first. `q` looks in messages and answers."""
    return await _results(evals, id, None, paging, only)


@router.get("/test-runs/{id}/against/{other}/cases")
async def compare_results(
    evals: AdminEvals, id: int, other: int, paging: Paged, only: Only | None = None
) -> Json:
    """Each with the same case of the other run. Broken cases first, then failed and fixed ones."""
    return await _results(evals, id, other, paging, only)


async def _results(evals: Evals, run: int, other: int | None, paging: Paging, only: Only | None) -> Json:
    page = await evals.results(
        run, other, only=only, search=paging.q, limit=paging.limit, offset=paging.offset
    )
    return {"items": [each.to_json() for each in page.items], "total": page.total}


@router.post("/test-runs/{id}/stop", status_code=204)
async def stop_test_run(evals: AdminEvals, id: int) -> None:
    """The cases in flight end, and no further one starts."""
    await evals.stop(id)


@router.get("/teams/{name}/tests")
async def get_results_of_draft(evals: AdminEvals, name: str) -> Json:
    """For each of the team's sets, the last runs of the draft and of the live revision as they are now."""
    return {
        "items": [
            kept._asdict()
            | {"draft": new and new.to_json(), "live": old and old.to_json(), "changes": changes}
            for kept, new, old, changes in await evals.standings(name)
        ]
    }
