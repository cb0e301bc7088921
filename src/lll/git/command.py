"""Running git in one folder."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Mapping
from functools import cached_property

from lingbase.errors import Refusal
from lll.texts import one_line

_GIT_SECONDS = 600
_SETTINGS = (
    *("-c", "core.quotePath=false", "-c", "core.fsync=committed"),
    # Maintenance would go on in the background, and be ended with the attempt.
    *("-c", "gc.auto=0", "-c", "maintenance.auto=false"),
)
# Set when we are started from a git hook. They would aim every git command at the user's checkout.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCATING}


class Git:
    def __init__(self, folder: str, variables: Mapping[str, str]) -> None:
        self.folder, self.variables = folder, variables

    def __call__(self, *arguments: str, paths: Iterable[str] = ()) -> str:
        """Return what the command prints. `paths` go to its standard input, each ended by a NUL."""
        quiet = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
        try:
            done = subprocess.run(
                ["git", "-C", self.folder, *_SETTINGS, *arguments],
                input=b"".join(os.fsencode(path) + b"\0" for path in paths),
                capture_output=True,
                env={**inherited_environment(), **self.variables, **quiet},
                timeout=_GIT_SECONDS,
                start_new_session=True,  # Ctrl-C is for the runner, which stops between git commands
            )
        except (FileNotFoundError, subprocess.TimeoutExpired) as error:
            message = f"git could not be run: {error}. Check that it is installed."
            raise Refusal("git_unusable", message) from None
        if done.returncode:
            said = one_line((done.stderr or done.stdout).decode(errors="replace"), 1000)
            command = one_line(" ".join(arguments), 100)
            raise Refusal("git_failed", f"'git {command}' failed in {self.folder}: {said}")
        return os.fsdecode(done.stdout).rstrip("\n")

    def ask(self, *arguments: str) -> str | None:
        """Like a call, but return None if the command fails."""
        try:
            return self(*arguments)
        except Refusal as error:
            if error.code != "git_failed":
                raise
            return None

    def entries(self, command: str, *arguments: str) -> list[str]:
        """Run a command that lists things, with `-z`, so that a name may hold any character."""
        return self(command, "-z", *arguments).split("\0")[:-1]

    def using(self, **variables: str) -> Git:
        return Git(self.folder, {**self.variables, **variables})

    def resolve(self, name: str) -> str | None:
        return self.ask("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def contains(self, head: str, commit: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", commit, head) is not None

    @cached_property
    def identity(self) -> list[str]:
        """The options that let a commit be made where the user has set no name."""
        defaults = {"user.name": "lll", "user.email": "lll@localhost"}
        missing = [f"{key}={value}" for key, value in defaults.items() if not self.ask("config", key)]
        return [word for setting in missing for word in ("-c", setting)]
