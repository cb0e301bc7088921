"""One request of each HTTP route, in an order in which each can succeed.

`call(line, body, **values)` times a request. A line is a path, after its method unless that is GET, and is
under /api/admin unless it starts with a slash. `values` fill its braces. A # begins a note.
"""

import re
import time

import lll
from benchmarks.installation import ESSAY, INSTRUCTIONS, QUESTION, SCHEMA, SECTION, roster
from benchmarks.serving import file_part
from tests.support.chat import ChatTab, cookie_of
from tests.support.chatting import said
from tests.support.server import PASSWORD

# A limit of 25 is what the console's lists ask for.
READS = """
    /health/live /health/ready /health/unknown /api/unknown /v1 /v1/unknown
    / /login /thread/long /account /favicon /favicon.ico /logo /public/chat.js
    /auth/config /user /project/translations?language=zh-CN /project/settings
    /project/thread/long /project/thread/wordy
    /admin /admin/teams /admin/sign-in /admin/strings.json /admin/static/js/main.js
    bootstrap meta system openapi.json dashboard?step=hour&count=24 dashboard?step=day&count=30
    usage?by=user&since=29d&limit=50 usage?by=key&since=29d usage?by=team usage?by=day usage.csv
    connections connections/main agents agents?limit=25 agents/writer
    teams teams?limit=25 teams/team0 teams/team0/revisions teams/team0/revisions/1 teams/team0/changes?old=1
    conversations?limit=25 conversations?limit=25&offset={last} conversations?limit=25&q=备份
    conversations?limit=25&q=nowhere conversations?limit=25&status=failed
    conversations?limit=25&q=备份&team=writer&status=done
    conversations/long?last=20 conversations/wordy?last=20 conversations/wordy?last=20&enough_steps=100
    conversations/wordy/turns/1/events conversations/wordy/turns/1/steps/0/text
    conversations/long/turns/{turns}/prompt?node=writer conversations/wordy/turns/20/prompt?node=n30
    users?limit=25 users?limit=25&q=韩梅梅1 users/same1 groups keys?limit=25 keys?limit=25&q=nowhere
    groups/1班 audit?limit=25 audit?limit=25&q=nowhere
    mail mail/threads?limit=25 mail/threads?limit=25&member=lingyi&status=active mail/search?limit=25&q=缓存
    mail/thread?thread={short} mail/thread?thread={long} mail/header?thread={long}
    mail/message?thread={long}&message={proposal} mail/tally?thread={long}&proposal={proposal}
    work work/workdirs work/graph?workdir=w work/graph?workdir=w&q=第+77 work/graph?workdir=w&around=T40
    work/task?workdir=w&task=T40 work/report?workdir=w
    /v1/models /v1/models/writer
    toolsets meta/knowledge knowledge knowledge/course knowledge/course/documents?limit=25
    knowledge/course/documents?limit=25&q=nowhere knowledge/course/passages?document=note1.md
    knowledge/course/file?document=note1.md conversations/cited/turns/1/passages
    conversations/cited/turns/1/attachments/0 /project/passage?conversation=cited&turn=1&number=1
    /project/attachment?conversation=cited&turn=1&index=0
    /project/feedback?conversation=long /project/fork?conversation=long
    feedback?limit=25 feedback?limit=25&q=nowhere feedback?limit=25&group=1班 feedback/rates feedback.csv
    caps?limit=25 caps?low=true approvals?limit=25
    test-sets test-sets/1 test-sets/1/cases?limit=25 test-sets/1/cases?limit=25&q=nowhere
    test-sets/1/cases.jsonl test-runs test-runs/2?against=1 test-runs/2/cases?limit=25
    test-runs/2/against/1/cases?limit=25 test-runs/2/cases?limit=25&q=nowhere teams/writer/tests
""".split()  # noqa: SIM905


