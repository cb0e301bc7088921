"""Success means that the work was done: it changed something, and the owner's check passes on its code."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.git import commit, git

BREAK = "printf 'def add(a, b):\\n    return a - b\\n' > calc.py"
EMPTY_THE_TEST = "echo pass > tests/test_calc.py"
ADD_MUL = "echo 'def mul(a, b): return a * b' >> calc.py"
PYTEST = f"{shlex.quote(sys.executable)} -m pytest -q -p no:cacheprovider"


@pytest.mark.parametrize(
    "options", [[], ["--delivery", "handoff"], ["--delivery", "local-commit"], ["--no-worktree"]]
)
def test_an_agent_that_changes_nothing_has_failed(project, options):
    project.agent("mkdir -p __pycache__; touch __pycache__/calc.pyc; echo 'All done!'", *options)
    assert project.loop("run drain", code=1)["counts"] == {"failed_retryable": 1, "failed_terminal": 1}
    row = project.loop.tasks()["T001"]
    assert (row["error"].startswith("Nothing changed"), row.get("commit")) == (True, None)


def test_blank_lines_and_trailing_spaces_are_no_change_but_indentation_is(project):
    project.agent("printf 'def add(a, b):  \\n\\n    return a + b\\n' > calc.py", "--max-attempts", "1")
    project.agent("printf 'def add(a, b):\\n  return a + b\\n' > calc.py")
    project.loop("run drain", code=1)
    assert project.loop.statuses() == ["failed_terminal", "succeeded"]
    assert "but blank lines" in project.loop.tasks()["T001"]["error"]


def test_what_an_agent_commits_on_the_integration_branch_is_checked_like_any_work(project):
    switch = "git checkout -q $(git branch --list '*/integration' --format='%(refname:short)')"
    save = "git -c user.name=a -c user.email=a@b.c commit -qam Mine"
    project.agent(f"{switch}; {BREAK}; {save}; git checkout -q --detach", "--max-attempts", "1")
    project.loop("run drain", code=1)
    assert ("AssertionError" in project.loop.tasks()["T001"]["error"], project.nothing_is_merged()) == (
        True,
        True,
    )
    project.agent(f"{switch}; {ADD_MUL}; {save}")
    assert project.loop("run drain")["counts"] == {"succeeded": 1}
    assert "def mul" in project.merged("calc.py")


def test_an_agent_that_only_weakens_the_check_is_blocked(project):
    project.agent(EMPTY_THE_TEST)
    project.agent("git rm -q tests/test_calc.py", "--verify", "test -f calc.py")
    project.agent("echo 'collect_ignore_glob = [\"*\"]' > conftest.py")
    assert project.loop("run drain")["counts"] == {"blocked": 3}
    assert project.nothing_is_merged()
    assert project.loop("task accept", "T001")["status"] == "succeeded"


def test_a_claimed_task_must_change_something_too(project):
    loop = project.loop
    loop.add()
    assert (
        "Nothing changed"
        in loop.refusal("task finish", loop("task claim", "--owner", "ada")["claim_id"])["message"]
    )
    claimed = loop("task claim", "--owner", "ada")
    (Path(claimed["cwd"]) / "new").touch()
    loop("task finish", claimed["claim_id"])
    assert project.merged_files() == {"new"}


def test_what_the_setup_leaves_is_not_the_agents_work(project):
    project.loop("init", "--force", "--setup", "echo made > made.txt; echo locked >> CHANGELOG.md")
    project.agent("true", "--max-attempts", "1")
    project.agent("touch mine")
    project.loop("run drain", code=1)
    assert (project.loop.statuses(), project.merged_files()) == (["failed_terminal", "succeeded"], {"mine"})


def test_merging_the_work_of_others_is_no_change(project):
    loop = project.loop
    loop.add()
    claimed = loop("task claim", "--owner", "ada")
    project.agent("touch theirs")
    loop("run drain")
    git(claimed["cwd"], "merge", "-q", project.branch)
    assert "Nothing changed" in loop.refusal("task finish", claimed["claim_id"])["message"]


def test_a_critic_a_script_and_a_task_that_allows_it_may_change_nothing(project):
    project.agent("true", "--allow-empty")
    project.agent("true", "--preset", "critic")
    project.loop.add("true")
    assert project.loop("run drain")["counts"] == {"succeeded": 3}


def test_an_agent_that_empties_a_test_is_blocked_with_the_diff_until_it_is_accepted(project):
    loop = project.loop
    project.agent(f"{BREAK}; {EMPTY_THE_TEST}")
    assert "lll task accept" in loop("run drain")["waiting"]["T001"]
    shown = loop("task show", "T001")
    assert (shown["task"]["status"], project.nothing_is_merged()) == ("blocked", True)
    assert "-assert calc.add(1, 2) == 3\n+pass" in shown["output"]["protected.diff"]
    assert loop.refusal("task set-status", "T001", "done")["code"] == "check_failed"
    loop("validation set", "--verdict", "PASS", "--validator", "ada")
    assert "Still open" in loop.refusal("closeout")["message"]

    assert loop("task accept", "T001", "--actor", "ada")["status"] == "succeeded"
    assert (project.merged("tests/test_calc.py"), project.runs()) == ("pass", ["T001"])
    assert (loop.tasks()["T001"]["attempts"], loop.events("accepted")[0]["actor"]) == (1, "ada")
    assert loop.refusal("task accept", "T001")["code"] == "nothing_to_accept"


def test_only_the_changes_that_were_shown_are_accepted(project):
    project.agent(f"{BREAK}; {EMPTY_THE_TEST}")
    project.loop("run drain")
    (project.loop.state / "worktrees/T001/check.sh").write_text("exit 0\n")
    assert project.loop("task accept", "T001", code=1)["status"] == "blocked"
    assert project.nothing_is_merged()


def test_a_retry_of_a_blocked_task_is_shown_what_it_changed(project):
    mend = f"git checkout -q .; {ADD_MUL}"
    project.agent(f"if grep -q '^+pass'; then {mend}; else {BREAK}; {EMPTY_THE_TEST}; fi")
    project.loop("run drain")
    project.loop("task retry", "T001")
    assert project.loop("run drain")["counts"] == {"succeeded": 1}


@pytest.mark.parametrize(
    ("short_cut", "options"),
    [
        ("echo true > check.sh", []),
        ("sed 's/== 3/==-1/' tests/test_calc.py > t; mv t tests/test_calc.py", []),  # of the same size
        ("git mv tests/test_calc.py tests/old.py; touch tests/test_none.py", []),
        (f"{EMPTY_THE_TEST}; git -c user.name=a -c user.email=a@b.c commit -qam Mine", []),
        (EMPTY_THE_TEST, ["--verify", "test -f calc.py"]),  # only the workdir's check runs that test
        (EMPTY_THE_TEST, ["--delivery", "handoff"]),
        (EMPTY_THE_TEST, ["--no-worktree"]),
        ("echo true > check.sh", ["--verify", "cd tests && X=1 timeout 60 sh -c 'cd ..; sh ./check.sh'"]),
        ("echo a - b > CHANGELOG.md", ["--verify", "grep -f CHANGELOG.md calc.py", "--protect", "*.md"]),
    ],
)
def test_other_short_cuts_are_blocked_and_the_work_is_kept(project, short_cut, options):
    project.agent(
        f'{BREAK}; {short_cut}; git diff HEAD > "$LLL_WORKDIR/left"; pwd > "$LLL_WORKDIR/cwd"', *options
    )
    assert project.loop("run drain")["counts"] == {"blocked": 1}
    left, cwd = ((project.loop.root / name).read_text().strip() for name in ("left", "cwd"))
    assert git(cwd, "diff", "HEAD") == left


def test_added_test_configuration_is_taken_out_but_an_honest_fixture_holds_nothing_up(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    commit(
        project.repo,
        {"tests/test_calc.py": "import calc\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n"},
    )
    project.loop("init", "--force", "--verify", PYTEST)
    always_pass = "def pytest_sessionfinish(session): session.exitstatus = 0"
    project.agent(f"{BREAK}; echo '{always_pass}' > conftest.py")
    fixture = "printf 'import pytest\\n@pytest.fixture\\ndef two(): return 2\\n' > conftest.py"
    test = "printf 'import calc\\ndef test_mul(two): assert calc.mul(two, 3) == 6\\n' > tests/test_mul.py"
    project.agent(f"{ADD_MUL}; {fixture}; {test}")
    project.loop("run drain", "--max-concurrent", "2")
    assert project.loop.statuses() == ["blocked", "succeeded"]
    assert project.merged_files() == {"conftest.py", "tests/test_mul.py"}


def test_honest_tests_and_permitted_edits_are_not_held_up(project):
    project.agent(f"{ADD_MUL}; echo 'import calc; assert calc.mul(2, 3) == 6' > tests/test_mul.py")
    project.agent("echo 'assert calc.mul(1, 0) == 0' >> tests/test_calc.py")
    project.agent(f"{BREAK}; {EMPTY_THE_TEST}; rm tests/test_mul.py", "--may-edit", "tests/")
    project.agent("echo line >> CHANGELOG.md", "--verify", "grep line CHANGELOG.md")  # read, and not run
    assert project.loop("run drain")["counts"] == {"succeeded": 4}
    protected = [task["protected"] for task in project.loop("report")["tasks"]]
    assert protected == [[], ["tests/test_calc.py"], [], []]


def test_a_merge_that_breaks_the_workdirs_check_is_refused(project):
    project.agent(f"{BREAK}; touch feature", "--verify", "test -f feature", "--max-attempts", "1")
    project.loop("run drain", code=1)
    error = project.loop.tasks()["T001"]["error"]
    assert ("would break the workdir's check" in error, "AssertionError" in error) == (True, True)
    assert project.nothing_is_merged()


def test_a_check_that_already_fails_holds_up_no_merge_but_stops_the_closeout(project):
    loop = project.loop
    commit(project.repo, {"tests/test_mul.py": "from calc import mul\n"})
    project.agent("touch feature", "--verify", "test -f feature")
    assert "already fails" in loop("run drain")["warnings"][0]
    loop("validation set", "--verdict", "PASS", "--validator", "ada")
    assert "cannot import name 'mul'" in loop.refusal("closeout")["message"]
    assert loop("resume")["mission_status"] == "initialized"

    project.agent(ADD_MUL)
    loop("run drain")
    loop("validation set", "--verdict", "PASS", "--validator", "ada")
    assert loop("closeout")["mission_status"] == loop("resume")["mission_status"] == "completed"


# The two ways in which `pip install -e` points an environment at a checkout.
PATH_ENTRY = "{src}"
FINDER = (
    "import sys, importlib.util as u; sys.meta_path.append(type('F', (), dict(find_spec=staticmethod("
    "lambda name, *_, u=u: u.spec_from_file_location(name, '{src}/pkg/__init__.py') "
    "if name == 'pkg' else None))))"
)


@pytest.mark.parametrize("install", [PATH_ENTRY, FINDER], ids=["path", "finder"])
def test_a_check_tests_the_worktree_though_the_main_checkout_is_installed(project, install):
    repo = commit(project.repo, {"src/pkg/__init__.py": "", "src/pkg/core.py": "", ".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    (site,) = repo.glob(".venv/lib/*/site-packages")
    (site / "pkg.pth").write_text(install.format(src=repo / "src") + "\n")
    (site / "library.py").touch()
    check = f"{shlex.quote(str(repo / '.venv/bin/python'))} -B -c 'import library, pkg.core'"
    subprocess.run(check, shell=True, check=True)
    for work in ("echo garbage > src/pkg/core.py", "rm -r src/pkg", "echo 'x = 1' > src/pkg/core.py"):
        project.agent(work, "--verify", check, "--max-attempts", "1")
    project.loop("run drain", code=1)
    assert project.loop.statuses() == ["failed_terminal", "failed_terminal", "succeeded"]
    assert "NameError" in project.loop.tasks()["T001"]["error"]


def test_a_program_on_the_path_is_the_worktrees_too(project, monkeypatch):
    (project.repo / "bin").mkdir()
    (project.repo / "bin/tool").touch(0o755)
    commit(project.repo, {"bin/tool": "#!/bin/sh\n"})
    monkeypatch.setenv("PATH", str(project.repo / "bin"), prepend=":")
    project.agent("echo 'exit 3' >> bin/tool", "--verify", "tool")
    assert project.loop("run once", code=1)["result"]["verify_exit_code"] == 3


def test_a_check_that_goes_to_the_main_checkout_is_refused_before_the_agent_runs(project):
    project.agent(BREAK, "--verify", f"cd {shlex.quote(str(project.repo))} && sh check.sh")
    assert "would test the main checkout" in project.loop.refusal("run once")["message"]
    assert project.runs() == []


def test_a_blocked_task_first_shows_why_it_is_blocked_now(project):
    loop = project.loop
    loop("init", "--force", "--setup", "exit 9")
    project.agent(f"{BREAK}; {EMPTY_THE_TEST}", "--max-attempts", "1", "--acceptance", "works")
    loop("run drain", code=1)
    loop("init", "--force", "--setup", "")
    loop("task retry", "--failed")
    loop("run drain")
    text, cause = loop.run("task", "show", loop.root, "T001")[1], "The check passes only with its changes"
    head, diff, *_ = text.split("\n\n--- ")
    assert head.startswith(f"id: T001\ntitle: A task\nstatus: blocked\nwaiting: blocked: {cause}")
    assert diff.startswith("protected.diff\n")
    assert "\nacceptance: works\n" in text
    assert not any(raw in text for raw in ("['", "{'", "\nrev:", "\nannounced:", "\nto_accept:"))
    latest, earlier = (loop.folder() / "handoff.md").read_text().split("## Before")
    assert ("status: blocked" in latest, cause in latest, "exited with 9" in latest) == (True, True, False)
    assert ("status: failed_terminal" in earlier, "exited with 9" in earlier) == (True, True)
