"""A real `lingloom serve` under steady mixed load, with tools, knowledge and uploads.

LINGLOOM_SOAK_MINUTES sets how long (default 1), and LINGLOOM_SOAK_CLIENTS by how many clients (default 16).
"""

import asyncio
import io
import itertools
import os
import signal
import statistics
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import aiohttp
from PIL import Image

from benchmarks import report
from benchmarks.bench_knowledge import Language
from benchmarks.installation import ESSAY, SECTION, TUTOR
from benchmarks.serving import MESSAGE, REPLY, file_part, process_status, resident_mb, served
from tests.support import files
from tests.support.chatting import said
from tests.support.openai_service import Raw, Tool, chunk, error
from tests.support.teams import cooperative
from tests.support.till import till_file

CLIENTS = int(os.environ.get("LINGLOOM_SOAK_CLIENTS", "16"))
PAUSE_SECONDS = 0.1
SAMPLES = 20

# Python runs this as the server starts. Tasks cannot be counted from outside a process.
PROBE = """
import asyncio, os, signal
def count(*_):
    with open(os.environ["SOAK_TASKS"], "a") as file:
        print(len(asyncio.all_tasks()), file=file)
signal.signal(signal.SIGUSR1, count)
"""
# Beside the till's Python tools, an MCP server in a process of its own.
MORE = (
    TUTOR.replace("downloads = true", 'embedder = { connection = "main", model = "stand-in" }')
    + """
[tools.mail]
kind = "mcp"
command = ["lingloom", "mcp", "--as", "clerk"]

[agents.post]
connection = "main"
model = "teller"
tools = ["mail"]

[teams.post]
template = "topic_auction"
nodes = [{ id = "post", role = "agent", agent = "post" }]
"""
)
CALLS = {"lookup": {"order": "A1"}, "refund": {"order": "A1"}, "list": {}}


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(PROBE)
        asyncio.run(soak(Path(folder), float(os.environ.get("LINGLOOM_SOAK_MINUTES", "1")) * 60))


def script(request):
    if request.model == "tutor":
        return "It is seen." if "image_url" in str(request.messages) else "So it says [1]."
    if request.results:
        return f"The tool said: {request.results[-1]}"
    kind = request.last.partition(" ")[0]
    if kind in CALLS:
        return Tool(kind, **CALLS[kind])
    if kind == "refused":
        return error(500, "The model fell over")
    if kind == "cut":
        return Raw(chunk("Li"), cut=True)
    if kind == "slow":
        return [part for piece in REPLY for part in (piece, 0.1)]
    return REPLY if kind == "quick" else cooperative(request)


