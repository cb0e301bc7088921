import asyncio

import pytest

from tests.support.command import lingloom_json


@pytest.fixture
def command(home):
    """Run `lingloom ... --json` without blocking the test's event loop."""
    return lambda *args, **options: asyncio.to_thread(lingloom_json, *args, **options)
