"""A real server on a busy home, mailbox and work root. A size counts conversations, messages and tasks."""

import json
import tempfile
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import lll
from benchmarks import bench_mail, installation
from benchmarks.commands import own_variables
from benchmarks.installation import QUESTION
from lingloom import Loom
from lingloom.specs import MAX_NODES, AgentSpec, ConnectionSpec, Node, TeamSpec
from lingloom.store.schema import log
from lingmessage import Mailbox
from tests.support.coze_service import CozeService, Question
from tests.support.described_service import DescribedService
from tests.support.openai_service import OpenAIService
from tests.support.postgres import SECRETS, Postgres
from tests.support.server import Server

WORDY_TURNS = 20


class Site(NamedTuple):
    server: Server
    model_url: str
    toolset_url: str
    size: int
    mail: dict[str, str]
    """The ids of a `short` thread, of a `long` one, and of the `proposal` in that."""
    workdir: lll.Workdir


@asynccontextmanager
async def busy_site(size: int, *, on_postgresql: bool):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        variables = {"LINGLOOM_WORK_ROOT": str(folder / "work"), "LINGLOOM_LOG_LEVEL": "warning"}
        if on_postgresql:
            url = stack.enter_context(stack.enter_context(Postgres()).database())
            variables |= SECRETS | {"LINGLOOM_DATABASE_URL": url}
        stack.enter_context(own_variables(folder, **variables))
        model = stack.enter_context(OpenAIService(installation.script, record=False))
        coze = stack.enter_context(CozeService(lambda r: "Done" if r.is_resume else Question("哪个城市？")))
        mail, workdir = _fill_mailbox(folder / "mail", size), _fill_workdir(folder / "work" / "w", size)
        await installation.fill(folder / "home", size, model.url)
        async with Loom() as loom:
            await loom.database.write(_vary)
            await _add_teams(loom, coze.url)
        shop = stack.enter_context(DescribedService())
        shop.operations = {f"find{n}": ("get", QUESTION) for n in range(size // 100)}
        yield Site(stack.enter_context(Server()), model.url, shop.url, size, mail, workdir)


def _vary(sql):
    """The admin owns a tenth of the conversations, and some turns have failed."""
    conversations, turns = log.conversations, log.turns
    sql.execute(conversations.update().where(conversations.c.id % 10 == 0).values(user_id=1))
    sql.execute(turns.update().where(turns.c.conversation_id % 50 == 0).values(status="failed"))
    if sql.dialect.name == "postgresql":  # autovacuum has not seen the rows
        sql.exec_driver_sql("ANALYZE")


async def _add_teams(loom, coze_url):
    """`flow` asks a question. `wide` has the most nodes, and the conversation `wordy` of long replies."""
    catalog = loom.catalog
    await catalog.save_connection("coze", ConnectionSpec(kind="coze", base_url=coze_url), "a-token")
    await catalog.save_agent("flow", AgentSpec(connection="coze", workflow_id="1"))
    await catalog.publish_agent("flow")
    roles = ["source", *["reviewer"] * (MAX_NODES - 3), "judge"]
    nodes = [Node(id=f"n{number}", role=role, agent="writer") for number, role in enumerate(roles)]
    await catalog.create_team("wide", TeamSpec(template="parallel_review", nodes=nodes, max_tokens=10**9))
    await catalog.save_agent(
        "writer", (await catalog.agent("writer")).model_copy(update={"context_tokens": 0})
    )
    await catalog.publish("wide")
    for _ in range(WORDY_TURNS):
        await loom.ask("wide", QUESTION, conversation="wordy")


def _fill_mailbox(root, size):
    short, long = bench_mail.fill(root, size * 9 // 100, 10)[0], bench_mail.fill(root, 1, size // 10)[0]
    proposal = Mailbox(root).propose(long, "lingflow", QUESTION).message_id
    bench_mail.settle()
    return {"short": short, "long": long, "proposal": proposal}


def _fill_workdir(root, size):
    workdir = lll.create_workdir(root, objective=QUESTION)
    rows = (
        {
            "id": f"T{n}",
            "title": f"翻译第 {n} 章",
            "status": "pending",
            "depends_on": [f"T{n // 2}"] if n else [],
        }
        for n in range(size)
    )
    Path(workdir.layout.queue).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return workdir