async def one_of_each(api, number):
    """Yield each kind of request with whether it ended as it should."""

    def body(kind, *history, model="solo", **fields):
        return {"model": model, "messages": said(*history, f"{kind} {number} {MESSAGE}"), **fields}

    async def gives(status, expected, body, **headers):
        async with api.post(body, **headers) as response:
            return (response.status, expected in await response.text()) == (status, True)

    async def leaves(**headers):
        async with api.post(body("slow", stream=True), **headers) as response:
            async for line in response.content:
                if b"Light" in line:
                    response.close()
                    return True
        return False

    async def decided(verb, expected, **reason):
        async with api.post(body("refund", model="by_admin")) as response:
            turn = await response.json()
        (approval,) = turn["waiting"]["approvals"]
        async with api.http.post(f"{api.server.url}/v1/approvals/{approval['id']}/{verb}", json=reason):
            pass
        async with api.http.get(f"{api.server.url}/v1/turns/{turn['id']}?wait=50") as response:
            return expected in (await response.json())["text"]

    async def documents(method, **options):
        url = f"{api.server.url}/api/admin/knowledge/course/documents"
        async with api.http.request(method, url, raise_for_status=True, **options) as response:
            return await response.json(content_type=None)

    def attached(name, data, expected, status=200):
        content = [{"type": "text", "text": "每晚导出一次？"}, file_part(name, data)]
        return gives(status, expected, {"model": "tutor", "messages": said(content)})

    name, form, photo = f"{number}.pdf", aiohttp.FormData(), io.BytesIO()
    form.add_field("files", files.pdf([(10, f"Timetable {number}")]), filename=name)
    Image.new("RGB", (800, 600), number).save(photo, "PNG")
    key = {"Idempotency-Key": str(number)}
    yield "plain", await gives(200, "judge read", body("team", model="panel"))
    yield "streamed", (await api.stream(body("quick", f"Before {number}", MESSAGE)))[1] == "".join(REPLY)
    yield (
        "continued",
        await gives(200, "Light", body("quick"), **{"X-Lingloom-Conversation": str(number // 20)}),
    )
    yield "disconnected", await leaves()
    yield "joined again", await leaves(**key) and await gives(200, "".join(REPLY), body("slow"), **key)
    yield "failed", await gives(502, "fell over", body("refused"))
    yield "failed midway", await gives(200, '"error"', body("cut", stream=True))
    yield "refused", await gives(404, "model_not_found", body("quick", model=f"ghost-{number}"))
    yield "Python tool", await gives(200, "A1 is lost", body("lookup", model="by_admin"))
    yield "MCP tool", await gives(200, "threads", body("list", model="post"))
    yield "approved", await decided("approve", "A1 is refunded")
    yield "denied", await decided("deny", "Not today", reason="Not today")
    yield "document added", (await documents("POST", data=form))["added"] == [name]
    yield "cited", await gives(200, '"citations"', {"model": "tutor", "messages": said(SECTION)})
    yield "document removed", await documents("DELETE", params={"document": name}) is None
    yield "long attachment", await attached("essay.md", b"%d" % number + ESSAY.data, "essay.md")
    yield "photo", await attached("photo.png", photo.getvalue(), "It is seen.")
    yield "damaged attachment", await attached("broken.pdf", b"%%PDF-%d" % number, "damaged", 400)


async def soak(folder, seconds):
    tasks_file, numbers, outcomes = folder / "tasks", itertools.count(), Counter()
    tasks_file.touch()

    async def client():
        while time.monotonic() < started + seconds:
            async for outcome in one_of_each(api, next(numbers)):
                outcomes[outcome] += 1
                await asyncio.sleep(PAUSE_SECONDS)

    async def sample():
        counted = len(tasks_file.read_text().split())
        api.server.process.send_signal(signal.SIGUSR1)
        while len(counts := tasks_file.read_text().split()) == counted:
            await asyncio.sleep(0.01)
        return (
            round(time.monotonic() - started),
            outcomes.total(),
            resident_mb(api.server),
            len(os.listdir(f"/proc/{api.server.process.pid}/fd")),
            process_status(api.server, "Threads"),
            int(counts[-1]),
            len(children := children_of(api.server.process.pid)),
            sum(children),
        )

    async with served(script, PYTHONPATH=str(folder), SOAK_TASKS=str(tasks_file)) as api:
        Language().write(folder / "notes", 1000)
        await api.loom.knowledge.add("course", folder / "notes")
        (folder / "more.toml").write_text(MORE)
        for file in (till_file(folder, api.model.url), folder / "more.toml"):
            await api.loom.apply(file)
        async for outcome in one_of_each(api, next(numbers)):  # starts what stays, such as the MCP session
            outcomes[outcome] += 1
        await asyncio.sleep(2)
        started = time.monotonic()
        rows = [await sample()]
        load = asyncio.gather(*(client() for _ in range(CLIENTS)))
        for _ in range(SAMPLES):
            await asyncio.sleep(seconds / SAMPLES)
            rows.append(await sample())
        await load
        await asyncio.sleep(2)
        rows.append(await sample())
        crashes = api.server.log().count('"level": "error"')
    show(rows, outcomes, crashes)


def children_of(pid):
    """The resident MB of each process that this one has started, and of theirs."""
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # it has just ended
            for child in listing.read_text().split():
                pages = int(Path(f"/proc/{child}/statm").read_text().split()[1])
                found += [pages * os.sysconf("SC_PAGE_SIZE") / 2**20, *children_of(child)]
    return found


def show(rows, outcomes, crashes):
    header = ("Second", "Requests", "MB", "Descriptors", "Threads", "Tasks", "Children", "Their MB")
    report.table(f"The server under {CLIENTS} clients; the first and last rows are at rest", header, rows)
    kinds = dict.fromkeys(kind for kind, _ in outcomes)
    counts = [(kind, outcomes[kind, True], outcomes[kind, False]) for kind in kinds]
    report.table("Requests", ("Kind", "As expected", "Not so"), counts)
    report.check("requests that did not end as expected", sum(row[2] for row in counts), at_most=0)
    report.check("errors in the server's log", crashes, at_most=0)
    quarter = SAMPLES // 4  # the first one is for caches and pools to fill
    early, late = rows[quarter + 1 : 2 * quarter + 1], rows[-quarter - 1 : -1]
    for column, slack in ((2, 1.05), (3, 1.25), (4, 1.25), (7, 1.25)):
        growth = statistics.mean(r[column] for r in late) / statistics.mean(r[column] for r in early)
        report.check(f"{header[column]}, last quarter ÷ second quarter", growth, at_most=slack)
    # One task waits for each child that reads files, and those stay for a minute.
    report.check("tasks left over at rest", rows[-1][5] - rows[-1][6] - (rows[0][5] - rows[0][6]), at_most=2)
