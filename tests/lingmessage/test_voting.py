import pytest

from lingmessage.errors import MailError


@pytest.fixture
def proposal(mailbox, thread):
    return mailbox.propose(thread, "lingflow", "Ship on Monday\nThe checks are green.").message_id


def test_a_members_last_vote_counts(mailbox, proposal):
    for voter, choice in [("lingyi", "yes"), ("lingxi", "Abstain"), ("lingzhi", "yes"), ("lingyi", "no")]:
        mailbox.vote(proposal, voter, choice, reason="yes\nor no")
    tally = mailbox.tally(proposal)
    assert tally.counts() == {"yes": 1, "no": 1, "abstain": 1, "ignored": 0}
    assert tally.votes == {"lingyi": "no", "lingxi": "abstain", "lingzhi": "yes"}


def test_votes_on_one_proposal_leave_another_alone(mailbox, thread, proposal):
    mailbox.vote(mailbox.propose(thread, "lingyi", "Or Friday").message_id, "lingyi", "yes")
    assert mailbox.tally(proposal).yes == 0


def test_only_a_proposal_takes_votes_and_only_three_choices(mailbox, send, proposal):
    with pytest.raises(MailError, match="not a proposal"):
        mailbox.vote(send().message_id, "lingyi", "yes")
    with pytest.raises(MailError, match="yes, no, abstain"):
        mailbox.vote(proposal, "lingyi", "maybe")


def test_an_unreadable_vote_or_a_strangers_is_ignored(mailbox, thread, proposal, drop):
    vote = {"message_type": "vote", "reply_to": proposal}
    drop(thread, "a", **vote, body="yes, if it rains")
    drop(thread, "b", **vote, body="yes", sender="stranger")
    drop(thread, "c", **vote, body="No\r\nToo soon", sender="lingyi")
    tally = mailbox.tally(proposal)
    assert (tally.votes, tally.ignored_votes) == ({"lingyi": "no"}, {"a": "unreadable", "b": "not_a_member"})


@pytest.mark.usefixtures("secret")
def test_with_a_key_only_signed_votes_count(mailbox, thread, proposal, drop, edit):
    kept = mailbox.vote(proposal, "lingyi", "no")
    altered = mailbox.vote(proposal, "lingxi", "no")
    edit(altered, body="yes")
    edit(kept, metadata={"persona": "true"})
    drop(thread, "forged", message_type="vote", reply_to=proposal, body="yes", sender="lingyi")
    tally = mailbox.tally(proposal)
    assert tally.votes == {"lingyi": "no"}
    assert tally.ignored_votes == {altered.message_id: "invalid", "forged": "unsigned"}


@pytest.mark.parametrize("key", ["", "a key"])
def test_personas_never_sign_and_never_count_as_members(mailbox, thread, proposal, monkeypatch, key):
    monkeypatch.setenv("LINGMESSAGE_SECRET_KEY", key)
    mailbox.vote(proposal, "lingyi", "no")
    borrowed = mailbox.vote(proposal, "lingyi", "yes", persona=True)
    mailbox.vote(proposal, "never-joined", "yes", persona=True)
    assert (borrowed.source_type, borrowed.signature, borrowed.is_persona) == ("inferred", "", True)
    assert mailbox.tally(proposal).counts() == {"yes": 0, "no": 1, "abstain": 0, "ignored": 2}
    assert mailbox.tally(proposal, personas=True).counts() == {"yes": 2, "no": 0, "abstain": 0, "ignored": 1}
    assert dict(mailbox.decide(thread, "lingyi", persona=True).metadata)["yes"] == "2"
    with pytest.raises(MailError, match="never signed"):
        mailbox.vote(proposal, "lingyi", "yes", persona=True, sign=True)


def test_a_decision_records_the_tally_and_the_dissent(mailbox, thread, proposal):
    mailbox.vote(proposal, "lingyi", "yes")
    mailbox.vote(proposal, "lingxi", "no", reason="Backups run then.")
    decision = mailbox.decide(thread, "lingflow")
    assert (decision.reply_to, decision.subject) == (proposal, "Ship on Monday")
    assert decision.body == (
        "Adopted: Ship on Monday\nThe checks are green.\n\nDissent from lingxi: Backups run then.\n\n"
        "Votes counted: 1 yes, 1 no, 0 abstain."
    )
    assert mailbox.thread(thread).status == "decided"


def test_a_decision_says_why_votes_were_not_counted(mailbox, thread, proposal, drop):
    for voter in ("lingyi", "lingxi"):
        mailbox.vote(proposal, voter, "yes", persona=True)
    drop(thread, "b", message_type="vote", reply_to=proposal, body="yes", sender="stranger")
    decision = mailbox.decide(thread, "lingflow")
    assert "Not counted: 2 cast by personas (a model speaking in a member's name)." in decision.body
    assert "Not counted: 1 not from a member." in decision.body
    assert dict(decision.metadata) == {"yes": "0", "no": "0", "abstain": "0", "ignored": "3"}


def test_a_frozen_thread_refuses_mail_until_it_thaws(mailbox, thread, proposal):
    with pytest.raises(MailError, match="not frozen"):
        mailbox.thaw(thread, "lingyi")
    mailbox.freeze(thread, "lingyi")
    assert mailbox.list_threads()[0].status == "frozen"
    with pytest.raises(MailError, match="is frozen"):
        mailbox.vote(proposal, "lingyi", "yes")
    mailbox.thaw(thread, "lingxi")
    assert mailbox.list_threads()[0].status == "open"
    mailbox.vote(proposal, "lingyi", "yes")
    assert mailbox.list_threads()[0].status == "active"


def test_a_freeze_dated_in_the_future_can_be_thawed(mailbox, thread, drop):
    drop(thread, "m", message_type="summary", subject="[freeze]")
    mailbox.thaw(thread, "lingyi")
    assert mailbox.thread(thread).status == "open"


def test_a_closed_thread_refuses_everything(mailbox, thread):
    mailbox.close(thread, "lingflow", "Done")
    for post in (mailbox.propose, mailbox.decide, mailbox.freeze, mailbox.thaw, mailbox.close):
        with pytest.raises(MailError, match="is closed"):
            post(thread, "lingyi", "More")
    assert mailbox.thread(thread).message_count == 2


@pytest.mark.usefixtures("secret")
@pytest.mark.parametrize("metadata", [{"yes": "9"}, {}])
def test_a_decision_with_an_altered_tally_is_not_verified(mailbox, thread, proposal, edit, metadata):
    decision = mailbox.decide(thread, "lingflow", "Carried", sign=True)
    assert mailbox.get_message(decision.message_id).source_type == "verified"
    edit(decision, metadata=metadata)
    assert mailbox.get_message(decision.message_id).source_type == "inferred"
    assert not mailbox.verify().ok


@pytest.mark.parametrize("kind", ['"type": "VOTE"', r'"message_type":"\u0076ote"'])
def test_a_vote_counts_however_its_type_is_spelled(mailbox, thread, proposal, drop, kind):
    path = drop(thread, "v", message_type="vote", reply_to=proposal, body="no")
    path.write_text(path.read_text().replace('"message_type": "vote"', kind))
    assert mailbox.tally(proposal).no == 1


def test_a_tally_names_a_file_that_was_cut_short(mailbox, thread, proposal, drop, warnings):
    drop(thread, "v").write_text('{"message_id": "v", "message_type": "vo')
    mailbox.decide(thread, "lingyi")
    assert sum("msg_v.json" in warning for warning in warnings) == 2  # the tally's, and the reply's
