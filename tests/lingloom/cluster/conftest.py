import asyncio
import logging
from contextlib import AsyncExitStack

import pytest

from lingloom import Loom, Settings
from tests.support.waiting import eventually


@pytest.fixture
def database_kind():
    return "postgresql"


@pytest.fixture
async def serving(loom, caplog):
    """Opens what `serve` and `worker` run, on the database of `loom`, and waits until it has joined."""
    caplog.set_level(logging.INFO, "lingloom.cluster")

    def joined():
        return caplog.messages.count("joined the job queue")

    async with AsyncExitStack() as stack:

        async def join(providers=None, **settings):
            before = joined()
            opening = Loom(settings=Settings.load(**settings), providers=providers)
            member = await stack.enter_async_context(opening)
            stack.callback(asyncio.create_task(member.keep_recovering()).cancel)
            await eventually(lambda: joined() > before)
            return member

        yield join


@pytest.fixture
def hears_of_help():
    """Waits until a process knows of another that takes turns. No public call tells that."""
    return lambda loom: eventually(loom._member._has_help)


@pytest.fixture
async def front(serving):
    """A server that leaves its turns to `worker`."""
    return await serving(local_turns=0)


@pytest.fixture
async def worker(serving, front, hears_of_help):
    joined = await serving()
    await hears_of_help(front)
    return joined
