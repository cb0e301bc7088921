import pytest

from lingloom import Loom
from tests.support.teams import change_agent


@pytest.mark.databases("sqlite")
async def test_disk_use_follows_the_text_and_instructions_are_stored_once(tmp_path, loom, service):
    settings = loom.settings.model_copy(update={"home": tmp_path / "measured"})
    service.script = lambda request: "a" * 1000

    async def size_after(turns):
        async with Loom(settings=settings) as opened:
            await opened.catalog.apply(tmp_path / "teams.toml")
            await change_agent(opened, "writer", "solo", instructions="i" * 100_000, context_tokens=0)
        before = (settings.home / "lingloom.db").stat().st_size
        async with Loom(settings=settings) as opened:
            for _ in range(turns):
                await opened.ask("solo", "q" * 1000, conversation=f"c{turns}")
        return (settings.home / "lingloom.db").stat().st_size - before

    small, large = await size_after(200), await size_after(400)
    assert small < 1.5 * 200 * 2000
    assert 1.7 < large / small < 2.3
