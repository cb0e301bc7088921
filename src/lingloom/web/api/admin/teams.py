"""Teams: their drafts, trials and revisions."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal

from fastapi import Header, Query
from pydantic import BaseModel, Field

from lingloom.catalog.agent_tools import ByAgent
from lingloom.catalog.catalog import Catalog
from lingloom.catalog.changes import Change
from lingloom.catalog.publishing import RevisionInfo
from lingloom.catalog.teams import TeamInfo
from lingloom.errors import Conflict
from lingloom.operations.default_team import set_default_team
from lingloom.records import Page
from lingloom.specs import AgentSpec, Blueprint, Label, Name, TeamSpec
from lingloom.templates import rules
from lingloom.web.api.admin.common import AdminCatalog, Body, BrokenRule, Json, Sliced, admin_router
from lingloom.web.api.admin.turns import turn_json
from lingloom.web.api.admin.versions import is_etag
from lingloom.web.auth import Admin, OpenLoom

router = admin_router("teams")

IfMatch = Annotated[str | None, Header(description="The `ETag` or `draft_version` that the change builds on")]
_NO_VERSION = 0


class Draft(Body):
    draft: TeamSpec


class NewTeam(Draft):
    name: Name


class Trial(Body):
    text: str
    draft: TeamSpec | None = Field(None, description="Left out: the saved draft")
    conversation: str | None = Field(None, description="Go on with an earlier trial, on its draft")


class Switch(Body):
    enabled: bool


class DefaultTeam(Body):
    team: str | None


class Audience(Body):
    groups: Annotated[list[Label], Field(max_length=1000)] | None


class Team(BaseModel):
    name: str
    draft: TeamSpec
    draft_version: int
    revision: int | None
    has_changes: bool = Field(
        description="The draft or one of its agents or tools differs from what is published"
    )
    live_agents: list[str] = Field(description="The agents of the published revision")
    enabled: bool
    is_default: bool
    groups: tuple[str, ...] | None
    updated_at: datetime


class Validation(BaseModel):
    valid: bool
    issues: list[BrokenRule]
    required_edges: list[tuple[str, ...]]
    diagram: str
    draft: TeamSpec = Field(description="The draft with its defaults and edges filled in")
    digest: str = Field(description="It changes whenever the draft, its agents or their tools do")


class Revision(BaseModel):
    team: str
    version: int
    digest: str
    published_by: str
    published_at: datetime


class Published(Revision):
    blueprint: Blueprint
    diagram: str


class Kept(BaseModel):
    kind: Literal["agent", "draft"]
    name: str
    shared_with: str | None = Field(description="The team that is published with it. Null: it is unpublished")


class RolledBack(BaseModel):
    team: str
    revision: int
    previous: int | None
    kept: list[Kept] = Field(description="What was not set back for editing, and goes live when published")


@router.get("/teams")
async def list_teams(catalog: AdminCatalog, paging: Sliced, agent: Name | None = None) -> Page[Team]:
    """With `agent`, only the teams whose published revision has it."""
    found = (team for team in await catalog.teams() if agent is None or _has_live(team, agent))
    page = paging.page(found, lambda t: (t.name, t.draft.name, t.draft.description))
    agents = await catalog.agents()
    tools = await catalog.agent_tools(agents)
    return Page([_team(info, agents, tools) for info in page.items], page.total)


@router.post("/teams", status_code=201)
async def create_team(catalog: AdminCatalog, body: NewTeam) -> Team:
    return await _shown(catalog, await catalog.create_team(body.name, body.draft))


@router.get("/teams/{name}")
async def get_team(catalog: AdminCatalog, name: str) -> Team:
    return await _shown(catalog, await catalog.team(name))


@router.delete("/teams/{name}", status_code=204)
async def delete_team(catalog: AdminCatalog, name: str) -> None:
    await catalog.delete_team(name)


@router.put("/teams/{name}/draft")
async def save_draft(catalog: AdminCatalog, name: str, body: Draft, if_match: IfMatch = None) -> Team:
    """Refused with 409 unless `If-Match` is the present `ETag` or `draft_version`. It may break rules."""
    if if_match is None:
        current = (await catalog.team(name)).draft_version
        message = "Send the draft_version that this change builds on, in the header If-Match."
        raise Conflict("draft_version_conflict", message, current=current)
    return await _shown(catalog, await catalog.save_draft(name, body.draft, _version(if_match)))


@router.post("/teams/{name}/validate")
async def validate_draft(catalog: AdminCatalog, name: str, body: Draft | None = None) -> Validation:
    """Every broken rule of the given draft, or else of the saved one."""
    draft = (body or await catalog.team(name)).draft
    issues = [BrokenRule(**issue._asdict()) for issue in await catalog.validate(draft)]
    return Validation(
        valid=not issues,
        issues=issues,
        required_edges=rules.required_edges(draft),
        diagram=rules.diagram(draft),
        draft=rules.with_edges(draft),
        digest=await catalog.digest(draft),
    )


@router.post("/teams/{name}/try", status_code=202)
async def try_draft(loom: OpenLoom, caller: Admin, catalog: AdminCatalog, name: str, body: Trial) -> Json:
    """Ask a draft without publishing it. Returns the accepted turn, whose events tell the rest."""
    revision_id = await catalog.pin_trial(name, body.draft or (await catalog.team(name)).draft)
    live = await loom.submit(
        name,
        body.text,
        conversation=body.conversation,
        caller=caller,
        source="trial",
        revision_id=revision_id,
    )
    return turn_json(live.turn)


@router.post("/teams/{name}/publish")
async def publish_team(catalog: AdminCatalog, name: str, if_match: IfMatch = None) -> Published:
    """Make the saved draft what new conversations get. If nothing changed, no revision is added."""
    return published(await catalog.publish(name, _version(if_match)))


@router.post("/teams/{name}/toggle")
async def toggle_team(catalog: AdminCatalog, name: str, body: Switch | None = None) -> Team:
    """Set `enabled`, or without a body flip it."""
    enabled = body.enabled if body else not (await catalog.team(name)).enabled
    return await _shown(catalog, await catalog.set_enabled(name, enabled))


@router.put("/teams/{name}/groups")
async def limit_team_to_groups(catalog: AdminCatalog, name: str, body: Audience) -> Team:
    """Admins and these groups may use the team. Null opens it to everyone."""
    return await _shown(catalog, await catalog.set_groups(name, body.groups))


@router.put("/default-team")
async def choose_default_team(loom: OpenLoom, caller: Admin, body: DefaultTeam) -> DefaultTeam:
    """The team that a new chat opens on. Null sets none."""
    await set_default_team(loom, body.team, caller.user)
    return body


@router.get("/teams/{name}/revisions")
async def list_revisions(catalog: AdminCatalog, name: str, paging: Sliced) -> Page[Revision]:
    """Newest first."""
    revisions = (Revision.model_validate(r, from_attributes=True) for r in await catalog.revisions(name))
    return paging.page(revisions, lambda revision: (revision.published_by, revision.digest))


@router.get("/teams/{name}/revisions/{version}")
async def get_revision(catalog: AdminCatalog, name: str, version: int) -> Published:
    return published(await catalog.revision(name, version))


@router.delete("/teams/{name}/revisions/{version}", status_code=204)
async def delete_revision(catalog: AdminCatalog, name: str, version: int) -> None:
    await catalog.delete_revision(name, version)


@router.post("/teams/{name}/revisions/{version}/restore")
async def restore_revision(catalog: AdminCatalog, name: str, version: int, if_match: IfMatch = None) -> Team:
    """Copy a revision's team into the draft. Agents stay as they are."""
    return await _shown(catalog, await catalog.restore(name, version, _version(if_match)))


