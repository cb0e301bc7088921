"""A turn in the shapes of the Responses API: whole, or as events."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from lingloom.marks import find_marks
from lingloom.records import Status, Turn
from lingloom.steps import ClientCallStep
from lingloom.text import to_json
from lingloom.web.api.openai import wire

_STATUSES = {
    Status.QUEUED: "queued",
    Status.RUNNING: "in_progress",
    Status.FAILED: "failed",
    Status.STOPPED: "cancelled",
}


class ResponseEvents:
    """Implements `serving.Format`. `echoed` are the fields of the request that a response repeats."""

    def __init__(self, turn: Turn, echoed: Mapping[str, Any]) -> None:
        # A turn that goes on after a client's results gives several responses, each with an id of its own.
        name = f"{turn.id}_{wire.last_result_position(turn)}"
        self._head = {
            "id": f"resp_{name}",
            "object": "response",
            "created_at": int(turn.created_at.timestamp()),
            "model": turn.team,
            "error": None,
            "incomplete_details": None,
            "output": [],
            "usage": None,
            "metadata": {},
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "text": {"format": {"type": "text"}},
            **echoed,
        }
        self._message = {"id": f"msg_{name}", "type": "message", "role": "assistant"}
        self._place = {"item_id": f"msg_{name}", "output_index": 0, "content_index": 0}
        self._numbers = count()
        self._has_begun = False

    def whole(self, turn: Turn, text: str) -> dict[str, Any]:
        output = [self._whole_message(turn, text)] if text or turn.status is Status.DONE else []
        output += (_call(turn, call) for call in turn.client_calls)
        fields = {"status": _STATUSES.get(turn.status, "completed"), "output": output, "usage": _usage(turn)}
        if wire.is_cut_short(turn):
            fields |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        if turn.error:
            fields["error"] = {"code": "server_error", "message": turn.error.message}
        return self._head | fields | wire.extensions(turn)

    def opening(self) -> bytes:
        begun = self._head | {"status": "in_progress"}
        return self._event("created", response=begun) + self._event("in_progress", response=begun)

    def piece(self, text: str) -> bytes:
        return self._begin_message() + self._event(
            "output_text.delta", **self._place, delta=text, logprobs=[]
        )

    def ending(self, turn: Turn, text: str) -> bytes:
        whole = self.whole(turn, text)
        events = [event for index, item in enumerate(whole["output"]) for event in self._close(item, index)]
        return b"".join(events) + self._event(whole["status"], response=whole)

    def failure(self, error: Exception) -> bytes:
        body = wire.error_body(error)  # OpenAI's SDKs raise an event that has `error`
        return wire.event(
            {**body, **body["error"], "type": "error", "sequence_number": next(self._numbers)}, "error"
        )

    def _begin_message(self) -> bytes:
        if self._has_begun:
            return b""
        self._has_begun = True
        item = self._message | {"status": "in_progress", "content": []}
        added = self._event("output_item.added", output_index=0, item=item)
        return added + self._event("content_part.added", **self._place, part=_part("", []))

    def _close(self, item: dict[str, Any], index: int) -> Iterator[bytes]:
        if item["type"] == "message":
            (part,) = item["content"]
            yield self._begin_message()
            yield self._event("output_text.done", **self._place, text=part["text"], logprobs=[])
            yield self._event("content_part.done", **self._place, part=part)
        else:
            place, arguments = {"item_id": item["id"], "output_index": index}, item["arguments"]
            begun = item | {"arguments": "", "status": "in_progress"}
            yield self._event("output_item.added", output_index=index, item=begun)
            yield self._event("function_call_arguments.delta", **place, delta=arguments)
            yield self._event("function_call_arguments.done", **place, name=item["name"], arguments=arguments)
        yield self._event("output_item.done", output_index=index, item=item)

    def _whole_message(self, turn: Turn, text: str) -> dict[str, Any]:
        cited = {citation.number: citation.document or "removed" for citation in turn.citations}
        annotations = [
            {"type": "file_citation", "file_id": str(number), "filename": cited[number], "index": mark.start}
            for mark in (find_marks(text) if cited else ())
            for number in mark.numbers
            if number in cited
        ]
        return self._message | {"status": "completed", "content": [_part(text, annotations)]}

    def _event(self, name: str, /, **fields: Any) -> bytes:
        kind = f"response.{name}"
        return wire.event({"type": kind, "sequence_number": next(self._numbers), **fields}, kind)


def _part(text: str, annotations: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}


def _call(turn: Turn, call: ClientCallStep) -> dict[str, Any]:
    call_id = wire.call_id(turn, call)
    named = {"id": f"fc_{call_id}", "call_id": call_id, "name": call.tool}
    return {"type": "function_call", **named, "arguments": to_json(call.arguments), "status": "completed"}


def _usage(turn: Turn) -> dict[str, Any]:
    return wire.usage_of(turn, "input_tokens", "output_tokens") | {
        "output_tokens_details": {"reasoning_tokens": 0}
    }
