"""Make a virtual environment from a lock file, unless it is up to date, and print the folder of its programs.

Usage: environment.py run|dev|bench. This file runs on any Python 3, so that it can say which one is needed.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SUPPORTED = ("3.11", "3.12", "3.13")


def find_python() -> str:
    for command in (sys.executable, *(shutil.which(f"python{version}") for version in reversed(SUPPORTED))):
        if command:
            probe = [command, "-c", "import sys; print(*sys.version_info[:2], sep='.')"]
            if subprocess.run(probe, capture_output=True, text=True).stdout.strip() in SUPPORTED:
                return command
    sys.exit(f"Lingloom needs Python {SUPPORTED[0]} to {SUPPORTED[-1]}, and none is on PATH.")


def install(folder: Path, lock: Path) -> None:
    print(f"Installing into {folder.name}. This happens once and takes a minute or two.", file=sys.stderr)
    pip = [
        str(folder / "bin" / "python"),
        "-m",
        "pip",
        "install",
        "-q",
        "--disable-pip-version-check",
        "--no-deps",
    ]
    for command in (
        [find_python(), "-m", "venv", "--clear", str(folder)],
        [*pip, "--requirement", str(lock)],
        [*pip, "--editable", str(ROOT)],
    ):
        if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
            sys.exit("The installation failed, as shown above. Mend that and run the command again.")


def main(name: str) -> None:
    folder, lock = ROOT / f".venv-{name}", ROOT / "requirements" / f"{name}.txt"
    stamp = folder / "installed"
    wanted = os.fsencode(ROOT) + b"\n" + lock.read_bytes()  # a moved checkout needs a new environment too

    def is_current() -> bool:
        return stamp.exists() and stamp.read_bytes() == wanted and (folder / "bin" / "python").exists()

    if not is_current():
        import fcntl

        with lock.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)  # two first runs at once install once
            if not is_current():
                install(folder, lock)
                stamp.write_bytes(wanted)
    print(folder / "bin")


if __name__ == "__main__":
    main(sys.argv[1])
