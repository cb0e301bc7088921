import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from lingbase.locks import FileLock

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, flock and setsid")
HANG_ONCE = 'if [ "$LLL_ATTEMPT" = 1 ]; then sleep 600 & echo $! > pid; wait; fi'


def start_hanging(loop, *options, command=HANG_ONCE):
    loop.add(command, *options)
    runner = loop.start("run drain", "--owner", "w1")
    return runner, loop.pid_in(loop.folder() / "pid")


def test_a_killed_runners_task_is_recovered_at_once_by_one_of_the_same_name(loop):
    runner, pid = start_hanging(loop)
    runner.kill()
    runner.wait()
    assert loop("run once", "--owner", "w1")["status"] == "succeeded"
    assert not loop.is_running(pid)
    assert "lost" in loop.events("reaped")[0]["message"]
    assert "lost" in loop.rows("error-report.jsonl")[-1]["what_happened"]
    assert list((loop.state / "locks").iterdir()) == []


def test_the_guardian_ends_the_processes_with_no_other_runner(loop):
    runner, pid = start_hanging(loop, command="env -i sleep 600 & echo $! > pid; wait")
    runner.kill()
    loop.wait_for(lambda: not loop.is_running(pid))
    assert "is dead" in loop("resume")["brief"]
    assert loop("run reaper")["reaped"] == ["T001"]


@needs_proc
def test_processes_are_ended_when_the_guardian_was_killed_too(loop):
    runner, pid = start_hanging(loop)
    children = subprocess.check_output(
        ["ps", "-ww", "-o", "pid=,args=", "--ppid", str(runner.pid)], text=True
    )
    (guardian,) = (int(line.split()[0]) for line in children.splitlines() if "guardian.py" in line)
    os.kill(guardian, signal.SIGKILL)
    runner.kill()
    runner.wait()
    assert loop.is_running(pid)
    assert loop("run reaper")["reaped"] == ["T001"]
    assert not loop.is_running(pid)


@pytest.mark.parametrize("start", ["", pytest.param("setsid", marks=needs_proc)])
def test_what_a_command_leaves_in_the_background_ends_with_its_attempt(loop, start):
    child = f"{start} sh -c 'echo $$ > pid; exec sleep 600' & until [ -s pid ]; do :; done"
    loop.add(child, "--verify", "kill -0 $(cat pid)")
    loop.add("! ps -o args= -p $(cat ../T001/pid) | grep -q 600", "--depends-on", "T001")
    assert loop("run drain")["counts"] == {"succeeded": 2}


def test_cancelling_a_running_task_ends_its_processes_and_its_result_does_not_count(loop):
    runner, pid = start_hanging(loop, command="trap 'exit 0' TERM; sleep 600 & echo $! > pid; wait")
    assert loop.refusal("task set-status", "T001", "done")["code"] == "held_by_runner"
    loop("task set-status", "T001", "cancelled")
    assert loop.reply_of(runner)["counts"] == {"discarded": 1}
    assert (loop.statuses(), loop.is_running(pid)) == (["cancelled"], False)


def test_removing_a_running_tasks_row_ends_its_processes(loop):
    runner, pid = start_hanging(loop)
    loop.edit(list.pop)
    assert loop.reply_of(runner)["counts"] == {"discarded": 1}
    assert (loop.tasks(), loop.is_running(pid)) == ({}, False)


def test_a_live_runner_renews_its_lease(loop):
    start_hanging(loop, "--lease-ttl", "1")
    first = loop.tasks()["T001"]
    loop.wait_for(lambda: loop.tasks()["T001"]["lease_until"] > first["lease_until"])
    assert loop.tasks()["T001"]["claim_id"] == first["claim_id"]


@needs_proc
def test_a_frozen_runner_loses_its_task_and_can_record_nothing(loop):
    runner, pid = start_hanging(loop, "--lease-ttl", "0.1")
    with FileLock(loop.state):  # so that it is not frozen while it holds the queue
        runner.send_signal(signal.SIGSTOP)
        os.waitpid(runner.pid, os.WUNTRACED)
    loop.wait_for(lambda: loop("run once")["claimed"])
    assert not loop.is_running(pid)
    runner.send_signal(signal.SIGCONT)
    assert loop.reply_of(runner)["counts"] == {"discarded": 1}
    assert loop.statuses() == ["succeeded"]


def test_recovering_a_copy_of_a_workdir_leaves_the_originals_processes_alone(loop, tmp_path):
    _, pid = start_hanging(loop)
    loop.root = shutil.copytree(loop.root, tmp_path / "copy", ignore=shutil.ignore_patterns(".*.tmp"))
    assert loop("run reaper")["reaped"] == ["T001"]
    assert loop.is_running(pid)


@needs_proc
def test_with_runners_killed_at_random_every_task_ends_and_no_attempts_overlap(loop):
    # The lock is held by every process of an attempt, and a first attempt's child would hold it for long.
    command = (
        'exec 9> lock; flock -n 9 || echo "$LLL_TASK_ID" >> "$LLL_WORKDIR/overlaps"; '
        'sleep 600 & echo $! >> "$LLL_WORKDIR/pids"; sleep 0.03'
    )
    loop.add_many([{"command": command, "max_attempts": 1000}] * 120)
    rng = random.Random(4)
    runners = [loop.start("run drain", "--max-concurrent", "2") for _ in range(4)]
    for finished in range(5, 100, 8):
        loop.wait_for(
            lambda finished=finished: (
                (loop.state / "runs.jsonl").read_text().count("task_finished") > finished
            )
        )
        time.sleep(rng.uniform(0, 0.02))  # only to vary the moment
        runners.pop(rng.randrange(4)).kill()
        runners.append(loop.start("run drain", "--max-concurrent", "2"))
    for runner in runners:
        loop.reply_of(runner)
    loop("run drain")
    assert set(loop.statuses()) == {"succeeded"}
    assert "reaped" in (loop.state / "runs.jsonl").read_text()
    assert not (loop.root / "overlaps").exists()
    pids = ",".join((loop.root / "pids").read_text().split())
    left = subprocess.run(["ps", "-o", "args=", "-p", pids], capture_output=True, text=True).stdout
    assert "sleep 600" not in left
