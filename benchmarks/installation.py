"""A home as long use leaves it, for timing commands and calls.

For each 1,000 conversations it has 100 turns in one more, 100 users, 10 keys, 5 teams and 5 revisions of
one team. A team has 32 nodes. For each 1,000 it also has 100 documents of ten passages, 100 thumbs, 10 caps,
10 test cases and 10 calls that wait for an approval.
"""

import json
import os
import random
from collections import Counter
from pathlib import Path

import tomli_w
from sqlalchemy import Connection, literal, select

from benchmarks.bench_knowledge import Language
from benchmarks.peers import publish_team
from benchmarks.serving import MARKDOWN
from benchmarks.workload import InstantProvider, reply_of
from lingloom import Attachment, Loom
from lingloom.specs import MAX_NODES
from lingloom.store.schema import accounts, evals, log
from lingloom.store.schema.log import Charge
from lingloom.store.usage import QUARTER_MS
from lingloom.times import now_ms
from tests.support.openai_service import Tool, error
from tests.support.rosters import import_roster
from tests.support.till import till_file

SIZES = tuple(map(int, os.environ.get("LINGLOOM_BENCH_SIZES", "200,10000,100000").split(",")))
QUESTION = "请比较这两种备份方案，并说明理由。"
INSTRUCTIONS = "请用顾客的语言回答，先说结论，再说理由。\n" * 20
DAYS = 90
SECTION = "What does section 3 say?"
ESSAY = Attachment("essay.md", MARKDOWN.encode() * 300)
"""Too long to go in whole, so it is searched."""
SCHEMA = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
TUTOR = """
[knowledge.course]
downloads = true

[agents.tutor]
connection = "main"
model = "tutor"
knowledge = ["course"]

[teams.tutor]
template = "topic_auction"
uploads = true
nodes = [{ id = "tutor", role = "agent", agent = "tutor" }]
"""


def script(request):
    """For the model's service."""
    if "refund" in request.tools and not request.results:
        return Tool("lookup" if request.last == "where" else "refund", order="A1")
    if request.model == "lead":
        return reply_of("lead", str(request.messages).count("## Reply from"))
    if "response_format" in request.body:
        return json.dumps({"answer": MARKDOWN})
    return error(400, "No") if request.last == "fail" else [*[MARKDOWN] * 20, "[1]"]


def opened(home: Path) -> Loom:
    return Loom(home, providers={"openai": InstantProvider()})


def roster(people: int, prefix: str) -> str:
    rows = (f"{prefix}{number},韩梅梅{number},{number % 200}班" for number in range(people))
    return "\n".join(["name,display name,group", *rows])


def team_file(teams: int, edition: object) -> str:
    """Another edition changes every agent, and so every team."""
    agent = {"connection": "main", "model": "writer", "instructions": f"{INSTRUCTIONS}{edition}"}
    agents = [f"agent{number}" for number in range(max(teams, MAX_NODES))]
    roles = ["supervisor", *["specialist"] * (MAX_NODES - 1)]

    def team(number: int) -> dict:
        members = zip(roles, random.Random(number).sample(agents, MAX_NODES), strict=True)
        nodes = [{"id": name, "role": role, "agent": name} for role, name in members]
        return {"template": "supervisor", "description": QUESTION, "nodes": nodes}

    tables = {f"team{number}": team(number) for number in range(teams)}
    return tomli_w.dumps({"agents": dict.fromkeys(agents, agent), "teams": tables})


