"""Every public call of `Loom` and of the parts that it holds, on a home from `installation.fill`.

Each is named by its method. It runs a few times, with its number, so that a later line can undo an earlier.
"""

import asyncio
import inspect
import statistics
import time
import tracemalloc
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path

from benchmarks.installation import ESSAY, QUESTION, SCHEMA, SECTION, opened, roster
from lingloom import Attachment, Loom, Upload
from lingloom.accounts.accounts import Accounts
from lingloom.accounts.identities import Identity
from lingloom.catalog.catalog import Catalog
from lingloom.evals.evals import Evals
from lingloom.evals.feedback import Feedback
from lingloom.knowledge.knowledge import Knowledge
from lingloom.specs import AgentSpec, ConnectionSpec, KnowledgeSpec, ToolRules
from lingloom.store.conversations import ConversationFilter
from tests.support.rosters import import_roster

Calls = dict[str, Callable[[int], Awaitable[object]]]

RUNS = 4
SLOW_SECONDS = 0.5
PASSWORD = "一个够长的口令，不是占位符"
UNTIMED = {
    "keep_recovering": "each of its rounds is a `restart`",
    "knowledge.keep_up": "endless too",
    "until_changed": "its time is another's",
    **dict.fromkeys(("deliver", "evals.start", "evals.stop", "catalog.save_toolset"), "`routes` times it"),
    **dict.fromkeys(("catalog.delete_toolset", "knowledge.acting_as", "evals.acting_as"), "so too"),
    **dict.fromkeys(("catalog.apply_file", "catalog.team_file", "knowledge.add_listed"), "part of `apply`"),
    "evals.close": "part of closing",
}
PARTS = (Catalog, Accounts, Knowledge, Evals, Feedback)


def untimed(names: Iterable[str]) -> list[str]:
    public = {
        prefix + name
        for prefix, owner in (("", Loom), *((f"{part.__name__.lower()}.", part) for part in PARTS))
        for name, _ in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_")
    }
    return sorted(public - {name.partition(",")[0] for name in names} - UNTIMED.keys())


async def ms_and_mb(call: Callable[[int], Awaitable[object]]) -> tuple[float, float]:
    """The median time, and the peak of Python's memory in a run of its own, since tracing is slow."""
    times = []
    for number in range(1, RUNS):
        started = time.perf_counter()
        await call(number)
        times.append(time.perf_counter() - started)
        if number > 1 and times[-1] > SLOW_SECONDS:  # the first run may be slow only for its cold caches
            break
    tracemalloc.start()
    try:
        await call(0)
        return statistics.median_low(times) * 1000, tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


async def measure(home: Path, size: int) -> dict[str, tuple[float, float]]:
    async with opened(home) as loom:
        calls = _turns(loom, size) | await _catalog(loom.catalog, home) | _accounts(loom.accounts, size)
        found = {name: await ms_and_mb(call) for name, call in calls.items()}
    async with Loom(home) as loom:  # these reach the model over HTTP
        calls = (
            await _features(loom, home, size) | _knowledge(loom.knowledge, home) | _evals(loom.evals, home)
        )
        return found | {name: await ms_and_mb(call) for name, call in calls.items()}


async def use_up(events: AsyncIterator[object]) -> None:
    async for _ in events:
        pass


async def _ended(started: Awaitable) -> None:
    await (await started).result()


