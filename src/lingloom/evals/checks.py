"""Holding a turn to a case's checks."""

import json
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import JsonValue

from lingbase.phrases import English, Phrase
from lingloom.evals.cases import Case
from lingloom.records import Status, Turn
from lingloom.steps import ReplyStep, ToolStep
from lingloom.text import exact_json
from lingloom.tools.arguments import matcher

_MESSAGES: dict[str, English] = {
    "answer": "There is no answer. {}",
    "contains": "The answer lacks {!r}.",
    "not_contains": "The answer holds {!r}.",
    "pattern": "The answer does not match {!r}.",
    "node": "Node {!r} answered, not {!r}.",
    "tool": "{} was not called.",
    "not_tool": "{} was called.",
    "cites": "The answer does not cite {!r}.",
    "output": "The answer is not the value {}.",
    "rubric": "A model's verdict, by agent {!r}: {}",
    "judge": "Agent {!r} gave no verdict. {}",
}


class Failure(NamedTuple):
    check: str
    expected: str = ""
    got: str = ""

    def to_json(self) -> dict[str, str]:
        both = (self.expected, self.got)
        values = {"answer": both[1:], "node": both[::-1], "rubric": both, "judge": both}.get(
            self.check, both[:1]
        )
        return self._asdict() | {"message": Phrase(_MESSAGES[self.check], *values)}


def why_unanswered(turn: Turn) -> str | None:
    if turn.error:
        return turn.error.message
    if turn.status is Status.WAITING:
        return Phrase("The turn waits for a person: {}", turn.text)
    if turn.status is not Status.DONE:
        return Phrase("The turn was stopped.")
    return None if turn.text else Phrase("The turn reached its limit, {}.", turn.limit)


def failures_of(case: Case, turn: Turn) -> Iterator[Failure]:
    """All but the rubric, which needs a model."""
    if cause := why_unanswered(turn):
        yield Failure("answer", got=cause)
        return
    answer = _folded(turn.text)
    yield from (Failure("contains", text) for text in case.contains if _folded(text) not in answer)
    yield from (Failure("not_contains", text) for text in case.not_contains if _folded(text) in answer)
    yield from (Failure("pattern", pattern) for pattern in case.pattern if not _matches(pattern, turn.text))
    if case.node and case.node != (node := answering_node(turn)):
        yield Failure("node", case.node, node)
    # A call that its checks refused has no toolset, and was never made.
    called = {step.tool for step in turn.steps if isinstance(step, ToolStep) and step.toolset}
    yield from (Failure("tool", tool) for tool in case.tool if tool not in called)
    yield from (Failure("not_tool", tool) for tool in case.not_tool if tool in called)
    cited = [f"/{_folded(citation.document or '')}" for citation in turn.citations]
    for document in case.cites:
        if not any(name.endswith(f"/{_folded(document)}") for name in cited):
            yield Failure("cites", document)
    if case.output is not None and not _is_value(turn.text, case.output):
        yield Failure("output", exact_json(case.output))


def answering_node(turn: Turn) -> str:
    """The node whose reply ends the answer. A turn that reached a limit may answer with an earlier reply."""
    replies = [step for step in turn.steps if isinstance(step, ReplyStep) and step.text]
    ending = [step for step in replies if turn.text.endswith(step.text)]
    return (ending or replies)[-1].node if replies else ""


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _matches(pattern: str, text: str) -> bool:
    compiled = matcher(pattern)
    return compiled is not None and compiled.isinstance_python(text)


def _is_value(answer: str, expected: JsonValue) -> bool:
    try:
        return _fits(json.loads(answer), expected)
    except (ValueError, RecursionError):
        return False


def _fits(got: JsonValue, expected: JsonValue) -> bool:
    """An object may have more keys than are expected."""
    if isinstance(got, dict) and isinstance(expected, dict):
        return all(key in got and _fits(got[key], value) for key, value in expected.items())
    if isinstance(got, list) and isinstance(expected, list):
        return len(got) == len(expected) and all(map(_fits, got, expected))
    return got == expected and isinstance(got, bool) == isinstance(expected, bool)
