"""A workdir that a release left in the middle of its work on a repository.

One task is merged, one has failed with half its work in its worktree, one is claimed, and one waits.
"""

from pathlib import Path

import lll
from tests.support.git import git


def test_its_worktrees_and_integration_branch_go_on(unpack):
    folder = unpack(Path(__file__).with_name("merging-workdir.zip"))
    workdir = lll.Workdir(folder / "workdir")

    lll.release_task(workdir, "claimed")
    lll.finish_claim(workdir, lll.claim_task(workdir, "writer")["claim_id"])
    assert lll.Runner(workdir).drain().counts == {"succeeded": 2}

    (place,) = lll.read_report(workdir)["branches"]
    files = git(folder / "app", "ls-tree", "--name-only", place["branch"]).split()
    assert files == ["claimed", "half", "last", "log"]
    assert git(folder / "app", "show", f"{place['branch']}:last") == "start\nmerged"
    assert lll.clean_worktrees(workdir)["kept"] == []
