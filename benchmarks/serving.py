"""A real `lingloom serve` on a stand-in model, and a lean client for /v1. Processes are read from /proc."""

import base64
import json
import re
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp

from benchmarks.commands import own_variables
from lingloom import Loom
from tests.support.openai_service import OpenAIService
from tests.support.server import Server
from tests.support.teams import team_file

MESSAGE = "Why is the sky blue? 天空为什么是蓝色的？" * 10
REPLY = ["Light of short wavelength is scattered more. "] * 20
MARKDOWN = (
    "## 方案\n\n每晚导出一次，费用约 $5：先**验证**，再上传。" * 4
    + "\n\n- 校验\n- 保留七份\n\n```sh\npg_dump $DB\n```\n\n"
)


def file_part(name, data):
    """An attachment, as a part of a message on /v1."""
    return {"type": "file", "file": {"filename": name, "file_data": base64.b64encode(data).decode()}}


class Served(NamedTuple):
    loom: Loom
    server: Server
    model: OpenAIService
    http: aiohttp.ClientSession
    """Carries the admin's key."""

    def post(self, body, url=None, **headers):
        return self.http.post(
            f"{url or f'{self.server.url}/v1'}/chat/completions", json=body, headers=headers
        )

    async def stream(self, body, url=None):
        """Return the seconds to the first text, and all the text."""
        started, first, pieces = time.perf_counter(), None, []
        async with self.post({**body, "stream": True}, url) as response:
            response.raise_for_status()
            async for line in response.content:
                choices = json.loads(line[6:])["choices"] if line.startswith(b"data: {") else []
                if choices and (text := choices[0]["delta"].get("content")):
                    first = first or time.perf_counter() - started
                    pieces.append(text)
        return first, "".join(pieces)


@asynccontextmanager
async def served(script, **variables):
    """The teams of the tests, on a connection that takes any number of calls at once."""
    with (
        tempfile.TemporaryDirectory() as folder,
        own_variables(Path(folder), **variables),
        OpenAIService(script, record=False) as model,
    ):
        (teams := Path(folder, "teams.toml")).write_text(team_file(model.url))
        async with Loom() as loom:
            await loom.catalog.apply(teams)
            spec = (await loom.catalog.connection("main")).spec
            await loom.catalog.save_connection("main", spec.model_copy(update={"max_concurrent": 1000}))
            headers = {"Authorization": f"Bearer {(await loom.accounts.create_key('admin')).secret}"}
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), headers=headers
            ) as http:
                with Server() as server:
                    yield Served(loom, server, model, http)


def process_status(server, field):
    """Memory comes in KB."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])


def resident_mb(server, *, peak=False):
    return process_status(server, "VmHWM" if peak else "VmRSS") / 1024
