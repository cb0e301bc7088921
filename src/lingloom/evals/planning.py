"""From what was asked for to a job that can run. Whatever is wrong is refused before a call is bought."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

from lingbase.errors import Refusal
from lingbase.names import suggest
from lingbase.phrases import Phrase
from lingloom.catalog.catalog import Catalog
from lingloom.errors import Conflict
from lingloom.evals import rubrics
from lingloom.evals.cases import Case, digest_of
from lingloom.specs import Blueprint

DEFAULT_PARALLEL = 8
MAX_PARALLEL = 64

Version = int | Literal["live", "draft"]


class Running(TypedDict, total=False):
    revision: Version
    """What to test. The default is the live revision."""
    against: Version | None
    fresh: bool
    """Buy every call again."""
    call_coze: bool
    judge: str | None
    """The agent for rubrics whose case names none."""
    date: str | None
    parallel: int
    max_tokens: int | None
    max_cost: float | None
    """Once so much is bought, no further case starts."""


class CaseSet(NamedTuple):
    name: str
    cases: Sequence[Case]
    id: int | None = None
    """Of a set that is kept in the database."""
    date: str | None = None


class Target(NamedTuple):
    revision: int | None
    """None for the draft."""
    blueprint: Blueprint


async def targets_of(catalog: Catalog, team: str, how: Running) -> list[Target]:
    """The one under test comes last."""
    wanted = [version for version in (how.get("against"), how.get("revision", "live")) if version is not None]
    targets = [await _target(catalog, team, version) for version in wanted]
    if len(targets) == 2 and targets[0].revision == targets[1].revision:
        name = Phrase("revision {}", targets[0].revision) if targets[0].revision else Phrase("the draft")
        raise Refusal(
            "same_revision", "That compares {} with itself. Test the draft, or another revision.", name
        )
    return targets


async def _target(catalog: Catalog, name: str, version: Version) -> Target:
    team = await catalog.team(name)
    if version == "draft":
        return Target(None, await catalog.freeze(name, team.draft))
    if (number := team.revision if version == "live" else version) is None:
        raise Conflict("team_unpublished", "Team {!r} is only a draft. Test that, or publish it first.", name)
    return Target(number, (await catalog.revision(name, number)).blueprint)


def with_judges(cases: Sequence[Case], judge: str | None) -> list[Case]:
    for number, case in enumerate(cases, 1):
        if case.rubric and not (case.judge or judge):
            message = Phrase("Case {} has a rubric and no judge. Name an agent as its judge.", number)
            raise Refusal("no_judge", "{} For `lingloom eval`, --judge names one for all cases.", message)
    return [c.model_copy(update={"judge": judge}) if c.rubric and not c.judge else c for c in cases]


async def judges_of(catalog: Catalog, cases: Sequence[Case]) -> dict[str, Blueprint]:
    names = sorted({case.judge for case in cases if case.rubric})
    return {name: rubrics.judging_team(name, await catalog.agent(name)) for name in names}


def cases_digest(cases: Sequence[Case], judges: Mapping[str, Blueprint]) -> str:
    return digest_of([each.stored() for each in (*cases, *judges.values())])


async def check_tools(catalog: Catalog, cases: Sequence[Case], targets: Sequence[Target]) -> None:
    """A misspelt `not_tool` would always pass."""
    known = {tool.name for target in targets for tools in target.blueprint.tools.values() for tool in tools}
    if any(not known.issuperset(case.not_tool) for case in cases):
        known.update(name for toolset in (await catalog.toolsets()).values() for name in toolset.tools)
    for number, case in enumerate(cases, 1):
        for name in sorted(set(case.not_tool) - known):
            message = Phrase("Case {} forbids {!r}, and no toolset has such a tool.", number, name[:100])
            raise Refusal("tool_not_found", message + suggest(name, known))


async def check_limits(catalog: Catalog, how: Running, blueprints: Sequence[Blueprint]) -> None:
    if not 1 <= how.get("parallel", DEFAULT_PARALLEL) <= MAX_PARALLEL:
        raise Refusal("invalid_value", "From 1 to {} cases can run at once.", MAX_PARALLEL)
    if any(limit is not None and not limit > 0 for limit in (how.get("max_tokens"), how.get("max_cost"))):
        raise Refusal("invalid_value", "A budget must be more than 0.")
    if how.get("max_cost") is None:
        return
    now = await catalog.agents()
    for name, agent in (pair for blueprint in blueprints for pair in blueprint.agents.items()):
        # A model that the agent still has is charged at its present prices.
        prices = {each.served: each.prices for each in now.get(name, agent).on_each_model()}
        if any(prices.get(each.served, each.prices) is None for each in agent.on_each_model()):
            message = Phrase(
                "Agent {!r} has a model without prices, so a budget in money cannot hold it.", name
            )
            raise Refusal("unpriced_model", "{} Give it prices, or set the budget in tokens.", message)
