import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lingbase.locks import FileLock, is_locked

HOLD = (
    "import sys; from lingbase.locks import FileLock; FileLock(sys.argv[1]).acquire(); "
    "print(flush=True); input()"
)


@pytest.mark.parametrize("name", ["", "file.lock"])
def test_a_lock_dies_with_its_owner(tmp_path, name):
    path = tmp_path / name
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        owner.stdout.readline()
        assert is_locked(path)
        assert not FileLock(path).acquire(timeout=0.02)
        owner.kill()
    assert not is_locked(path)
    with FileLock(path):
        assert is_locked(path)


def test_threads_take_turns(tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")

    def add_one(_):
        with FileLock(tmp_path):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_one, range(200)))
    assert counter.read_text() == "200"


def test_a_child_that_inherits_the_lock_holds_it_until_it_exits(tmp_path):
    with FileLock(tmp_path) as lock:
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[lock.fileno()])
    assert is_locked(tmp_path)
    child.communicate()
    assert not is_locked(tmp_path)


def test_probing_creates_nothing_and_failed_tries_leak_no_descriptors(tmp_path):
    assert not is_locked(tmp_path / "absent")
    assert not list(tmp_path.iterdir())
    with FileLock(tmp_path):
        before = len(os.listdir("/dev/fd"))
        assert not any(FileLock(tmp_path).acquire(timeout=0) for _ in range(50))
        assert len(os.listdir("/dev/fd")) <= before