def _turns(loom: Loom, size: int) -> Calls:
    async def open_and_drain(_: int) -> None:
        async with opened(loom.settings.home) as other:
            await other.drain(1)

    return {
        "drain, with opening and closing": open_and_drain,
        "ask, five calls": lambda n: loom.ask("bench", QUESTION, conversation=f"new{n}"),
        "ask, long conversation": lambda _: loom.ask("writer", QUESTION, conversation="long"),
        "stream": lambda _: use_up(loom.stream("bench", QUESTION)),
        "submit, to its end": lambda _: _ended(loom.submit("bench", QUESTION)),
        "follow": lambda _: _ended(loom.follow("long", size // 20)),
        "turn": lambda _: loom.turn("long", size // 20),
        "show, last 20": lambda _: loom.show("long", last=20),
        "show, all": lambda _: loom.show("long"),
        "prompts": lambda _: loom.prompts("long", size // 10),
        "conversation": lambda _: loom.conversation("long"),
        "is_on_trial_model": lambda _: loom.is_on_trial_model("long"),
        "conversations": lambda _: loom.conversations(),
        "conversations, last page": lambda _: loom.conversations(offset=size - 50),
        "conversations, search": lambda _: loom.conversations(ConversationFilter(search="理由。 4321")),
        "conversations, failed": lambda _: loom.conversations(ConversationFilter(status="failed")),
        "restart": lambda _: loom.restart(),
        "resume": lambda _: loom.resume("long"),
        "stop": lambda _: loom.stop("long"),
        "rename": lambda n: loom.rename("long", f"{QUESTION}{n}"),
        "delete": lambda n: loom.delete(f"new{n}"),
    }


async def _features(loom: Loom, home: Path, size: int) -> Calls:
    waiting = [(await loom.ask("by_admin", QUESTION)).approvals[0].id for _ in range(3 * RUNS)]

    def essay(number: int) -> list[Attachment]:
        return [Attachment(ESSAY.name, b"%d" % number + ESSAY.data)]

    return {
        "apply, unchanged": lambda _: loom.apply(home / "till.toml", force=True),
        "ask, a tool that reads": lambda _: loom.ask("by_admin", "where"),
        "ask, knowledge": lambda _: loom.ask("tutor", SECTION),
        "ask, an attachment": lambda n: loom.ask("tutor", QUESTION, attachments=essay(n)),
        "ask, a typed answer": lambda _: loom.ask("writer", QUESTION, output=SCHEMA),
        "approvals": lambda _: loom.approvals(),
        "approve": lambda _: loom.approve(waiting.pop()),
        "deny": lambda _: loom.deny(waiting.pop()),
        "decide, to its end": lambda _: _ended(loom.decide(waiting.pop(), approved=True)),
        "passages": lambda _: loom.passages("cited", 1),
        "document": lambda _: loom.document("cited", 1, 1),
        "attachment": lambda _: loom.attachment("cited", 1, 0),
        "blueprint": lambda _: loom.blueprint("long"),
        "fork": lambda _: loom.fork("long"),
        "resubmit, to its end": lambda _: _ended(loom.resubmit("long", size // 10)),
        "feedback.give": lambda n: loom.feedback.give("long", n + 1, "up", QUESTION),
        "feedback.of": lambda _: loom.feedback.of("long"),
        "feedback.withdraw": lambda n: loom.feedback.withdraw("long", n + 1),
    }


def _knowledge(knowledge: Knowledge, home: Path) -> Calls:
    calls: Calls = {
        "add, unchanged": lambda _: knowledge.add("course", home / "notes"),
        "add, one more": lambda n: knowledge.add("course", Upload(f"new{n}.md", b"%d" % n + ESSAY.data)),
        "search": lambda _: knowledge.search("course", SECTION),
        "remove": lambda n: knowledge.remove("course", f"new{n}.md"),
        "embed, no embedder": lambda _: knowledge.embed("course"),
        "bases": lambda _: knowledge.bases(),
        "base": lambda _: knowledge.base("course"),
        "documents": lambda _: knowledge.documents("course"),
        "passages": lambda _: knowledge.passages("course", "note1.md"),
        "file": lambda _: knowledge.file("course", "note1.md"),
        "save": lambda n: knowledge.save(f"new{n}", KnowledgeSpec()),
        "delete": lambda n: knowledge.delete(f"new{n}"),
    }
    return {f"knowledge.{name}": call for name, call in calls.items()}


def _evals(evals: Evals, home: Path) -> Calls:
    calls: Calls = {
        "read": lambda _: evals.read(home / "cases.jsonl"),
        "run, all reused": lambda _: evals.run("writer", home / "cases.jsonl"),
        "get": lambda _: evals.get(2),
        "runs": lambda _: evals.runs(),
        "report": lambda _: evals.report(2, 1),
        "results": lambda _: evals.results(2, 1, only=None, search="", limit=25, offset=0),
        "standings": lambda _: evals.standings("writer"),
    }
    return {f"evals.{name}": call for name, call in calls.items()}


async def _catalog(catalog: Catalog, home: Path) -> Calls:
    wide = (await catalog.team("team0")).draft
    drafts = [wide.model_copy(update={"name": f"草稿{number}"}) for number in range(RUNS)]
    blueprints = [await catalog.freeze("team0", draft) for draft in drafts]
    service = ConnectionSpec(kind="openai", base_url="http://127.0.0.1")
    agent = AgentSpec(connection="main", model="writer", instructions=QUESTION)
    for number, draft in enumerate(drafts):
        await catalog.save_agent(f"alone{number}", agent)
        await catalog.create_team(f"twice{number}", wide)
        await catalog.publish(f"twice{number}")
        await catalog.save_draft(f"twice{number}", draft)
    calls: Calls = {
        "apply, unchanged": lambda _: catalog.apply(home / "same.toml"),
        "preview": lambda _: catalog.preview(home / "changed.toml"),
        "toolsets": lambda _: catalog.toolsets(),
        "toolset": lambda _: catalog.toolset("by_user"),
        "toolset_tokens": lambda _: catalog.toolset_tokens(),
        "set_tool_rules": lambda n: catalog.set_tool_rules("by_user", ToolRules(max_result_chars=1000 + n)),
        "refresh_toolset": lambda _: catalog.refresh_toolset("by_user"),
        "agent_tools": lambda _: catalog.agent_tools(
            {"clerk": agent.model_copy(update={"tools": ["by_user"]})}
        ),
        "digest": lambda _: catalog.digest(wide),
        "export": lambda _: catalog.export(),
        "is_on_trial_model": lambda _: asyncio.to_thread(catalog.is_on_trial_model, agent),
        "own_counts": lambda _: catalog.own_counts(),
        "unpriced_agents": lambda _: catalog.unpriced_agents(),
        "acting_as": lambda _: catalog.acting_as("same1").agent("writer"),
        "save_connection": lambda n: catalog.save_connection(f"new{n}", service, "token"),
        "connections": lambda _: catalog.connections(),
        "connection": lambda _: catalog.connection("main"),
        "models": lambda _: catalog.models("starter-environment"),
        "delete_connection": lambda n: catalog.delete_connection(f"new{n}"),
        "save_agent": lambda n: catalog.save_agent(f"new{n}", agent),
        "agents": lambda _: catalog.agents(),
        "agent": lambda _: catalog.agent("writer"),
        "delete_agent": lambda n: catalog.delete_agent(f"new{n}"),
        "publish_agent": lambda n: catalog.publish_agent(f"alone{n}"),
        "teams": lambda _: catalog.teams(),
        "team_summaries": lambda _: catalog.team_summaries(),
        "offered": lambda _: catalog.offered(),
        "team": lambda _: catalog.team("team0"),
        "create_team": lambda n: catalog.create_team(f"new{n}", wide),
        "save_draft": lambda n: catalog.save_draft(f"new{n}", drafts[n]),
        "set_enabled": lambda n: catalog.set_enabled(f"new{n}", False),
        "set_groups": lambda n: catalog.set_groups(f"new{n}", ["1班", "2班"]),
        "validate": lambda _: catalog.validate(wide),
        "freeze": lambda _: catalog.freeze("team0", wide),
        "pin": lambda n: catalog.pin("team0", blueprints[n]),
        "pin_trial": lambda n: catalog.pin_trial(f"new{n}", wide),
        "publish": lambda n: catalog.publish(f"twice{n}"),
        "changes": lambda _: catalog.changes("team0", 1, None),
        "revisions": lambda _: catalog.revisions("team0"),
        "revision": lambda _: catalog.revision("team0", 1),
        "restore": lambda n: catalog.restore(f"twice{n}", 1),
        "rollback": lambda n: catalog.rollback("team0", 2 - n % 2),  # a repeat would have nothing to do
        "delete_revision": lambda n: catalog.delete_revision(f"twice{n}", 1),
        "delete_team": lambda n: catalog.delete_team(f"twice{n}"),
    }
    return {f"catalog.{name}": call for name, call in calls.items()}


def _accounts(accounts: Accounts, size: int) -> Calls:
    people, keys, sessions = roster(size // 10, "same"), {}, {}

    async def keep(store: dict, number: int, call: Awaitable[object]) -> None:
        store[number] = await call

    calls: Calls = {
        "import_roster, unchanged": lambda _: import_roster(accounts, people),
        "users": lambda _: accounts.users(),
        "users, search": lambda _: accounts.users("梅梅4321"),
        "user": lambda _: accounts.user("same1"),
        "acting_as": lambda _: accounts.acting_as("same1").user("same1"),
        "add_user": lambda n: accounts.add_user(f"new{n}", display_name="李雷", group="1班"),
        "update_user": lambda n: accounts.update_user(f"new{n}", daily_tokens=1000),
        "reset_password": lambda n: accounts.reset_password(f"new{n}", PASSWORD),
        "sign_in": lambda n: keep(sessions, n, accounts.sign_in(f"new{n}", PASSWORD, "127.0.0.1")),
        "session_user": lambda n: accounts.session_user(sessions[n].token),
        "sign_out": lambda n: accounts.sign_out(sessions[n].token),
        "change_password": lambda n: accounts.change_password(f"new{n}", PASSWORD, PASSWORD * 2, "127.0.0.1"),
        "create_key": lambda n: keep(keys, n, accounts.create_key(f"new{n}")),
        "keys": lambda _: accounts.keys(search="报表"),
        "key": lambda n: accounts.key(keys[n].key.id),
        "key_caller": lambda n: accounts.key_caller(keys[n].secret),
        "update_key": lambda n: accounts.update_key(keys[n].key.id, requests_per_minute=60),
        "sign_in_as": lambda n: accounts.sign_in_as(Identity(f"outside{n}", "same1", {})),
        "set_cap": lambda n: accounts.set_cap("user", f"new{n}", money=5),
        "caps": lambda _: accounts.caps(),
        "remove_caps": lambda n: accounts.remove_caps("user", f"new{n}"),
        "time_zone": lambda _: accounts.time_zone(),
        "set_time_zone": lambda _: accounts.set_time_zone("UTC"),
        "revoke_key": lambda n: accounts.revoke_key(keys[n].key.prefix),
        "delete_user": lambda n: accounts.delete_user(f"new{n}"),
        "groups": lambda _: accounts.groups(),
        "group": lambda _: accounts.group("1班"),
        "set_group_active": lambda n: accounts.set_group_active("2班", n % 2 == 0),
        "ensure_admin_password": lambda _: accounts.ensure_admin_password(),
        "rotate_master_key": lambda _: accounts.rotate_master_key(),
        "record": lambda _: accounts.record("conversation.view", "long"),
        "audit": lambda _: accounts.audit(),
        "audit, a word in none": lambda _: accounts.audit("无此词"),
    }
    return {f"accounts.{name}": call for name, call in calls.items()}
