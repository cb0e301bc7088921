"""The whole flow, as the example and the manual tell it."""

import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import lll
from lingmessage import Mailbox
from tests.support.docs import ROOT, run_examples
from tests.support.openai_service import Hold
from tests.support.roundtable import TASKS, plan, purpose, speaker, table

KILLED_AT_STAGES = """
import os, pathlib, signal, sys, backup_story, lingloom.discuss.convening, lingloom.discuss.planning
for fatal in sys.argv[2:]:
    if not os.fork():  # a process for each run, without the time that the imports take
        backup_story.stage = lambda name: name == fatal and os.kill(os.getpid(), signal.SIGKILL)
        backup_story.main(pathlib.Path(sys.argv[1]), trial=False)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL, fatal
"""


@contextmanager
def story(folder):
    command = [sys.executable, ROOT / "examples" / "backup_story.py", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def kill_in_call(model, folder, is_wanted):
    hold, script = Hold(), model.script
    model.script = lambda request: [hold, script(request)] if is_wanted(request) else script(request)
    with story(folder):
        hold.wait()
    model.script = script


def kill_at_stages(folder, *names):
    command = [sys.executable, "-B", "-c", KILLED_AT_STAGES, folder, *names]
    subprocess.run(command, cwd=ROOT / "examples", check=True)


def finish(folder):
    with story(folder) as process:
        printed = process.stdout.read()
        assert process.wait() == 0
    return printed


def test_the_story_doubles_nothing_wherever_it_is_killed(model, tmp_path):
    folder = tmp_path / "the shop"
    model.script = table(plan=plan(*(task | {"worker": "team:auction"} for task in TASKS)))
    kill_in_call(model, folder, lambda request: speaker(request) == "zhibridge")
    kill_in_call(model, folder, lambda request: purpose(request) == "plan")
    kill_at_stages(folder, "approve", "work")
    kill_in_call(model, folder, lambda request: "\nGoal:\n" in request.last)
    kill_at_stages(folder, "mend", "close", "thread")
    printed = finish(folder)

    mailbox = Mailbox(folder / "mail")
    (thread,) = mailbox.list_threads(status="decided")
    assert [message.subject.partition(":")[0] for message in mailbox.read(thread.thread_id)][1:] == [
        *("Re", "Re", "Re", "Proposal", "yes", "yes", "yes", "Decided", "Work has begun"),
        *("T001 failed an attempt", "T001 is done"),  # the runner was killed
        *("publish has failed", "Re", "publish is done", "Closed out"),
    ]
    assert "\n  The notice has no ticket.\n" in printed
    assert (folder / "work" / "notice.md").read_text() == "CHG-1042\n" + "The backup runs at 03:00.\n" * 2
    tasks = {row["id"]: row["status"] for row in lll.list_tasks(lll.Workdir(folder / "work"))}
    assert tasks == dict.fromkeys(("T001", "T002", "publish"), "succeeded")
    # The three calls that a kill cut off are made again, and no other.
    calls = {"pick": 1, "statement": 3 + 1, "proposal": 1, "vote": 3, "plan": 1 + 1, "other": 2 + 1}
    assert Counter(map(purpose, model.requests)) == calls


def test_the_manuals_examples_work(model, tmp_path):
    printed = run_examples("docs/joined-flow.md", tmp_path)
    assert all(part in printed for part in ("Decided:", "approved T001", "asks: Which day?", "Closed out:"))
