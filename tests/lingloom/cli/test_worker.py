import asyncio
import json
import signal

import pytest

from lingloom import Loom
from tests.support.command import lingloom_json, started
from tests.support.openai_service import Hold
from tests.support.postgres import has_joined
from tests.support.waiting import eventually


def test_a_worker_says_that_it_needs_postgresql(home):
    assert lingloom_json("worker")["error"]["code"] == "worker_needs_postgresql"


@pytest.mark.databases("postgresql")
@pytest.mark.parametrize("is_hurried", [False, True])
async def test_on_sigterm_a_worker_finishes_its_turn_or_hands_it_over(
    loom, service, postgres_url, is_hurried
):
    hold = Hold()
    service.script = lambda request: [hold, "done"]
    async with Loom() as leaving:
        await leaving.submit("solo", "Hi", conversation="c")
        await hold.reached()
    with started("worker", "--json") as worker:
        await hold.reached(2)
        await eventually(lambda: has_joined(postgres_url, 1))
        worker.send_signal(signal.SIGTERM)
        await asyncio.to_thread(next, (line for line in worker.stderr if "stopping" in line))
        worker.send_signal(signal.SIGINT) if is_hurried else hold.release()
        assert json.loads((await asyncio.to_thread(worker.communicate))[0]) == {"ok": True}
    assert worker.returncode == 0
    hold.release()
    assert len(await loom.resume()) == is_hurried
    assert (await loom.turn("c", 1)).text == "done"
