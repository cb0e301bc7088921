"""The files of one checkout: what has changed in it, and commits and merges there."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from glob import escape, glob
from os.path import exists, join

from lingbase.errors import Refusal
from lingbase.files import replace_file
from lll.git.command import Git
from lll.git.protected import Change, Protection
from lll.store.rows import Row
from lll.texts import excerpt, json_bytes, one_line, read_object

CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
_PATHS_KEPT = 20
_MARKED_BYTES = 16_000_000


class Checkout:
    """A worktree, or the user's own checkout. Changes in the folder `excluded` are ignored."""

    def __init__(self, folder: str, variables: Mapping[str, str], *, excluded: str | None = None) -> None:
        self.folder, self.git = folder, Git(folder, variables)
        is_inside = excluded and excluded.startswith(folder + os.sep)
        self._excluded = [f":(exclude,literal){excluded}"] if is_inside else []
        self.scope = ["--", ".", *self._excluded] if is_inside else []
        self.protection = Protection()

    @property
    def head(self) -> str:
        return self.git("rev-parse", "HEAD")

    @property
    def branch(self) -> str:
        return self.git.ask("symbolic-ref", "-q", "--short", "HEAD") or "HEAD"

    def snapshot(self, *, with_ignored: bool = True, with_setup: bool = False) -> str:
        """Store the files as they are, and return their tree. The index and the branch stay as they are.

        `with_ignored` adds protected files that git ignores: they can change a check, but are in no commit.
        `with_setup` adds the files that the setup command left, of which the same is true.
        """
        with self._spare_index() as git:
            with suppress(FileNotFoundError):
                shutil.copy2(self._record("index"), git.variables["GIT_INDEX_FILE"])
            self._stage(git, with_ignored=with_ignored, with_setup=with_setup)
            return git("write-tree")

    def as_set_up(self, base: str) -> str:
        """The tree `base`, with the files that the setup command left as it left them."""
        setup = self.read_setup()
        if not (whole := setup.get("whole")) or self.git.ask("cat-file", "-e", whole) is None:
            return base  # if git has pruned that snapshot, the files count as added
        files = set(setup["files"])
        with self._spare_index() as git:
            git("read-tree", base)
            left = [x for x in git.entries("ls-tree", "-r", whole) if x.partition("\t")[2] in files]
            git("update-index", "-z", "--index-info", paths=left)
            return git("write-tree")

    def as_commit(self, title: str) -> str:
        """Like `snapshot`, as a commit on no branch. The same files always give the same commit."""
        tree = self.snapshot(with_ignored=False)
        head_tree, date = self.git("show", "-s", "--no-show-signature", "--format=%T %cI", "HEAD").split()
        if tree == head_tree:
            return self.head
        git = self.git.using(GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
        return git(*self.git.identity, "commit-tree", "-p", "HEAD", "-m", _subject(title), tree)

    def commit(self, title: str, *options: str) -> str:
        """Commit every change, and so end a merge that is under way. Return the head."""
        self._stage(self.git, with_ignored=False)
        if self.git("diff", "--cached", "--name-only") or exists(self._record("MERGE_HEAD")):
            self.git(*self.git.identity, "commit", "-q", *options, "-m", _subject(title))
        return self.head

    def merge(self, commit: str, title: str) -> list[str]:
        """Return the files that conflict. If there are any, the merge is left under way."""
        try:
            message = _subject(f"merge {title}")
            self.git(*self.git.identity, "merge", "-q", "--ff", "--no-edit", "-m", message, commit)
        except Refusal:
            if conflicts := self.unmerged():
                return conflicts
            raise
        return []

    def unmerged(self) -> list[str]:
        return self.git.entries("diff", "--name-only", "--diff-filter=U")

    def reset(self, commit: str, *options: str) -> None:
        """Drop every change, and check out a commit. Ignored files stay, except protected ones."""
        self.git("checkout", "-q", "--force", *options, commit)
        self.git("clean", "-q", "-f", "-d")
        for path in self._ignored_protected(self.git):
            os.unlink(join(self.folder, path))
        with suppress(FileNotFoundError):
            os.unlink(self._record("lll-setup.json"))

    def changes(self, old: str, new: str) -> list[Change]:
        entries = self.git.entries("diff-tree", "-r", "--no-renames", old, new)
        described = (entry.split() for entry in entries[::2])
        return [
            Change(path, status == "A", blob)
            for (*_, blob, status), path in zip(described, entries[1::2], strict=True)
        ]

    def measure(self, old: str, new: str) -> Row:
        """Count the files and lines that differ."""
        entries = self.git.entries("diff-tree", "-r", "--no-renames", "--numstat", old, new)
        files = [entry.split("\t", 2) for entry in entries]
        added, removed = (sum(int(file[side]) for file in files if file[side] != "-") for side in (0, 1))
        paths = [path for _, _, path in files[:_PATHS_KEPT]]
        return {"files": len(files), "added": added, "removed": removed, "paths": paths}

    def differs_only_in_spacing(self, old: str, new: str) -> bool:
        """Blank lines and spaces at the ends of lines. Indentation can matter, so it is not included."""
        if self.git("diff-tree", "-r", "--summary", old, new):  # a file was added or removed, or its mode set
            return False
        options = ("-p", "--quiet", "--ignore-space-at-eol", "--ignore-blank-lines")
        return self.git.ask("diff-tree", *options, old, new) is not None

    def diff(self, old: str, new: str, paths: Collection[str]) -> str:
        return self.git("--literal-pathspecs", "diff-tree", "-p", old, new, "--", *list(paths)[:1000]) + "\n"

    def nested(self) -> list[str]:
        """New repositories inside this one. No snapshot holds their files."""
        return [path for path in self._new_files(self.git) if path.endswith("/")]

    def with_conflict_markers(self, paths: Collection[str]) -> list[str]:
        marker = re.compile(r"^(<{7}|>{7}) ", re.MULTILINE)
        return [path for path in paths if marker.search(excerpt(join(self.folder, path), _MARKED_BYTES))]

    @contextmanager
    def swapped(self, owner: str, paths: Collection[str], *, theirs: str, ours: str) -> Iterator[None]:
        """Have these files as in the tree `theirs` for a while. After a kill, `swap_back` restores them."""
        replace_file(self._record(f"lll-swap-{owner}.json"), json_bytes({"tree": ours, "paths": [*paths]}))
        try:
            self.restore(theirs, paths)
            yield
        finally:
            self.swap_back(owner)

    def swap_back(self, owner: str) -> None:
        if swap := read_object(path := self._record(f"lll-swap-{owner}.json")):
            self.restore(swap["tree"], swap["paths"])
            os.unlink(path)

    def restore(self, tree: str, paths: Collection[str]) -> None:
        """Make these files as they are in a tree, which may mean removing them."""
        with self._spare_index() as git:
            git("read-tree", tree)
            present = set(git.entries("ls-files")).intersection(paths)
            for path in set(paths) - present:
                with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                    os.unlink(join(self.folder, path))
            git("checkout-index", "--force", "-z", "--stdin", paths=present)

    def forget_bytecode(self) -> None:
        """Python takes a file for unchanged if it has the same size and was written in the same second."""
        sources = self.git.entries("ls-files", "-c", "-o", "--exclude-standard", "--", "*.py")
        for folder in {os.path.dirname(path) for path in sources}:
            shutil.rmtree(join(self.folder, folder, "__pycache__"), ignore_errors=True)
        if prefix := os.environ.get("PYTHONPYCACHEPREFIX"):
            for cached in glob(join(escape(prefix + self.folder), "**", "*.pyc"), recursive=True):
                os.unlink(cached)

    def read_setup(self) -> Row:
        """The setup `command`, the `files` that it left, and the `tree` without and `whole` with them."""
        return read_object(self._record("lll-setup.json"))

    @contextmanager
    def setting_up(self, command: str) -> Iterator[None]:
        """What the command leaves here is not the worker's change, even if it takes several tries."""
        path = self._record("lll-setup.json")
        setup = self.read_setup()
        if "workers_files" not in setup:
            # The worker's edits of an earlier setup's files must not pass for this one's.
            if setup.get("whole"):
                original = self.as_set_up(now := self.snapshot(with_setup=True))
                self.restore(original, [change.path for change in self.changes(original, now)])
            is_fresh = not self.changes("HEAD", self.snapshot())
            setup = {
                "files": setup.get("files", []),
                "whole": setup.get("whole"),
                "workers_files": self._new_files(self.git),
                "is_fresh": is_fresh,
            }
            replace_file(path, json_bytes(setup))
        yield
        files = sorted({*setup["files"], *self._new_files(self.git)} - set(setup["workers_files"]))
        replace_file(path, json_bytes(setup | {"files": files}))
        tree = self.snapshot() if setup["is_fresh"] else None
        whole = self.snapshot(with_setup=True) if files else None
        replace_file(path, json_bytes({"command": command, "files": files, "tree": tree, "whole": whole}))

    def _stage(self, git: Git, *, with_ignored: bool, with_setup: bool = False) -> None:
        git("add", "-u", *self.scope)
        new = self._new_files(git, with_ignored=with_ignored, with_setup=with_setup)
        git("update-index", "--add", "--replace", "-z", "--stdin", paths=new)

    def _new_files(self, git: Git, *, with_ignored: bool = True, with_setup: bool = False) -> list[str]:
        untracked = git.entries("ls-files", "-o", "--exclude-standard", *self.scope)
        untracked += self._ignored_protected(git) if with_ignored else []
        from_setup = set(() if with_setup else self.read_setup().get("files", ()))
        return [path for path in untracked if path not in from_setup and CACHES.isdisjoint(path.split("/"))]

    def _ignored_protected(self, git: Git) -> list[str]:
        """Folders that are ignored whole are not searched: they hold libraries and the output of builds."""
        options = ("--porcelain", "--no-renames", "--ignore-submodules", "--ignored=matching", "-uall")
        ignored = {entry[3:] for entry in git.entries("status", *options, *self.scope) if entry[0] == "!"}
        if named := [f":(literal){path}" for path in self.protection.named_paths]:
            ignored.update(git.entries("ls-files", "-o", "-i", "--exclude-standard", *named, *self._excluded))
        return sorted(
            path
            for path in ignored
            if not path.endswith("/") and (self.protection.is_configuration(path) or self._is_script(path))
        )

    def _is_script(self, path: str) -> bool:
        """A check may also run a program that was compiled from the work, and that one has to change."""
        if path not in self.protection.scripts or not os.path.isfile(file := join(self.folder, path)):
            return False
        with open(file, "rb") as opened:
            return b"\0" not in opened.read(8000)  # git's own test for text

    @contextmanager
    def _spare_index(self) -> Iterator[Git]:
        with tempfile.TemporaryDirectory() as folder:
            yield self.git.using(GIT_INDEX_FILE=join(folder, "index"))

    def _record(self, name: str) -> str:
        return join(self._git_folder, name)

    @cached_property
    def _git_folder(self) -> str:
        return self.git("rev-parse", "--absolute-git-dir")


def _subject(title: str) -> str:
    return f"agent-loop: {one_line(title, 72)}"
