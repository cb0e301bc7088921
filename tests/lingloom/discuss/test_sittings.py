"""A roundtable that breaks off, or is asked for again."""

import asyncio
import shutil

import pytest

from lingloom import Loom, Refusal
from lingmessage import Mailbox
from tests.support.openai_service import Hold, error
from tests.support.roundtable import PROPOSAL, THREE, TOPIC, asked, table, told, vote


@pytest.mark.databases("sqlite", "postgresql")
async def test_a_failed_roundtable_goes_on_and_a_reported_one_does_not(loom, model, mailbox):
    model.script = table(proposal=lambda _: error(400, "No"))
    with pytest.raises(Refusal, match="same command again") as refused:
        await loom.discuss(TOPIC, participants=THREE, rounds=1)
    model.script = table()
    held = await loom.discuss(TOPIC, participants=THREE, rounds=1)
    assert held.thread_id == refused.value.details["thread_id"]
    assert (len(asked(model, "statement")), len(told(mailbox, held.thread_id))) == (3, 9)
    assert (await loom.discuss(TOPIC, participants=THREE, rounds=1)).thread_id != held.thread_id


async def test_another_model_takes_up_a_failed_roundtable_in_its_thread(loom, model, mailbox):
    model.script = table(
        opening=lambda request: f"Opened by {request.model}.",
        proposal=lambda request: request.model == "broken" and error(404, "No such model"),
    )
    with pytest.raises(Refusal):
        await loom.discuss(TOPIC, participants=THREE, model="broken")
    held = await loom.discuss(TOPIC, participants=THREE, model="sound")
    assert [header.thread_id for header in mailbox.list_threads(status="decided")] == [held.thread_id]
    assert len(mailbox.list_threads()) == 1
    assert "lingflow: Opened by broken." in asked(model, "vote")[0].last


async def test_a_key_repeats_the_result_and_two_at_once_share_one_thread(loom, model, mailbox):
    first, second = await asyncio.gather(*(loom.discuss(TOPIC, participants=THREE, key="k") for _ in "12"))
    calls = len(model.requests)
    assert first == second == await loom.discuss(TOPIC, participants=THREE, key="k")
    assert (len(model.requests), len(asked(model, "proposal")), len(mailbox.list_threads())) == (calls, 1, 1)


async def test_mail_that_was_posted_and_not_recorded_is_not_posted_again(loom, model, mailbox, monkeypatch):
    real_reply, broken = Mailbox.reply, set()

    def break_after_each_post(self, *args, **options):
        message = real_reply(self, *args, **options)
        if message.message_id not in broken:
            broken.add(message.message_id)
            raise OSError("The power failed")
        return message

    monkeypatch.setattr(Mailbox, "reply", break_after_each_post)
    for _ in range(8):
        with pytest.raises(Refusal, match="power failed"):
            await loom.discuss(TOPIC, participants=THREE, rounds=1)
    held = await loom.discuss(TOPIC, participants=THREE, rounds=1)
    assert (len(told(mailbox, held.thread_id)), len(model.requests)) == (9, 9)


async def test_cancelling_stops_the_turn_and_the_same_call_goes_on(loom, model, mailbox):
    model.script = table(proposal=[hold := Hold(), PROPOSAL])
    call = asyncio.create_task(loom.discuss(TOPIC, participants=THREE, rounds=1))
    await hold.reached()
    call.cancel()
    await asyncio.wait([call])
    (conversation,) = (await loom.conversations()).items
    assert (await loom.turn(conversation.id, 1)).status == "stopped"
    hold.release()
    assert (await loom.discuss(TOPIC, participants=THREE, rounds=1)).conversation == conversation.id
    assert len(asked(model, "statement")) == 3


async def test_a_replay_shows_the_prompts_and_touches_no_mail(loom, model, mailbox):
    held = await loom.discuss(TOPIC, participants=THREE)
    shutil.rmtree(mailbox.root / "threads")
    prompts = await loom.prompts(held.conversation, 1)
    assert sorted(str(p.as_chat()) for p in prompts.values()) == sorted(
        str(r.messages) for r in model.requests
    )
    assert not (mailbox.root / "threads").exists()


async def test_a_thread_frozen_meanwhile_halts_the_roundtable_until_it_thaws(loom, model, mailbox, thread):
    model.script = table(proposal=lambda _: mailbox.freeze(thread, "owner") and None)
    with pytest.raises(Refusal, match="frozen"):
        await loom.continue_discussion(thread)
    mailbox.thaw(thread, "owner")
    assert (await loom.continue_discussion(thread)).consensus_reached
    assert len(asked(model, "proposal")) == 1

    mailbox.close(thread, "owner")
    calls = len(model.requests)
    with pytest.raises(Refusal, match="closed"):
        await loom.continue_discussion(thread)
    assert len(model.requests) == calls


async def test_a_key_whose_thread_was_deleted_holds_the_roundtable_anew(loom, model, mailbox):
    await loom.discuss(TOPIC, participants=THREE, rounds=1, key="k")
    shutil.rmtree(mailbox.root)
    held = await loom.discuss(TOPIC, participants=THREE, rounds=1, key="k")
    assert len(told(mailbox, held.thread_id)) == 9


async def test_a_key_does_not_answer_another_topic(loom, model):
    first = await loom.discuss(TOPIC, participants=THREE, rounds=1, key="k")
    other = await loom.discuss("Should we stop the backups?", participants=THREE, rounds=1, key="k")
    assert (other.topic, other.thread_id == first.thread_id) == ("Should we stop the backups?", False)


async def test_a_key_whose_record_was_lost_reports_only_what_the_thread_holds(
    model, mailbox, monkeypatch, tmp_path
):
    for choice in ("no", "yes"):
        model.script = table(vote=vote(choice))
        monkeypatch.setenv("LINGLOOM_HOME", str(tmp_path / choice))
        async with Loom() as loom:
            held = await loom.discuss(TOPIC, participants=THREE, rounds=1, key="k")
    decision = mailbox.get_message(held.decision_id)
    assert (decision.message_type, decision.body) == ("decision", held.text)
    assert mailbox.tally(held.proposal_id, personas=True).votes == held.votes
