"""A disk that fills up, or cannot be written to, under the SQLite database."""

import json
import os
import resource
import subprocess
import sys

import pytest

from lingloom import Loom
from tests.support.command import LINGLOOM, lingloom_json

pytestmark = pytest.mark.databases("sqlite")

# Asks under a file size limit that rises a little each time, so that the disk fills at each write of a turn.
FILLING = """
import asyncio, json, resource
from lingloom import Loom, Refusal

async def main():
    outcomes = {}
    for limit in range(32_768, 400_000, 12_000):
        async with Loom() as loom:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
            outcomes[f"c{limit}"] = outcome = []
            try:
                async for event in loom.stream("panel", "Hello", conversation=f"c{limit}"):
                    outcome.append(event.kind)
            except Refusal as refusal:
                outcome.append(refusal.code)
            resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    print(json.dumps(outcomes))

asyncio.run(main())
"""


@pytest.fixture
async def closed_home(home, teams_toml):
    async with Loom() as loom:
        await loom.catalog.apply(teams_toml)
        return await loom.ask("panel", "Hello", conversation="first")


async def test_a_full_disk_is_reported_and_loses_nothing_accepted(closed_home):
    outcomes = json.loads(subprocess.check_output([sys.executable, "-c", FILLING]))
    assert {outcome[-1] for outcome in outcomes.values()} == {"database_error", "end"}
    broken_after = {outcome.count("step_end") for outcome in outcomes.values() if outcome[-1] != "end"}
    assert broken_after >= {0, 1, 3}
    async with Loom() as loom:
        await loom.resume()
        stored = {found.id for found in (await loom.conversations()).items}
        assert stored == {"first", *(name for name, outcome in outcomes.items() if "accepted" in outcome)}
        assert {(await loom.turn(name, 1)).text for name in stored} == {closed_home.text}


@pytest.mark.usefixtures("unmeasured")
def test_a_first_run_on_a_full_disk_says_so_and_works_later(home):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert lingloom_json("teams", preexec_fn=fill)["error"]["code"] == "database_error"
    assert len(lingloom_json("teams")["teams"]) == 5


def test_a_damaged_database_is_named_and_left_alone(home, closed_home):
    (home / "lingloom.db").write_bytes(damage := b"not a database" * 1000)
    assert "lingloom.db" in lingloom_json("show", "first")["error"]["message"]
    assert (home / "lingloom.db").read_bytes() == damage


def test_a_read_only_home_is_named_and_loses_nothing(home, closed_home):
    # Root ignores permissions until it gives up the right to.
    obeying = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    home.chmod(0o500)
    done = subprocess.run([*obeying, *LINGLOOM, "ask", "panel", "Hi", "--json"], capture_output=True)
    home.chmod(0o700)
    assert (done.returncode, done.stderr) == (1, b"")
    assert str(home) in json.loads(done.stdout)["error"]["message"]
    assert lingloom_json("show", "first")["turns"][0]["text"] == closed_home.text
