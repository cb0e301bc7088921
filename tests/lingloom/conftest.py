import os

import pytest

from lingloom import Loom
from tests.support.openai_service import OpenAIService
from tests.support.teams import cooperative, team_file


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home that this process and its children use, with none of the developer's own settings."""
    for name in list(os.environ):
        if name.startswith(("LINGLOOM_", "LINGXI_", "LINGMESSAGE_", "OPENAI_", "DASHSCOPE_", "CHAINLIT_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LINGLOOM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LINGMESSAGE_HOME", str(tmp_path / "mail"))
    return tmp_path / "home"


@pytest.fixture
def service():
    """A model service. Set `service.script` to change its replies."""
    with OpenAIService(cooperative) as running:
        yield running


@pytest.fixture
def teams_toml(tmp_path, service):
    path = tmp_path / "teams.toml"
    path.write_text(team_file(service.url))
    return path


@pytest.fixture
async def loom(home, teams_toml):
    """An open Loom with the teams of `tests.support.teams`."""
    async with Loom() as opened:
        await opened.catalog.apply(teams_toml)
        yield opened
