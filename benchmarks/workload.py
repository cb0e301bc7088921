"""The turns that every engine is timed on.

The plain one has a supervisor, two specialists and five model calls in a row. In the tool turn, one agent
looks up five orders, one after another, and then answers.
"""

import asyncio
import json
import multiprocessing
import random
import re
import string
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from pathlib import Path

from lingloom.history import fit_history
from lingloom.messages import Exchange, Message
from lingloom.providers.base import Call, Endpoint, Prompt
from lingloom.providers.gateway import Gateway
from lingloom.providers.provider import Provider
from lingloom.providers.reply import ReplyWriter
from lingloom.specs import AgentSpec, ConnectionSpec
from lingloom.steps import Usage

_random = random.Random(1)
MESSAGE, DRAFT, CHECK, ANSWER = (
    "".join(_random.choices(string.ascii_lowercase + "    ", k=1000)).strip() for _ in "1234"
)
ROUTES = [
    json.dumps({"next_agent": "writer", "response": ""}),
    json.dumps({"next_agent": "checker", "response": ""}),
    json.dumps({"next_agent": "__end__", "response": ANSWER}),
]
TEXT_BYTES = len(MESSAGE + DRAFT + CHECK + "".join(ROUTES))
EXCHANGE_TOKENS = (len(MESSAGE) + len(ANSWER) + 6) // 4
CONTEXT_TOKENS = 32_000
"""Lingloom's default. The peers' history is cut to it in the same way."""

TOOL_AGENT = "clerk"
ORDERS = ["A1", "A2", "A3", "A4", "A5"]
RESULTS = {order: f"{order} {DRAFT[:200].strip()}" for order in ORDERS}

Model = Callable[[str, Sequence[Sequence[str]], Sequence[str]], Awaitable[str]]
"""Takes the agent's name, the earlier (message, answer) pairs and this turn's message and replies so far."""


def reply_of(agent: str, replies_so_far: int) -> str:
    return ROUTES[replies_so_far] if agent == "lead" else DRAFT if agent == "writer" else CHECK


async def look_up(order: str) -> str:
    """Find an order."""
    return RESULTS[order]


class InstantProvider(Provider):
    def __init__(self, delay: float = 0) -> None:
        self._delay = delay

    async def complete(self, call: Call, reply: ReplyWriter) -> None:
        if self._delay:
            await asyncio.sleep(self._delay)
        reply.write(text := reply_of(call.agent.model, len(call.prompt.messages) // 2))
        reply.usage = Usage(1000, len(text) // 4)  # as the model over HTTP reports it


async def instant_model(agent: str, history: Sequence[Sequence[str]], said: Sequence[str]) -> str:
    return reply_of(agent, len(said) - 1)


class _Deaf:
    on_text = on_reasoning = on_loss = on_retry = staticmethod(lambda *_: None)


@asynccontextmanager
async def peer_model(url: str | None) -> AsyncIterator[Model]:
    """In process without a URL. With one, over HTTP through the very client that Lingloom uses."""
    if url is None:
        yield instant_model
        return
    gateway = Gateway(Path())
    endpoint = Endpoint("main", ConnectionSpec(kind="openai", base_url=url))
    agents = {name: AgentSpec(connection="main", model=name) for name in ("lead", "writer", "checker")}

    async def model(agent: str, history: Sequence[Sequence[str]], said: Sequence[str]) -> str:
        numbers = range(len(history))[-(CONTEXT_TOKENS // EXCHANGE_TOKENS + 1) :]
        earlier = fit_history(
            [Exchange(n + 1, *history[n], EXCHANGE_TOKENS) for n in numbers], CONTEXT_TOKENS
        )
        messages = [
            Message("user", said[0]),
            *(Message("user", f"## Reply from {text}") for text in said[1:]),
        ]
        return (
            await gateway.complete(Call(endpoint, agents[agent], Prompt("", earlier, messages)), _Deaf())
        ).text

    try:
        yield model
    finally:
        await gateway.close()


@contextmanager
def model_server() -> Iterator[str]:
    """The same replies from another process, which does as little as HTTP allows. Yields its base URL."""
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    process = spawn.Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    try:
        yield f"http://127.0.0.1:{ours.recv()}/v1"
    finally:
        process.kill()
        process.join()


def _serve(pipe) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                if head.startswith(b"GET"):  # Lingloom asks once whether the service is Ollama
                    writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                    continue
                body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                agent = re.search(rb'"model": ?"(\w+)"', body)[1].decode()
                if agent == TOOL_AGENT:
                    is_stream = re.search(rb'"stream": ?true', body) is not None
                    # An engine gets the answer only by sending the result of each call.
                    results = sum(result.encode() in body for result in RESULTS.values())
                    writer.write(_clerks_response(results, is_stream))
                else:
                    writer.write(_response(reply_of(agent, body[-8000:].count(b"## Reply from"))))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def serve() -> None:
        server = await asyncio.start_server(answer, "127.0.0.1", 0, limit=1 << 20)
        pipe.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(serve())


def _response(text: str) -> bytes:
    chunks = [
        {"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]},
        {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": len(text) // 4}},
    ]
    return _stream(chunks)


@cache
def _clerks_response(results: int, is_stream: bool) -> bytes:
    message, reason = {"role": "assistant", "content": ANSWER}, "stop"
    if results < len(ORDERS):
        function = {"name": "look_up", "arguments": json.dumps({"order": ORDERS[results]})}
        call = {"index": 0, "id": f"call_{results}", "type": "function", "function": function}
        message, reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    head = {"id": f"chatcmpl-{results}", "object": "chat.completion", "created": 1, "model": TOOL_AGENT}
    choices = [{"index": 0, "delta" if is_stream else "message": message, "finish_reason": reason}]
    usage = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}
    if is_stream:
        return _stream([head | {"choices": choices}, head | {"choices": [], "usage": usage}])
    return _http(b"application/json", json.dumps(head | {"choices": choices, "usage": usage}).encode())


def _stream(chunks: Sequence[object]) -> bytes:
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    return _http(b"text/event-stream", events.encode() + b"data: [DONE]\n\n")


def _http(content_type: bytes, body: bytes) -> bytes:
    return b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s" % (
        content_type,
        len(body),
        body,
    )
