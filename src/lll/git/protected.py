"""The files that decide what a check proves, and so belong to the task's owner."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

_TESTS = (
    *("test", "tests", "__tests__", "spec", "testdata", "__snapshots__"),
    *("test_*", "*_test.*", "*.test.*", "*.spec.*", "*_spec.rb", "test.*", "tests.*", "*Test.*", "*Tests.*"),
)
_CONFIGURATION = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "noxfile.py"),
    *("pyproject.toml", "setup.cfg", ".coveragerc"),
    *("pytest.py", "unittest.py", "sitecustomize.py"),  # Python would import these in place of its own
    *("jest.config.*", "vitest.config.*", "playwright.config.*", "karma.conf.*", ".mocharc*"),
    *(".rspec", "phpunit.xml*"),
)
_RECIPES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "rake": ("Rakefile",),
    "mvn": ("pom.xml",),
    **dict.fromkeys(("gradle", "gradlew"), ("build.gradle", "build.gradle.kts")),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}
_INTERPRETER = re.compile(r"(ba|da|z)?sh|source|\.|python[\d.]*|node|tsx|deno|bun|ruby|perl|php|pwsh|Rscript")
# Words that come before a command without being it.
_PREFIX = re.compile(r"\w+=.*|-.*|\d+[smh]?|!|\{|if|then|else|do|env|exec|time|timeout|uv|poetry|npx|run")


class Change(NamedTuple):
    path: str
    is_added: bool
    blob: str


class Check(NamedTuple):
    command: str
    folder: str
    """Where it runs, from the root of the checkout."""


class Touched(NamedTuple):
    protected: list[Change]
    """Protected files that were changed or removed, and test configuration that was added."""
    new_tests: list[Change]


class Protection:
    """The usual test files, the scripts that the checks run, and the owner's `globs`."""

    def __init__(self, checks: Iterable[Check] = (), globs: Sequence[str] = ()) -> None:
        self.scripts = {script for check in checks for script in _scripts(check)}
        self.globs = globs

    @property
    def named_paths(self) -> list[str]:
        """Those that can be looked up in the checkout, with no search."""
        paths = {*self.scripts, *(posixpath.normpath(glob.lstrip("/")) for glob in self.globs)}
        return sorted(path for path in paths if path.split("/")[0] not in ("", ".", ".."))

    def is_configuration(self, path: str) -> bool:
        """Whether even adding this file changes what a check proves."""
        return _matches(path, (*_CONFIGURATION, *self.globs))

    def touched(self, changes: Iterable[Change], may_edit: Sequence[str]) -> Touched:
        touched = Touched([], [])
        for change in changes:
            if _matches(change.path, may_edit):
                continue
            if self.is_configuration(change.path):
                touched.protected.append(change)
            elif change.path in self.scripts or _matches(change.path, _TESTS):
                (touched.new_tests if change.is_added else touched.protected).append(change)
        return touched


def folders_entered(command: str) -> list[str]:
    return [words[1] for words in _simple_commands(command) if words[0] == "cd" and words[1:]]


def _matches(path: str, globs: Iterable[str]) -> bool:
    """A glob with no slash matches a name at any depth. A folder stands for all that is in it."""
    for typed in globs:
        glob = typed.removeprefix("./").rstrip("/")
        if "/" not in glob and any(fnmatchcase(name, glob) for name in path.split("/")):
            return True
        spellings = {glob.lstrip("/"), glob.lstrip("/").replace("**/", "")}
        if "/" in glob and any(fnmatchcase(path, x) or fnmatchcase(path, f"{x}/*") for x in spellings):
            return True
    return False


def _scripts(check: Check) -> Iterator[str]:
    """The files that a check runs. One that it only reads, as `grep` does, is the work itself."""
    folder = check.folder
    for program, *arguments in _simple_commands(check.command):
        name = posixpath.basename(program)
        operand = next((word for word in arguments if not _PREFIX.fullmatch(word)), "")
        paths = [program, *_RECIPES.get(name, ())]
        if program == "cd":
            folder = posixpath.join(folder, operand)
        elif name.endswith("sh") and any(re.fullmatch(r"-\w*c", word) for word in arguments):
            yield from _scripts(Check(operand, folder))
        elif _INTERPRETER.fullmatch(name):
            paths.append(f"{operand.replace('.', '/')}.py" if arguments[:1] == ["-m"] else operand)
        yield from (posixpath.normpath(posixpath.join(folder, path)) for path in paths)


def _simple_commands(command: str) -> Iterator[list[str]]:
    """Split a shell line into the words of each command, as far as that can be done without running it."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";&|()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    try:
        for word in lexer:
            if not word.strip(";&|()\n"):
                yield from [words] if words else []
                words = []
            elif words or not _PREFIX.fullmatch(word):
                words.append(word)
    except ValueError:  # an open quote, as in a here-document
        pass
    yield from [words] if words else []
