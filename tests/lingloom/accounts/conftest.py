import pytest

from lingloom import Loom


@pytest.fixture
async def accounts(used_home):
    async with Loom() as loom:
        yield loom.accounts
