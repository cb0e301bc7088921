"""Roundtables on the other kinds of connection."""

from urllib.parse import quote

from lingloom import Loom
from lingloom.providers import TRIAL_MODEL
from lingloom.specs import ConnectionSpec
from tests.support.coze_service import CozeService
from tests.support.small_model import small_model_file


async def test_coze_bots_can_sit_at_the_table(home, mailbox):
    with CozeService(lambda request: "no") as coze:
        async with Loom() as loom:
            await loom.catalog.save_connection(
                "coze", ConnectionSpec(kind="coze", base_url=coze.url), "token"
            )
            held = await loom.discuss(
                "Backups", participants="lingxi", rounds=1, connection="coze", model="73"
            )
    assert (held.votes, held.messages_generated) == ({"lingxi": "no"}, 1)
    assert {request.body["bot_id"] for request in coze.requests} == {"73"}
    assert "terminal tools" in str([request.body for request in coze.requests])


async def test_a_small_real_model_speaks_votes_and_plans(model, home, mailbox, tmp_path):
    # The tests' smaller model takes the trial model's place, and the service in the settings is passed over.
    trial = home / "models" / "hub" / f"{quote(TRIAL_MODEL, safe='')}.gguf"
    trial.parent.mkdir(parents=True)
    trial.symlink_to(small_model_file())
    async with Loom() as loom:
        how = {"body": "It slows the shop.", "participants": "lingxi", "rounds": 1, "trial": True}
        held = await loom.discuss("Should the backup run at night?", **how)
        mailbox.decide(held.thread_id, "lingyi", "We will run the backup at night.")
        made = await loom.plan(held.thread_id, workdir=tmp_path / "work", max_tasks=1, trial=True)
    assert held.proposal
    assert held.votes["lingxi"] in ("yes", "no", "abstain")
    assert [task["proposed"] for task in made.tasks] == [{"executor": "team", "team": "supervisor"}]
    assert not model.requests
