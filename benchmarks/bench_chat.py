"""The chat, through a real `lingloom serve` and the socket that its page uses."""

import asyncio
import statistics
import time
from contextlib import AsyncExitStack

import aiohttp

from benchmarks import report
from benchmarks.serving import MARKDOWN, MESSAGE, REPLY, resident_mb, served
from lingloom.records import Caller
from tests.support.chat import ChatTab, cookie_of
from tests.support.chatting import said
from tests.support.rosters import import_roster
from tests.support.teams import change_agent

FIRST_TOKENS = 100
CROWD = 300
CALLS_AT_ONCE = 64
IDLE_TABS = 1000
LONG_CHAT = 10_000
MODEL_SECONDS = 1.0


def main():
    asyncio.run(measure())


async def measure():
    async with served(lambda _: REPLY, LINGLOOM_LOG_LEVEL="warning") as site:
        loom, server, model, _ = site
        cookie = cookie_of(server.login())
        await first_token(server, cookie, model)
        await idle_tabs(server, cookie)
        await long_chat(server, cookie, loom)
        await crowd(server, loom, model)
        await long_replies(site, cookie)


async def first_token(server, cookie, model):
    async def direct():
        started = time.perf_counter()
        body = {"model": "writer", "stream": True, "messages": [{"role": "user", "content": MESSAGE}]}
        async with http.post(f"{model.url}/chat/completions", json=body) as response:
            arrivals = [time.perf_counter() async for line in response.content if b"Light" in line]
        return arrivals[0] - started

    async def through(tab):
        heard, started = len(tab.events), time.perf_counter()
        await tab.ask(MESSAGE)
        return tab.heard("stream_start", heard)[0][2] - started

    samples = {"the model itself": [], "a new chat": [], "a chat that goes on": []}
    async with aiohttp.ClientSession() as http, ChatTab(server.url, cookie, "solo") as going_on:
        for _ in range(FIRST_TOKENS):
            async with ChatTab(server.url, cookie, "solo") as new:
                times = await direct(), await through(new), await through(going_on)
            for kept, seconds in zip(samples.values(), times, strict=True):
                kept.append(seconds * 1000)
    rows = [(name, statistics.median(ms), statistics.quantiles(ms, n=20)[-1]) for name, ms in samples.items()]
    report.table("First token, ms", ("Through", "Median", "95%"), rows)
    for name, median, _ in rows[1:]:
        report.figure(f"ms that {name} adds to the first token", median - rows[0][1])


async def idle_tabs(server, cookie):
    before = resident_mb(server)
    async with AsyncExitStack() as tabs:
        for _ in range(IDLE_TABS):
            await (await tabs.enter_async_context(ChatTab(server.url, cookie, "solo"))).ask(MESSAGE)
        added = resident_mb(server) - before
    report.table("Server memory, MB", ("Before", f"With {IDLE_TABS:,} open tabs"), [(before, before + added)])
    report.figure(f"MB that {IDLE_TABS:,} idle conversations add, each in an open tab", added)


async def long_chat(server, cookie, loom):
    await change_agent(loom, "writer", "solo", context_tokens=1000)  # only to fill the chats sooner
    sizes = {"short": 100, "long": LONG_CHAT}
    for name, turns in sizes.items():
        for _ in range(turns):
            await loom.ask("solo", MESSAGE, conversation=name, caller=Caller(user="admin"))
    samples = {name: [] for name in sizes}
    for _ in range(20):
        for name in sizes:
            started = time.perf_counter()
            async with ChatTab(server.url, cookie, thread_id=name) as tab:
                samples[name].append((tab.heard("resume_thread")[0][2] - started) * 1000)
    ms = {name: statistics.median(times) for name, times in samples.items()}
    report.table("Opening a chat", ("Turns", "ms"), [(f"{sizes[name]:,}", ms[name]) for name in sizes])
    report.figure(f"opening {LONG_CHAT:,} turns ÷ opening 100", ms["long"] / ms["short"])


async def crowd(server, loom, model):
    async def sign_in(name, password):
        async with http.post(
            f"{server.url}/login", data={"username": name, "password": password}
        ) as response:
            return f"access_token={response.cookies['access_token'].value}"

    model.script = lambda _: [part for piece in REPLY for part in (MODEL_SECONDS / len(REPLY), piece)]
    spec = (await loom.catalog.connection("main")).spec
    await loom.catalog.save_connection("main", spec.model_copy(update={"max_concurrent": CALLS_AT_ONCE}))
    people = await import_roster(loom.accounts, "name\n" + "\n".join(f"user{n}" for n in range(CROWD)))
    async with aiohttp.ClientSession() as http, AsyncExitStack() as stack:
        cookies = await asyncio.gather(*(sign_in(user.name, password) for user, password in people.created))
        tabs = [await stack.enter_async_context(ChatTab(server.url, cookie, "solo")) for cookie in cookies]
        started = time.perf_counter()
        await asyncio.gather(*(tab.ask(MESSAGE) for tab in tabs))
        seconds = time.perf_counter() - started
    floor = -(-CROWD // CALLS_AT_ONCE) * MODEL_SECONDS
    answered = sum([answer.strip() for answer in tab.answers] == ["".join(REPLY).strip()] for tab in tabs)
    queued = sum(any("Queued" in data["output"] for _, data, _ in tab.heard("new_message")) for tab in tabs)
    report.table(
        f"{CROWD} users ask at once; the model takes {MODEL_SECONDS:g} s and {CALLS_AT_ONCE} calls at a time",
        ("Answered", 'Saw "Queued"', "Seconds for all", "The model's own seconds", "Server MB"),
        [(answered, queued, seconds, floor, resident_mb(server))],
    )
    report.check("users who got their whole answer", answered, at_least=CROWD)
    report.check('users who saw "Queued"', queued, at_least=CROWD - CALLS_AT_ONCE)


async def long_replies(site, cookie):
    async def in_the_chat():
        async with ChatTab(site.server.url, cookie, "solo") as tab:
            await tab.ask(MESSAGE)

    jobs = {"the chat": in_the_chat, "/v1": lambda: site.stream({"model": "solo", "messages": said(MESSAGE)})}
    ms = {50_000: {}, 500_000: {}}
    for chars, times in ms.items():
        text = MARKDOWN * (chars // len(MARKDOWN))
        site.model.script = lambda _, text=text: [text[at : at + 20] for at in range(0, len(text), 20)]
        for name, job in jobs.items():
            started = time.perf_counter()
            await job()
            times[name] = (time.perf_counter() - started) * 1000
    header = ["Through", *(f"ms at {chars:,} characters" for chars in ms)]
    report.growth(
        "A reply of Chinese Markdown in pieces of 20, with the model's own time", header, *ms.values()
    )
