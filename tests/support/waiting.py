"""Waiting for a condition, in place of sleeping."""

import asyncio
import inspect

PATIENCE_SECONDS = 60


async def eventually(condition):
    """Poll a plain or async function until it gives something true, and return that."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)
