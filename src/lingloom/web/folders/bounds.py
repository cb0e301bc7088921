"""Which paths a reply may read, and how long its texts may be."""

import os
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, ParamSpec, TypeVar

from starlette.concurrency import run_in_threadpool

from lingbase.errors import Refusal, describe_os_error
from lingloom.errors import Forbidden
from lingloom.text import storable

P = ParamSpec("P")
T = TypeVar("T")
Json = dict[str, Any]

LINE_CHARS = 300
LISTED = 50


async def off_loop(job: Callable[P, T], *args: P.args, **options: P.kwargs) -> T:
    """Do file work in a thread. Trouble with the disk is a refusal."""
    try:
        return await run_in_threadpool(job, *args, **options)
    except OSError as error:
        raise describe_os_error(error) from None


def clip(value: object, limit: int = LINE_CHARS) -> str:
    """Files that people and agents edit may hold a value of any type or length, or half a character."""
    text = "" if value is None else str(value)
    return storable(text if len(text) <= limit else text[: limit - 1] + "…")


def clip_all(values: Iterable[object], limit: int = LINE_CHARS) -> list[str]:
    return [clip(value, limit) for value in islice(values, LISTED)]


def is_inside(root: str, path: str) -> bool:
    """Whether a path ends below `root` once its links are followed. `root` itself holds no link."""
    return "\0" not in path and os.path.realpath(path).startswith(os.path.join(root, ""))


def confine(root: str, paths: Iterable[str]) -> None:
    """Refuse paths that lead out of `root`, and pipes, whose reader would wait for ever."""
    for path in paths:
        if not is_inside(root, path):
            raise Forbidden("outside_root", "{} leads out of {}, so it is not opened.", clip(path), root)
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            raise Refusal("not_a_file", "{} is not a regular file. Move it away.", clip(path))
