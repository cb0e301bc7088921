"""A command is stopped at each of its writes in turn, by a kill or by a full disk."""

import errno
import json
import os
import shutil
import signal
import tempfile
from itertools import count
from pathlib import Path

import pytest

import lll

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
WRITES = ("write", "replace", "link", "mkdir")


def in_child(work):
    """Return the exit code of `work` in a copy of this process."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    code = 70  # a traceback
    try:
        code = work()
    finally:
        os._exit(code)


def with_fault(loop, words, fault, point):
    """Run a command whose write number `point` goes wrong. Return None if it makes fewer writes."""
    calls = count(1)

    def failing(name, real):
        def call(*arguments):
            if name == "write" and len(arguments[1]) < 12:  # a line for the guardian's pipe
                return real(*arguments)
            number = next(calls)
            if number < point:
                return real(*arguments)
            if name == "write" and number == point:
                real(arguments[0], arguments[1][: len(arguments[1]) // 2])
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        return call

    def work():
        for name in WRITES:
            setattr(os, name, failing(name, getattr(os, name)))
        code = loop.run(*words)[0]
        return code if next(calls) > point else 99

    code = in_child(work)
    assert code in (99, *([-signal.SIGKILL] if fault == "kill" else [0, 1]))
    return None if code == 99 else code


def each_fault(loop, words, fault):
    """Yield the exit code of the command for each write point, always from the same start."""
    start = loop.root.with_name("start")
    shutil.copytree(loop.root, start)
    for point in count(1):
        if (code := with_fault(loop, words, fault, point)) is None:
            assert point > 2
            return
        yield code
        shutil.rmtree(loop.root)
        shutil.copytree(start, loop.root)


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_an_import_that_is_stopped_adds_all_or_nothing(loop, tmp_path, fault):
    loop.add()
    source = tmp_path / "two.jsonl"
    source.write_text('{"title": "a", "goal": "b"}\n' * 2)
    for code in each_fault(loop, ["task", "import", loop.root, source], fault):
        assert len(loop.tasks()) in {0: [3], 1: [1]}.get(code, [1, 3])
        loop("validate")
        assert list(loop.tasks()) == [row["id"] for row in loop.rows("tasks.jsonl")]


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_runner_that_is_stopped_loses_no_task(loop, fault):
    loop.add("echo ran >> runs", "--verify", "test -s runs")
    for _ in each_fault(loop, ["run", "drain", loop.root], fault):
        was_done = loop.statuses() == ["succeeded"]
        assert loop("run drain")["counts"] == ({} if was_done else {"succeeded": 1})
        assert json.loads((loop.folder() / "status.json").read_text())["status"] == "succeeded"
        loop("validate")


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_removal_that_is_stopped_still_keeps_the_row(loop, fault):
    loop.add_many([{}, {"title": "Gone by hand"}])
    loop.edit(list.pop)
    for _ in each_fault(loop, ["status", loop.root], fault):
        assert list(loop.tasks()) == ["T001"]
        assert b'"title":"Gone by hand"' in (loop.state / "runs.jsonl").read_bytes().splitlines()[-1]


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_an_init_that_is_stopped_can_be_completed(bare, fault):
    bare.root.mkdir(parents=True)
    for _ in each_fault(bare, ["init", bare.root, "--objective", "Count"], fault):
        bare("init", "--objective", "Count", "--force")
        assert bare("validate")["mode"] == "full"


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_checkpoint_that_is_stopped_is_the_old_one_or_the_new(loop, fault):
    loop("checkpoint", "--checkpoint", "old")
    for code in each_fault(loop, ["checkpoint", loop.root, "--checkpoint", "new"], fault):
        assert loop("resume")["checkpoint"] == ("new" if code == 0 else "old")
        loop("validate")


def test_a_read_only_workdir_can_be_read_and_refuses_changes(bare):
    for name in lll.__all__:  # another user may be unable to read the sources
        getattr(lll, name)
    with tempfile.TemporaryDirectory() as scratch:
        bare.root = Path(scratch) / "work"
        bare("init")
        bare.add("true")
        bare.edit(lambda rows: rows[0].update(title="Edited"))
        bare.run("nonsense")
        paths = [Path(scratch), *Path(scratch).rglob("*")]
        for path in paths:
            path.chmod(0o555 if path.is_dir() else 0o444)

        def work():
            if os.getuid() == 0:
                os.setuid(65534)
            assert bare.tasks()["T001"]["title"] == "Edited"
            bare("validate")
            for command in (["task add", "--title", "t", "--goal", "g"], ["run drain"], ["checkpoint"]):
                assert "Permission denied" in bare.refusal(*command)["message"]
            return 0

        code = in_child(work)
        for path in paths:
            path.chmod(0o755)
        assert (code, bare.statuses()) == (0, ["pending"])