async def tour(call, site, number):
    """Leaves the site much as it was, so that it can be repeated."""
    for line in READS:
        call(line, last=site.size - 25, turns=site.size // 10, **site.mail)
    for part in (
        _catalog,
        _toolsets,
        _knowledge,
        _turns,
        _answers,
        _forks,
        _approvals,
        _tests,
        _accounts,
        _folders,
    ):
        part(call, site, f"new{number}")
    await _chat(call, site)


def bulk(call, site):
    """What has the whole site for its job, and so is done once."""
    call("conversations.csv")
    call("conversations.json")
    call("POST users/import", roster(site.size // 10, "bulk"))
    call("POST groups/1班/reset-passwords")
    call("DELETE conversations/long")


def _catalog(call, site, name):
    connection = {"name": name, "kind": "openai", "base_url": site.model_url, "token": "a-token"}
    agent = {"name": name, "connection": name, "model": "writer", "instructions": INSTRUCTIONS}
    draft = call("teams/team0").json()["draft"]
    for line, body in (
        ("POST connections", connection),
        ("PUT connections/{name}", connection | {"max_retries": 1}),
        ("POST connections/{name}/test", None),
        ("POST agents", agent),
        ("PUT agents/{name}", agent | {"description": QUESTION}),
        ("POST agents/{name}/publish", None),
        ("DELETE teams/{name}", None),
        ("DELETE agents/{name}", None),
        ("DELETE connections/{name}", None),
        ("POST teams", {"name": name, "draft": draft}),
        ("POST teams/{name}/validate", None),
        ("POST teams/{name}/publish", None),
        ("PUT teams/{name}/draft", {"draft": draft | {"name": QUESTION}}),
        ("POST teams/{name}/publish", None),
        ("POST teams/{name}/revisions/1/rollback", None),
        ("POST teams/{name}/revisions/2/rollback", None),
        ("POST teams/{name}/revisions/1/restore", None),
        ("DELETE teams/{name}/revisions/1", None),
        ("PUT teams/{name}/groups", {"groups": [f"{n}班" for n in range(200)]}),
        ("POST teams/{name}/toggle", None),
        ("DELETE teams/{name}", None),
    ):
        call(line, body, name=name, headers={"If-Match": "1"} if line.endswith("draft") else {})


def _toolsets(call, site, name):
    toolset = {"name": name, "kind": "openapi", "spec": site.toolset_url, "base_url": site.model_url}
    call("POST toolsets", toolset)
    call("toolsets/{name}", name=name)
    call("PUT toolsets/{name}", toolset | {"timeout_seconds": 5}, name=name)
    call("PUT toolsets/{name}/rules", {"approver": "user"}, name=name)
    call("POST toolsets/{name}/test", name=name)
    call("DELETE toolsets/{name}", name=name)


def _knowledge(call, site, name):
    call("POST knowledge", {"name": name})
    call("PUT knowledge/{name}", {"downloads": True}, name=name)
    call("DELETE knowledge/{name}", name=name)
    call("POST knowledge/course/search", {"text": SECTION})
    call("POST knowledge/course/documents", files={"files": (f"{name}.md", name.encode() + ESSAY.data)})
    call("POST knowledge/course/search#changed", {"text": SECTION})
    call("DELETE knowledge/course/documents?document={name}.md", name=name)


def _answers(call, site, name):
    typed = {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}
    for note, team, content, fields in (
        ("tool", "by_admin", "where", {}),
        ("typed", "writer", QUESTION, {"response_format": typed}),
        ("attachment", "tutor", [file_part(ESSAY.name, name.encode() + ESSAY.data)], {}),
        ("knowledge", "tutor", SECTION, {}),
    ):
        reply = call(
            f"POST /v1/chat/completions#{note}", {"model": team, "messages": said(content), **fields}
        )
    cited = {"name": reply.headers["X-Lingloom-Conversation"], "id": reply.json()["id"]}
    call("/project/document?conversation={name}&turn=1&number=1", **cited)
    call("POST /v1/turns/{id}/feedback", {"thumb": "up", "comment": QUESTION}, **cited)
    call("PUT /project/feedback?conversation={name}&turn=1", {"thumb": "down"}, **cited)
    call("DELETE /project/feedback?conversation={name}&turn=1", **cited)
    body = {"model": "writer", "input": QUESTION}
    for _ in range(site.size // 1000 + 1):
        body["previous_response_id"] = call("POST /v1/responses#in a chain", body).json()["id"]
    call("/v1/responses/{id}", id=body["previous_response_id"])


def _forks(call, site, name):
    call("POST /project/fork/again?conversation=long&new_id={name}", {"turn": site.size // 10}, name=name)
    call("POST /project/fork/latest?conversation=long&new_id={name}-latest", name=name)
    call("DELETE conversations/{name}#a fork", name=name)
    call("DELETE conversations/{name}-latest", name=name)


def _tests(call, site, name):
    kept = call("POST test-sets", {"name": name, "team": "writer"}).json()["id"]
    case = {"input": name, "contains": "方案"}
    call("PUT test-sets/{id}", {"date": "2026-01-01"}, id=kept)
    call("POST test-sets/{id}/import", call("test-sets/1/cases.jsonl").text, id=kept)
    call("POST test-sets/{id}/cases", {"case": case}, id=kept)
    turn = {"conversation": "long", "turn": site.size // 10, "set_id": kept}
    made = call("POST test-cases", turn).json()["id"]
    call("test-cases/{id}", id=made)
    call("PUT test-cases/{id}", {"case": case | {"note": QUESTION}}, id=made)
    call("DELETE test-cases/{id}", id=made)
    run = call("POST test-sets/{id}/runs", {}, id=kept).json()["run"]["id"]
    call("POST test-runs/{id}/stop", id=run)
    while call("test-runs/{id}", id=run).json()["run"]["status"] == "running":
        time.sleep(0.05)
    call("DELETE test-sets/{id}", id=kept)


def _turns(call, site, name):
    def tried(team, text):
        conversation = call("POST teams/{team}/try", {"text": text}, team=team).json()["conversation"]
        call("conversations/{id}/turns/1/events", id=conversation)
        return conversation

    call("POST conversations/{id}/turns/1/answer", {"text": "上海"}, id=tried("flow", QUESTION))
    failed = tried("writer", "fail")
    for line in (
        "POST conversations/{id}/resume",
        "POST conversations/{id}/stop",
        "DELETE conversations/{id}",
    ):
        call(line, id=failed)
    body = {"model": "writer", "messages": said(*[f"{name} {QUESTION * 20}"] * 101)}
    call("/v1/turns/{id}", id=call("POST /v1/chat/completions", body).json()["id"])


def _approvals(call, site, name):
    body = {"model": "by_admin", "messages": said(QUESTION)}
    for path in ("approvals", "/v1/approvals"):
        for verb in ("approve", "deny"):
            (approval,) = call("POST /v1/chat/completions#waits", body).json()["waiting"]["approvals"]
            call(path)
            call(f"POST {path}/{{id}}/{verb}", id=approval["id"])
    (approval,) = call("POST /v1/chat/completions#waits", body).json()["waiting"]["approvals"]
    call("/approvals")
    call("POST /approvals/{id}", {"verb": "deny"}, id=approval["id"])


def _accounts(call, site, name):
    call("POST users", {"name": name, "display_name": "学生", "group": "1班"})
    call("PUT users/{name}", {"daily_tokens": 1000}, name=name)
    key = call("POST keys", {"user": name, "label": "报表"}).json()["id"]
    call("keys/{id}", id=key)
    call("PUT keys/{id}", {"daily_tokens": 1000}, id=key)
    call("DELETE keys/{id}", id=key)
    call("PUT caps", {"holder": "group", "name": "1班", "tokens": 10**6})
    call("DELETE caps?holder=group&name=1班")
    call("PUT time-zone", {"time_zone": "UTC"})
    call("PUT default-team", {"team": None})
    for active in (False, True):
        call("PUT groups/1班", {"active": active})
    password = call("POST users/{name}/reset-password", name=name).json()["password"]
    call("POST /login", form={"username": name, "password": password}, client=site.server.client())
    own = site.server.login(name, password)
    call("POST /account/password", {"current": password, "new": PASSWORD}, client=own)
    call("POST /logout", client=own)
    call("DELETE users/{name}", name=name)


def _folders(call, site, name):
    thread = {"thread": site.mail["long"]}
    call("POST mail/replies", thread | {"body": QUESTION})
    call("POST mail/votes", thread | {"proposal": site.mail["proposal"], "choice": "yes"})
    task = {"workdir": "w", "task": lll.add_task(site.workdir, title=name, goal=QUESTION)["id"]}
    call("work/graph?workdir=w#changed")
    lll.ask_question(site.workdir, task["task"], QUESTION)
    call("POST work/answer", task | {"answer": QUESTION})
    call("POST work/cancel", task)
    call("POST work/retry", task)


async def _chat(call, site):
    call("/assets/{name}", name=re.search(r'/assets/(.+?\.js)"', call("/").text)[1])
    call("POST /set-session-cookie", {"session_id": "a-tab"})
    call("POST /project/threads", {"pagination": {"first": 35}, "filter": {}})
    call("POST /project/threads#search", {"pagination": {"first": 35}, "filter": {"search": "nowhere"}})
    client = site.server.login()
    async with ChatTab(site.server.url, cookie_of(client), thread_id="long") as tab:
        call("POST /project/action", {"sessionId": tab.tab_id, "action": {"name": "earlier"}}, client=client)
    async with ChatTab(site.server.url, cookie_of(client), "tutor") as tab:
        call("POST /project/file?session_id={id}", files={"file": ESSAY[:2]}, client=client, id=tab.tab_id)
        await tab.ask(QUESTION)
    call("PUT /project/thread", {"threadId": tab.thread_id, "name": "备份"})
    call("DELETE /project/thread", {"threadId": tab.thread_id})
