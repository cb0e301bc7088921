"""Two servers and a worker under load, while one is killed, the database restarts and one is frozen."""

import asyncio
import itertools
import json
import os
import re
import signal
import subprocess
from collections import Counter
from contextlib import ExitStack

import httpx

from tests.support.command import LINGLOOM
from tests.support.postgres import has_joined, query
from tests.support.server import Server
from tests.support.teams import cooperative
from tests.support.waiting import eventually

CONVERSATIONS = 12
STEPS = 5
MESSAGE = re.compile(r"message-c\d+-\d+")


class Model:
    """Runs the team `desk`. No two replies of a specialist are the same."""

    def __init__(self):
        self.calls = Counter()
        self.histories = {}
        self._numbers = itertools.count()

    def __call__(self, request):
        said = [m["content"] for m in request.messages if m["role"] == "user"]
        *earlier, message = dict.fromkeys(MESSAGE.findall(" ".join(said)))
        replies = sum("## Reply from" in text for text in said)
        self.calls[message, {"lead": 2 * replies, "writer": 1, "qa_lead": 3}[request.model]] += 1
        if request.model == "lead":
            self.histories[message] = earlier
            return [0.03, cooperative(request)]
        return ["reply ", 0.03, str(next(self._numbers))]


class Load:
    """Half of the conversations wait for each answer. The others keep a second message waiting."""

    def __init__(self, client, urls):
        self.sent = {f"c{number}": [] for number in range(CONVERSATIONS)}
        self.answers = {}
        self.is_over = False
        self._client = client
        self._urls = itertools.cycle(urls)

    async def run(self):
        await asyncio.gather(*map(self._converse, self.sent, itertools.cycle([1, 2])))

    async def goes_on(self):
        target = len(self.answers) + 2 * CONVERSATIONS
        await eventually(lambda: len(self.answers) >= target)

    async def _converse(self, name, open_turns):
        async with asyncio.TaskGroup() as tasks:
            window = asyncio.Semaphore(open_turns)
            while await window.acquire() and not self.is_over:
                self.sent[name].append(message := f"message-{name}-{len(self.sent[name])}")
                accepted = asyncio.Event()
                tasks.create_task(self._ask(name, message, accepted)).add_done_callback(
                    lambda _: window.release()
                )
                await accepted.wait()

    async def _ask(self, name, message, accepted):
        """Only a refusal is sent again. A message that was accepted must get its answer."""
        body = {"model": "desk", "stream": True, "messages": [{"role": "user", "content": message}]}
        headers = {"X-Lingloom-Conversation": name, "Idempotency-Key": message}
        while not accepted.is_set():
            async with self._client.stream("POST", next(self._urls), json=body, headers=headers) as response:
                if response.status_code == 503:
                    assert "retry-after" in response.headers
                    await asyncio.sleep(0.1)
                    continue
                response.raise_for_status()
                accepted.set()
                chunks = [
                    json.loads(line[6:]) async for line in response.aiter_lines() if line[:7] == "data: {"
                ]
        assert chunks[-1]["choices"][0]["finish_reason"] == "stop", chunks[-1]
        self.answers[message] = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)


class Cluster:
    def __init__(self, url):
        self.url = url
        self.owners = {}
        self.may_repeat = Counter()
        self.bystanders = self._names()

    async def add(self, process):
        await eventually(lambda: has_joined(self.url, len(self.owners) + 1))
        (self.owners[process],) = self._names() - set(self.owners.values()) - self.bystanders

    async def freeze_at_work(self, process):
        """Stop a process while it runs turns. Each one's first unrecorded step may be asked for again."""
        for _ in range(500):
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            await eventually(lambda: not query(self.url, _WRITING))  # a commit on its way may still count
            if running := query(self.url, _RUNNING, self.owners[process]):
                return self.may_repeat.update(running)
            process.send_signal(signal.SIGCONT)
            await asyncio.sleep(0.05)
        raise AssertionError("this process never runs a turn")

    async def is_relieved(self, process):
        await eventually(lambda: not query(self.url, _RUNNING, self.owners[process]))

    def _names(self):
        return {name for (name,) in query(self.url, "SELECT name FROM owners")}


_RUNNING = """
    SELECT input, (SELECT count(*) FROM steps WHERE turn_id = turns.id) FROM turns
    WHERE owner = %s AND status = 'running'
"""
_WRITING = """
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND query = 'COMMIT' AND state = 'active'
"""


async def test_every_accepted_turn_is_answered_once_and_in_order(
    loom, service, postgres, postgres_url, tmp_path
):
    service.script = model = Model()
    key = (await loom.accounts.create_key("admin")).secret
    cluster = Cluster(postgres_url)
    with ExitStack() as stack:
        servers = []
        for _ in range(2):
            servers.append(stack.enter_context(Server(LINGLOOM_LOCAL_TURNS="2")))
            await cluster.add(servers[-1].process)
        log = stack.enter_context((tmp_path / "worker.log").open("w"))
        worker = stack.enter_context(subprocess.Popen([*LINGLOOM, "worker"], stderr=log))
        stack.callback(worker.kill)
        await cluster.add(worker)

        headers = {"Authorization": f"Bearer {key}"}
        async with (
            httpx.AsyncClient(headers=headers, timeout=120, trust_env=False) as client,
            asyncio.TaskGroup() as tasks,
        ):
            load = Load(client, [f"{server.url}/v1/chat/completions" for server in servers])
            tasks.create_task(load.run())
            await suffer(cluster, load, postgres, killed=worker, frozen=servers[1].process)
            load.is_over = True
        assert not [server.log() for server in servers if "Traceback" in server.log()]
        assert [server.client().get("/health/ready").status_code for server in servers] == [200, 200]

    await check_the_log(loom, load, model)
    repeats = Counter({call: count - 1 for call, count in model.calls.items()})
    assert repeats - cluster.may_repeat == {}
    booked = query(postgres_url, "SELECT sum(turns) FROM usage")
    assert booked == [(len(load.answers),)]


async def suffer(cluster, load, postgres, *, killed, frozen):
    await load.goes_on()
    await cluster.freeze_at_work(killed)
    killed.kill()
    await cluster.is_relieved(killed)
    await load.goes_on()

    await asyncio.to_thread(postgres.stop, crash=True)
    await asyncio.to_thread(postgres.start)
    await eventually(lambda: has_joined(cluster.url, 2))
    await load.goes_on()

    await cluster.freeze_at_work(frozen)
    await cluster.is_relieved(frozen)
    await eventually(lambda: not query(cluster.url, "SELECT id FROM turns WHERE status != 'done'"))
    frozen.send_signal(signal.SIGCONT)
    await eventually(lambda: query(cluster.url, _RUNNING, cluster.owners[frozen]))
    await load.goes_on()


async def check_the_log(loom, load, model):
    conversations = (await loom.conversations()).items
    assert len(conversations) == CONVERSATIONS
    for conversation in conversations:
        sent, turns = load.sent[conversation.id.rpartition("-")[2]], await loom.show(conversation.id)
        assert [turn.input for turn in turns] == sent
        assert [turn.text for turn in turns] == [load.answers[message] for message in sent]
        assert {(turn.status, len(turn.steps)) for turn in turns} == {("done", STEPS)}
        assert [model.histories[message] for message in sent] == [sent[:n] for n in range(len(sent))]
