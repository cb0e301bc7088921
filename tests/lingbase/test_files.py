import errno
import os
import subprocess
import sys

import pytest

from lingbase.errors import Refusal
from lingbase.files import create_file, make_folder, read_json, read_text, replace_file, write_all
from lingbase.limits import MAX_RECORD_BYTES


def test_create_never_replaces_and_replace_does(tmp_path):
    path = tmp_path / ("长" * 80)
    assert (create_file(path, b"one", mode=0o600), create_file(path, b"two")) == (True, False)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"one", 0o600)
    replace_file(path, b"three")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"three", [path])


@pytest.mark.parametrize(("write", "publish"), [(create_file, "link"), (replace_file, "replace")])
def test_content_is_synced_before_its_name_and_the_name_after(tmp_path, monkeypatch, write, publish):
    calls = []
    for name in filter(lambda name: hasattr(os, name), ("fsync", "fdatasync", publish)):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *given, name=name, real=real: (calls.append(name), real(*given)))
    write(tmp_path / "file", b"data")
    assert [name.replace("fdatasync", "fsync") for name in calls] == ["fsync", publish, "fsync"]


@pytest.mark.parametrize("write", [create_file, replace_file])
def test_a_full_disk_leaves_the_old_file_and_names_it(tmp_path, monkeypatch, write):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "file"
    path.write_bytes(b"old")
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", full)
        with pytest.raises(OSError, match="No space") as raised:
            write(path, b"new")
    assert (raised.value.filename, path.read_bytes(), list(tmp_path.iterdir())) == (str(path), b"old", [path])


def test_a_short_write_is_finished(tmp_path, monkeypatch):
    real = os.write
    with (tmp_path / "file").open("wb") as file, monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda descriptor, data: real(descriptor, data[:2]))
        write_all(file.fileno(), b"seven b")
    assert (tmp_path / "file").read_bytes() == b"seven b"


def test_folders_are_made_with_their_parents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        make_folder("a/b/c", mode=0o700)
    assert (tmp_path / "a/b/c").stat().st_mode & 0o777 == 0o700


def test_a_bom_and_crlf_read_the_same(tmp_path):
    (tmp_path / "file").write_bytes('\ufeff{\r\n"名": 1\r\n}'.encode())
    assert read_json(tmp_path / "file") == {"名": 1}


@pytest.mark.parametrize(
    ("content", "code"),
    [("中".encode("gbk"), "not_utf8"), (b"", "invalid_json"), (b"[" * 100_000, "invalid_json")],
    ids=["gbk", "empty", "deep"],
)
def test_a_bad_file_is_named(tmp_path, content, code):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(Refusal, match=r"bad\.json") as raised:
        read_json(tmp_path / "bad.json")
    assert raised.value.code == code


def test_the_size_limit_holds_for_files_and_endless_streams(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"x" * MAX_RECORD_BYTES)
    assert len(read_text(path)) == MAX_RECORD_BYTES
    os.truncate(path, 2**36)
    for source in (path, "/dev/zero"):
        with pytest.raises(Refusal, match="16 MB"):
            read_text(source)
    path.unlink()


def test_a_pipe_is_read_to_its_end():
    code = "from lingbase.files import read_text; print(len(read_text('/dev/stdin')))"
    assert subprocess.check_output([sys.executable, "-c", code], input=b"x" * 200_000) == b"200000\n"
