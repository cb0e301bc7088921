"""Passwords: their rule, and Argon2 off the event loop."""

import asyncio
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.text import storable

T = TypeVar("T")

MIN_CHARS, MAX_CHARS = 12, 256
_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"  # nothing that is misread on paper

_FOR_CHOSEN = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)  # OWASP's advice
# A generated password has 79 random bits and needs no stretching, so a large roster imports in seconds.
_FOR_GENERATED = PasswordHasher(time_cost=1, memory_cost=64, parallelism=1)
# Few threads, so that a rush of logins takes neither all the memory nor all the cores.
_hashing = ThreadPoolExecutor(2, "lingloom-hash")


async def hash_chosen(password: str, source: str = Phrase("The password")) -> str:
    if not MIN_CHARS <= len(password) <= MAX_CHARS:
        message = "{} has {:,} characters. Use {} to {}."
        raise Refusal("weak_password", message, source, len(password), MIN_CHARS, MAX_CHARS)
    return await _off_loop(_FOR_CHOSEN.hash, storable(password))


async def generate(count: int = 1) -> list[tuple[str, str]]:
    """New passwords, each with its hash."""

    def make() -> tuple[str, str]:
        password = "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(4))
        return password, _FOR_GENERATED.hash(password)

    return await asyncio.to_thread(lambda: [make() for _ in range(count)])


async def matches(stored: str | None, password: str) -> bool:
    """A wrong password takes equally long whether or not there is a hash to check it against."""
    return await _off_loop(_matches, stored, storable(password[: MAX_CHARS + 1]))


def _matches(stored: str | None, password: str) -> bool:
    try:
        if stored:
            return _FOR_CHOSEN.verify(stored, password)
    except VerificationError:
        pass
    if not stored or _FOR_CHOSEN.check_needs_rehash(stored):
        _FOR_CHOSEN.hash(password)
    return False


def _off_loop(job: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(_hashing, job, *args)
