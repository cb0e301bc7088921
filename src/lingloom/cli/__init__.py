"""The `lingloom` command. It parses, calls and prints."""

import gc
import sys
from collections.abc import Sequence

from lingbase.errors import Refusal
from lingbase.phrases import Phrase, locale
from lingbase.replies import run_command


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    options = args[: args.index("--")] if "--" in args else args
    # `lingmessage` hands these two over, and it speaks the locale's language.
    language = locale() if args[:1] in (["discuss"], ["continue"]) else ""
    code = run_command(lambda: _dispatch(args), as_json="--json" in options, language=language)
    if argv is None:
        gc.freeze()  # skips the collection at exit
    return code


def _dispatch(args: list[str]) -> int | None:
    try:
        from lingloom.cli.commands import dispatch

        return dispatch(args)
    except ModuleNotFoundError as error:
        raise Refusal(
            "libraries_missing",
            f"The lingloom command needs the library {error.name}. "
            "Install Lingloom with its dependencies: run `pip install .` in its checkout.",
        ) from None
    except Refusal as refusal:
        refusal.message = Phrase(str(refusal))  # an operator may see what a server keeps from clients
        raise
