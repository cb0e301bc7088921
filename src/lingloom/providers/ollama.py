"""Ollama drops what does not fit its window, and reports no error. Its own API tells that window."""

import asyncio
import re
import time
from dataclasses import replace
from typing import Any

from lingloom.providers.base import Call, Endpoint
from lingloom.providers.failures import GARBLED, Failure
from lingloom.providers.http import Http
from lingloom.providers.openai_reply import read_whole
from lingloom.providers.reply import token_count

SURE_TO_FIT = 1500
"""A prompt that leaves room for a reply in 2,048 tokens, the smallest default that Ollama has had."""
DEFAULT_WINDOW = 4096
ASK_SECONDS = 5
KEEP_SECONDS = 60

_NUM_CTX = re.compile(r"^num_ctx\s+(\d{1,9})\b", re.MULTILINE)


class OllamaWindows:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._other_services: set[str] = set()
        self._known: dict[tuple[str, str], tuple[int | None, float]] = {}

    async def window(self, call: Call) -> int | None:
        """None for any other service, which is asked only once."""
        endpoint, model, url = call.endpoint, call.agent.model or "", call.endpoint.spec.url
        if not url.endswith("/v1") or url in self._other_services or call.tokens() <= SURE_TO_FIT:
            return None
        window, until = self._known.get((url, model), (None, 0))
        if time.monotonic() >= until:
            root = replace(
                endpoint, spec=endpoint.spec.model_copy(update={"base_url": url.removesuffix("/v1")})
            )
            try:
                window = await self._ask(root, model)
            except (Failure, TimeoutError) as failure:
                if isinstance(failure, Failure) and not failure.cause.transient:
                    self._other_services.add(url)
            self._known[url, model] = window, time.monotonic() + KEEP_SECONDS
        return window

    async def _ask(self, root: Endpoint, model: str) -> int | None:
        """The window depends on the server's settings and memory, so only a loaded model shows it."""
        if not (running := await self._running(root, model)):
            await self._optional(root, "/api/generate", {"model": model, "stream": False})  # only loads it
            running = await self._running(root, model)
        if window := token_count(running.get("context_length")):
            return window
        shown = await self._optional(root, "/api/show", {"model": model})  # an older Ollama
        if found := _NUM_CTX.search(str(shown.get("parameters"))):
            return int(found[1])
        return DEFAULT_WINDOW if (running or shown) and not shown.get("remote_host") else None

    async def _running(self, root: Endpoint, model: str) -> dict[str, Any]:
        async with asyncio.timeout(ASK_SECONDS):
            with await self._http.send(root, "/api/ps") as response:
                listing = await read_whole(response)
        if not (isinstance(listing, dict) and "models" in listing):
            raise Failure(GARBLED)
        names = (model.lower(), f"{model.lower()}:latest")
        loaded = [entry for entry in listing["models"] or () if isinstance(entry, dict)]
        return next((entry for entry in loaded if str(entry.get("name")).lower() in names), {})

    async def _optional(self, root: Endpoint, path: str, body: dict[str, Any]) -> dict[str, Any]:
        """A failure is left for the call itself to meet and explain."""
        try:
            with await self._http.send(root, path, body) as response:
                document = await read_whole(response)
        except Failure:
            return {}
        return document if isinstance(document, dict) else {}
