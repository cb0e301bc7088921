"""Roundtables. They need models, so each is run by the `lingloom` command."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from importlib.util import find_spec
from random import Random

from lingbase.phrases import Phrase
from lingmessage.errors import MailError
from lingmessage.mailbox import Mailbox
from lingmessage.personas import MEMBERS, MemberPersona
from lingmessage.types import Channel, check_text

__all__ = [
    "MEMBERS",
    "DiscussionResult",
    "MemberPersona",
    "continue_discussion",
    "open_discussion",
    "quick_discuss",
]

_CANNOT_CONTINUE = ("unknown_thread", "invalid_id", "thread_closed", "thread_frozen", "no_speakers")


@dataclass(frozen=True, slots=True)
class DiscussionResult:
    thread_id: str
    topic: str
    messages_generated: int
    """The statements made in the rounds."""
    speakers: list[str]
    consensus_reached: bool
    """Whether more than half of the members voted yes."""
    rounds: int
    text: str = ""
    """The decision with its dissent, or "no agreement"."""


def open_discussion(
    mailbox: Mailbox,
    topic: str,
    body: str = "",
    initiator: str = "lingflow",
    participants: Iterable[str] | None = None,
    channel: str = Channel.ECOSYSTEM,
    rounds: int = 2,
    speakers_per_round: int = 3,
    **options: object,
) -> DiscussionResult:
    """Hold a roundtable in a new thread. `options` are those of `lingloom discuss`, such as `model`."""
    check_text(topic, "topic")  # a longer one might not fit in a command line
    opening = {"body": "-", "initiator": initiator, "channel": channel, "participants": participants}
    sizes = {"rounds": rounds, "speakers": speakers_per_round}
    return _hold(command_line("discuss", mailbox, topic, opening | sizes | options), body)


def continue_discussion(
    mailbox: Mailbox, thread_id: str, rounds: int = 1, speakers_per_round: int = 2, **options: object
) -> DiscussionResult | None:
    """Return None if the thread is missing, closed or frozen, or if nobody in it has a persona."""
    sizes = {"rounds": rounds, "speakers": speakers_per_round}
    try:
        return _hold(command_line("continue", mailbox, thread_id, sizes | options), "")
    except MailError as error:
        if error.code in _CANNOT_CONTINUE:
            return None
        raise


def quick_discuss(
    mailbox: Mailbox, topic: str, body: str = "", channel: str = Channel.ECOSYSTEM, **options: object
) -> DiscussionResult:
    """One round of three. The topic picks the initiator, so that a repeat after a kill is the same call."""
    return open_discussion(
        mailbox, topic, body, Random(topic).choice(list(MEMBERS)), None, channel, 1, 3, **options
    )


def command_line(command: str, mailbox: Mailbox, subject: str, options: Mapping[str, object]) -> list[str]:
    """The `lingloom` of this installation. Where its libraries are missing, it says how to get them."""
    if find_spec("lingloom") is None:
        advice = Phrase("Install all of Lingloom: run `pip install .` in its checkout.")
        raise MailError("libraries_missing", "A roundtable needs the lingloom command. {}", advice)
    words = [sys.executable, "-P", "-m", "lingloom", command, f"--mailbox={mailbox.root}"]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif isinstance(value, Iterable) and not isinstance(value, str):
            words.append(f"{flag}={','.join(value)}")
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return [*words, "--", subject]


def _hold(words: list[str], body: str) -> DiscussionResult:
    done = subprocess.run(
        [*words[:-2], "--json", *words[-2:]], input=body.encode(errors="replace"), stdout=subprocess.PIPE
    )
    try:
        reply = json.loads(done.stdout)
    except ValueError:
        cause = Phrase("The lingloom command ended with status {} and no result.", done.returncode)
        raise MailError("interrupted", "{} Make the same call again to go on.", cause) from None
    if not reply.pop("ok"):
        raise MailError(**reply.pop("error"), **reply)
    return DiscussionResult(**{field.name: reply[field.name] for field in fields(DiscussionResult)})
