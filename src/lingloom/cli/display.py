"""A turn on a terminal: the answer on standard output, everything else on standard error."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from typing import Self

import click

from lingbase.replies import printable
from lingloom.records import Approval, Citation, Event, Status, Turn
from lingloom.steps import (
    ApprovalStep,
    CallStep,
    DecisionStep,
    IntentStep,
    OutputStep,
    PersonStep,
    ReplyStep,
    RequestStep,
    RoutingStep,
    SearchStep,
    Step,
    StepKey,
    ToolStep,
)
from lingloom.templates.control import END
from lingloom.text import exact_json

_TOOL_ENDINGS = {
    "ok": "is done",
    "error": "failed",
    "denied": "was denied",
    "unknown": "has an unknown outcome",
}


class TurnDisplay:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._working: dict[StepKey, int] = {}
        self._is_answering = False
        self._earlier: set[int] = set()
        """The positions of steps that were recorded before this command joined the turn."""
        self._line_is_open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_line()
        self._set_status("")

    def show(self, event: Event) -> None:
        if event.kind == "accepted" and event.turn and event.turn.steps:
            self._earlier = {step.position for step in event.turn.steps}
        elif event.step and event.step.position in self._earlier:
            return
        elif event.kind == "answer":
            self._write_answer(event.text)
        elif event.kind == "queued":
            self.note(f"Queued. {event.text}")
        elif event.kind == "end" and event.turn:
            self._close_line()
            self.note("\n".join([*_sources(event.turn), _closing(event.turn)]))
        elif isinstance(event.step, ToolStep) and self._is_answering:
            self._close_line()
            self.note(f"  {_step_line(event.step)}")
        elif event.key and not self._is_answering:
            self._show_step(event, event.key)

    def note(self, text: str) -> None:
        self._set_status("")
        click.secho(printable(text), err=True, dim=True)

    def note_uncited(self, shown: list[Citation]) -> None:
        """Small models often leave out the marks, and the reader still needs to know where to check."""
        self._close_line()
        places = "; ".join(dict.fromkeys(passage.place for passage in shown))
        self.note(f"The answer cites no passage. The search found: {places}")

    def _show_step(self, event: Event, key: StepKey) -> None:
        if event.step:
            self._working.pop(key, None)
            self.note(f"  {_step_line(event.step)}")
        elif event.kind in ("step_start", "tool_start"):
            self._working[key] = 0
            if not self._is_terminal:
                self.note(f"{key.node} calls {event.text}" if event.text else f"{key.node} is working")
        else:
            self._working[key] = self._working.get(key, 0) + len(event.text)
        self._set_status(
            ", ".join(f"{k.node} is working ({n:,} characters)" for k, n in self._working.items())
        )

    def _write_answer(self, text: str) -> None:
        if not self._is_answering:
            self._set_status("")
            self._is_answering = True
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
        sys.stdout.flush()
        self._line_is_open = not text.endswith("\n")

    def _close_line(self) -> None:
        """On standard error, so that standard output holds exactly the answer."""
        if self._line_is_open:
            click.echo(err=True)
            self._line_is_open = False

    def _set_status(self, text: str) -> None:
        if self._is_terminal and not self._is_answering:
            click.echo(f"\r\x1b[K{text[: shutil.get_terminal_size().columns - 1]}", err=True, nl=False)


def transcript(turn: Turn, *, with_steps: bool) -> str:
    state = f"{turn.status}, reached {turn.limit}" if turn.limit else turn.status
    lines = [f"{turn.conversation} turn {turn.turn} ({turn.team} revision {turn.revision}): {state}"]
    lines += (f"> {line}" for line in turn.input.splitlines())
    lines += (f"> attached: {file.name}" for file in turn.attachments)
    for step in turn.steps if with_steps else ():
        lines += (f"  {_step_line(step)}", *(f"    {line}" for line in step.text.splitlines()))
    lines += (turn.text, *_sources(turn))
    lines += (*map(describe_approval, turn.approvals), turn.error.message if turn.error else "")
    return "\n".join(filter(None, lines))


def describe_approval(approval: Approval) -> str:
    doubt = f"{approval.cause} It may have acted already, and approving runs it again."
    lines = [
        f"{approval.id}: {_call(approval.tool, approval.arguments)}",
        f"  For {approval.user} in {approval.conversation}, with team {approval.team}. "
        f"It waits for {approval.approver_in_words}.",
        *([f"  {doubt}"] if approval.reason == "outcome_unknown" else []),
        f"  lingloom approve {approval.id}, or: lingloom deny {approval.id} --reason TEXT",
    ]
    return "\n".join(lines)


def _sources(turn: Turn) -> list[str]:
    return [f"[{citation.number}] {citation.place}" for citation in turn.citations]


def _call(tool: str, arguments: object) -> str:
    return f"{tool} {exact_json(arguments)}"


def _step_line(step: Step) -> str:
    return f"{step.node.strip('_')}: {', '.join(_facts(step))}"


def _facts(step: Step) -> Iterator[str]:
    match step:
        case ReplyStep():
            yield f"{step.usage.total:,} tokens in {step.duration_ms / 1000:.1f} s"
            if step.unusable:
                yield f"unusable ({step.unusable})"
        case DecisionStep(fallback=str(reason)):
            yield f"fallback ({reason})"
        case SearchStep():
            yield f"passages found: {len(step.passages)}"
        case OutputStep():
            yield step.fault or "the answer fits its schema"
        case PersonStep():
            yield "answered by a person"
        case CallStep():
            yield _call_fact(step)
        case ApprovalStep():
            yield f"{'approved' if step.approved else 'denied'} by {step.by}"
    if isinstance(step, RoutingStep) and step.next_agent not in (None, END):
        yield f"chose {step.next_agent}"


def _call_fact(step: CallStep) -> str:
    if isinstance(step, IntentStep):
        return f"{step.tool or 'its workflow'} begins"
    waiting = "waits for an approval" if isinstance(step, RequestStep) else "goes to the client"
    state = _TOOL_ENDINGS[step.status] if isinstance(step, ToolStep) else waiting
    return f"{_call(step.tool, step.arguments)} {state}"


def _closing(turn: Turn) -> str:
    name = shlex.quote(turn.conversation)
    if approvals := turn.approvals:
        return "\n".join(["Waiting for an approval:", *map(describe_approval, approvals)])
    if turn.status is Status.WAITING:
        return f"Waiting for you: lingloom ask {turn.team} ANSWER --conversation {name} --answer {turn.turn}"
    if turn.status is not Status.DONE:
        return f"Turn {turn.status}, with its steps kept. To try again: lingloom resume {name}"
    limit = f"It ended early, at its {turn.limit} limit. " if turn.limit else ""
    return f"{limit}{turn.usage.total:,} tokens. To continue: --conversation {name}"
