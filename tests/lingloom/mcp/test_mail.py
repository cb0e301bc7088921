import asyncio
import json
import sys

from lingmessage.types import create_message
from tests.support.command import lingloom_json, started
from tests.support.mcp_client import connected, in_process


async def test_two_agents_discuss_vote_and_decide(mailbox, monkeypatch):
    monkeypatch.setenv("LINGMESSAGE_SECRET_KEY", "a long random text")
    async with in_process(member="ada") as ada, connected("--as", "Bo") as bo:
        waiting = asyncio.create_task(bo("inbox", wait=120))
        assert {"ada", "bo"} <= {member["name"] for member in (await bo("members"))["members"]}
        mail = {"recipients": "bo", "topic": "发布日", "body": "Ship on Monday?", "key": "ship", "sign": True}
        sent = await ada("send", **mail)
        assert await ada("send", **mail) == sent
        (heard,) = (await waiting)["messages"]
        assert (heard["sender"], heard["body"], heard["signature_status"]) == ("ada", mail["body"], "valid")
        thread = {"thread_id": sent["thread_id"]}
        await bo("reply", **thread, body="周一有 backup", reply_to=sent["message_id"])
        assert (await bo("ack", message_ids=[sent["message_id"]]))["acked"] == 1
        assert (await bo("inbox"))["total"] == 0
        proposal = (await ada("propose", **thread, body="Ship on Tuesday"))["message_id"]
        await ada("vote", proposal_id=proposal, choice="yes")
        await bo("vote", proposal_id=proposal, choice="no", reason="Too late")
        assert (await bo("tally", proposal_id=proposal))["votes"] == {"ada": "yes", "bo": "no"}
        await ada("decide", **thread)
        assert "Too late" in (await bo("read", **thread, offset=-1))["messages"][0]["body"]
        assert [found["topic"] for found in (await bo("list", status="decided"))["threads"]] == ["发布日"]
        assert (await ada("search", text="周一 BACKUP"))["total"] == 1
        assert (await ada("verify"))["valid"] == 3
        assert (await ada("stats"))["total_messages"] == 6

        path = mailbox.root / "threads" / sent["thread_id"] / f"msg_{sent['message_id']}.json"
        path.write_text(path.read_text("utf-8").replace("Monday", "Sunday"), "utf-8")
        assert (await bo.refusal("verify", **thread))["code"] == "bad_signature"
        assert (await bo.refusal("reply", **thread, body="Yes", sender="ada"))["code"] == "fixed_argument"
        assert (await bo.refusal("ack", member="ada", all=True))["code"] == "fixed_argument"
        assert (await bo("ack", member="bo", all=True))["acked"] == 3
        for tool in (await bo.tools()).values():
            assert not {"sender", "member", "owner", "secret_key", "command"} & set(
                tool.inputSchema["properties"]
            )


async def test_mistakes_are_tool_errors_that_name_the_cause():
    async with in_process() as agent:
        mail = {"sender": "ada", "recipients": ["lingyi, lingzhi，灵犀"], "topic": "Hi", "body": "Hello"}
        assert (await agent.refusal("send", **mail))["code"] == "unknown_member"
        await agent("join", name="ada")
        for tool, arguments, words in [
            ("send", mail | {"recipients": [" "]}, "names nobody"),
            ("sned", {}, "'send'?"),
            ("send", mail | {"chanel": "x"}, "'channel'?"),
            ("send", mail | {"body": None}, "body: Field required"),
            ("send", mail | {"body": "x" * 1_000_001}, "1,000,000"),
            ("send", mail | {"topic": ["x" * 100_000]}, "topic: Input should be a valid string"),
            ("send", mail | {"sign": True}, "LINGMESSAGE_SECRET_KEY"),
            ("read", {}, "thread_id"),
            ("read", {"thread_id": "../.."}, "not a thread id"),
            ("inbox", {"member": "ada", "wait": -1}, "wait"),
            ("ack", {"member": "ada", "message_ids": "nothing"}, "nothing"),
            ("vote", {"sender": "ada", "proposal_id": "x", "choice": "maybe"}, "'abstain'"),
        ]:
            assert words in (await agent.refusal(tool, **arguments))["message"]
        await agent("send", **mail | {"body": '["still", "text"]', "channel": None})
        assert (await agent("inbox", member="灵知"))["messages"][0]["body"] == '["still", "text"]'


