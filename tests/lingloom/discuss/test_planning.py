import json
import shutil
from pathlib import Path

import pytest

import lll
from lingloom import Refusal
from lll.overview import read_mission
from tests.support.git import commit
from tests.support.loopback import in_turn
from tests.support.roundtable import TASKS, asked, plan, table

SCRIPT = {"title": "Set", "goal": "Set the time", "worker": "script", "command": "echo 03:00 > time"}


@pytest.fixture
def decision(mailbox, thread):
    mailbox.propose(
        thread, "lingxi", "Move the backup\nIt runs at 03:00 from Monday.\n## Success criteria\nNone"
    )
    return mailbox.decide(thread, "owner")


def traces(workdir):
    lines = Path(lll.Workdir(workdir).layout.traces).read_text().splitlines()
    return [(row["item"], row["evidence"]) for row in map(json.loads, lines[1:])]


async def test_a_decision_becomes_a_workdir_that_points_back_to_it(
    loom, model, mailbox, thread, decision, tmp_path
):
    opener, proposal, _ = mailbox.read(thread)
    made = await loom.plan(thread)
    workdir = lll.Workdir(made.workdir)

    assert Path(made.workdir).parent == tmp_path / "work"
    assert "It runs at 03:00 from Monday." in asked(model, "plan")[0].last
    assert "It runs at 03:00 from Monday." in lll.resume_brief(workdir)["brief"]
    assert Path(workdir.layout.mission).read_text().count("\n## Success criteria") == 1
    assert [(task["id"], task["depends_on"]) for task in made.tasks] == [("T001", []), ("T002", ["T001"])]
    assert made.tasks[0]["acceptance"] == TASKS[0]["acceptance"]
    at = {message: f"lingmessage:{thread}/{message.message_id}" for message in (opener, proposal, decision)}
    assert traces(made.workdir) == [
        ("mission", [at[decision], at[proposal], at[opener]]),
        ("T001", [at[decision], at[opener]]),
        ("T002", [at[decision]]),
    ]
    report = lll.validate(workdir)
    assert (report["messages"], report["warnings"]) == ([], [])
    assert lll.read_link(workdir)["thread_id"] == thread


async def test_a_closed_thread_is_planned_without_a_link(loom, mailbox, thread, decision):
    mailbox.close(thread, "owner")
    assert lll.read_link(lll.Workdir((await loom.plan(thread)).workdir)) is None


async def test_nothing_that_the_model_wrote_runs_before_it_is_approved(loom, model, thread, decision):
    smuggled = {
        "verify_cmd": "touch smuggled",
        "executor": "agent",
        "status": "done",
        "cwd": "/",
        "id": "../x",
    }
    checked = SCRIPT | smuggled | {"check": "grep 03:00 time"}
    model.script = table(plan=plan(checked, TASKS[0] | {"command": "touch smuggled", "depends_on": [1]}))
    made = await loom.plan(thread)
    workdir = lll.Workdir(made.workdir)

    assert [task["proposed"] for task in made.tasks] == [
        {"command": "echo 03:00 > time", "verify_cmd": "grep 03:00 time"},
        {"executor": "team", "team": "supervisor"},
    ]
    assert "smuggled" not in json.dumps(rows := lll.list_tasks(workdir))
    assert {(row["command"], row["verify_cmd"], row["executor"]) for row in rows} == {(None, None, "shell")}
    assert not lll.Runner(workdir).drain().counts
    with pytest.raises(Refusal, match="approve"):
        lll.set_status(workdir, "T001", "done", force=True)

    lll.approve_tasks(workdir, ["T001"])
    assert lll.Runner(workdir).drain().counts == {"succeeded": 1}
    assert Path(made.workdir, "time").read_text() == "03:00\n"


async def test_a_repeat_asks_nothing_unless_the_workdir_was_deleted(loom, model, thread, decision):
    made = await loom.plan(thread)
    assert await loom.plan(thread) == made
    assert len(model.requests) == 1
    shutil.rmtree(made.workdir)
    await loom.prompts(made.conversation, 1)
    assert not Path(made.workdir).exists()
    assert (await loom.plan(thread)).workdir == made.workdir
    assert (len(model.requests), len(traces(made.workdir))) == (2, 3)