@router.post("/teams/{name}/revisions/{version}/rollback")
async def roll_back(catalog: AdminCatalog, name: str, version: int) -> RolledBack:
    """Give new conversations this revision, with its agents as they were."""
    return RolledBack.model_validate(await catalog.rollback(name, version), from_attributes=True)


@router.get("/teams/{name}/changes")
async def compare_revisions(
    catalog: AdminCatalog,
    name: str,
    old: Annotated[int | None, Query(description="Left out: from nothing")] = None,
    new: Annotated[int | None, Query(description="Left out: the draft, with today's agents")] = None,
) -> Page[Change]:
    changes = await catalog.changes(name, old, new)
    return Page(changes, len(changes))


def published(info: RevisionInfo) -> Published:
    revision = Revision.model_validate(info, from_attributes=True)
    return Published(**dict(revision), blueprint=info.blueprint, diagram=rules.diagram(info.blueprint.team))


def _version(if_match: str | None) -> int | None:
    if if_match is None or is_etag(if_match):  # which `versioned` checks
        return None
    tag = re.fullmatch(r'(?:W/)?"?([0-9]{1,10})"?', if_match)
    return int(tag[1]) if tag else _NO_VERSION


def _has_live(team: TeamInfo, agent: str) -> bool:
    is_mentioned = f'"{agent}"' in (team.published_text or "")  # saves parsing the others
    return is_mentioned and team.published is not None and agent in team.published.agents


async def _shown(catalog: Catalog, info: TeamInfo) -> Team:
    agents = await catalog.agents()
    return _team(info, agents, await catalog.agent_tools(agents))


def _team(info: TeamInfo, agents: Mapping[str, AgentSpec], tools: ByAgent) -> Team:
    return Team(
        name=info.name,
        draft=rules.with_edges(info.draft),
        draft_version=info.draft_version,
        revision=info.revision,
        has_changes=info.has_changes(agents, tools),
        live_agents=list(info.published.agents) if info.published else [],
        enabled=info.enabled,
        is_default=info.is_default,
        groups=info.groups,
        updated_at=info.updated_at,
    )