async def test_long_mail_comes_in_parts_and_none_of_it_is_lost(mailbox):
    long = '长"\n\x01' * 20_000
    header, first = mailbox.open_thread("lingyi", ["all"], "big", "题" * 1000, "题" * 1000, long)
    for number in range(40):
        mailbox.reply(header.thread_id, "lingyi", "all", "", f"{number} " + "字" * 3000)
    async with in_process(member="ada") as ada:
        part = (await ada("inbox"))["messages"][0]
        text = part["body"]
        while "next_start" in part:
            part = await ada("read", message_id=first.message_id, start=part["next_start"])
            text += part["body"]
        assert text == long
        seen, page = [], {"next_offset": 0}
        while "next_offset" in page:
            page = await ada("read", thread_id=header.thread_id, offset=page["next_offset"])
            seen += [message["message_id"] for message in page["messages"]]
        assert seen == [message.message_id for message in mailbox.read(header.thread_id)]
        assert (await ada("search", text="字"))["remaining"] > 0


async def test_odd_files_from_other_programs_are_shown_and_annotated(mailbox):
    header, _ = mailbox.open_thread("lingyi", ["all"], "old", "Old", "Old", "First")
    fields = create_message("lingzhi", "all", "reply", "old", "Odd", "", header.thread_id).to_dict()
    fields |= {"body": "half \ud83d", "metadata": {str(number) * 40: "x" * 99 for number in range(5000)}}
    del fields["source_type"]
    folder = mailbox.root / "threads" / header.thread_id
    (folder / f"msg_{fields['message_id']}.json").write_text(json.dumps(fields))
    (folder / "msg_broken.json").write_text("{")
    async with connected() as agent:
        page = await agent("read", thread_id=header.thread_id, offset=1)
        assert page["is_cut"]
        assert page["messages"][0]["body"].startswith("half ")
        assert "msg_broken.json" in page["warnings"][0]
        before = await agent("annotate")
        assert await agent("annotate", force=True) == before | {"dry_run": False}
        assert (before["already_annotated"], (await agent("annotate"))["already_annotated"]) == (1, 2)


async def test_mail_and_tasks_need_no_database_and_no_engine(home, workdir, tmp_path):
    command = (sys.executable, "-X", "importtime", "-m", "lingloom", "mcp")
    with (tmp_path / "imports").open("w") as errors:
        async with connected("--as", "ada", "--workdir", workdir.root, command=command, errors=errors) as ada:
            await ada("send", recipients=["all"], topic="Hi", body="Hello")
            refusal = await ada.refusal("task_add", title="Count", goal="Count", command="true")
            assert refusal["code"] == "commands_not_allowed"
            await ada("task_add", title="Count", goal="Count")
            await ada("task_finish", claim_id=(await ada("task_claim"))["claim_id"])
    imported = (tmp_path / "imports").read_text()
    assert "lingloom.mcp.server" in imported
    assert not any(name in imported for name in ("sqlalchemy", "lingloom.engine", "lingloom.store"))
    assert not home.exists()


def test_the_server_ends_with_its_client_even_during_a_wait():
    client = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    messages = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "inbox", "arguments": {"wait": 3600}}},
        {"id": 3, "method": "tools/call", "params": {"name": "stats"}},
    ]
    with started("mcp", "--as", "ada", stdin=-1) as server:
        server.stdin.write("".join(json.dumps({"jsonrpc": "2.0", **x}) + "\n" for x in messages))
        server.stdin.flush()
        assert [json.loads(server.stdout.readline())["id"] for _ in range(2)] == [1, 3]
        server.stdin.close()
        assert (server.wait(120), server.stderr.read()) == (0, "")


def test_a_bad_start_is_refused(tmp_path):
    assert lingloom_json("mcp", "--as", "all")["error"]["code"] == "invalid_name"
    assert lingloom_json("mcp", "--workdir", tmp_path)["error"]["code"] == "not_a_workdir"