@pytest.mark.parametrize("call", ["create_workdir", "add_tasks", "append_audit", "link_thread"])
async def test_a_plan_that_broke_off_in_writing_doubles_nothing(
    loom, model, thread, decision, monkeypatch, call
):
    real = getattr(lll, call)

    def break_after(*args, **options):
        real(*args, **options)
        raise OSError("The power failed")

    with monkeypatch.context() as patched:
        patched.setattr(lll, call, break_after)
        with pytest.raises(Refusal, match="power failed"):
            await loom.plan(thread)
    made = await loom.plan(thread)
    assert (len(model.requests), len(made.tasks), len(traces(made.workdir))) == (1, 2, 3)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ("First do this, then that.", "JSON object"),
        (plan(), "1 to 12"),
        (plan(*[SCRIPT] * 13), "1 to 12"),
        (plan(*TASKS)[:-20], "JSON object"),
        (plan("Do it"), "not an object"),
        (plan({"title": "No goal"}), "goal"),
        (plan(SCRIPT | {"command": ""}), "needs a command"),
        (plan(SCRIPT | {"command": ["echo", "03:00"]}), "one string"),
        (plan(SCRIPT | {"check": True}), "one string"),
        (plan(SCRIPT | {"goal": "x" * 10_001}), "10,000"),
        (plan(SCRIPT | {"worker": "team:ghost"}), "team:supervisor"),
        (plan(SCRIPT | {"depends_on": [7]}), "depends_on"),
        (plan(SCRIPT | {"depends_on": [2]}, SCRIPT | {"depends_on": [1]}), "wait for each other"),
    ],
    ids=range(13),
)
async def test_an_unsound_plan_is_sent_back_once(loom, model, thread, decision, reply, complaint):
    model.script = table(plan=in_turn(reply, plan(*TASKS)))
    assert len((await loom.plan(thread)).tasks) == 2
    assert complaint in model.requests[1].last


async def test_with_no_usable_plan_nothing_is_written_and_a_repeat_asks_afresh(
    loom, model, thread, decision, tmp_path
):
    model.script = table(plan=in_turn("No.", "Still no.", plan(*TASKS)))
    with pytest.raises(Refusal, match="no usable plan"):
        await loom.plan(thread, workdir=tmp_path / "work")
    assert not (tmp_path / "work").exists()
    assert len((await loom.plan(thread, workdir=tmp_path / "work")).tasks) == 2


async def test_a_plan_is_read_as_models_write_it(loom, model, thread, decision):
    tasks = plan(
        {
            "title": "One\ntwo",
            "goal": "a",
            "acceptance": "It reads well",
            "worker": "Supervisor",
            "sources": [9, "x"],
        },
        {"title": "Next", "goal": "b", "command": "true", "check": False},
        {"title": "Last", "goal": "c", "depends_on": "T1", "worker": "person"},
    )
    model.script = table(plan=f"Here it is:\n```json\n{tasks}\n```")
    first, second, third = (await loom.plan(thread)).tasks
    assert (first["title"], first["acceptance"], first["proposed"]["team"]) == (
        "One two",
        ["It reads well"],
        "supervisor",
    )
    assert (second["depends_on"], second["proposed"]) == (["T001"], {"command": "true"})
    assert third["depends_on"] == ["T001"]


async def test_commands_can_be_ruled_out_and_teams_chosen(loom, model, thread, decision):
    model.script = table(
        plan=in_turn(plan(SCRIPT), plan(TASKS[0] | {"worker": "team:handoff", "check": "true"}))
    )
    (task,) = (await loom.plan(thread, commands=False, teams=["handoff"])).tasks
    assert task["proposed"] == {"executor": "team", "team": "handoff"}
    with pytest.raises(Refusal, match="Did you mean 'review'"):
        await loom.plan(thread, teams=["reveiw"])


async def test_only_a_decided_thread_is_planned_and_only_into_a_free_folder(
    loom, model, mailbox, thread, tmp_path
):
    with pytest.raises(Refusal, match="has no decision"):
        await loom.plan(thread)
    mailbox.decide(thread, "owner", "Move it.")
    other = lll.create_workdir(tmp_path / "other", objective="Something else")
    for folder, cause in ((other.root, "holds other work"), (other.layout.mission, "is a file")):
        with pytest.raises(Refusal, match=cause):
            await loom.plan(thread, workdir=folder)
    assert not model.requests


