"""Applying a team file never undoes an admin's edit of a connection or a toolset unasked."""

import pytest

from lingloom import Connection, Refusal, Toolset
from lingloom.specs import ToolRules

TOOLS = '''
from lingloom import tool

@tool
def refund(order: str) -> str:
    """Refund an order."""
    return order
'''


def spare(**keys):
    return Connection("spare", base_url="http://127.0.0.1:9/v1", **keys)


async def edit_spare(loom, token=None, **changes):
    spec = (await loom.catalog.connection("spare")).spec.model_copy(update=changes)
    await loom.catalog.acting_as("ann").save_connection("spare", spec, token)


async def test_an_edit_of_a_connection_is_overwritten_only_by_force(loom):
    await loom.apply(spare())
    await edit_spare(loom, max_concurrent=2)
    await edit_spare(loom, enabled=False)
    with pytest.raises(Refusal, match=r"ann has edited connection 'spare' \(enabled, max_concurrent\)"):
        await loom.apply(spare())
    assert (await loom.catalog.connection("spare")).spec.max_concurrent == 2
    await loom.apply(spare(), force=True)
    assert (await loom.catalog.connection("spare")).spec.enabled


async def test_a_file_that_has_taken_in_the_edit_may_change_it_later(loom):
    await loom.apply(spare())
    await edit_spare(loom, max_concurrent=2)
    await loom.apply(spare(max_concurrent=2))
    await loom.apply(spare(max_concurrent=3))
    assert (await loom.catalog.connection("spare")).spec.max_concurrent == 3


async def test_a_replaced_token_holds_up_only_a_file_that_would_put_another_back(loom):
    await loom.apply(spare(token="the-first-token"))
    await edit_spare(loom, token="the-second-one")
    masked = (await loom.catalog.connection("spare")).masked_token
    with pytest.raises(Refusal, match=r"ann has edited connection 'spare' \(token\)"):
        await loom.apply(spare(token="the-first-token"))
    await loom.apply(spare(max_retries=0))
    assert (await loom.catalog.connection("spare")).masked_token == masked


async def test_an_edit_of_a_toolsets_rules_is_overwritten_only_by_force(loom, tmp_path):
    (tmp_path / "edited_till.py").write_text(TOOLS)
    till = Toolset("till", module="edited_till", folder=tmp_path, allow=["refund"])
    await loom.apply(till)
    await loom.catalog.acting_as("ann").set_tool_rules("till", ToolRules(allow=(), approver="admin"))
    with pytest.raises(Refusal, match=r"ann has edited toolset 'till' \(allow\)") as refusal:
        await loom.apply(till)
    assert refusal.value.code == "unpublished_edit"
    assert (await loom.catalog.toolset("till")).tools["refund"].effect == "waits"
    await loom.apply(till, force=True)
    assert (await loom.catalog.toolset("till")).tools["refund"].effect == "acts"


async def test_a_replaced_token_is_still_guarded_after_a_file_that_names_none(loom):
    await loom.apply(spare(token="the-first-token"))
    await edit_spare(loom, token="the-second-one")
    await loom.apply(spare())
    with pytest.raises(Refusal, match=r"ann has edited connection 'spare' \(token\)"):
        await loom.apply(spare(token="the-first-token"))
