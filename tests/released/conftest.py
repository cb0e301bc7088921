import shutil
from pathlib import Path

import pytest

from tests.support.postgres import SECRETS


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Unpacks an archive into the current folder, whose home and mailbox all commands then use.

    In its files, `{folder}` stands for the folder in which they were made.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LINGLOOM_DATABASE_URL", raising=False)
    variables = {
        **SECRETS,
        "LINGLOOM_HOME": str(tmp_path / "home"),
        "LINGMESSAGE_HOME": str(tmp_path / "mailbox"),
        "LINGMESSAGE_SECRET_KEY": "the-signing-key-of-the-tests",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    def unpacked(archive):
        shutil.unpack_archive(archive, tmp_path)
        for path in filter(Path.is_file, tmp_path.rglob("*")):
            path.write_bytes(path.read_bytes().replace(b"{folder}", bytes(tmp_path)))
        return tmp_path

    return unpacked
