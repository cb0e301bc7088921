"""Every request of every console page, against a real server with 100,000 conversations.

Set LINGLOOM_BENCH_POSTGRES=1 to measure on PostgreSQL.
"""

import asyncio
import os
import random
import statistics
import time
from collections import Counter
from contextlib import ExitStack

from sqlalchemy import select

from benchmarks import report
from benchmarks.serving import served
from lingloom.records import now_ms
from lingloom.store.schema import accounts, catalog, log
from lingloom.store.usage import HOUR_MS
from tests.support.postgres import SECRETS, Postgres
from tests.support.teams import cooperative

CONVERSATIONS = 100_000
LONG_CONVERSATION = 10_000
USERS = 2000
DAYS = 90
REPEATS = 5
TARGET_MS = 200
WORDS = [
    "invoice",
    "refund",
    "python",
    "report",
    "summary",
    "translate",
    "homework",
    "发票",
    "退款",
    "作业",
    "翻译",
    "总结",
]

# What each page asks for. The steps of one page are timed one after another, which is slower than a browser.
PAGES = {
    "the frame": ["/admin", "/admin/strings.json", "bootstrap"],
    "dashboard, 24 hours": ["connections", "dashboard?step=hour&count=24"],
    "dashboard, 30 days": ["connections", "dashboard?step=day&count=30"],
    "connections": ["meta", "connections?limit=25"],
    "agents": ["connections", "agents?limit=25"],
    "teams": ["teams?limit=25"],
    "editor": ["teams/desk", "meta", "agents", "POST teams/desk/validate"],
    "revisions": ["teams/desk", "teams/desk/revisions", "teams/desk/changes?new=1"],
    **{
        f"conversations, {name}": ["teams", f"conversations?limit=25&{query}"]
        for name, query in {
            "first page": "",
            "last page": f"offset={CONVERSATIONS - 25}",
            "a common word": "q=退款",
            "a word in none": "q=nowhere",
            "one team": "team=desk",
            "failed": "status=failed",
            "done": "status=done",
            "word, team and status": "q=refund&team=desk&status=failed",
        }.items()
    },
    "a conversation of 10,000 turns": ["conversations/long?last=20"],
    "what a step was sent": [f"conversations/long/turns/{LONG_CONVERSATION}/prompt?node=writer"],
    **{f"usage by {by}": [f"usage?by={by}&since=29d"] for by in ("user", "key", "team", "day")},
    "users": ["groups", "users?limit=25&q=user1"],
    "keys": ["keys?limit=25"],
    "audit": ["audit?limit=25"],
    "audit, a word in none": ["audit?limit=25&q=nowhere"],
    "system": ["system", "bootstrap"],
    "admin API": ["openapi.json"],
}


def fill(sql):
    """Rows as 90 days of use would leave them, written directly because asking would take too long."""
    chance, now = random.Random(1), now_ms()
    people = [{"name": f"user{n}", "role": "user", "created_ms": now} for n in range(USERS)]
    sql.execute(accounts.users.insert(), people)
    users = sql.execute(select(accounts.users.c.id, accounts.users.c.name)).all()
    teams = sql.execute(select(catalog.teams.c.revision_id, catalog.teams.c.name)).all()
    panel = next(team for team in teams if team.name == "panel")
    conversations, turns, audit, spent = [], [], [], Counter()
    for number in range(1, CONVERSATIONS + 1):
        name, count = ("long", LONG_CONVERSATION) if number == 1 else (f"{chance.getrandbits(128):032x}", 1)
        user, team = chance.choice(users), panel if number == 1 else chance.choice(teams)
        at = now - (CONVERSATIONS - number) * DAYS * 24 * HOUR_MS // CONVERSATIONS
        title = " ".join(chance.choices(WORDS, k=7))
        conversations.append(
            {
                "id": number,
                "name": name,
                "user_id": user.id,
                "revision_id": team.revision_id,
                "source": "chat",
            }
            | {"title": title, "turn_count": count, "created_ms": at, "updated_ms": at}
        )
        status = "failed" if number % 50 == 0 else "done"
        turn = {"conversation_id": number, "status": status, "epoch": 1, "created_ms": at, "booked": 1}
        turn |= {"answer_position": 0, "exchange_tokens": 250, "input": title * 4}
        turns += (turn | {"id": len(turns) + 1, "number": n} for n in range(1, count + 1))
        audit.append({"at_ms": at, "actor": "admin", "action": "conversation.view", "subject": name})
        spent[user.name, at // HOUR_MS, team.name] += 1
    sql.execute(log.conversations.insert(), conversations)
    sql.execute(log.turns.insert(), turns)
    step = dict.fromkeys(("position", "attempt", "cost", "started_ms", "duration_ms", "elapsed_ms"), 0)
    step |= {"round": 1, "node": "writer", "kind": "reply", "input_tokens": 50, "output_tokens": 200}
    step |= {"text": "An answer. " * 70, "reasoning": ""}
    sql.execute(log.steps.insert(), [step | {"turn_id": turn["id"]} for turn in turns])
    sql.execute(accounts.audit.insert(), [row | {"detail": "{}"} for row in audit])
    hours = [
        {"user_name": user, "hour": hour, "key_id": 0, "team": team} | dict.fromkeys(log.USAGE_SUMS, count)
        for (user, hour, team), count in spent.items()
    ]
    sql.execute(log.usage.insert(), hours)
    if sql.dialect.name == "postgresql":
        sql.exec_driver_sql("ANALYZE")  # as autovacuum would have done by now


async def open_page(site, requests):
    started = time.perf_counter()
    for request in requests:
        method, _, path = request.rpartition(" ")
        url = site.server.url + (path if path.startswith("/") else f"/api/admin/{path}")
        async with site.http.request(method or "GET", url, raise_for_status=True) as response:
            await response.read()
    return (time.perf_counter() - started) * 1000


async def measure(variables):
    async with served(cooperative, **variables) as site:
        await site.loom.database.write(fill)
        samples = {name: [] for name in PAGES}
        for _ in range(REPEATS):
            for name, requests in PAGES.items():
                samples[name].append(await open_page(site, requests))
        export_ms = await open_page(site, ["conversations.csv"])
    rows = [(name, statistics.median(times), max(times)) for name, times in samples.items()]
    report.table(
        f"Console pages with {CONVERSATIONS:,} conversations", ("page", "median ms", "worst ms"), rows
    )
    report.console.print(f"Exporting all of them as CSV: {export_ms / 1000:.1f} s")
    report.target("the slowest console page, ms", max(row[1] for row in rows), at_most=TARGET_MS)


def main():
    with ExitStack() as stack:
        variables = {}
        if os.environ.get("LINGLOOM_BENCH_POSTGRES"):
            url = stack.enter_context(stack.enter_context(Postgres()).database())
            variables = SECRETS | {"LINGLOOM_DATABASE_URL": url}
        asyncio.run(measure(variables))
