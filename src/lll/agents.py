"""The coding agents that `--agent` knows, and how each is started with nobody at the keyboard.

Each reads the brief on standard input, may edit its working directory and the workdir, and may run the task's
checks. The flags are those of Claude Code 2.1, Codex 0.177 and Gemini CLI 0.72.
"""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence

from lingbase.errors import Refusal
from lingbase.names import suggest
from lll.store.rows import Row
from lll.texts import one_line


def _claude(workdir: str, commands: Sequence[str]) -> list[str]:
    return [
        *("-p", "--permission-mode", "acceptEdits", "--add-dir", workdir),
        *("--allowedTools", *(f"Bash({command}:*)" for command in commands)),
        *("--output-format", "stream-json", "--verbose"),  # as text, it prints nothing until it ends
    ]


def _codex(workdir: str, commands: Sequence[str]) -> list[str]:
    """It may run any command, inside its own sandbox."""
    return ["exec", "--sandbox", "workspace-write", "--add-dir", workdir, "--skip-git-repo-check"]


def _gemini(workdir: str, commands: Sequence[str]) -> list[str]:
    """Input that is not a terminal makes it headless."""
    return [
        *("--approval-mode", "auto_edit", "--skip-trust", "--include-directories", workdir),
        *(f"--allowed-tools=run_shell_command({command})" for command in commands),
    ]


AGENTS: dict[str, Callable[[str, Sequence[str]], list[str]]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
}


def agent_of(row: Row) -> str | None:
    """The known agent that does a task. Its `agent` field is that name, and then any options."""
    name = str(row.get("agent") or "").partition(" ")[0]
    return name if name in AGENTS and not row.get("command") else None


def agent_fields(typed: str) -> Row:
    """The task fields for a known agent, or for a command of the user's own."""
    import shutil

    program, _, options = typed.strip().partition(" ")
    if program.lower() in AGENTS:
        return {"executor": "agent", "agent": f"{program.lower()} {options}".strip(), "command": None}
    found = shutil.which(os.path.expanduser(program))
    if not found:
        message = (
            f"{program[:100]!r} is neither a known agent nor a program.{suggest(program, AGENTS)} "
            f"Use {', '.join(AGENTS)} or your own command."
        )
        raise Refusal("unknown_agent", message)
    if os.sep in program:  # the task runs in another folder
        program = shlex.quote(os.path.abspath(found))
    return {"executor": "agent", "agent": None, "command": f"{program} {options}".strip()}


def agent_command(task: Row, workdir: str, checks: Iterable[str]) -> str:
    name, _, options = task["agent"].partition(" ")
    parts = (part.strip() for check in checks for part in check.split("&&"))
    # Any other character might be read as part of the agent's own syntax for permissions.
    commands = [part for part in dict.fromkeys(parts) if re.fullmatch(r"[\w ./:=@+-]+", part)]
    return f"{shlex.join([name, *AGENTS[name](workdir, [*commands, 'lll task ask'])])} {options}".strip()


def transcript(lines: Iterable[str]) -> Iterator[str]:
    """Turn Claude Code's stream of events into what it said and did. Any other line stays as it is."""
    last = ""
    for line in lines:
        for text in _event_texts(line.rstrip("\n")):
            if text and text != last:  # its result repeats its last message
                yield (last := text)


def _event_texts(line: str) -> list[str]:
    try:
        event = json.loads(line)
        if event["type"] == "result":
            return [str(text) for text in event.get("errors") or [event.get("result") or ""]]
        parts = event["message"]["content"] if event["type"] == "assistant" else []
        return [
            f"[{part['name']}] {one_line(json.dumps(part['input'], ensure_ascii=False), 200)}"
            if part["type"] == "tool_use"
            else str(part.get("text") or "")
            for part in parts
        ]
    except (ValueError, LookupError, TypeError, RecursionError):
        return [line]
