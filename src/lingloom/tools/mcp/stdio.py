"""An MCP server as a child process, which gets none of our secrets and does not outlive us."""

import codecs
import os
import re
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import TemporaryFile
from typing import Any

from mcp import StdioServerParameters, stdio_client

from lingbase.errors import cause_of
from lingbase.phrases import Phrase
from lingloom.tools.base import CutOff, Toolset, Unusable
from lingloom.tools.mcp import guard
from lingloom.tools.mcp.messages import Lines, repair

# The SDK adds HOME, USER, LOGNAME, SHELL and TERM, or what Windows has in their place.
_INHERITED = re.compile(
    r"LANG|LC_\w+|PATH|TMPDIR|TZ|COMSPEC|LINGMESSAGE_HOME"
    r"|(HTTPS?|NO)_PROXY|SSL_CERT_(DIR|FILE)|NODE_EXTRA_CA_CERTS",
    re.IGNORECASE,
)


class _Messages(codecs.IncrementalDecoder):
    """Gives whole, repaired messages. An encoding is the SDK's only hook between a process and its parser."""

    def __init__(self, errors: str = "strict") -> None:
        super().__init__(errors)
        self._lines = Lines()

    def decode(self, input: Any, final: bool = False) -> str:
        return "".join(f"{message}\n" for message in map(repair, self._lines.feed(input)) if message)


_UTF8 = codecs.lookup("utf-8")
_CODEC = codecs.CodecInfo(_UTF8.encode, _UTF8.decode, incrementaldecoder=_Messages, name="lingloom_mcp")
codecs.register({_CODEC.name: _CODEC}.get)


@asynccontextmanager
async def stdio(toolset: Toolset) -> AsyncIterator[tuple[Any, ...]]:
    """Always ends by raising how the process ended."""
    environment = _environment(toolset)
    program, *arguments = toolset.spec.command
    if not os.path.dirname(program):  # Windows would not find npx.cmd
        program = shutil.which(program, path=environment["PATH"]) or program
    server = StdioServerParameters(
        command=sys.executable,
        args=["-I", "-S", guard.__file__, str(os.getpid()), program, *arguments],
        env=environment,
        cwd=toolset.spec.folder or None,
        encoding=_CODEC.name,
    )
    with TemporaryFile("w+", encoding="utf-8", errors="replace") as report:
        try:
            async with stdio_client(server, report) as streams:
                yield streams
        except (OSError, ValueError) as error:
            cause = Phrase("{}: {}", error.filename, cause_of(error)) if isinstance(error, OSError) else error
            raise Unusable("its command cannot start: {}", cause) from None
        except ExceptionGroup:  # a pipe broke, and the report says why
            pass
        report.seek(0)
        raise CutOff(report.read() or Phrase("its process was killed"))


def _environment(toolset: Toolset) -> dict[str, str]:
    spec = toolset.spec
    environment = {
        name: value
        for name, value in os.environ.items()
        if _INHERITED.fullmatch(name) and not (name.upper().endswith("_PROXY") and "@" in value)
    }
    # So `python` and `lingloom` are ours, also where our virtual environment was never activated.
    ours, path = os.path.dirname(sys.executable), environment.get("PATH", os.defpath)
    environment["PATH"] = path if ours in path.split(os.pathsep) else f"{ours}{os.pathsep}{path}"
    token = {spec.token_variable: toolset.token} if spec.token_variable and toolset.token else {}
    return environment | spec.env | token