async def fill(home: Path, size: int, model_url: str) -> None:
    """Also leaves team files and rosters in the home: one that is applied and one that is not, of each."""
    async with opened(home) as loom:
        await publish_team(loom, model_url)
        await loom.catalog.publish_agent("writer")
        for edition in range(size // 200):
            (home / "same.toml").write_text(team_file(1, edition), "utf-8")
            await loom.catalog.apply(home / "same.toml")
        for name in ("same", "changed"):
            (home / f"{name}.toml").write_text(team_file(size // 200, name), "utf-8")
            (home / f"{name}.csv").write_text(roster(size // 10, name), "utf-8")
        await loom.catalog.apply(home / "same.toml")
        await import_roster(loom.accounts, roster(size // 10, "same"))
        for number in range(size // 100):
            await loom.accounts.create_key(f"same{number}", label="报表")
        await loom.ask("writer", QUESTION, conversation="long")
        await loom.database.write(_copy_the_turn, size)
    async with Loom(home) as loom:
        await _add_features(loom, home, size, model_url)


async def _add_features(loom: Loom, home: Path, size: int, model_url: str) -> None:
    """Leaves `notes`, `cases.jsonl`, `schema.json` and `essay.md` in the home.

    The conversation `cited` has an attachment and a citation. Test set 1 has the runs 1 and 2.
    """
    Language().write(home / "notes", size)
    cases = [{"input": f"{QUESTION} {number}", "contains": "方案"} for number in range(size // 100)]
    (home / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (home / "schema.json").write_text(json.dumps(SCHEMA))
    (home / ESSAY.name).write_bytes(ESSAY.data)
    (home / "tutor.toml").write_text(TUTOR)
    await loom.knowledge.add("course", home / "notes")
    for file in (till_file(home, model_url), home / "tutor.toml"):
        await loom.apply(file)
    await loom.ask("tutor", SECTION, conversation="cited", attachments=[ESSAY])
    for number in range(size // 100):
        await loom.accounts.set_cap("user", f"same{number}", tokens=10**6)
        await loom.ask("by_admin", QUESTION)
    await loom.accounts.set_cap("everyone", tokens=10**12, per="month")
    kept = await loom.evals.sets.create("exam", "writer")
    await loom.evals.sets.add(kept.id, (await loom.evals.read(home / "cases.jsonl")).cases)
    await loom.evals.run("writer", await loom.evals.sets.load(kept.id), revision="draft", against="live")


def _copy_the_turn(sql: Connection, size: int) -> None:
    """Copies of the one real turn, with their ledger and audit rows: asking each would take a minute."""
    chance, now = random.Random(1), now_ms()
    (long,), (turn,), steps = (
        [row._asdict() for row in sql.execute(select(table))]
        for table in (log.conversations, log.turns, log.steps)
    )
    users = sql.execute(select(*accounts.users.c["id", "name"])).all()
    turns = [turn | {"number": number} for number in range(2, size // 10 + 1)]
    sql.execute(log.conversations.update().values(turn_count=size // 10))
    conversations, audit, spent = [], [], Counter()
    for number in range(1, size):
        user, at = chance.choice(users), now - (size - number) * DAYS * 96 * QUARTER_MS // size
        own = {"id": long["id"] + number, "name": f"c{number}", "title": f"{QUESTION} {number}"}
        conversations.append(long | own | {"user_id": user.id, "created_ms": at, "updated_ms": at})
        turns.append(turn | {"conversation_id": own["id"], "created_ms": at})
        audit.append({"at_ms": at, "actor": "admin", "action": "conversation.view", "subject": own["name"]})
        spent[user.name, at // QUARTER_MS, 0, "bench"] += 1
    ids = range(turn["id"] + 1, turn["id"] + 1 + len(turns))
    sql.execute(log.conversations.insert(), conversations)
    sql.execute(log.turns.insert(), [row | {"id": turn_id} for turn_id, row in zip(ids, turns, strict=True)])
    sql.execute(log.steps.insert(), [step | {"turn_id": turn_id} for turn_id in ids for step in steps])
    rated = select(log.turns.c.id, literal("down"), log.turns.c.created_ms, literal(QUESTION))
    sql.execute(evals.feedback.insert().from_select(evals.feedback.c, rated.where(log.turns.c.id % 11 == 0)))
    sql.execute(accounts.audit.insert(), [row | {"detail": "{}"} for row in audit])
    ledger = ((*key, *Charge(count, 0, 50 * count, 250 * count)) for key, count in spent.items())
    sql.execute(log.usage.insert(), [dict(zip(log.usage.c.keys(), row, strict=True)) for row in ledger])
    if sql.dialect.name == "postgresql":  # the rows came with ids
        for table in (log.conversations, log.turns):
            sequence = f"pg_get_serial_sequence('{table}', 'id')"
            sql.exec_driver_sql(f"SELECT setval({sequence}, max(id)) FROM {table}")
