"""Maintaining a workdir's branches: bringing in new commits, checking the result, and tidying up."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from os.path import join

from lingbase.errors import Refusal
from lingbase.locks import FileLock
from lll.git import branches
from lll.git.checkout import Checkout
from lll.git.repository import Repository
from lll.git.submodules import edited_submodules
from lll.running.merging import Integration, repository_settings
from lll.running.shell import own_shell
from lll.statuses import CLOSED, DONE
from lll.store.rows import Row
from lll.workdir import Workdir


def sync_branches(workdir: Workdir, *, source: str | None = None) -> list[Row]:
    """Merge new commits into each integration branch, from `source` or else the one it started from."""
    results = []
    for repo, repository in _repositories(workdir):
        if not repository.tip:
            continue
        name = source or branches.noted(workdir.layout, "started_from", repo) or repository.main.branch
        commit = repository.git.resolve(name)
        if commit is None:
            raise Refusal(
                "unknown_branch", f"{repository.path} has no branch {name[:200]!r}. Name one with --from."
            )
        new = int(repository.git("rev-list", "--count", f"{repository.tip}..{commit}"))
        if new:
            _merge(workdir, repo, repository, name, commit)
        results.append(
            {"repo": repository.path, "branch": repository.integration, "source": name, "commits": new}
        )
    return results


def _merge(workdir: Workdir, repo: str, repository: Repository, name: str, commit: str) -> None:
    with own_shell(workdir.layout, "sync", "merge") as shell:
        integration = Integration(shell, repository, repository_settings(workdir, repo), workdir.warn)
        try:
            repository.publish(*integration.try_merge(commit, name))
        except Refusal as error:
            if error.code not in ("merge_conflict", "attempt_failed"):
                raise
            steps = f"git switch {repository.integration} && git merge {shlex.quote(name)}"
            code = "merge_conflict" if error.code == "merge_conflict" else "check_failed"
            message = f"{name} was not merged. {error} To do it by hand: {steps}. Switch back afterwards."
            raise Refusal(code, message) from None


def integration_faults(workdir: Workdir) -> Iterator[str]:
    """Run the workdir's check on each integration branch."""
    for repo, repository in _repositories(workdir):
        settings = repository_settings(workdir, repo)
        if settings.get("verify_cmd") and (tip := repository.tip):
            with own_shell(workdir.layout, "closeout", "merge") as shell:
                try:
                    Integration(shell, repository, settings, workdir.warn).require_passing(tip)
                except Refusal as error:
                    yield f"{error} Its output is in {shell.folder}."


def clean_worktrees(workdir: Workdir, *, dry_run: bool = False) -> Row:
    """Remove the worktrees and branches of closed tasks, if all their work is merged. `kept` says why not."""
    done: Row = {"worktrees": [], "branches": [], "kept": []}
    for _, repository in _repositories(workdir):
        with workdir.queue.reading() as rows:
            tasks = dict(rows)
        _clean_worktrees(workdir, repository, tasks, done, dry_run)
        _clean_branches(repository, tasks, done, dry_run)
    return done


def _clean_worktrees(
    workdir: Workdir, repository: Repository, tasks: dict[str, Row], done: Row, dry_run: bool
) -> None:
    def remove(checkout: Checkout) -> None:
        done["worktrees"].append(checkout.folder)
        if not dry_run:
            repository.remove_worktree(checkout)

    layout = workdir.layout
    for name in sorted(os.listdir(layout.worktrees)) if os.path.isdir(layout.worktrees) else ():
        if name in tasks and (checkout := repository.worktree(name)):
            if why := _why_needed(repository, checkout, tasks[name]):
                done["kept"].append({"name": checkout.folder, "why": why})
            else:
                remove(checkout)
    lock = FileLock(join(layout.locks, "merge.lock"))
    if (spare := repository.worktree(repository.merge_checkout_name)) and lock.acquire(0):
        try:
            remove(spare)
        finally:
            lock.release()


def _why_needed(repository: Repository, checkout: Checkout, row: Row) -> str | None:
    if row["status"] not in CLOSED or row.get("runner"):
        return f"{row['id']} is {row['status']}"
    tree = checkout.snapshot(with_ignored=False)
    if checkout.changes("HEAD", tree) or checkout.nested() or edited_submodules(checkout.git):
        return "it has uncommitted changes"
    if not _is_merged(repository, checkout.head):
        return "its commits are not merged"
    if (
        row["status"] in DONE
        and not row.get("commit")
        and checkout.head == (row.get("baseline") or checkout.head)
    ):
        return "it was handed over as it is, and its result may be in files that git ignores"
    return None


def _clean_branches(repository: Repository, tasks: dict[str, Row], done: Row, dry_run: bool) -> None:
    owners = {repository.stem(task_id): row for task_id, row in tasks.items()}
    in_use = {name for name, folder in repository.checked_out().items() if folder not in done["worktrees"]}
    listed = repository.git(
        "for-each-ref", "--format=%(refname:lstrip=2)", f"refs/heads/{repository.prefix}/"
    )
    for branch in listed.splitlines():
        row = owners.get(branch.rstrip("0123456789"))
        if row is None or branch in in_use or row["status"] not in CLOSED:
            continue
        if not _is_merged(repository, branch):
            done["kept"].append({"name": branch, "why": "its commits are not merged"})
            continue
        done["branches"].append(branch)
        if not dry_run:
            repository.git("branch", "-q", "-D", branch)


def _is_merged(repository: Repository, commit: str) -> bool:
    return repository.is_published(commit) or repository.git.contains("HEAD", commit)


def _repositories(workdir: Workdir) -> Iterator[tuple[str, Repository]]:
    """Each repository in which a task has had a worktree, with its path as it is stored."""
    with workdir.queue.reading() as rows:
        stored = {row["repo"] for row in rows.values() if row.get("repo") and row.get("worktree")}
    for repo in {workdir.layout.resolve(repo): repo for repo in sorted(stored)}.values():
        try:
            repository = Repository(workdir.layout, repo)
        except Refusal as error:
            workdir.warn(error.message)
        else:
            yield repo, repository
