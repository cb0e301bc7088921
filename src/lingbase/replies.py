"""How every command answers: one JSON object with `--json`, otherwise text that is safe for a terminal."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
from collections.abc import Callable, Mapping

from lingbase.errors import Refusal, describe_os_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if code not in b"\n\t"}
_CONTROLS |= {code: f"\\u{code:04x}" for code in (*range(0x202A, 0x202F), *range(0x2066, 0x206A))}


class UsageError(Refusal):
    """The command line itself is wrong: exit 2."""

    def __init__(self, message: str) -> None:
        super().__init__("usage", message)


class Parser(argparse.ArgumentParser):
    """An argument parser whose complaints follow the reply convention."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal."""
    return text.replace("\r\n", "\n").translate(_CONTROLS)


def print_text(text: str) -> None:
    print(printable(text))


def print_json(reply: Mapping[str, object]) -> None:
    """Print a reply. `ok` is true unless the reply says otherwise."""
    is_utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    print(json.dumps({"ok": True, **reply}, ensure_ascii=not is_utf8))


def warn(text: str) -> None:
    print(printable(f"warning: {text}"), file=sys.stderr)


def run_command(command: Callable[[], int | None], *, as_json: bool) -> int:
    """Run a whole command, its parsing included, and return the exit code. A refusal is one sentence."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = command() or 0
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        # The reader left, as `head` does. Keep the flush at exit from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        refusal, code = Refusal("interrupted", "Interrupted."), 130
    except OSError as error:
        refusal, code = describe_os_error(error), 1
    except Refusal as error:
        refusal, code = error, 2 if isinstance(error, UsageError) else 1
    if as_json:
        print_json(refusal.reply())
    else:
        print(printable(f"error: {refusal.message}"), file=sys.stderr)
    return code
