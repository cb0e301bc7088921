"""The commands and their arguments."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from lingbase import __version__
from lingbase.phrases import English, Phrase, translate
from lingbase.replies import Parser, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Argument = tuple[list[str], dict[str, Any]]


def _argument(names: str, about: English, **settings: Any) -> Argument:
    return names.split(), {"help": about, **settings}


def _switch(names: str, about: English) -> Argument:
    return _argument(names, about, action="store_true")


def count(text: str) -> int:
    if (number := int(text)) < 0:
        raise ValueError(text)
    return number


def _paging(size: int) -> list[Argument]:
    return [
        _argument(
            "--limit", Phrase("how many to show (default: {})", size), type=count, default=size, metavar="N"
        ),
        _argument("--offset", "how many to pass over first", type=count, default=0, metavar="N"),
        _switch("--all", "show everything"),
    ]


# Suppressed defaults let these stand before or after the command.
COMMON = [
    _argument(
        "--mailbox",
        "the mailbox's folder (default: $LINGMESSAGE_HOME, else ~/.lingmessage)",
        metavar="PATH",
        default=argparse.SUPPRESS,
    ),
    _argument("--json", "print one JSON object", action="store_true", default=argparse.SUPPRESS),
]
VERSION = _argument(
    "--version",
    "show program's version number and exit",
    action="version",
    version=f"lingmessage {__version__}",
)
THREAD = _argument("thread_id", "the thread's id", metavar="THREAD")
PROPOSAL = _argument("proposal_id", "the proposal's message id", metavar="PROPOSAL")
MEMBER = _argument("name", "the member's name", metavar="NAME")
IN_THREAD = _argument("--thread", "only mail in this thread")
SUBJECT = _argument("--subject", "a title (default: taken from the topic or the body)", default="")
BODY = _argument("--body", "the text; if left out, empty or '-', standard input", default="")
NOTE = _argument("--body", "a note; '-' reads standard input", default="")
VERBOSE = _switch("--verbose -v", "show details")
POSTING = [
    _argument("--sender", "the member who writes", required=True),
    _argument(
        "--key", "any text: a repeat with the same sender and key returns the first result", default=""
    ),
    _switch("--sign", "sign with the mailbox's secret key"),
]
LABELS = [
    _argument("--type", "the message type, such as question or summary", dest="message_type", metavar="TYPE"),
    _argument("--source-type", "who wrote the text", choices=["inferred", "generated"], default="inferred"),
]
# Handed on to `lingloom`, which has the defaults.
ROUNDTABLE = [
    _argument("--participants", "built-in members or agents, separated by commas", metavar="A,B"),
    _argument("--chair", "who picks the speakers and proposes (default: lingyi)", metavar="NAME"),
    _argument("--rounds", "the most rounds (default: 2, and 1 for continue)", type=int, metavar="N"),
    _argument("--speakers", "the most in a round (default: 3, and 2 for continue)", type=int, metavar="N"),
    _argument("--key", "any text: a repeat with the same key returns the first result"),
    _argument("--connection", "a connection of lingloom's catalog", metavar="NAME"),
    _argument("--model", "the model", metavar="NAME"),
    _switch("--trial", "use the small built-in model"),
    _argument("--max-tokens", "the budget of tokens", type=int, metavar="N"),
    _argument("--max-seconds", "the budget of running time", type=float, metavar="N"),
]

COMMANDS: dict[str, tuple[English, list[Argument]]] = {
    "join": (
        "Add a member",
        [
            MEMBER,
            _argument("--display-name", "the name to show", default=""),
            _argument("--description", "what this member is for", default=""),
        ],
    ),
    "members": ("List the members", []),
    "send": (
        "Start a thread",
        [
            *POSTING,
            _argument("--recipients", "members, separated by commas, or 'all'", required=True),
            _argument("--channel", "any name (default: ecosystem)", default="ecosystem"),
            _argument("--topic", "what the thread is about", required=True),
            SUBJECT,
            BODY,
            *LABELS,
        ],
    ),
    "reply": (
        "Add to a thread",
        [
            THREAD,
            *POSTING,
            _argument("--recipient", "a member (default: all in the thread)", default="all"),
            SUBJECT,
            BODY,
            _argument("--reply-to", "the message that this answers", default="", metavar="ID"),
            *LABELS,
        ],
    ),
    "inbox": (
        "Show a member's unread mail, oldest first",
        [
            MEMBER,
            _argument(
                "--wait", "with none, wait this long for some", type=float, default=0, metavar="SECONDS"
            ),
            IN_THREAD,
            *_paging(50),
        ],
    ),
    "ack": (
        "Mark mail as read",
        [
            MEMBER,
            _argument("ids", "message ids", nargs="*", metavar="ID"),
            _switch("--all", "all of the member's unread mail"),
            _argument("--thread", "with --all, only mail in this thread"),
        ],
    ),
    "list": (
        "List threads, oldest first",
        [
            _argument("--channel", "only this channel"),
            _argument("--status", "only open, active, frozen, decided or closed threads"),
            _argument("--participant", "only threads with this member"),
            _switch("--recent", "order by latest mail, newest first"),
            *_paging(50),
        ],
    ),
    "read": (
        "Show a thread",
        [THREAD, _argument("--last", "only the last N messages", type=count, metavar="N"), *_paging(200)],
    ),
    "search": (
        "Find messages that hold every word, newest first",
        [_argument("text", "any text: nothing is an operator", nargs="*", metavar="TEXT"), *_paging(50)],
    ),
    "propose": ("Put something to the vote", [THREAD, *POSTING, SUBJECT, BODY]),
    "vote": (
        "Vote on a proposal; a member's last vote counts",
        [
            PROPOSAL,
            _argument("choice", "your choice", type=str.lower, choices=["yes", "no", "abstain"]),
            *POSTING,
            _argument("--body --reason", "your reason; '-' reads standard input", default=""),
        ],
    ),
    "tally": (
        "Count a proposal's votes",
        [PROPOSAL, _switch("--personas", "count the personas' votes instead")],
    ),
    "decide": (
        "Record a decision, with the tally",
        [
            THREAD,
            *POSTING,
            SUBJECT,
            NOTE,
            _argument("--proposal", "the proposal decided (default: the latest)", default="", metavar="ID"),
        ],
    ),
    "close": ("End a thread for good", [THREAD, *POSTING, NOTE]),
    "freeze": ("Refuse new mail in a thread until it is thawed", [THREAD, *POSTING, NOTE]),
    "thaw": ("Let a frozen thread go on", [THREAD, *POSTING, NOTE]),
    "discuss": (
        "Have models hold a roundtable in a new thread",
        [
            _argument("about", "what is to be discussed", metavar="TOPIC"),
            _argument("--body", "the opening message; '-' reads standard input (default: a model's)"),
            _argument("--initiator", "who opens the thread (default: lingflow)", metavar="NAME"),
            _argument("--channel", "any name (default: ecosystem)"),
            *ROUNDTABLE,
        ],
    ),
    "continue": (
        "Have models hold a further roundtable in a thread",
        [_argument("about", "the thread's id", metavar="THREAD"), *ROUNDTABLE],
    ),
    "stats": ("Count threads and messages", []),
    "verify": (
        "Check signatures; exit 1 on a bad one",
        [_argument("thread_id", "only this thread", nargs="?", metavar="THREAD"), VERBOSE],
    ),
    "health": ("Say what is wrong; exit 1 if anything is", [VERBOSE]),
    "repair": ("Mend what health finds, deleting no message", [VERBOSE]),
    "annotate": (
        "Give old messages a source type",
        [_switch("--force", "write the labels; otherwise only count")],
    ),
    "seed": ("Write six sample discussions", []),
    "sync": ("Post new reports of LingFlow, LingClaude and LingYi, and import LingYi's discussions", []),
    "import": (
        "Import LingYi discussions",
        [_argument("file", "one discussion or an array", metavar="FILE")],
    ),
}
EXAMPLES = """
  lingmessage join auditor
  lingmessage send --sender lingflow --recipients auditor --topic "Release 1.4" --body "Ready?"
  lingmessage inbox auditor --wait 60
  lingmessage ack auditor --all"""
TEXT_OPTIONS = ("--body", "--reason", "--subject", "--topic", "--key", "--description")


ARGPARSE_TEXTS: tuple[English, ...] = (
    *("usage: ", "options", "positional arguments", "show this help message and exit"),
    *("the following arguments are required: %s", "unrecognized arguments: %s", "expected one argument"),
    *("argument %(argument_name)s: %(message)s", "invalid %(type)s value: %(value)r"),
    *("invalid choice: %(value)r (choose from %(choices)s)", "ignored explicit argument %r"),
)


@contextmanager
def speaking(language: str) -> Iterator[None]:
    """argparse words everything through its `_`, and offers no other way in but compiled gettext files."""
    names = vars(argparse)
    gettext, names["_"] = names["_"], lambda text: translate(text, language)
    try:
        yield
    finally:
        names["_"] = gettext


def _say(text: English) -> str:
    return str(vars(argparse)["_"](text))


def _formatter(prog: str) -> argparse.HelpFormatter:
    # Left to find the width itself, argparse imports shutil and three compressors for every command.
    columns = os.get_terminal_size().columns if sys.stdout is sys.__stdout__ and os.isatty(1) else 0
    return argparse.RawDescriptionHelpFormatter(prog, width=(columns or 110) - 2)


def _add(parser: argparse.ArgumentParser, arguments: list[Argument]) -> None:
    for names, settings in arguments:
        parser.add_argument(*names, **settings).help = _say(settings["help"])


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    """The whole parser; or, for a quick start, one that knows `only` one command."""
    style: dict[str, Any] = {"formatter_class": _formatter, "allow_abbrev": False}
    about = _say("A mailbox in which agents and people discuss, vote and decide.")
    parser = Parser("lingmessage", description=about, epilog=_say("examples:") + EXAMPLES, **style)
    _add(parser, [VERSION, *COMMON])
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title=_say("commands"))
    for name, (about, arguments) in COMMANDS.items():
        if only in (None, name):
            description = _say(Phrase("{}.", Phrase(about)))
            _add(
                commands.add_parser(name, help=_say(about), description=description, **style),
                arguments + COMMON,
            )
    return parser


def _command_in(words: list[str]) -> str | None:
    rest = iter(words)
    for word in rest:
        if word == "--mailbox":
            next(rest, None)
        elif word != "--json" and not word.startswith("--mailbox="):
            return word if word in COMMANDS else None
    return None


def parse(words: list[str]) -> argparse.Namespace:
    """Parse a command line, in which text may begin with a dash."""
    if (command := _command_in(words)) is None:
        return build_parser().parse_args(words)
    flags = {name for names, _ in COMMANDS[command][1] + COMMON for name in names}
    mended: list[str] = []
    for word in words:
        if mended and mended[-1] in TEXT_OPTIONS and word.startswith("-") and word not in (*flags, "--"):
            mended[-1] += f"={word}"
        else:
            mended.append(word)
    args, extra = build_parser(command).parse_known_args(mended)
    # argparse also leaves over the words that follow an option.
    plain = not any(word.startswith("-") for word in extra)
    if command == "search" and (plain or not args.text):
        args.text += extra[1:] if extra[:1] == ["--"] else extra
    elif command == "ack" and plain:
        args.ids += extra
    elif extra:
        raise UsageError("unrecognized arguments: {}. See 'lingmessage {} --help'.", " ".join(extra), command)
    return args
