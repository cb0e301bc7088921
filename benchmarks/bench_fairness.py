"""How long one user waits while another floods a connection, on one server and on two."""

import asyncio
import statistics
import time
from contextlib import ExitStack

from benchmarks import report
from benchmarks.serving import served
from tests.support.chatting import said
from tests.support.postgres import SECRETS, Postgres, programs
from tests.support.server import Server
from tests.support.teams import allow_calls_at_once

CALL_SECONDS = 1.0
CALLS_AT_ONCE = 4
FLOOD = 300
PROBES = 5


def targets():
    rows = [("One, on SQLite", *asyncio.run(waits(1)))]
    if programs():
        with Postgres(durable=True) as server, server.database() as url:
            rows.append(("Two, on PostgreSQL", *asyncio.run(waits(2, LINGLOOM_DATABASE_URL=url, **SECRETS))))
    title = f"Another user's wait behind {FLOOD} requests, in calls of {CALL_SECONDS:g} s"
    report.table(title, ("Servers", "Median", "Longest"), rows)
    for servers, _, longest in rows:
        report.target(f"calls that another user waits. {servers}", longest, at_most=1)


async def waits(servers, **variables):
    """From sending a request until the model has it."""
    reached = []

    def script(request):
        if request.last == "flood":
            return [CALL_SECONDS, "ok"]
        reached.append(time.perf_counter())
        return "ok"

    async with served(script, **variables) as api:
        await allow_calls_at_once(api.loom, CALLS_AT_ONCE)
        await api.loom.accounts.add_user("ada")
        flooder = f"Bearer {(await api.loom.accounts.create_key('ada')).secret}"
        with ExitStack() as others:
            urls = [
                f"{each.url}/v1"
                for each in (api.server, *(others.enter_context(Server()) for _ in range(1, servers)))
            ]

            async def hang_up(number):
                body = {"model": "solo", "messages": said("flood"), "stream": True}
                headers = {"Authorization": flooder, "Idempotency-Key": str(number)}
                async with api.post(body, urls[number % servers], **headers) as response:
                    response.raise_for_status()

            for url in urls:  # a server's first turn loads libraries
                await api.stream({"model": "solo", "messages": said("probe")}, url)
            await asyncio.gather(*map(hang_up, range(FLOOD)))
            found = []
            for number in range(PROBES):
                await asyncio.sleep(
                    CALL_SECONDS * (number + 0.5) / PROBES
                )  # so that each meets another phase
                started = time.perf_counter()
                await api.stream({"model": "solo", "messages": said("probe")}, urls[number % servers])
                found.append((reached[-1] - started) / CALL_SECONDS)
    return statistics.median(found), max(found)