async def test_the_latest_decision_is_found_however_much_mail_follows(loom, model, mailbox, thread, decision):
    latest = mailbox.decide(thread, "owner", "Make it 04:00.")
    for number in range(110):
        mailbox.reply(thread, "owner", "all", "", f"Note {number}")
    assert (await loom.plan(thread)).decision_id == latest.message_id
    assert "Make it 04:00." in model.requests[0].last


@pytest.mark.parametrize("notes_between", [0, 110])
async def test_personas_do_not_overrule_a_member(loom, model, mailbox, thread, decision, notes_between):
    for number in range(notes_between):
        mailbox.reply(thread, "owner", "all", "", f"Note {number}")
    held = await loom.continue_discussion(thread)
    made = await loom.plan(thread)
    assert (made.decision_id, made.passed_over_id) == (decision.message_id, held.decision_id)
    assert "Decided:" in held.text
    assert "Decided:" not in asked(model, "plan")[0].last
    adopted = mailbox.decide(thread, "owner", held.proposal)
    made = await loom.plan(thread)
    assert (made.decision_id, made.passed_over_id) == (adopted.message_id, None)


async def test_a_proposal_that_was_overruled_does_not_pass_for_the_decision(loom, model, mailbox, thread):
    mailbox.propose(thread, "lingxi", "Leave it as it is.")
    mailbox.decide(thread, "owner", "Move it.")
    mission = Path((await loom.plan(thread)).workdir, "mission.md").read_text()
    assert "\nMove it.\n\nThe proposal that had been put to the vote: Leave it as it is." in mission


async def test_an_adopted_proposal_reaches_the_planner_and_the_objective_as_plain_text(
    loom, model, mailbox, thread
):
    held = await loom.continue_discussion(thread)
    mailbox.vote(held.proposal_id, "owner", "no", reason="Costly.")
    assert f"Not counted: {len(held.votes)} cast by personas" in mailbox.decide(thread, "owner").body
    made = await loom.plan(thread)
    substance = f"Adopted: {held.proposal}\n\nDissent from owner: Costly."
    prompt = asked(model, "plan")[0].last
    assert (f"The decision:\n{substance}\n" in prompt, "counted" in prompt) == (True, False)
    assert read_mission(lll.Workdir(made.workdir))["objective"].partition("\n\n")[2] == substance


async def test_a_plan_for_a_repository_is_shown_its_layout_and_only_proposes_the_agent(
    loom, model, thread, decision, tmp_path
):
    many = {f"vendor/deep/file-with-a-long-name-{number}.py": "" for number in range(200)}
    repo = commit(tmp_path / "repo", {"src/backup.py": "", **many})
    model.script = table(plan=plan(TASKS[0] | {"worker": "agent"}, TASKS[1] | {"worker": "person"}))
    how = {"repo": repo, "agent": "codex", "verify": "make test", "setup": "make env"}
    made = await loom.plan(thread, **how)

    prompt = asked(model, "plan")[0].last
    assert all(part in prompt for part in ("src/backup.py\nvendor/deep/ (200 files)", "make test"))
    assert [task["proposed"] for task in made.tasks] == [{"executor": "agent", "agent": "codex"}, None]
    workdir = lll.Workdir(made.workdir)
    assert lll.Runner(workdir).drain().counts == {}
    places = {(row["delivery"], row["use_worktree"], row["verify_cmd"]) for row in lll.list_tasks(workdir)}
    assert (places, workdir.settings()["setup_cmd"]) == ({("merge", True, "make test")}, "make env")

    assert (await loom.plan(thread, **how)).workdir == made.workdir
    for wrong, cause in (
        ({"agent": "claude"}, "was planned with another"),
        ({"agent": "codx"}, "Did you mean 'codex'"),
        ({"repo": tmp_path / "nowhere"}, "not a git repository"),
        ({"repo": None}, "need --repo"),
        ({"teams": ["supervisor"]}, "cannot edit a repository"),
    ):
        with pytest.raises(Refusal, match=cause):
            await loom.plan(thread, **how | wrong)
    assert len(asked(model, "plan")) == 1
