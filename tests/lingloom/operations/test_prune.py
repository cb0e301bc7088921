import asyncio
from datetime import timedelta

import pytest

from lingloom.operations import prune
from lingloom.operations.usage import usage_report
from lingloom.store.schema.log import conversations
from tests.support.openai_service import Hold


def age_all(loom, days):
    with loom.database.transaction() as connection:
        connection.execute(
            conversations.update().values(updated_ms=conversations.c.updated_ms - days * 86_400_000)
        )


async def names(loom):
    return {conversation.id for conversation in (await loom.conversations()).items}


@pytest.mark.databases("sqlite", "postgresql")
async def test_only_old_and_idle_conversations_go_and_usage_stays(loom, service, monkeypatch):
    monkeypatch.setattr(prune, "_TURNS_AT_ONCE", 2)
    await asyncio.gather(*(loom.ask("solo", "Hi", source="api") for _ in range(5)))
    for name in ("old", "old", "old", "revived"):
        await loom.ask("solo", "Hi", conversation=name)
    age_all(loom, 31)
    await loom.ask("solo", "Hi", conversation="revived")
    hold = Hold()
    service.script = lambda request: [hold, "ok"]
    await loom.submit("solo", "Hi", conversation="running")
    with loom.database.transaction() as connection:
        connection.execute(conversations.update().filter_by(name="running").values(updated_ms=0))
    before, month = await usage_report(loom), timedelta(30)

    assert await prune.prune_conversations(loom, month, dry_run=True) == (6, 8)
    assert await prune.prune_conversations(loom, month, hidden_only=True) == (5, 5)
    assert await prune.prune_conversations(loom, month) == (1, 3)
    assert await names(loom) == {"revived", "running"}
    assert await usage_report(loom) == before
    assert (await loom.accounts.audit("prune")).total == 2


async def test_the_command_says_what_went(loom, command):
    await loom.ask("solo", "Hi")
    age_all(loom, 10)
    assert (await command("prune", "--older-than", "3m"))["error"]["code"] == "invalid_duration"
    assert await command("prune", "--older-than", "1w") == {
        "ok": True,
        "conversations": 1,
        "turns": 1,
        "dry_run": False,
    }
    assert await names(loom) == set()
