"""How a program on the step log reads and changes files."""

import asyncio
import os
from collections.abc import Callable, Mapping
from typing import Any

from lingbase.errors import Refusal
from lingbase.files import StrPath
from lingbase.phrases import Phrase
from lingloom.templates.base import Run
from lingmessage import Mailbox


async def run_once(
    run: Run, name: str, round: int, job: Callable[[], Mapping[str, Any]]
) -> Mapping[str, Any]:
    """Do a blocking job and record its result, unless that is recorded already. A replay never does it.

    A crash can come between the job and its record, so doing the job again must be harmless.
    """
    return (await run.decide(name, lambda: asyncio.to_thread(job), round)).data


def options_of(run: Run) -> Mapping[str, Any]:
    if "mailbox" not in run.options:
        advice = Phrase("Use 'lingloom discuss', 'continue' or 'plan'.")
        raise Refusal("not_a_chat", "This conversation is the record of one command. {}", advice)
    return run.options


def mailbox_of(given: Mailbox | StrPath | None) -> Mailbox:
    """The mailbox under its full path, since another process may finish the work."""
    return Mailbox(os.path.realpath((given if isinstance(given, Mailbox) else Mailbox(given)).root))


def require_folder(mailbox: Mailbox) -> Mailbox:
    """A machine that shares only the database must not start a second mailbox under the same path."""
    if not os.path.isdir(mailbox.root):
        raise Refusal(
            "no_mailbox", "The mailbox {} is not on this machine. Resume where it is.", mailbox.root
        )
    return mailbox
