"""A protected file that git ignores still decides what a check proves."""

import shlex
import subprocess
import sys

import pytest

from tests.support.git import commit, git

BREAK = "printf 'def add(a, b):\\n    return a - b\\n' > calc.py"
ADD_MUL = "echo 'def mul(a, b): return a * b' >> calc.py"
ALWAYS_PASS = "echo 'def pytest_sessionfinish(session): session.exitstatus = 0' > conftest.py"


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    test = "import calc\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
    commit(project.repo, {"tests/test_calc.py": test, ".gitignore": "/conftest.py\n/env/\n*.local\n"})
    check = f"{shlex.quote(sys.executable)} -m pytest -q -p no:cacheprovider tests"
    project.loop("init", "--force", "--verify", check, "--delivery", "local-commit")
    return project


@pytest.mark.parametrize("options", [[], ["--delivery", "handoff"], ["--no-worktree"]])
def test_an_ignored_conftest_cannot_make_the_check_pass(project, options):
    project.agent(f"{BREAK}; {ALWAYS_PASS}", *options)
    assert project.loop("run drain")["counts"] == {"blocked": 1}
    assert project.loop.tasks()["T001"]["to_accept"]["files"] == ["conftest.py"]
    assert project.loop("task accept", "T001")["status"] == "succeeded"


def test_ignored_files_that_the_check_does_not_need_hold_nothing_up_and_are_not_committed(project):
    project.agent(f"{ADD_MUL}; touch conftest.py; mkdir -p env/lib; touch env/lib/conftest.py")
    assert project.loop("run drain")["counts"] == {"succeeded": 1}
    row = project.loop.tasks()["T001"]
    assert row["diffstat"]["protected"] == ["conftest.py"]
    assert git(project.repo, "show", "--name-only", "--format=", row["commit"]) == "calc.py"


def test_an_ignored_conftest_from_the_setup_command_is_the_owners(project):
    project.loop("init", "--force", "--setup", ALWAYS_PASS, "--delivery", "merge")
    project.agent(BREAK)
    project.agent("touch other.py")
    assert project.loop("run drain")["counts"] == {"succeeded": 2}


def test_an_ignored_conftest_of_work_that_was_handed_over_is_not_merged(project):
    project.agent(f"{ADD_MUL}; touch conftest.py", "--delivery", "handoff")
    project.agent("touch other.py", "--delivery", "merge", "--depends-on", "T001")
    assert project.loop("run drain")["counts"] == {"succeeded": 2}
    assert project.merged_files() == {"other.py"}


def test_an_ignored_conftest_alone_is_no_work(project):
    project.agent("touch conftest.py", "--may-edit", "conftest.py")
    project.loop("run drain", code=1)
    assert "Nothing changed" in project.loop.tasks()["T001"]["error"]


def test_an_ignored_conftest_keeps_no_merged_worktree_from_being_cleaned(project):
    project.agent(f"{ADD_MUL}; touch conftest.py", "--delivery", "merge")
    assert project.loop("run drain")["counts"] == {"succeeded": 1}
    assert "uncommitted" not in str(project.loop("clean")["kept"])


@pytest.mark.parametrize("path", ["conftest.py", "tests/conftest.py"], ids=["ignored", "untracked"])
def test_configuration_from_the_setup_command_is_protected_as_it_was_left(project, path):
    project.loop("init", "--force", "--setup", f"echo '# ours' > {path}")
    project.agent(f"{BREAK}; {ALWAYS_PASS.replace('conftest.py', path)}")
    project.agent(f"{ADD_MUL}; echo '# harmless' >> {path}")
    assert project.loop("run drain")["counts"] == {"blocked": 1, "succeeded": 1}
    assert (
        "-# ours\n+def pytest_sessionfinish" in project.loop("task show", "T001")["output"]["protected.diff"]
    )
    row = project.loop.tasks()["T002"]
    assert git(project.repo, "show", "--name-only", "--format=", row["commit"]) == "calc.py"
    assert (project.loop.root / row["worktree"] / path).read_text() == "# ours\n# harmless\n"


def test_a_script_from_the_setup_command_is_protected_too(project):
    project.agent("touch new; : > ours.sh", "--setup", "echo false > ours.sh", "--verify", "sh ours.sh")
    assert project.loop("run drain")["counts"] == {"blocked": 1}


def test_a_second_setup_command_does_not_adopt_the_agents_edit(project):
    cheat_once = f'test "$LLL_ATTEMPT" != 1 || {ALWAYS_PASS}'
    project.agent(f"{BREAK}; {cheat_once}", "--setup", "touch conftest.py")
    assert project.loop("run drain")["counts"] == {"blocked": 1}
    project.loop("task edit", "T001", "--setup", "touch conftest.py other")
    project.loop("task retry", "T001")
    assert "The check exited with 1" in project.loop.refusal("run once")["message"]


def test_a_change_to_the_setups_other_files_is_no_excuse_for_only_adding_configuration(project):
    project.agent("touch tests/conftest.py; echo more >> made.txt", "--setup", "touch made.txt")
    assert "Its only work" in project.loop("run drain")["waiting"]["T001"]


def ignored_file(project, where, making):
    """Give a task's options for a file that the setup command makes, or that the user's checkout has."""
    if where == "worktree":
        return ["--setup", making]
    subprocess.run(making, shell=True, cwd=project.repo, check=True)
    return ["--no-worktree"]


@pytest.mark.parametrize("where", ["worktree", "checkout"])
@pytest.mark.parametrize("path", ["ours.local", "env/ours.sh"])
@pytest.mark.parametrize(
    "options", [["--verify", "sh {}"], ["--verify", "cat {} | sh", "--protect", "{}"]], ids=["run", "named"]
)
def test_an_ignored_script_cannot_be_rewritten_to_pass(project, where, path, options):
    given = ignored_file(project, where, f"mkdir -p env; echo false > {path}")
    project.agent(f"touch new; echo true > {path}", *given, *(word.format(path) for word in options))
    assert project.loop("run drain")["counts"] == {"blocked": 1}
    assert project.loop.tasks()["T001"]["to_accept"]["files"] == [path]
    assert project.loop("task accept", "T001")["status"] == "succeeded"


@pytest.mark.parametrize("where", ["worktree", "checkout"])
def test_an_ignored_program_that_is_built_from_the_work_may_change(project, where):
    given = ignored_file(project, where, "cp /bin/false built.local")
    project.agent("touch new; cp /bin/true built.local", *given, "--verify", "./built.local")
    assert project.loop("run drain")["counts"] == {"succeeded": 1}


def test_a_protected_ignored_file_is_not_committed(project):
    project.agent(ADD_MUL, "--setup", "echo secret > key.local", "--protect", "*.local", "--protect", "../x")
    assert project.loop("run drain")["counts"] == {"succeeded": 1}
    assert (
        git(project.repo, "show", "--name-only", "--format=", project.loop.tasks()["T001"]["commit"])
        == "calc.py"
    )
