"""The system's Chromium, through Playwright's async API.

    async with launched_chromium() as launched, Chromium(launched) as chromium:
        page = await chromium.open(server)            # signed in as admin; `user=None` is anonymous
        await page.goto("/admin")

Leaving the block fails on any console error or request to another host. A test that provokes an error
says so with `chromium.expect("status of 422")`.
"""

import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.server import PASSWORD

PATIENCE_MS = 60_000
# The first is the same engine without the browser around it, and needs a fifth less processor time.
_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_NO_OTHER_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


class Chromium:
    def __init__(self, launched):
        self._launched = launched
        self._expected = []
        self.errors = []
        self.foreign_requests = []

    async def __aenter__(self):
        return self

    async def __aexit__(self, failure, *_):
        for context in self._launched.contexts:
            await context.close()
        if not failure:
            self.check()

    def expect(self, *fragments):
        """Allow console errors that hold any of these texts."""
        self._expected += fragments

    async def open(self, server, user="admin", password=PASSWORD, **options):
        """A page with cookies of its own. `options` are Playwright's, such as `locale` or `color_scheme`."""
        options = {"viewport": {"width": 1280, "height": 800}, "locale": "en-US"} | options
        context = await self._launched.new_context(base_url=server.url, **options)
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", self._note_message)
        context.on("weberror", lambda failure: self.errors.append(str(failure.error)))
        context.on("request", lambda request: self._note_request(request.url, server.url))
        if user:
            assert (await context.request.post("/login", form={"username": user, "password": password})).ok
        return await context.new_page()

    def check(self):
        unexpected = [error for error in self.errors if not any(known in error for known in self._expected)]
        assert not self.foreign_requests, self.foreign_requests
        assert not unexpected, unexpected

    def _note_message(self, message):
        if message.type == "error":
            self.errors.append(f"{message.text} ({message.location.get('url')})")

    def _note_request(self, url, own):
        if not url.startswith((f"{own}/", "data:", "blob:")):
            self.foreign_requests.append(url)


@asynccontextmanager
async def launched_chromium():
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=program, args=[_NO_OTHER_HOSTS])
        try:
            yield launched
        finally:
            await launched.close()
