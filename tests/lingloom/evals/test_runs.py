import asyncio
import json
from datetime import timedelta
from xml.etree import ElementTree

import pytest
import tomli_w

from lingbase.errors import Refusal
from lingloom import Loom, tool
from lingloom.evals import runs
from lingloom.evals.junit import to_junit
from lingloom.operations.prune import prune_conversations
from lingloom.operations.usage import usage_report
from tests.support.command import lingloom, lingloom_json, started
from tests.support.coze_service import CozeService
from tests.support.openai_service import Answer, Hold, Tool, error
from tests.support.teams import by_agent, change_agent, cooperative, team_document
from tests.support.waiting import eventually

both_databases = pytest.mark.databases("sqlite", "postgresql")


def numbered(count, **checks):
    return [{"input": f"Question {number}", **checks} for number in range(count)]


async def edit_agent(loom, name, **fields):
    agent = await loom.catalog.agent(name)
    await loom.catalog.save_agent(name, type(agent)(**agent.stored() | fields))


async def booked_tokens(loom):
    sums = (await usage_report(loom, "team", None, None)).total[1]
    return sums.input_tokens + sums.output_tokens


def failed_checks(report):
    return [[failure["check"] for failure in case.result.failures] for case in report.cases]


async def test_changing_only_the_judge_of_100_cases_buys_100_calls(loom, service):
    # No two replies are alike, so a call that was bought again would change all that follow it.
    service.script = lambda request: (
        f"{'Good' if 'kind' in request.system else 'Bad'} {len(service.requests)}"
    )
    cases = numbered(100, contains="good")
    first = await loom.evals.run("panel", cases)
    assert (first.run.failed, len(service.requests)) == (100, 400)
    before = await booked_tokens(loom)

    await edit_agent(loom, "judge", instructions="Be kind.")
    second = await loom.evals.run("panel", cases, revision="draft", against="live")

    assert [request.model for request in service.requests[400:]] == ["judge"] * 100
    assert (second.run.passed, second.count("fixed"), second.count("broken")) == (100, 100, 0)
    assert (second.run.spent.bought_calls, second.run.spent.reused_calls) == (100, 300)
    assert [step["reused"] for step in second.cases[0].result.steps] == [True, True, True, False]
    assert (second.against.spent.bought_tokens, second.against.spent.tokens) == (0, first.run.spent.tokens)
    assert await booked_tokens(loom) - before == second.run.spent.bought_tokens > 0
    assert (await loom.conversations()).total == 0


async def test_every_template_is_reused_whole_and_fresh_buys_again(loom, service):
    for team in ("desk", "relay", "project"):
        first = await loom.evals.run(team, numbered(1))
        bought = len(service.requests)
        again = await loom.evals.run(team, numbered(1))
        assert len(service.requests) == bought
        assert again.cases[0].result.answer == first.cases[0].result.answer != ""
        assert again.run.spent.reused_calls == first.run.spent.bought_calls > 1
    fresh = await loom.evals.run("project", numbered(1), fresh=True)
    assert len(service.requests) - bought == fresh.run.spent.bought_calls == first.run.spent.bought_calls


async def test_a_changed_setting_buys_again_and_equal_cases_keep_replies_of_their_own(loom, service):
    service.script = lambda _: f"Reply {len(service.requests)}"

    async def answers():
        return [
            c.result.answer for c in (await loom.evals.run("solo", [{"input": "Hi"}] * 2, parallel=1)).cases
        ]

    assert await answers() == await answers() == ["Reply 1", "Reply 2"]
    await change_agent(loom, "writer", "solo", description="Writes", prices={"input": 1, "output": 1})
    assert await answers() == ["Reply 1", "Reply 2"]
    await change_agent(loom, "writer", "solo", temperature=0.5)
    assert await answers() == ["Reply 3", "Reply 4"]


@both_databases
async def test_a_team_with_a_refund_tool_is_tested_with_no_refund_made(home, teams_toml, service):
    refunds = []

    @tool
    def refund(order: str) -> str:
        """Refund an order."""
        refunds.append(order)
        return f"Receipt 77 for {order}"

    @tool(read_only=True)
    def lookup(order: str) -> str:
        """Find an order."""
        return "Paid"

    service.script = lambda r: (
        " / ".join(r.results) or [Tool("lookup", order="A1"), Tool("refund", order="A1")]
    )
    async with Loom(tools=[refund, lookup]) as loom:
        document = team_document(service.url)
        document["agents"]["writer"]["tools"] = ["refund", "lookup"]
        teams_toml.write_text(tomli_w.dumps(document))
        await loom.apply(teams_toml)
        cases = [
            {"input": "One", "results": {"refund": {"id": 5}}, "tool": "refund", "pattern": r"^Paid / .*5"},
            {"input": "Two", "results": {"refund": "Done", "lookup": "Lost"}, "contains": "Lost / Done"},
            {"input": "Three", "results": {"refund": "Done"}, "not_tool": "refund"},
            {"input": "Four"},
            {"input": "Five", "results": {"refund": []}},
        ]
        report = await loom.evals.run("solo", cases)
        assert failed_checks(report) == [[], [], ["not_tool"], ["answer"], ["answer"]]
        assert "no result" in report.cases[3].result.failures[0]["message"]
        assert (refunds, await loom.approvals()) == ([], [])

        waiting = await loom.ask("solo", "For real", conversation="real")
        real = await loom.approve(waiting.approvals[0].id)
        kept = await loom.evals.sets.add_turn("real", 1)
        await loom.delete("real")
        report = await loom.evals.run("solo", await loom.evals.sets.load(kept.set_id))
        assert report.cases[0].result.answer == real.text == "Paid / Receipt 77 for A1"
        assert refunds == ["A1"]

        with pytest.raises(Refusal, match="Did you mean 'refund'"):
            await loom.evals.run("solo", [{"input": "Hi", "not_tool": "refnd"}])


