"""Which runners are alive. Each holds a lock file, and its guardian holds another."""

from __future__ import annotations

import os

from lingbase.locks import is_locked
from lll.layout import Layout


def runner_lock(layout: Layout, runner: str) -> str:
    return os.path.join(layout.locks, f"{runner}.runner")


def guardian_lock(layout: Layout, runner: str) -> str:
    return os.path.join(layout.locks, f"{runner}.guardian")


def known_runners(layout: Layout) -> list[str]:
    names = os.listdir(layout.locks) if os.path.isdir(layout.locks) else []
    return [name.removesuffix(".runner") for name in names if name.endswith(".runner")]


def is_alive(layout: Layout, runner: str) -> bool:
    return is_locked(runner_lock(layout, runner))


def any_runner_alive(layout: Layout) -> bool:
    return any(is_alive(layout, runner) for runner in known_runners(layout))
