import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import func, select

from lingloom import Loom, TurnFailed
from lingloom.operations.prune import prune_conversations
from lingloom.records import Caller
from lingloom.store.schema import metadata
from lingloom.store.schema.log import client_exchanges, client_histories
from tests.support.openai_service import error
from tests.support.teams import change_agent

SYSTEM = "Answer as a lighthouse keeper."


def copies(loom, text):
    """How many stored values hold this text, titles aside."""

    def count(connection):
        rows = [row._mapping for table in metadata.sorted_tables for row in connection.execute(select(table))]
        return sum(text in str(value) for row in rows for name, value in row.items() if name != "title")

    return loom.database.read(count)


def rows(loom, table):
    return loom.database.read(lambda connection: connection.scalar(select(func.count()).select_from(table)))


def sent(request):
    return [message["content"] for message in request.messages[1:]]


async def chat(loom, service, turns, *, window=1000, **how):
    """Talk as a client with no state on the server does, and return the turns."""
    service.script = lambda request: f"answer<{request.last[9:-1]}>\n"
    history, answered = [("example<>", "model<>")], []
    for number in range(turns):
        turn = await loom.ask(
            "solo", f"question<{number}>", source="api", system=SYSTEM, history=history[-window:], **how
        )
        expected = [text for pair in history[-window:] for text in pair] + [turn.input]
        assert [text.strip() for text in sent(service.requests[-1])] == expected
        history.append((turn.input, turn.text.strip()))
        answered.append(turn)
    return answered


async def test_history_that_is_sent_again_is_not_stored_again(loom, service):
    await chat(loom, service, 12)
    for text in (SYSTEM, "example<>", "question<0>", "answer<0>", "answer<10>"):
        assert await copies(loom, text) == 1
    assert await rows(loom, client_histories) == 12


async def test_a_client_that_drops_its_oldest_messages_stores_no_text_again(loom, service):
    await chat(loom, service, 8, window=3)
    assert [await copies(loom, f"answer<{number}>") for number in range(8)] == [1] * 8


async def test_users_share_nothing(loom, service):
    await loom.accounts.add_user("ada")
    theirs = await chat(loom, service, 2, caller=Caller(user="ada"))
    await chat(loom, service, 2)
    assert await copies(loom, SYSTEM) == await copies(loom, "example<>") == 2
    for turn in theirs:
        await loom.delete(turn.conversation)
    assert await copies(loom, SYSTEM) == await copies(loom, "example<>") == 1


async def test_each_agent_gets_the_latest_history_that_fits_and_the_whole_system_message(loom, service):
    await change_agent(loom, "lead", "desk", context_tokens=25)
    await change_agent(loom, "writer", "desk", context_tokens=45)
    history = [(f"q{number}".ljust(40), f"a{number}".ljust(40)) for number in range(5)]  # 20 tokens each
    await loom.ask("desk", "now", system=SYSTEM * 20, history=history)
    seen = {r.model: [text.strip() for text in sent(r) if text[0] == "q"] for r in service.requests}
    assert seen == {"lead": ["q4"], "writer": ["q3", "q4"], "qa_lead": ["q0", "q1", "q2", "q3", "q4"]}
    assert all(SYSTEM * 20 in request.system for request in service.requests)


async def test_history_stays_while_a_conversation_uses_it_and_goes_with_the_last(loom, service):
    first, second, third = await chat(loom, service, 3)
    before = await loom.prompts(third.conversation, 1)
    await loom.delete(first.conversation)
    await loom.delete(second.conversation)
    assert await loom.prompts(third.conversation, 1) == before
    await loom.delete(third.conversation)
    assert await rows(loom, client_histories) == await rows(loom, client_exchanges) == 0


async def test_history_that_one_server_deletes_as_another_takes_it_up_stays_whole(loom, service):
    async def come_and_go(server):
        for _ in range(15):
            turn = await server.ask(
                "solo", "c", source="api", system=SYSTEM, history=[("a", "b"), ("c", "d")]
            )
            await server.delete(turn.conversation)

    service.script = lambda request: "d"
    async with Loom() as other:
        await asyncio.gather(*map(come_and_go, (loom, other) * 2))
    assert {"".join(sent(request)) for request in service.requests} == {"abcdc"}
    assert await rows(loom, client_histories) == await rows(loom, client_exchanges) == 0


async def test_pruning_takes_the_history_too(loom, service):
    await chat(loom, service, 5, window=2)
    assert (await prune_conversations(loom, timedelta(seconds=-1))).conversations == 5
    assert await rows(loom, client_histories) == await rows(loom, client_exchanges) == 0


async def test_brought_history_outlasts_a_first_turn_that_failed_and_leaves_no_gap(loom, service):
    await change_agent(loom, "writer", "solo", context_tokens=50)
    service.script = lambda request: error(500, "Broken") if request.last == "Fail" else "ok"
    with pytest.raises(TurnFailed):
        await loom.ask("solo", "Fail", conversation="c", history=[("a", "b")])
    for text in ("One", "x" * 400, "Three", "Four"):
        await loom.ask("solo", text, conversation="c")
    assert [sent(request)[:-1] for request in service.requests[1:]] == [
        ["a", "b"],
        ["a", "b", "One", "ok"],
        [],
        ["Three", "ok"],
    ]
