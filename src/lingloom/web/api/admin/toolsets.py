"""Toolsets. Admins add those that are only an address; code comes from the server's operator."""

from typing import Literal

from pydantic import BaseModel, Field

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.catalog.catalog import Catalog
from lingloom.catalog.teamfile import narrow
from lingloom.catalog.toolsets import ToolsetInfo
from lingloom.records import Page
from lingloom.specs import Name, ToolRules, ToolsetSpec
from lingloom.web.api.admin.common import AdminCatalog, Body, Sliced, Worded, admin_router, check_same_name

router = admin_router("toolsets")


class NewToolset(ToolsetSpec, Body):
    name: Name
    token: str | None = None


class ToolsetChange(ToolsetSpec, Body):
    name: Name | None = None
    token: str | None = None


class Rules(ToolRules, Body):
    pass


class Tool(BaseModel):
    name: str
    description: str
    effect: Literal["reads", "acts", "waits"] = Field(description="One that waits acts after an approval")


class Toolset(Rules):
    """A command's arguments and variables are left out, since they may hold secrets."""

    name: str
    kind: str
    is_remote: bool = Field(description="It is only an address. Of any other, only the rules can be changed")
    url: str
    spec: str
    base_url: str
    program: str = Field(description="The first word of its command")
    module: str
    token_header: str | None
    headers: dict[str, str]
    timeout_seconds: float
    masked_token: str | None
    tools: list[Tool]


class ToolsetTest(BaseModel):
    ok: bool
    code: str | None = None
    message: Worded
    tools: list[Tool] = []


@router.get("/toolsets")
async def list_toolsets(catalog: AdminCatalog, paging: Sliced) -> Page[Toolset]:
    found = (await catalog.toolsets()).values()
    page = paging.page(found, lambda t: (t.name, t.spec.kind, t.spec.url, t.spec.spec, *t.tools))
    tokens = await catalog.toolset_tokens()
    return Page([_toolset(info, tokens) for info in page.items], page.total)


@router.post("/toolsets", status_code=201)
async def create_toolset(catalog: AdminCatalog, body: NewToolset) -> Toolset:
    """An MCP server's `url`, or the address of an OpenAPI description as `spec`. It is asked for its tools.

    A `command`, `env`, `module`, `folder` or file is refused: those need `lingloom apply` on the server.
    """
    saved = await catalog.save_toolset(body.name, narrow(body, ToolsetSpec), body.token, is_new=True)
    return await _shown(catalog, saved)


@router.get("/toolsets/{name}")
async def get_toolset(catalog: AdminCatalog, name: str) -> Toolset:
    return await _shown(catalog, await catalog.toolset(name))


@router.put("/toolsets/{name}")
async def replace_toolset(catalog: AdminCatalog, name: str, body: ToolsetChange) -> Toolset:
    """Rules that are left out are kept. So is the token, unless an address changes; "" removes it."""
    check_same_name(body.name, name)
    saved = await catalog.save_toolset(name, narrow(body, ToolsetSpec), body.token, is_new=False)
    return await _shown(catalog, saved)


@router.put("/toolsets/{name}/rules")
async def set_tool_rules(catalog: AdminCatalog, name: str, body: Rules) -> Toolset:
    """Rules that are left out are kept. The change reaches a team when that team is next published."""
    return await _shown(catalog, await catalog.set_tool_rules(name, body))


@router.delete("/toolsets/{name}", status_code=204)
async def delete_toolset(catalog: AdminCatalog, name: str) -> None:
    await catalog.delete_toolset(name)


@router.post("/toolsets/{name}/test")
async def test_toolset(catalog: AdminCatalog, name: str) -> ToolsetTest:
    """Ask for its tools, and store them. A failed test is HTTP 200, with `ok` false and the cause."""
    try:
        found = await catalog.refresh_toolset(name)
    except Refusal as error:
        if error.code != "toolset_unusable":
            raise
        return ToolsetTest(ok=False, code=error.code, message=error.message)
    return ToolsetTest(ok=True, message=Phrase("The toolset works."), tools=found.summary()["tools"])


async def _shown(catalog: Catalog, info: ToolsetInfo) -> Toolset:
    return _toolset(info, await catalog.toolset_tokens())


def _toolset(info: ToolsetInfo, tokens: dict[str, str]) -> Toolset:
    spec = info.spec
    return Toolset(
        **spec.model_dump(include=set(Toolset.model_fields)) | info.summary(),
        is_remote=spec.is_remote,
        program=spec.command[0] if spec.command else "",
        masked_token=tokens.get(info.name),
    )
