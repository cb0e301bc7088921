import asyncio
import tomllib

import pytest
import tomli_w

from lingloom import Loom, Refusal, tool
from lingloom.catalog.transfer import to_toml
from lingloom.specs import ToolRules
from lingloom.store import revisions
from tests.support.command import lingloom_json

SHOP = '''
from lingloom import tool

@tool(read_only=True)
def get_order(order: str) -> str:
    """Look an order up."""

@tool
def add_note(text: str) -> str: ...

@tool
def refund(order: str) -> str: ...
'''


@pytest.fixture
def document(teams_toml, tmp_path):
    module = f"shop_{abs(hash(tmp_path))}"
    (tmp_path / f"{module}.py").write_text(SHOP)
    found = tomllib.loads(teams_toml.read_text())
    found["tools"] = {"shop": {"kind": "python", "module": module, "allow": ["add_note"]}}
    found["agents"]["writer"]["tools"] = ["shop"]
    return found


@pytest.fixture
def apply(loom, document, teams_toml):
    async def run(on=loom):
        teams_toml.write_text(tomli_w.dumps(document))
        return await on.catalog.apply(teams_toml)

    return run


async def effects(loom, team="solo"):
    return {tool.name: tool.effect for tool in (await loom.catalog.team(team)).published.tools["writer"]}


async def test_publishing_freezes_the_tools_with_their_rules(loom, apply, document):
    document["tools"]["shop"] |= {"approver": "Group: Staff", "idempotent": ["refund"]}
    await apply()
    assert await effects(loom) == {"add_note": "acts", "get_order": "reads", "refund": "waits"}
    refund = (await loom.catalog.team("solo")).published.tools["writer"][-1]
    assert (refund.toolset, refund.approver, refund.is_idempotent) == ("shop", "group:Staff", True)
    revision = (await loom.database.read(revisions.find_team, "solo")).revision_id
    _, toolsets = await loom.database.read(revisions.services_of, revision)
    assert [row[0] for row in toolsets] == ["shop"]
    assert not any(applied.changed for applied in await apply())


async def test_a_changed_rule_shows_as_a_change_until_it_is_published(loom, apply):
    await apply()
    await loom.catalog.set_tool_rules("shop", ToolRules(allow=[], read_only=["refund"]))
    agents = await loom.catalog.agents()
    assert (await loom.catalog.team("solo")).has_changes(agents, await loom.catalog.agent_tools(agents))
    changes = await loom.catalog.changes("solo", 2, None)
    assert [(c.part, c.name, [line.text for line in c.lines]) for c in changes] == [
        ("tool", "shop.add_note", ["acts", "waits"]),
        ("tool", "shop.refund", ["waits", "reads"]),
    ]
    assert (await effects(loom))["add_note"] == "acts"
    await loom.catalog.publish("solo")
    assert (await effects(loom))["add_note"] == "waits"


@pytest.mark.databases("sqlite")
async def test_a_server_with_an_old_module_does_not_undo_a_later_apply(loom, apply, document, teams_toml):
    await apply()
    module = teams_toml.with_name(f"{document['tools']['shop']['module']}.py")
    module.write_text(SHOP.replace("(read_only=True)", ""))
    await asyncio.to_thread(lingloom_json, "apply", teams_toml)
    assert (await loom.catalog.refresh_toolset("shop")).tools["get_order"].effect == "reads"
    assert (await loom.catalog.toolset("shop")).tools["get_order"].effect == "waits"


