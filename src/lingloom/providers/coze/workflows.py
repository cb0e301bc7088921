"""A run of a Coze workflow, up to its end or its next question."""

import json
from dataclasses import dataclass
from typing import Any

from lingbase.limits import MAX_RECORD_BYTES
from lingbase.phrases import Phrase
from lingloom.providers import failures
from lingloom.providers.base import Call
from lingloom.providers.coze import forms, wire
from lingloom.providers.failures import Failure
from lingloom.providers.http import Http, Response
from lingloom.providers.reply import ReplyWriter
from lingloom.steps import Usage
from lingloom.text import storable

_NOT_STARTED = (failures.UNREACHABLE, failures.RATE_LIMITED)
_INPUT_NODE = 5
_PIECES_TO_TELL = 50
"""After this many pieces, an output that still looks like a repeat is compared only at its end."""


async def run_workflow(http: Http, call: Call, reply: ReplyWriter) -> None:
    if call.person_said is not None and call.state and (fields := call.state.get("fields")):
        values = forms.filled(fields, call.state.get("values", {}), call.person_said)
        if missing := forms.missing(fields, values):
            reply.write(forms.question(missing))
            reply.is_question, reply.state, reply.usage = True, {**call.state, "values": values}, Usage()
            return
        call = call._replace(person_said=json.dumps(values, ensure_ascii=False))
    reply.can_repeat = False
    has_started = False
    try:
        with await http.send(call.endpoint, *_request(call)) as response:
            await wire.expect_stream(response, reply)
            has_started = True
            run = _Run(response, reply)
            await wire.follow(response, run.handle)
        if not run.has_ended:
            raise Failure(failures.CUT_OFF)
    except Failure as failure:
        reply.can_repeat = not has_started and failure.cause in _NOT_STARTED
        if failure.cause.transient and not reply.can_repeat:
            advice = Phrase("The workflow may have acted already, so check that before you run it again")
            failure.cause = failure.cause._replace(advice=advice, transient=False)
        raise


def _request(call: Call) -> tuple[str, dict[str, Any]]:
    workflow = {"workflow_id": call.agent.workflow_id}
    if call.person_said is not None and call.state:
        interrupt = {name: call.state[name] for name in ("event_id", "interrupt_type")}
        return "/v1/workflow/stream_resume", {**workflow, **interrupt, "resume_data": call.person_said}
    extra = call.endpoint.spec.extra_body | call.agent.extra_body
    parameters = {
        **wire.part(extra, "parameters"),
        "input": call.prompt.messages[-1].content,
        "username": call.user,
    }
    return "/v1/workflow/stream_run", {**extra, **workflow, "parameters": parameters}


@dataclass
class _Output:
    """What one node says."""

    pieces: list[str]
    is_finished: bool = False
    is_showing: bool = False


class _Run:
    """Shows the nodes' outputs one after another, although parallel nodes send theirs mixed."""

    def __init__(self, response: Response, reply: ReplyWriter) -> None:
        self._response = response
        self._reply = reply
        self._open: dict[str, _Output] = {}
        self._unshown: list[_Output] = []
        self._size = 0
        self._fields: list[forms.Field] = []
        self.has_ended = False

    def handle(self, name: bytes, data: bytes) -> bool:
        if name == b"Message":
            self._on_message(wire.fields(data))
        elif name == b"Error":
            problem = wire.fields(data)
            raise wire.error(self._response, problem.get("error_code"), problem.get("error_message"))
        elif name in (b"Done", b"Interrupt"):
            for output in self._unshown:
                output.is_finished = True
            self._show()
            self._reply.state = {}
            if name == b"Interrupt":
                self._ask(wire.fields(data))
            self.has_ended = True
        return self.has_ended

    def _on_message(self, message: dict[str, Any]) -> None:
        if fields := forms.in_message(message):  # it is put into words at the interrupt that follows
            self._fields = fields
            return
        node = wire.text(message, "node_execute_uuid") or wire.text(message, "node_title")
        if node not in self._open:
            self._open[node] = _Output([])
            self._unshown.append(self._open[node])
        if content := wire.text(message, "content"):
            self._open[node].pieces.append(content)
        self._size += len(content)
        if self._size > MAX_RECORD_BYTES:
            raise Failure(failures.TOO_LARGE)
        if message.get("node_is_finish"):
            self._open.pop(node).is_finished = True
        wire.note_usage(message, self._reply)
        self._show()

    def _show(self) -> None:
        reply = self._reply
        while self._unshown:
            output = self._unshown[0]
            if output.is_showing:
                reply.write("".join(output.pieces))
            elif text := self._opening(output):
                reply.write(f"\n\n{text}")
                output.is_showing = True
            if output.is_showing:
                output.pieces.clear()
            if not output.is_finished:
                return
            del self._unshown[0]

    def _opening(self, output: _Output) -> str:
        """What can be shown of a new output. The end node may wrap it in JSON, or repeat another."""
        may_be_wrapped = output.pieces and output.pieces[0].lstrip().startswith("{")
        if not output.is_finished and (may_be_wrapped or len(output.pieces) > _PIECES_TO_TELL):
            return ""
        text, shown = "".join(output.pieces), self._reply.text
        if not output.is_finished:
            return "" if text.strip() in shown else text
        text = _unwrap(text)
        is_repeat = f"\n\n{text.strip()}\n\n" in f"\n\n{shown.rstrip()}\n\n"
        return "" if is_repeat or (shown and text.strip() in ("", "{}")) else text

    def _ask(self, interrupt: dict[str, Any]) -> None:
        reply, data = self._reply, wire.part(interrupt, "interrupt_data")
        if not (data.get("event_id") and isinstance(data.get("type"), int)):
            raise Failure(failures.GARBLED, Phrase("an interrupt that cannot be resumed"))
        fields = (forms.in_interrupt(data) or self._fields) if data["type"] == _INPUT_NODE else []
        if fields:
            reply.write(f"\n\n{forms.question(fields)}")
        elif not reply.has_text:
            reply.write(f"The workflow needs your input at: {wire.text(interrupt, 'node_title')}")
        reply.is_question = True
        reply.state = {"event_id": storable(wire.text(data, "event_id")), "interrupt_type": data["type"]}
        if fields:
            reply.state = {**reply.state, "fields": fields}


def _unwrap(text: str) -> str:
    """The text inside `{"output": "..."}`. A result of any other shape stays JSON."""
    match wire.parsed(text):
        case {"output": str(output), **others} if not others:
            return output
    return text