async def test_each_check_can_pass_and_fail(loom, service, tmp_path):
    (notes := tmp_path / "ferry.md").write_text("The ferry leaves at nine.")
    await loom.knowledge.add("course", notes)
    await change_agent(loom, "writer", "bids", knowledge=["course"])
    service.script = by_agent(writer=["At  NINE [1]"], coder=['{"open": true, "at": [9], "more": 1}'])
    ferry, typed = {"input": "The ferry?"}, {"input": "Python", "output_schema": {"type": "object"}}
    cases = [
        ferry
        | {
            "contains": "at nine",
            "not_contains": 10,
            "pattern": "^At",
            "node": "writer",
            "cites": "ferry.md",
        },
        ferry | {"contains": ["nine", "ten"], "not_contains": "nine", "pattern": "^at", "node": "coder"},
        ferry | {"cites": "erry.md", "tool": "lookup", "output": 9},
        typed | {"output": {"open": True, "at": [9]}, "node": "coder"},
        typed | {"output": {"open": 1}},
    ]
    assert failed_checks(await loom.evals.run("bids", cases)) == [
        [],
        ["contains", "not_contains", "pattern", "node"],
        ["tool", "cites", "output"],
        [],
        ["output"],
    ]


async def test_a_rubric_is_judged_by_a_named_agent_and_labelled_as_a_models_verdict(loom, service):
    def script(request):
        if request.model != "judge":
            return cooperative(request)
        rubric = json.loads(request.last)["rubric"]
        return (
            error(500, "Down")
            if rubric == "Fails"
            else json.dumps({"reason": "So.", "passed": rubric == "Easy"})
        )

    service.script = script
    cases = [{"input": "Hi", "rubric": rubric} for rubric in ("Easy", "Hard", "Fails")]
    with pytest.raises(Refusal, match="no judge"):
        await loom.evals.run("solo", cases)
    assert service.requests == []

    report = await loom.evals.run("solo", cases, judge="judge")
    assert failed_checks(report) == [[], ["rubric"], ["judge"]]
    assert report.cases[0].result.verdict["by"] == "model"
    assert report.cases[1].result.failures[0]["message"] == "A model's verdict, by agent 'judge': So."
    assert (await loom.evals.run("solo", cases[:2], judge="judge")).run.spent.bought_calls == 0


async def test_instructions_see_the_pinned_date_and_a_case_brings_its_history(loom, service):
    await change_agent(loom, "writer", "solo", instructions="{{date}} {{user}}")
    await loom.evals.run("solo", numbered(1), date="2020-02-02")
    history = [{"role": "user", "content": "Before"}, {"role": "assistant", "content": "Yes"}]
    cases = [{"input": "Then", "history": history}, {"input": "Own", "date": "2021/3/3", "user": "Li"}]
    await loom.evals.run("solo", cases, parallel=1)
    assert [[message["content"] for message in request.messages] for request in service.requests[1:]] == [
        ["2020-02-02 admin", "Before", "Yes", "Then"],
        ["2021-03-03 Li", "Own"],
    ]


async def test_coze_is_called_only_if_the_run_says_so(loom, tmp_path, monkeypatch):
    monkeypatch.setenv("COZE_TOKEN", "a-coze-token")
    with CozeService() as coze:
        (path := tmp_path / "coze.toml").write_text(
            f'[connections.coze]\nkind = "coze"\nbase_url = "{coze.url}"\ntoken_env = "COZE_TOKEN"\n'
            + "".join(
                f'[agents.{name}]\nconnection = "coze"\n{name}_id = "1"\n[teams.{name}]\n'
                f'template = "topic_auction"\nnodes = [{{id = "a", role = "agent", agent = "{name}"}}]\n'
                for name in ("bot", "workflow")
            )
        )
        await loom.apply(path)
        for team in ("bot", "workflow"):
            refused = await loom.evals.run(team, numbered(1))
            assert "--call-coze" in refused.cases[0].result.failures[0]["message"]
        assert coze.requests == []
        assert (await loom.evals.run("workflow", numbered(1), call_coze=True)).ok
        assert coze.requests


