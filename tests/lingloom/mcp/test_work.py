import asyncio
from pathlib import Path

import lll
from tests.support.mcp_client import connected, in_process


async def work_until_none_is_left(agent):
    done = []
    while (claim := await agent("task_claim"))["claimed"]:
        (Path(claim["cwd"]) / "count").touch(exist_ok=False)
        await agent("task_renew", claim_id=claim["claim_id"])
        done.append((await agent("task_finish", claim_id=claim["claim_id"], note="Counted"))["task_id"])
    return done


async def test_two_agents_share_a_queue_without_taking_the_same_task(workdir):
    async with (
        connected("--workdir", workdir.root, "--as", "ada", "--allow-commands") as ada,
        in_process(workdir=workdir.root, member="bo") as bo,
    ):
        assert "command" in (await ada.tools())["task_add"].inputSchema["properties"]
        adding = [agent("task_add", title="Shelf", goal="Count it") for agent in [ada, bo] * 15]
        ids = [added["task_id"] for added in await asyncio.gather(*adding)]
        held = await asyncio.gather(ada("task_claim"), bo("task_claim"))
        assert held[0]["task_id"] != held[1]["task_id"]
        assert (await bo.refusal("task_claim", task_id=held[0]["task_id"]))["code"] == "not_claimable"
        assert (await bo.refusal("task_finish", claim_id=held[0]["claim_id"]))["code"] == "not_your_claim"
        for agent, claim in zip((ada, bo), held, strict=True):
            await agent("task_release", claim_id=claim["claim_id"])
        shares = await asyncio.gather(*map(work_until_none_is_left, [ada, bo] * 2))
        assert sorted(task_id for share in shares for task_id in share) == sorted(set(ids))
        assert (await bo("resume"))["counts"] == {"succeeded": 30}
        assert (await ada("task_list", all=True, limit=20))["next_offset"] == 20
        assert "Counted" in (await ada("task_show", task_id="T007"))["handoff"]


async def test_nothing_can_start_or_approve_a_command_by_default(workdir, tmp_path):
    elsewhere = lll.create_workdir(tmp_path / "elsewhere", objective="Other work")
    Path(workdir.root).with_name("shortcut").symlink_to(elsewhere.root)
    lll.add_tasks(workdir, [{"title": "Planned", "goal": "Do it", "proposed": {"verify_cmd": "true"}}])
    lll.add_task(workdir, title="Test before the release", goal="Test it", command="false")
    async with in_process(member="ada") as ada:
        assert "runner" in (await ada.refusal("task_claim", workdir=workdir.root, task_id="T002"))["message"]
        assert workdir.root in [found["path"] for found in (await ada("workdirs"))["workdirs"]]
        task = {"workdir": Path(workdir.root).name, "title": "T", "goal": "G"}
        for name in ("command", "verify", "executor", "team", "repo", "cwd", "delivery"):
            assert (await ada.refusal("task_add", **task, **{name: "x"}))["code"] == "commands_not_allowed"
        for name in ("verify_cmd", "Command", "proposed", "status", "out", "member", "use_worktree"):
            assert (await ada.refusal("task_add", **task, **{name: "x"}))["code"] == "invalid_arguments"
        for path in (elsewhere.root, "../elsewhere", "shortcut", "a\0b"):
            assert (await ada.refusal("resume", workdir=path))["code"] == "outside_work_root"
        assert (
            "proposed" in (await ada.refusal("task_claim", workdir=workdir.root, task_id="T001"))["message"]
        )
        assert not [name for name in await ada.tools() if "approve" in name or "status" in name]
    assert len(lll.list_tasks(workdir)) == 2


async def test_the_check_decides_and_a_question_reaches_the_thread(workdir, mailbox):
    header, _ = mailbox.open_thread("lingyi", ["all"], "books", "Books", "Books", "Count them")
    lll.link_thread(workdir, header.thread_id)
    async with in_process(workdir=workdir.root, allows_commands=True) as agent:
        check = "cat; seq 100000; echo No count; test -f count"
        await agent("task_add", title="Count", goal="数" * 100_000, verify=check)
        claim = await agent("task_claim", owner="ada")
        assert claim["is_cut"]
        assert Path(claim["prompt_file"]).exists()
        failed = await agent.result("task_finish", claim_id=claim["claim_id"])
        assert (failed["error"]["code"], failed["status"]) == ("task_failed", "failed_retryable")
        assert failed["output"]["verify.log"].endswith("No count")
        claim = await agent("task_claim", owner="ada")
        await agent("task_ask", claim_id=claim["claim_id"], question="Which shelf?")
        assert not (await agent("task_claim", owner="ada"))["claimed"]
        await agent("reply", sender="lingyi", thread_id=header.thread_id, body="The tall one")
        claim = await agent("task_claim", owner="ada")
        assert "The tall one" in claim["brief"]
        (Path(claim["cwd"]) / "count").touch()
        assert (await agent("task_finish", claim_id=claim["claim_id"]))["checked"]


async def test_a_lite_workdir_that_another_process_grows_is_followed(tmp_path):
    lite = lll.create_workdir(tmp_path / "lite", objective="Count", lite=True)
    async with in_process(member="ada", workdir=lite.root) as ada:
        assert "notes.md" in (await ada("resume"))["brief"]
        lll.add_task(lite, title="Count", goal="Count")
        assert (await ada("resume"))["counts"] == {"pending": 1}


async def test_the_report_tells_what_is_done_and_what_waits(workdir):
    async with in_process(workdir=workdir.root, member="bo") as bo:
        for title in ("Top shelf", "Low shelf"):
            await bo("task_add", title=title, goal="Count it")
        await bo("task_finish", claim_id=(await bo("task_claim"))["claim_id"], note="Counted")
        report = await bo("report")
    assert report["counts"] == {"succeeded": 1, "pending": 1}
    assert "Top shelf" in report["report"]
