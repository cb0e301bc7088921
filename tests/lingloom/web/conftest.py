import pytest

from tests.support.browser import browser
from tests.support.server import Server


@pytest.fixture
def server(loom):
    """A real server on the home of `loom`, which has the teams of `tests.support.teams`."""
    with Server() as running:
        yield running


@pytest.fixture
async def chromium():
    async with browser() as launched:
        yield launched
