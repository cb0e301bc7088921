from contextlib import asynccontextmanager

import pytest

from lingloom import Loom
from tests.support.shop import Shop, shop_file


@pytest.fixture
def open_shop(used_home, service, tmp_path):
    """Opens a Loom with a shop's tools, and the teams of `tests.support.teams` on them."""

    @asynccontextmanager
    async def opened(shop):
        (file := tmp_path / "shop.toml").write_text(shop_file(service.url))
        async with Loom(tools=shop.tools) as loom:
            await loom.catalog.apply(file)
            yield loom

    return opened


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def desk(open_shop, shop):
    async with open_shop(shop) as loom:
        yield loom
