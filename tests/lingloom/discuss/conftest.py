import pytest

from lingloom import Loom
from lingmessage import Mailbox
from tests.support.roundtable import table


@pytest.fixture
def model(home, service, monkeypatch, tmp_path):
    """The stand-in, as the service that the settings name."""
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    monkeypatch.setenv("HOME", str(tmp_path))
    service.script = table()
    return service


@pytest.fixture
async def loom(model):
    async with Loom() as opened:
        yield opened


@pytest.fixture
def mailbox(home):
    return Mailbox()


@pytest.fixture
def thread(mailbox):
    mailbox.join("owner")
    invited = ["lingxi", "lingzhi"]
    return mailbox.open_thread("owner", invited, "ops", "Backup time", "", "Is 18:00 wise?")[0].thread_id