async def test_an_agent_can_take_single_tools(loom, apply, document):
    document["agents"]["writer"]["tools"] = ["shop.get_order", "shop.get_order"]
    await apply()
    assert await effects(loom) == {"get_order": "reads"}


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize(
    ("toolset", "tools", "path", "words"),
    [
        ({"allow": ["refnud"]}, ["shop"], "tools.shop.allow", "Did you mean 'refund'"),
        ({"read_only": ["zzz"]}, ["shop"], "tools.shop.read_only", "no tool 'zzz'"),
        ({"idempotent": ["Refund"]}, ["shop"], "tools.shop.idempotent", "Did you mean 'refund'"),
        ({"approver": "boss"}, ["shop"], "tools.shop.approver", "admin, user or group:NAME"),
        ({"alow": []}, ["shop"], "tools.shop.alow", "Did you mean 'allow'"),
        ({"token": "abc"}, ["shop"], "tools.shop.token", "token_env"),
        ({"token_env": "PATH"}, ["shop"], "tools.shop", "takes no token_env"),
        ({"command": ["x"]}, ["shop"], "tools.shop", "python toolset takes no command"),
        ({"kind": "mcp"}, ["shop"], "tools.shop", "either command or url"),
        ({"module": "shop.py"}, ["shop"], "tools.shop.module", "without .py"),
        ({"module": "not_there"}, ["shop"], "tools.shop", "no module not_there"),
        ({}, ["shpo"], "agents.writer.tools", "Did you mean 'shop'"),
        ({}, ["refund"], "agents.writer.tools", "Did you mean 'shop.refund'"),
        ({}, ["shop.get_orders"], "agents.writer.tools", "Did you mean 'get_order'"),
    ],
)
async def test_a_mistake_is_named_once_and_nothing_changes(
    loom, apply, document, toolset, tools, path, words
):
    document["tools"]["shop"] |= toolset
    document["agents"]["writer"]["tools"] = tools
    with pytest.raises(Refusal) as refused:
        await apply()
    (issue,) = refused.value.issues
    assert issue.path == path
    assert words in issue.message
    assert await loom.catalog.toolsets() == {}


async def test_two_tools_of_one_name_are_refused(apply, document):
    document["tools"]["other"] = document["tools"]["shop"]
    document["agents"]["writer"]["tools"] = ["shop", "other.refund"]
    with pytest.raises(Refusal, match="'shop' and 'other' both have a tool 'refund'"):
        await apply()


@pytest.mark.databases("sqlite")
async def test_an_agent_has_at_most_128_tools(loom, apply, document, tmp_path):
    functions = "".join(f"@tool\ndef tool_{number}(): ...\n" for number in range(129))
    (tmp_path / "many_tools.py").write_text(f"from lingloom import tool\n{functions}")
    document["tools"]["shop"] = {"kind": "python", "module": "many_tools"}
    with pytest.raises(Refusal, match="128 tools, and these are 129"):
        await apply()
    document["agents"]["writer"]["tools"] = [f"shop.tool_{number}" for number in range(128)]
    await apply()
    assert len(await effects(loom)) == 128


async def test_a_coze_agent_takes_no_tools(apply, document, monkeypatch):
    monkeypatch.setenv("COZE_TOKEN", "a-token")
    document["connections"]["coze"] = {"kind": "coze", "token_env": "COZE_TOKEN"}
    document["agents"]["bot"] = {"connection": "coze", "bot_id": "1", "tools": ["shop"]}
    with pytest.raises(Refusal, match=r"agents\.bot\.tools: A Coze bot or workflow cannot take tools"):
        await apply()


async def test_a_toolset_stays_while_an_agent_or_a_revision_uses_it(loom, apply, document):
    await apply()
    with pytest.raises(Refusal, match="used by agent 'writer'"):
        await loom.catalog.delete_toolset("shop")
    document["agents"]["writer"]["tools"] = []
    changed = [applied.team for applied in await apply() if applied.changed]
    with pytest.raises(Refusal, match="used by revision 2 of"):
        await loom.catalog.delete_toolset("shop")
    for team in changed:
        await loom.catalog.delete_revision(team, 2)
    await loom.catalog.delete_toolset("shop")
    assert await loom.catalog.toolsets() == {}


async def test_an_export_applies_from_another_folder(loom, apply, tmp_path):
    await apply()
    (tmp_path / "copies").mkdir()
    (exported := tmp_path / "copies" / "solo.toml").write_text(to_toml(await loom.catalog.export("solo")))
    assert not (await loom.catalog.apply(exported))[0].changed


@pytest.mark.databases("sqlite")
async def test_a_handed_function_has_the_rules_of_its_decorator_unless_a_table_overrules(apply, document):
    def refund(order: str) -> str: ...

    document["agents"]["writer"]["tools"] = ["refund"]
    for options, table, effect in [
        ({"allow": True}, None, "acts"),
        ({}, None, "waits"),
        ({"allow": True}, {"approver": "user"}, "acts"),
        ({"allow": True}, {"allow": []}, "waits"),
    ]:
        document["tools"] = {"refund": {"kind": "python", **table}} if table else {}
        async with Loom(tools=[tool(**options)(refund)]) as loom:
            await apply(loom)
            assert await effects(loom) == {"refund": effect}


@pytest.mark.databases("sqlite")
async def test_a_handed_function_cannot_share_a_toolsets_name(apply):
    async with Loom(tools=[tool(name="shop")(lambda: None)]) as loom:
        with pytest.raises(Refusal, match="is named 'shop' too"):
            await apply(loom)
