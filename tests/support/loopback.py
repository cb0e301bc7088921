"""What the stand-in services share: a real HTTP server on loopback, run by a background thread.

A script is a plain or async function from a `Request` to a reply. It runs on the server's event loop, so it
must not block: to keep a call open, put a `Hold` in the reply.
"""

import asyncio
import inspect
import json
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

PATIENCE_SECONDS = 60


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    """Names are in lower case."""
    body: dict
    client_port: int
    hung_up: threading.Event = field(default_factory=threading.Event)
    """Set if the client left before the reply ended."""


class Hold:
    """A point in a reply where the server waits for `release()`. It can hold many calls at once."""

    def __init__(self):
        self.arrivals = 0
        self.is_released = False

    def release(self):
        self.is_released = True

    def wait(self, arrivals=1):
        """Block until so many calls have come this far."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.arrivals < arrivals:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.arrivals} of {arrivals} calls reached the hold")
            time.sleep(0.002)

    async def reached(self, arrivals=1):
        """`wait`, for async tests."""
        await asyncio.to_thread(self.wait, arrivals)

    async def block(self):
        self.arrivals += 1
        while not self.is_released:
            await asyncio.sleep(0.002)


class Raw:
    """A reply exactly as given.

    Each part is bytes, a dict (sent as a `data:` event), a `Hold`, a pause in seconds or a function to call.
    `delay` comes before the headers. `cut` drops the connection in place of a proper end.
    """

    def __init__(
        self, *parts, status=200, headers=None, content_type="text/event-stream", delay=0, cut=False
    ):
        self.parts = parts
        self.status = status
        self.headers = {"Content-Type": content_type, **(headers or {})}
        self.delay = delay
        self.cut = cut


def json_reply(document, status=200, headers=None):
    return Raw(json.dumps(document).encode(), status=status, headers=headers, content_type="application/json")


class LoopbackService:
    """A context manager. `requests` lists the calls to a model, and `all_requests` everything."""

    base_path = ""
    trace_header = "x-request-id"

    def __init__(self, script, *, token=None, record=True):
        self.script = script
        self.token = token
        self.requests = []
        self.all_requests = []
        self._record = record
        self._count = 0
        self._errors = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.port = self._run(self._start())
        self.url = f"http://127.0.0.1:{self.port}{self.base_path}"
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._errors:
            raise self._errors[0]

    async def respond(self, request):
        """The `Raw` reply to a request."""
        raise NotImplementedError

    def make_request(self, *fields):
        return Request(*fields)

    async def run_script(self, request):
        if self._record:
            self.requests.append(request)
        reply = self.script(request)
        return await reply if inspect.isawaitable(reply) else reply

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(PATIENCE_SECONDS)

    async def _start(self):
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        return self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _handle(self, incoming):
        port = incoming.transport.get_extra_info("peername")[1]
        body = json.loads(await incoming.content.read() or "{}")
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        request = self.make_request(incoming.method, incoming.path, dict(incoming.query), headers, body, port)
        if self._record:
            self.all_requests.append(request)
        try:
            return await self._send(incoming, await self.respond(request))
        except (asyncio.CancelledError, ConnectionError):
            request.hung_up.set()
            raise asyncio.CancelledError from None
        except Exception as error:  # a fault in a script fails the test when the service closes
            self._errors.append(error)
            return web.Response(status=418, text=f"The stand-in's script failed: {error!r}")

    async def _send(self, incoming, raw):
        if raw.delay:
            await asyncio.sleep(raw.delay)
        self._count += 1
        headers = {self.trace_header: f"trace-{self._count}", **raw.headers}
        response = web.StreamResponse(status=raw.status, headers=headers)
        await response.prepare(incoming)
        for part in raw.parts:
            if isinstance(part, Hold):
                await part.block()
            elif isinstance(part, int | float):
                await asyncio.sleep(part)
            elif callable(part):
                part()
            else:
                await response.write(
                    part if isinstance(part, bytes) else f"data: {json.dumps(part)}\n\n".encode()
                )
        if raw.cut:
            incoming.transport.close()
        else:
            await response.write_eof()
        return response


def in_turn(*replies):
    """A script that gives these replies in order, then the last one for good."""
    left = list(replies)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]
