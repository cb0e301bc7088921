import os
import shutil
from pathlib import Path

import pytest

from lingloom import Loom
from tests.support.command import lingloom_json
from tests.support.openai_service import OpenAIService
from tests.support.postgres import SECRETS
from tests.support.teams import cooperative, team_file

# Tests under these paths get `home` once on each database, and all others on SQLite alone.
# `@pytest.mark.databases("sqlite")`, with one name or both, chooses otherwise.
ON_BOTH_DATABASES = ("accounts", "catalog", "engine", "store", "test_loom.py", "web/api")

OUR_VARIABLES = ("LINGLOOM_", "LINGXI_", "LINGMESSAGE_", "OPENAI_", "DASHSCOPE_", "CHAINLIT_")


def pytest_configure(config):
    config.addinivalue_line("markers", "databases(*names): give `home` each of 'sqlite' and 'postgresql'")


def pytest_generate_tests(metafunc):
    if "database_kind" not in metafunc.fixturenames:
        return
    if chosen := metafunc.definition.get_closest_marker("databases"):
        metafunc.parametrize("database_kind", chosen.args)
    elif any(metafunc.definition.path.is_relative_to(Path(__file__).parent / p) for p in ON_BOTH_DATABASES):
        metafunc.parametrize("database_kind", ["sqlite", "postgresql"])


@pytest.fixture
def database_kind():
    return "sqlite"


@pytest.fixture
def home(tmp_path, monkeypatch, database_kind, request):
    """An empty home that this process and its children use, with none of the developer's own settings."""
    for name in list(os.environ):
        if name.startswith(OUR_VARIABLES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LINGLOOM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LINGMESSAGE_HOME", str(tmp_path / "mail"))
    monkeypatch.setenv("LINGLOOM_WORK_ROOT", str(tmp_path / "work"))
    if database_kind == "postgresql":
        monkeypatch.setenv("LINGLOOM_DATABASE_URL", request.getfixturevalue("postgres_url"))
        for name, secret in SECRETS.items():
            monkeypatch.setenv(name, secret)
    return tmp_path / "home"


def _run_once(**variables):
    others = {name: value for name, value in os.environ.items() if not name.startswith(OUR_VARIABLES)}
    assert lingloom_json("teams", env=others | variables)["ok"]


@pytest.fixture(scope="session")
def _sqlite_template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template") / "home"
    _run_once(LINGLOOM_HOME=str(folder))
    return folder


@pytest.fixture(scope="session")
def _postgres_template(postgres, tmp_path_factory):
    postgres.execute("CREATE DATABASE used")
    folder = tmp_path_factory.mktemp("template") / "home"
    _run_once(LINGLOOM_HOME=str(folder), LINGLOOM_DATABASE_URL=postgres.url("used"), **SECRETS)
    return "used"


@pytest.fixture
def postgres_url(postgres, request):
    is_used = "used_home" in request.fixturenames
    template = request.getfixturevalue("_postgres_template") if is_used else "template1"
    with postgres.database(f"TEMPLATE {template}") as url:
        yield url


@pytest.fixture
def used_home(home, database_kind, request):
    """`home` as a first run leaves it. Copying that is quicker than making the tables and starter teams."""
    if database_kind == "sqlite":
        shutil.copytree(request.getfixturevalue("_sqlite_template"), home, dirs_exist_ok=True)
    return home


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
async def loom(used_home, teams_toml):
    """An open Loom with the teams of `tests.support.teams`."""
    async with Loom() as opened:
        await opened.catalog.apply(teams_toml)
        yield opened
