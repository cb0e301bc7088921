import asyncio
from contextlib import AsyncExitStack

import pytest

from lingloom import Loom, Settings
from tests.support.waiting import eventually


@pytest.fixture
def database_kind():
    return "postgresql"


@pytest.fixture
async def serving(loom):
    """Opens what `serve` and `worker` run, on the database of `loom`, and waits until it has joined."""
    async with AsyncExitStack() as stack:

        async def join(**settings):
            member = await stack.enter_async_context(Loom(settings=Settings.load(**settings)))
            stack.callback(asyncio.create_task(member.keep_recovering()).cancel)
            await eventually(lambda: member._member and member._member._is_connected)
            return member

        yield join


@pytest.fixture
async def front(serving):
    """A server that leaves its turns to `worker`."""
    return await serving(local_turns=0)


@pytest.fixture
async def worker(serving, front):
    joined = await serving()
    await eventually(front._member._has_help)
    return joined
