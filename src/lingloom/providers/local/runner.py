"""The parent's handle on one model's child process."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from lingbase.phrases import Phrase, unpack
from lingloom.providers.base import Endpoint
from lingloom.providers.failures import Cause, Failure
from lingloom.providers.http import Http
from lingloom.providers.openai import OpenAIProvider
from lingloom.providers.openai_reply import read_whole
from lingloom.specs import ConnectionSpec

CANNOT_RUN = Cause("model_unavailable", "cannot load its model", "Check the network, the disk and the memory")
_ADVICE = {
    "model_not_found": Phrase("Check the model's name"),
    "model_unsupported": Phrase("Name a GGUF file or repository that llama.cpp can run"),
}
_CHILD_DEFAULTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
    # Threads that spin at each barrier starve one another as soon as the machine is busy.
    "OMP_WAIT_POLICY": "PASSIVE",
}
_MAX_SOCKET_FOLDER_CHARS = 70  # the whole path has to fit in about 100 bytes
# Reading a long prompt is silent and can take minutes. A dead child shows as a closed socket.
_ENDPOINT = Endpoint("local", ConnectionSpec(kind="local", base_url="http://localhost", timeout_seconds=3600))


class Runner:
    def __init__(self, model: str, models_dir: Path, context: int, job: str) -> None:
        self.context = context
        self.parameters = 0
        self.has_tool_template = False
        """Whether its chat template shows the model both the tools and its earlier calls."""
        self.calls = 0
        self._model = model
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _MAX_SOCKET_FOLDER_CHARS
        self._folder = tempfile.mkdtemp(prefix="lingloom-", dir=None if is_short else "/tmp")  # mode 0700
        socket = os.path.join(self._folder, "model.sock")
        self._http = Http(socket)
        self.chat = OpenAIProvider(self._http)
        arguments = (model, models_dir, socket, str(context), job)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_CHILD_DEFAULTS | os.environ,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self._loading = asyncio.create_task(self._load())

    @property
    def is_broken(self) -> bool:
        return self._loading.done() and (
            self._loading.result() is not None or self._process.poll() is not None
        )

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """A runner that is in use is not unloaded to make room for another."""
        self.calls += 1
        try:
            yield
        finally:
            self.calls -= 1

    async def wait_until_ready(self) -> None:
        if not self._loading.done():
            await asyncio.wait([self._loading])  # a caller who gives up does not stop the load for others
        if failure := self._loading.result():
            raise replace(failure)

    def endpoint(self, extra_body: dict[str, Any]) -> Endpoint:
        # Only below /v1 does llama.cpp give embeddings in OpenAI's format.
        changes = {"base_url": f"{_ENDPOINT.spec.base_url}/v1", "extra_body": extra_body}
        return replace(_ENDPOINT, spec=_ENDPOINT.spec.model_copy(update=changes))

    async def get(self, path: str, body: object = None) -> Any:
        with await self._http.send(_ENDPOINT, path, body) as response:
            return await read_whole(response)

    async def close(self) -> None:
        self._process.kill()  # it keeps nothing that needs saving
        shutil.rmtree(self._folder, ignore_errors=True)
        await asyncio.wait([self._loading])
        await self._http.close()
        await asyncio.to_thread(self._process.__exit__, None, None, None)

    async def _load(self) -> Failure | None:
        reader = asyncio.StreamReader()
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), self._process.stdout
        )
        try:
            line = await reader.readline()
        finally:
            pipe.close()
        if not line:
            return Failure(CANNOT_RUN, Phrase("{}: its process ended", self._model))
        if refusal := json.loads(line):
            advice = _ADVICE.get(refusal["code"], CANNOT_RUN.advice)
            cause = CANNOT_RUN._replace(code=refusal["code"], advice=advice)
            return Failure(cause, Phrase("{}: {}", self._model, unpack(refusal["message"])))
        try:
            facts = (await self.get("/models"))["data"][0]["meta"]
            template = (await self.get("/props"))["chat_template_caps"]
        except Failure as failure:
            return failure
        self.context = min(facts["n_ctx"], facts["n_ctx_train"])
        self.parameters = facts["n_params"]
        self.has_tool_template = template["supports_tools"] and template["supports_tool_calls"]
        return None