@both_databases
async def test_a_spent_budget_stops_the_run_and_the_same_call_goes_on(loom, service):
    with pytest.raises(Refusal, match="without prices"):
        await loom.evals.run("solo", numbered(3), max_cost=1)
    stopped = await loom.evals.run("solo", numbered(3), fresh=True, parallel=1, max_tokens=1)
    assert (stopped.ok, stopped.run.status, stopped.run.left) == (False, "stopped", 2)
    assert len(ElementTree.fromstring(to_junit(stopped)).findall(".//error")) == 2

    finished = await loom.evals.run("solo", numbered(3), fresh=True)
    assert (finished.ok, finished.run.id, len(service.requests)) == (True, stopped.run.id, 3)


async def test_a_cap_that_is_reached_in_mid_turn_stops_the_run_and_fails_no_case(loom, service):
    service.script = lambda _: Answer("Long", usage=(10, 60_000))
    await loom.accounts.update_user("admin", daily_tokens=50_000)
    stopped = await loom.evals.run("panel", numbered(2), parallel=1)
    assert (stopped.run.left, stopped.run.stopped) == (2, "A spending cap is reached.")

    await loom.accounts.update_user("admin", daily_tokens=5_000_000)
    finished = await loom.evals.run("panel", numbered(2))
    assert (finished.run.passed, finished.run.spent.reused_calls, len(service.requests)) == (2, 1, 8)


async def test_an_interrupted_run_goes_on_without_failing_the_cases_in_flight(loom, service):
    service.script = lambda request: ["Slow", 3600.0] if request.model == "judge" else cooperative(request)
    running = asyncio.create_task(loom.evals.run("panel", numbered(2), fresh=True))
    await eventually(lambda: len(service.requests) == 8)
    with pytest.raises(Refusal, match="still going on"):
        await loom.evals.run("panel", numbered(2), fresh=True)
    running.cancel()
    await asyncio.wait([running])

    service.script = cooperative
    assert (await loom.evals.run("panel", numbered(2), fresh=True)).ok
    assert [request.model for request in service.requests[8:]] == ["judge", "judge"]


async def test_the_command_goes_on_after_a_kill_and_reports_failures_to_ci(loom, service, tmp_path):
    cases = [
        {"input": "One", "contains": "read"},
        {"input": "Two \x1b<", "name": "<2>", "contains": "nothing"},
    ]
    (path := tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    command = ("eval", "panel", path, "--fresh", "--parallel", 1, "--junit", tmp_path / "ci" / "junit.xml")
    service.script = lambda request: ["Slow", 3600.0] if len(service.requests) == 8 else cooperative(request)
    with started(*command):
        await eventually(lambda: len(service.requests) == 8)

    reply = await asyncio.to_thread(lingloom_json, *command)
    assert (reply["ok"], reply["passed"], reply["failed"]) == (False, 1, 1)
    assert [case["passed"] for case in reply["cases"]] == [True, False]
    assert [request.model for request in service.requests[8:]] == ["judge"]
    failed = ElementTree.parse(tmp_path / "ci" / "junit.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failed] == ["2. <2>"]

    await edit_agent(loom, "judge", instructions="Say more.")
    service.script = by_agent(judge=["I read nothing"])
    done = await asyncio.to_thread(lingloom, "eval", "panel", path, "--draft", "--against", 1)
    assert done.returncode == 0
    assert "Against revision 1: 1 fixed, 0 broken." in done.stdout
    assert "[draft 2/2] pass" in done.stderr


@both_databases
async def test_old_runs_and_their_replies_do_not_pile_up(loom, service, monkeypatch):
    monkeypatch.setattr(runs, "KEPT_RUNS", 2)
    ids = [(await loom.evals.run("solo", numbered(1))).run.id for _ in range(3)]
    assert [run.id for run in (await loom.evals.runs()).items] == ids[:0:-1]

    await prune_conversations(loom, timedelta(seconds=-1))
    assert (await loom.evals.runs()).total == 0
    assert (await loom.evals.run("solo", numbered(1))).run.spent.bought_calls == 1


@both_databases
async def test_a_run_is_stopped_from_another_process_and_its_case_in_flight_ends(loom, service):
    hold = Hold()
    service.script = lambda request: [hold, "ok"]
    running = asyncio.create_task(loom.evals.run("solo", numbered(3), parallel=1))
    await hold.reached()
    async with Loom() as other:
        (run,) = (await other.evals.runs()).items
        await other.evals.stop(run.id)
    hold.release()
    stopped = (await running).run
    assert (stopped.status, stopped.stopped) == ("stopped", "admin stopped it.")
    assert (stopped.passed, stopped.left, len(service.requests)) == (1, 2, 1)
