"""What Coze's bots and workflows share: event streams, usage, and errors that come with HTTP 200."""

import json
from collections.abc import Callable
from typing import Any

from lingbase.phrases import Phrase
from lingloom.providers import failures
from lingloom.providers.failures import Cause, Failure
from lingloom.providers.http import Response, cause_of, decode
from lingloom.providers.reply import ReplyWriter, token_count
from lingloom.steps import Usage

BUSY = Cause("provider_busy", "is still busy with an earlier message of this conversation", "Try again later")
UNKNOWN_CONVERSATION = 4002

_NOT_PUBLISHED = Cause(
    "model_not_found", "did not find the bot or workflow", "Check its id, and publish it to the API in Coze"
)
_CAUSES = {
    **dict.fromkeys((4009, 4013, 4020), failures.RATE_LIMITED),
    **dict.fromkeys((4008, 4011, 4019, 4022), failures.NO_CREDIT),
    **dict.fromkeys((4100, 700012006), failures.BAD_TOKEN),
    **dict.fromkeys((4006, 4015, 4200), _NOT_PUBLISHED),
    4010: failures.TOO_LONG,
    4016: BUSY,
    4101: failures.FORBIDDEN,
    4315: Cause(
        "workflow_ended", "says that the workflow has already ended", "Send a new message to run it anew"
    ),
    5000: failures.SERVICE_FAULT,
}

Handler = Callable[[bytes, bytes], bool]
"""Takes an event's name and data, and returns whether the stream is over."""


def error(response: Response, code: object, message: object) -> Failure:
    number = int(str(code)) if str(code).isdecimal() else 0
    cause = _CAUSES.get(number) or cause_of(response.status)
    return response.failure(cause, Phrase("code {}: {}", code, message), number)


async def read_result(response: Response) -> Any:
    """The data of a JSON reply."""
    body = await response.body()
    try:
        document = decode(body)
        code = document["code"]
    except (Failure, KeyError, TypeError):
        cause = failures.GARBLED if response.status < 300 else cause_of(response.status)
        raise response.failure(cause, body.decode(errors="replace")) from None
    if code or response.status >= 300:
        raise error(response, code, document.get("msg"))
    return document.get("data")


async def expect_stream(response: Response, reply: ReplyWriter) -> None:
    reply.trace_id = response.trace_id
    if not await response.is_stream():
        await read_result(response)
        raise response.failure(failures.GARBLED, Phrase("JSON in place of a stream"))


async def follow(response: Response, handle: Handler) -> None:
    while events := await response.events():
        for name, data in events:
            if handle(name, data):
                await response.drain()
                return


def fields(data: bytes) -> dict[str, Any]:
    document = decode(data)
    if not isinstance(document, dict):
        raise Failure(failures.GARBLED, Phrase("not an object: {}", document))
    return document


def parsed(value: object) -> Any:
    """JSON that is nested in a string. None if the string is not JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None


def part(document: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := document.get(key), dict) else {}


def text(document: dict[str, Any], key: str) -> str:
    return str(document.get(key) or "")


def note_usage(document: dict[str, Any], reply: ReplyWriter) -> None:
    usage = part(document, "usage")
    counted = Usage(token_count(usage.get("input_count")), token_count(usage.get("output_count")))
    if counted.total:
        reply.usage = counted
