"""How every command answers: one JSON object with `--json`, otherwise text that is safe for a terminal."""

from __future__ import annotations

import argparse
import io
import json
import os
import re
import sys
from collections.abc import Callable, Mapping

from lingbase.errors import Refusal, describe_os_error
from lingbase.phrases import English, Phrase, translate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# Control characters but for tab and newline, and the marks that reorder text.
_STEERING = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


class UsageError(Refusal):
    """The command line itself is wrong: exit 2."""

    def __init__(self, message: English, *values: object) -> None:
        super().__init__("usage", message, *values)


class Parser(argparse.ArgumentParser):
    """An argument parser whose complaints follow the reply convention."""

    def error(self, message: str) -> NoReturn:
        raise UsageError("{}. See '{} --help'.", message, self.prog)


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal."""
    if text.replace("\n", "").isprintable():  # compiling the pattern would slow every command's start
        return text
    return re.sub(_STEERING, _spell_out, text.replace("\r\n", "\n"))


def _spell_out(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def print_text(text: str) -> None:
    print(printable(text))


def print_json(reply: Mapping[str, object]) -> None:
    """Print a reply. `ok` is true unless the reply says otherwise."""
    print(json_text({"ok": True, **reply}))


def json_text(value: object) -> str:
    """JSON that standard output can carry and that cannot steer a terminal."""
    is_utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    text = json.dumps(value, ensure_ascii=not is_utf8)
    return text if text.isprintable() else re.sub(_STEERING, lambda found: f"\\u{ord(found[0]):04x}", text)


def warn(text: str, language: str = "") -> None:
    print(printable(translate(Phrase("warning: {}", text), language)), file=sys.stderr)


def run_command(command: Callable[[], int | None], *, as_json: bool, language: str = "") -> int:
    """Run a whole command, its parsing included, and return the exit code. A refusal is one sentence."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = command() or 0
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # the reader left, as `head` does
        _drop_output()
        return 141
    except KeyboardInterrupt:
        refusal, code = Refusal("interrupted", "Interrupted."), 130
    except OSError as error:
        refusal, code = describe_os_error(error), 1
    except Refusal as error:
        refusal, code = error, 2 if isinstance(error, UsageError) else 1
    try:
        if as_json:
            print_json(refusal.reply())
        sys.stdout.flush()
    except OSError:  # standard output itself is what failed
        _drop_output()
        as_json = False
    if not as_json:
        print(printable(translate(Phrase("error: {}", refusal.message), language)), file=sys.stderr)
    return code


def _drop_output() -> None:
    """Keep the flush at exit from failing too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
