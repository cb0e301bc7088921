"""The indexes of attachments are held in memory, and their total is bounded."""

import gc
import tracemalloc

from lingloom import Agent, Attachment, Connection, Team
from lingloom.knowledge import searcher
from lingloom.testing import ScriptedModel, TemporaryLoom

PASSAGES = 200


def book(number):
    words = " ".join(f"w{n}" for n in range(150))
    text = "".join(f"## Part {part}\n\n{words} b{number}p{part}.\n\n" for part in range(PASSAGES))
    return Attachment("book.md", text.encode())


def bytes_of_indexes():
    gc.collect()
    traces = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/knowledge/keywords.py")])
    return sum(trace.size for trace in traces.traces)


async def test_more_conversations_with_large_attachments_take_no_more_memory(monkeypatch):
    monkeypatch.setattr(searcher, "MAX_PRIVATE_PASSAGES", 2 * PASSAGES)
    team = Team("desk", agent=Agent("tutor", Connection("main", kind="local"), "m"), uploads=True)
    held = []
    async with TemporaryLoom(team, model=ScriptedModel(*["See [1]."] * 7)) as loom:
        tracemalloc.start()
        try:
            for number in range(6):
                await loom.ask("desk", "w1", conversation=f"c{number}", attachments=[book(number)])
                held.append(bytes_of_indexes())
        finally:
            tracemalloc.stop()
        again = await loom.ask("desk", "b0p77", conversation="c0")
    assert held[-1] < 1.5 * held[1]
    assert "b0p77" in again.citations[0].text
