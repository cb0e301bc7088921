"""Turns the pieces that a service sends into a clean reply, passing them on as they come."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from lingbase.limits import MAX_RECORD_BYTES
from lingbase.phrases import Phrase
from lingloom.messages import ToolCall
from lingloom.providers import failures
from lingloom.providers.base import Listener, Reply
from lingloom.providers.failures import Failure
from lingloom.steps import Usage
from lingloom.text import storable

MAX_TOOL_CALLS = 1000

_OPEN, _CLOSE = "<think>", "</think>"
_OPENING = re.compile(rf"\s*{_OPEN}")
_QUOTED_CLOSE = re.compile(rf"""[ "'“‘「]{_CLOSE}(?!\n)""")


def token_count(reported: object) -> int:
    """A count from a service, or 0 if it is nonsense that would upset a budget or a column."""
    return int(reported) if isinstance(reported, int | float) and 0 < reported < 2**31 else 0


def _whole_pairs(text: str) -> str:
    """Storable text, with the two halves of each UTF-16 pair made one character again."""
    return storable(text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace"))


def _end_of_thought(text: str) -> int | None:
    """The position of a `</think>` with no opening tag, unless the text only talks about the tag."""
    thought, found, _ = text.partition(_CLOSE)
    is_quoted = thought.count("`") % 2 or _QUOTED_CLOSE.match(text, max(0, len(thought) - 1))
    return len(thought) if found and not is_quoted and _OPEN not in thought else None


class ReplyWriter:
    """One attempt's reply. A provider calls `write`, `reason` and `call_tool`, and sets fields that apply.

    `<think>` opens reasoning only before the text begins: later on, it is something the model talks about.
    Some chat templates put that tag in the prompt, so that only `</think>` comes. That shows only at the end,
    unless `opens_in_thought` expects it.
    """

    usage: Usage | None = None
    cached_tokens = 0
    """How many of the input tokens the service had cached."""
    truncated = False
    state: Mapping[str, Any] | None = None
    is_question = False
    suggestions: Sequence[str] = ()
    echo: Mapping[str, Any] | None = None
    trace_id = ""
    can_repeat = True
    """False while the service may have done something that must not be done twice."""

    opened_in_thought = False

    _size = 0
    _held = ""
    """What may be the start of a tag."""
    _half_pair = ""

    def __init__(self, listener: Listener, *, opens_in_thought: bool = False) -> None:
        self._is_thinking = opens_in_thought
        self._presumed_reasoning: list[str] | None = [] if opens_in_thought else None
        """What has been taken for reasoning, with no tag yet to prove it."""
        self._listener = listener
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: dict[str, ToolCall] = {}

    @property
    def has_begun(self) -> bool:
        return self._size > 0

    @property
    def has_text(self) -> bool:
        return bool(self._text)

    @property
    def text(self) -> str:
        return "".join(self._text)

    def write(self, piece: str) -> None:
        piece = self._clean(piece)
        if self._presumed_reasoning is not None:
            self._presumed_reasoning.append(piece)
        if not self._text:
            piece = self._skip_to_text(piece)
        if piece:
            self._text.append(piece)
            self._listener.on_text(piece)

    def reason(self, piece: str) -> None:
        if self._presumed_reasoning == []:  # the service keeps the reasoning apart after all
            self._presumed_reasoning, self._is_thinking = None, False
        self._add_reasoning(self._clean(piece))

    def call_tool(
        self,
        name: str,
        arguments: str | Mapping[str, Any],
        *,
        id: str = "",
        echo: Mapping[str, Any] | None = None,
    ) -> None:
        """Add a whole call. One without an id of its own gets one, so that its result can name it."""
        if len(self._calls) == MAX_TOOL_CALLS:
            raise Failure(failures.GARBLED, Phrase("over {:,} tool calls", MAX_TOOL_CALLS))
        if not (id := storable(id)) or id in self._calls:
            id = secrets.token_hex(5)[:9]  # Mistral takes only nine letters or digits
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        name = storable(name[:200]) or "unnamed"
        self._calls[id] = ToolCall(id=id, name=name, arguments=_whole_pairs(text), echo=dict(echo or {}))

    def count_arguments(self, piece: str) -> None:
        """Hold a call that is still arriving to the limits on a reply."""
        self._count_size(len(piece))
        self._listener.on_arguments(piece)

    def finish(self) -> Reply:
        if self._presumed_reasoning is not None and not self.truncated:  # no tag came, so it was the text
            text, self._presumed_reasoning = "".join(self._presumed_reasoning), None
            self._is_thinking, self._held, self._reasoning = False, "", []
            self.write(text)
        if self._held and not self._is_thinking:
            self._text.append(self._held)
            self._listener.on_text(self._held)
        if not self._reasoning and (end := _end_of_thought(text := self.text)) is not None:
            self._reasoning, self.opened_in_thought = [text[:end]], True
            self._text = [rest] if (rest := text[end + len(_CLOSE) :].lstrip()) else []
        if not (self._text or self._calls):
            raise Failure(failures.ALL_REASONING if self.truncated else failures.EMPTY)
        return Reply(
            self.text,
            "".join(self._reasoning).rstrip(),
            self.usage,
            self.truncated,
            self.state,
            self.is_question,
            self.suggestions,
            list(self._calls.values()),
            self.echo,
            self.cached_tokens,
        )

    def _clean(self, piece: str) -> str:
        if self._half_pair or storable(piece) != piece:
            piece = self._join_pairs(piece)
        self._count_size(len(piece.encode()))
        return piece

    def _count_size(self, size: int) -> None:
        self._size += size
        if self._size > MAX_RECORD_BYTES:
            raise Failure(failures.TOO_LARGE)

    def _join_pairs(self, piece: str) -> str:
        """Services that count in UTF-16 can cut an emoji in two between chunks."""
        piece, self._half_pair = self._half_pair + piece, ""
        if "\ud800" <= piece[-1] <= "\udbff":
            piece, self._half_pair = piece[:-1], piece[-1]
        return _whole_pairs(piece)

    def _skip_to_text(self, piece: str) -> str:
        """Take white space and `<think>` blocks off the front, and return the text that follows."""
        rest, self._held = self._held + piece, ""
        at = 0
        while True:
            if self._is_thinking:
                end = rest.find(_CLOSE, at)
                if end < 0:
                    self._think_up_to_tag(rest[at:])
                    return ""
                self._add_reasoning(rest[at:end])
                at, self._is_thinking = end + len(_CLOSE), False
                if self._presumed_reasoning is not None:
                    self._presumed_reasoning, self.opened_in_thought = None, True
            elif opening := _OPENING.match(rest, at):
                at, self._is_thinking = opening.end(), True
            else:
                text = rest[at:].lstrip()
                if not _OPEN.startswith(text):
                    return text
                self._held = text
                return ""

    def _think_up_to_tag(self, thought: str) -> None:
        if (start := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[start:]):
            thought, self._held = thought[:start], thought[start:]
        self._add_reasoning(thought)

    def _add_reasoning(self, piece: str) -> None:
        if piece := piece if self._reasoning else piece.lstrip():
            self._reasoning.append(piece)
            self._listener.on_reasoning(piece)
