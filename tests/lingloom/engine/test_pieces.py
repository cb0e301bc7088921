"""A long reply that arrives a few characters at a time."""

import asyncio
import tracemalloc

from lingloom import Loom
from lingloom.providers.provider import Provider

PIECES = [f"{number} " for number in range(20_000)]


class Trickle(Provider):
    async def complete(self, call, reply):
        for number, piece in enumerate(PIECES):
            reply.write(piece)
            if number % 100 == 0:
                await asyncio.sleep(0)


async def heard(events):
    return "".join([event.text async for event in events if event.kind == "answer"])


async def test_followers_hear_all_of_it_and_its_pieces_are_not_kept_one_by_one(home, teams_toml):
    async with Loom(providers={"openai": Trickle()}) as loom:
        await loom.catalog.apply(teams_toml)
        await loom.ask("solo", "Warm up")
        tracemalloc.start()
        try:
            live = await loom.submit("solo", "Hello")
            stalled = live.events()
            await anext(stalled)
            prompt = await heard(live.events())
            kept, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert prompt == await heard(live.events()) == live.turn.text == "".join(PIECES)
        assert prompt.endswith(rest := await heard(stalled))
        assert len(rest) > len(prompt) / 2
    assert kept < 10 * len(prompt)
