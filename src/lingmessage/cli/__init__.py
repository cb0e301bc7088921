"""The `lingmessage` command: it parses, calls `Mailbox` and prints."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence

from lingbase.phrases import locale
from lingbase.replies import run_command
from lingmessage.cli.parser import build_parser, parse, speaking

__all__ = ["build_parser", "main"]


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    as_json = "--json" in words[: words.index("--") if "--" in words else None]

    language = "" if as_json else locale()

    def run() -> int | None:
        with speaking(language):
            args = parse(words)
            if args.command is None:
                build_parser().print_help()
                return None
        if args.command in ("discuss", "continue"):
            from lingmessage.cli.roundtable import hand_over

            return hand_over(args, owns_process=argv is None)
        from lingmessage.cli.commands import dispatch

        dispatch(args, as_json=as_json)
        return None

    code = run_command(run, as_json=as_json, language=language)
    if argv is None:
        gc.freeze()  # the process is about to end: spare it a last collection
    return code
