import pytest

import lll
from lingmessage import Mailbox


@pytest.fixture(autouse=True)
def own_home(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def mailbox(own_home):
    return Mailbox()


@pytest.fixture
def workdir(own_home):
    """A workdir under the default root."""
    return lll.create_workdir(objective="Count the books")
