import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lll


def claim(loop, owner="ada"):
    return loop("task claim", "--owner", owner)


def test_an_agent_claims_renews_and_finishes_what_the_runner_leaves(loop):
    loop.add("true")
    loop.add(None, "--verify", "cat answer")
    assert loop("run drain")["counts"] == {"succeeded": 1}
    first = claim(loop)
    assert (first["task_id"], claim(loop, "bo")["claimed"]) == ("T002", False)
    assert loop("task renew", first["claim_id"])["lease_until"] >= first["lease_until"]
    assert loop("task finish", first["claim_id"], code=1)["status"] == "failed_retryable"
    assert loop.refusal("task finish", first["claim_id"])["code"] == "claim_lost"

    second = claim(loop)
    assert "answer: No such file" in second["brief"]
    (Path(second["cwd"]) / "answer").touch()
    assert loop("task finish", second["claim_id"], "--note", "Found it")["result"]["checked"]
    assert "Found it" in loop("task show", "T002")["handoff"]


def test_the_check_is_fixed_at_the_claim(loop):
    loop.add(None, "--verify", "false")
    claim_id = claim(loop)["claim_id"]
    loop.edit(lambda rows: rows[0].update(verify_cmd="true"))
    assert loop.refusal("task set-status", "T001", "done")["code"] == "check_failed"
    assert loop("task finish", claim_id, code=1)["result"]["verify_exit_code"] == 1


def test_releasing_costs_no_attempt_and_reporting_an_error_does(loop):
    loop.add(None, "--max-attempts", "1")
    assert loop("task release", claim(loop)["claim_id"])["status"] == "pending"
    result = loop("task finish", claim(loop)["claim_id"], "--error", "No access", code=1)
    assert result["status"] == "failed_terminal"
    assert "No access" in loop("resume")["brief"]


def test_a_claim_lives_by_its_lease_alone(loop):
    loop.add()
    late = claim(loop)["claim_id"]
    assert loop("run reaper")["reaped"] == []
    loop.edit(lambda rows: rows[0].update(lease_until="2020-01-01T00:00:00+00:00"))
    taken_over = claim(loop, "bo")
    assert taken_over["attempt"] == 2
    for command in ("task renew", "task release", "task finish"):
        assert loop.refusal(command, late)["code"] == "claim_lost"
    assert loop("task finish", taken_over["claim_id"])["result"]["checked"] is False


def test_agents_that_share_a_queue_never_take_the_same_task(loop):
    ids = loop.add_many([{}] * 24)
    workdirs = [lll.Workdir(loop.root) for _ in range(3)]
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda number: lll.claim_task(workdirs[number % 3], f"a{number}"), range(24)))
    assert sorted(claimed["task_id"] for claimed in claims) == ids


def test_a_task_that_cannot_start_does_not_hold_up_those_behind_it(loop):
    loop.add_many([{"cwd": "nowhere"}, {}])
    claim = loop("task claim", "--owner", "ada")
    assert (claim["task_id"], "T001 cannot be started" in claim["warnings"][0]) == ("T002", True)
    refusal = loop.refusal("task claim", "--owner", "ada")
    assert (refusal["code"], refusal["message"][:4]) == ("missing_cwd", "T001")
    assert (loop.statuses(), loop.tasks()["T001"]["attempts"]) == (["pending", "in_progress"], 0)


def test_a_task_that_is_cancelled_while_its_worktree_is_made_is_refused(loop, tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q", "repo"], check=True)
    subprocess.run([*git, "-C", "repo", "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    (hook := tmp_path / "repo/.git/hooks/post-checkout").parent.mkdir(exist_ok=True)
    cancel = f'"{sys.executable}" -m lll task set-status "$workdir" T001 cancelled'
    # Cancelling ends whatever has the attempt's marks.
    hook.write_text(f'#!/bin/sh\nworkdir="$LLL_WORKDIR"; unset LLL_WORKDIR; {cancel}\nexit 0\n')
    hook.chmod(0o755)
    loop.add(None, "--repo", tmp_path / "repo")
    assert "T001 cannot be started" in loop.refusal("task claim", "--owner", "ada")["message"]
    assert loop.statuses() == ["cancelled"]


def test_the_checks_output_outlasts_a_release_and_a_question(loop):
    loop.add(None, "--verify", "expr 40 + 2; false")
    loop("task finish", claim(loop)["claim_id"], code=1)
    loop("task release", claim(loop)["claim_id"])
    assert "\n42\n" in claim(loop)["brief"]
    loop("task ask", "T001", "Why?")
    loop("task answer", "T001", "Because")
    assert "\n42\n" in claim(loop)["brief"]
