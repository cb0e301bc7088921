"""Every HTTP route, and every console page in Chromium, on a small site and at the tested sizes.

Set LINGLOOM_BENCH_POSTGRES=1 to measure on PostgreSQL. The server's memory is read from /proc.
"""

import asyncio
import os
import re
import statistics
import time
from collections import defaultdict
from importlib.resources import files
from pathlib import Path

from starlette.routing import compile_path

from benchmarks import report
from benchmarks.busy_site import busy_site
from benchmarks.installation import SIZES
from benchmarks.route_tour import bulk, tour
from benchmarks.serving import resident_mb
from tests.support.browser import Chromium, launched_chromium
from tests.support.routes import routes_of

REPEATS = 3
# Beside the pages of the console's own table. Those are opened on a wide team and a long conversation.
MORE_PAGES = (
    *("conversations/wordy", "users?view=groups", "work?workdir=w&task=T40"),
    *("mail?view=search&q=缓存", "mail?thread={long}"),
    *("knowledge?base=course", "test-runs/2?against=1", "conversations/cited"),
)
_OPEN_PAGE = """async (path) => {
  const { go } = await import("/admin/static/js/lib/router.js");
  const [main, started] = [document.querySelector("main"), performance.now()];
  await go(path);
  while (main.ariaBusy) await new Promise((resolve) => setTimeout(resolve));
  if (!main.querySelector("h1")?.offsetHeight) throw new Error(main.textContent);
  // Some layout waits for the frame, so the clock stops only once that is drawn.
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - started;
}"""


class Meter:
    """Keeps each job's times, and the most memory that it added to the server."""

    def __init__(self, server):
        self._server = server
        self._client = server.login()
        self._key = {"Authorization": f"Bearer {server.key()}"}
        self.ms, self.mb, self.requests, self.peak = defaultdict(list), defaultdict(float), set(), 0

    def call(self, line, body=None, *, client=None, form=None, files=None, headers=None, **values):
        method, _, path = line.partition("#")[0].format(**values).rpartition(" ")
        url = path if path.startswith("/") else f"/api/admin/{path}"
        content = {"content" if isinstance(body, str) else "json": body, "data": form, "files": files}
        headers = self._key if url.startswith("/v1") else headers
        before, started = self._reset_peak(), time.perf_counter()
        reply = (client or self._client).request(
            method or "GET", url, headers=headers, timeout=600, **content
        )
        self._note(line, (time.perf_counter() - started) * 1000, before)
        if not (reply.is_success or (reply.status_code == 404 and re.search("unknown$|^/v1$", url))):
            raise RuntimeError(f"{line}: {reply.status_code} {reply.text}")
        self.requests.add((reply.request.method, reply.request.url.path))
        return reply

    async def open_page(self, page, path, **values):
        before = self._reset_peak()
        self._note(
            f"page /admin/{path}", float(await page.evaluate(_OPEN_PAGE, f"/{path.format(**values)}")), before
        )

    def _reset_peak(self):
        Path(f"/proc/{self._server.process.pid}/clear_refs").write_text("5")
        return resident_mb(self._server)

    def _note(self, name, ms, before):
        peak = resident_mb(self._server, peak=True)
        self.ms[name].append(ms)
        self.mb[name], self.peak = max(self.mb[name], peak - before), max(self.peak, peak)


async def measure(size):
    async with busy_site(size, on_postgresql=bool(os.environ.get("LINGLOOM_BENCH_POSTGRES"))) as site:
        meter = Meter(site.server)
        for number in range(REPEATS):
            await tour(meter.call, site, number)
        await open_pages(meter, site)
        bulk(meter.call, site)
        return meter, routes_of(site.server)


async def open_pages(meter, site):
    table = files("lingloom.web.console").joinpath("static/js/pages.js").read_text("utf-8")
    table = table.replace(":name", "team0").replace("conversations/:id", "conversations/long")
    paths = re.findall(r'path: "(.*?)"', table.replace(":id", "1"))
    async with launched_chromium() as launched, Chromium(launched) as chromium:
        page = await chromium.open(site.server, locale="zh-CN")
        await page.goto("/admin")
        await page.wait_for_selector("main h1")
        for path in [*paths, *MORE_PAGES] * REPEATS:
            await meter.open_page(page, path, **site.mail)


def untimed(routes, requests):
    """A request counts for the first route that it matches, as in the app. HEAD shares GET's code."""
    patterns = {(m, path): compile_path(path if m else f"{path}/{{rest:path}}")[0] for m, path in routes}
    timed = {
        next(r for r, pattern in patterns.items() if r[0] in (method, "ANY", None) and pattern.match(path))
        for method, path in requests
    }
    timed |= {("GET", "/auth/oauth/SSO"), ("GET", "/auth/callback")}  # their time is the OpenID provider's
    return [f"{method} {path}" for method, path in routes if method != "HEAD" and (method, path) not in timed]


def main():
    meters, (routes, *_) = zip(*(asyncio.run(measure(size)) for size in SIZES), strict=True)
    full, rows = meters[-1], []
    for name, times in full.ms.items():
        small, tenth, ms = (statistics.median(meter.ms[name]) for meter in meters)
        rows.append((name, small, tenth, ms, ms / tenth, times[0], full.mb[name]))
    header = ("", *(f"{size:,}" for size in SIZES), "growth", "first", "+MB")
    report.table(
        "ms at so many conversations, messages and tasks; at the most, also the first time and peak memory",
        header,
        rows,
    )
    report.table(
        "The server at its peak",
        ("Size", "MB"),
        [(f"{s:,}", m.peak) for s, m in zip(SIZES, meters, strict=True)],
    )
    missing = untimed(routes, full.requests)
    report.check(f"routes of {len(routes)} that are not timed {missing or ''}", len(missing), at_most=0)
    name, _, _, ms, *_ = max((row for row in rows if row[0].startswith("page")), key=lambda row: row[3])
    report.figure(f"ms to draw the slowest console {name}", ms)
    # Linear work grows 10 times and quadratic work 100 times. The margin is for noise.
    name, *_, growth, _, _ = max(rows, key=lambda row: row[4])
    report.check(f"worst growth at ten times the size, of {name}", growth, at_most=20)
