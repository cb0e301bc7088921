"""The mailbox's one error."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lingbase.errors import Refusal


class MailError(Refusal, ValueError):
    """A request that the mailbox refuses. Trouble with the disk itself is an `OSError`."""


@contextmanager
def as_mail_error() -> Iterator[None]:
    """Let callers catch the refusals of `lingbase` as `ValueError` too."""
    try:
        yield
    except Refusal as error:
        raise MailError(error.code, error.message, **error.details) from None
