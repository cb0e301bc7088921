"""A worktree's submodules."""

from __future__ import annotations

from os.path import exists, join

from lll.git.command import Git


def update_submodules(git: Git, source: str) -> None:
    """Check out the submodules, at any depth. They are copied from the checkout `source` if it has them."""
    if not exists(join(git.folder, ".gitmodules")):
        return
    listed = git.ask("config", "-z", "-f", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$") or ""
    for key, path in (entry.split("\n", 1) for entry in listed.split("\0")[:-1]):
        update = ("submodule", "update", "-q", "--init", "--", path)
        local = ("-c", "protocol.file.allow=always", "-c", f"{key[:-5]}.url={join(source, path)}")
        if not exists(join(source, path, ".git")) or git.ask(*local, *update) is None:
            git(*update)
        update_submodules(Git(join(git.folder, path), git.variables), join(source, path))


def edited_submodules(git: Git) -> list[str]:
    """The submodules with changed files, which no commit of the outer repository can hold."""
    if not exists(join(git.folder, ".gitmodules")):
        return []
    entries = git.entries("status", "--porcelain=v2", "--no-renames", "--ignore-submodules=untracked")
    changed = (entry.split(" ", 8) for entry in entries if entry.startswith("1 "))
    return [fields[8] for fields in changed if fields[2][0] == "S" and fields[2][2] == "M"]
