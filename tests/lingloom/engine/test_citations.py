"""Answers from knowledge bases, and the passages that they cite."""

import asyncio
import json
import re

import pytest

from lingloom import Agent, Loom, Refusal, tool
from lingloom.records import Caller
from lingloom.specs import AgentSpec, ConnectionSpec
from tests.support.command import lingloom_json
from tests.support.coze_service import CozeService
from tests.support.openai_service import Hold, Tool
from tests.support.teams import TEAMS, change_agent, cooperative

pytestmark = pytest.mark.databases("sqlite")

NOTES = {
    "ferry.md": "The ferry to the island leaves at nine.",
    "train.md": "The train to the island leaves at noon.",
    "bread.md": "Sourdough rises overnight.",
}
QUESTION = "When do the ferry and the train leave?"
CITED = [("ferry.md", NOTES["ferry.md"]), ("train.md", NOTES["train.md"])]


def mark_of(document, text):
    return re.search(rf"(\[\d+\]) {document}", text)[1]


def citing(request):
    """The writer cites what it was shown, and whoever ends the turn rewrites that in another order."""
    sent = "\n".join(message["content"] for message in request.messages)
    if request.model == "writer":
        return f"Nine {mark_of('ferry.md', sent)}. Noon {mark_of('train.md', sent)}."
    draft = re.search(r"Nine (\[\d\])\. Noon (\[\d\])", sent)
    rewritten = draft and f"The train: noon {draft[2]}. The ferry: nine {draft[1]}."
    if rewritten and request.model == "judge":
        return rewritten
    if rewritten and request.model in ("lead", "replanner"):
        return json.dumps({"next_agent": "__end__", "done": True, "response": rewritten})
    return cooperative(request)


def sources(turn):
    """The passages behind the answer's marks for nine and for noon."""
    by_number = {citation.number: (citation.document, citation.text) for citation in turn.citations}
    return [by_number[int(re.search(rf"{hour} \[(\d)", turn.text.lower())[1])] for hour in ("nine", "noon")]


@pytest.fixture
async def course(loom, service, tmp_path):
    (tmp_path / "notes").mkdir()
    for name, text in NOTES.items():
        (tmp_path / "notes" / name).write_text(text)
    await loom.knowledge.add("course", tmp_path / "notes")
    for team in TEAMS:
        await change_agent(loom, "writer", team, knowledge=["course"])
    service.script = citing
    return loom


@pytest.mark.databases("sqlite", "postgresql")
async def test_each_number_opens_its_own_passage_in_every_template(course, service):
    for team in TEAMS:
        service.requests.clear()
        turn = await course.ask(team, QUESTION, conversation=team)
        assert (sources(turn), turn) == (CITED, await course.turn(team, 1))
        rebuilt = [prompt.as_chat() for prompt in (await course.prompts(team, 1)).values()]
        assert sorted(rebuilt, key=str) == sorted((request.messages for request in service.requests), key=str)


async def test_a_turn_that_was_cut_off_keeps_its_numbers_though_the_base_has_changed(
    course, service, tmp_path
):
    hold = Hold()
    service.script = lambda request: [hold] if request.model == "judge" else citing(request)
    async with Loom() as doomed:
        await doomed.submit("panel", QUESTION, conversation="c")
        await hold.reached()
    (tmp_path / "better.md").write_text(f"{QUESTION} {QUESTION}")
    await course.knowledge.add("course", tmp_path / "better.md")
    service.script = citing
    (turn,) = await course.resume()
    assert sources(turn) == CITED
    assert [step.kind for step in turn.steps].count("search") == 1


async def test_reviewers_who_know_the_same_share_one_search(course):
    for reviewer in ("coder", "qa_lead"):
        await change_agent(course, reviewer, "panel", knowledge=["course"])
    await change_agent(course, "writer", "panel", knowledge=[], model="plain")
    turn = await course.ask("panel", QUESTION, conversation="c")
    assert [step.kind for step in turn.steps] == ["reply", "search", "reply", "reply", "reply"]
    assert len(await course.prompts("c", 1)) == 4


async def test_a_follow_up_finds_its_subject_and_sees_no_old_marks(course, service):
    await course.ask("solo", QUESTION, conversation="c")
    assert sources(await course.ask("solo", "And the second one?", conversation="c")) == CITED
    assert service.requests[-1].messages[-2]["content"] == "Nine. Noon."


async def test_a_documents_own_reference_cites_nothing_when_it_is_quoted(course, service, tmp_path):
    (tmp_path / "tides.md").write_text("Tides delay the ferry [2], as `delay[1]` shows.")
    await course.knowledge.add("course", tmp_path / "tides.md")
    service.script = lambda request: re.search(r"Tides delay.*", request.last)[0]
    turn = await course.ask("solo", QUESTION, conversation="c")
    assert (turn.text, turn.citations) == ("Tides delay the ferry [ 2 ], as `delay[1]` shows.", ())
    assert len(await course.passages("c", 1)) > 2


async def test_an_agent_is_told_when_nothing_matches(course, service):
    service.script = lambda request: "It is not covered [1]."
    turn = await course.ask("solo", "Who painted Guernica?")
    assert ("No passage" in service.requests[-1].last, turn.citations) == (True, ())


@pytest.mark.parametrize(
    ("answer", "numbers"),
    [
        ("See [2][7] and [0].", [2]),
        ("Both [1, 2]. 还有【1】。", [1, 2]),
        ("Use `a[1]`, $x[2]$ or [1](https://example.com).\n```\nb[1]\n```\n\n    c[2]", []),
        ("For x ∈ [1, 2], yes.", []),
    ],
)
async def test_only_a_shown_number_outside_code_is_a_citation(course, service, answer, numbers):
    service.script = lambda request: answer
    assert [citation.number for citation in (await course.ask("solo", QUESTION)).citations] == numbers


async def test_a_removed_document_leaves_only_its_number(course):
    await course.ask("solo", QUESTION, conversation="c")
    await course.knowledge.remove("course", "ferry.md")
    turn = await course.turn("c", 1)
    assert sources(turn) == [(None, ""), CITED[1]]
    assert "island leaves at nine" not in json.dumps(turn.to_json()) + str(await course.prompts("c", 1))


async def test_a_user_opens_only_their_own_passages_and_no_file_without_downloads(course):
    ann, bob = Caller(user="ann"), Caller(user="bob")
    await course.accounts.add_user("ann", "a long password")
    await course.ask("solo", QUESTION, conversation="c", caller=ann)
    assert {each.document for each in await course.passages("c", 1, caller=ann)} == {"ferry.md", "train.md"}
    for refused, code in (
        (course.passages("c", 1, caller=bob), "conversation_not_found"),
        (course.document("c", 1, 1, caller=ann), "downloads_off"),
        (course.document("c", 1, 3, caller=ann), "passage_not_found"),
    ):
        with pytest.raises(Refusal) as refusal:
            await refused
        assert refusal.value.code == code
    name, data, _ = await course.document("c", 1, 1)
    assert data.decode() == NOTES[name]


async def test_an_agent_with_tools_searches_again_and_the_numbers_go_on(course, service):
    @tool(read_only=True)
    def clock() -> str:
        """Tell the time."""
        return "Eight."

    service.script = lambda request: (
        f"Overnight {mark_of('bread.md', request.results[0])}."
        if request.results
        else Tool("search_documents", query="sourdough")
    )
    async with Loom(tools=[clock]) as loom:
        await loom.apply(Agent("guide", "main", "guide", tools=[clock], knowledge=["course"]))
        turn = await loom.ask("guide", QUESTION, conversation="c")
        assert len(await loom.prompts("c", 1)) == 2
    assert [(citation.number, citation.document) for citation in turn.citations] == [(3, "bread.md")]
    assert "rises overnight" not in str(turn.steps)


async def test_a_coze_bot_gets_the_passages(course):
    with CozeService(lambda request: f"Nine {mark_of('ferry.md', request.last)}.") as coze:
        await course.catalog.save_connection("coze", ConnectionSpec(kind="coze", base_url=coze.url), "token")
        await course.catalog.save_agent(
            "writer", AgentSpec(connection="coze", bot_id="7", knowledge=["course"])
        )
        await course.catalog.publish("solo")
        assert [c.document for c in (await course.ask("solo", QUESTION)).citations] == ["ferry.md"]


async def test_an_array_in_a_typed_answer_is_no_citation_and_stays_in_the_history(course, service):
    service.script = lambda request: '{"platforms": [1], "when": "At \\"noon\\" [2]."}'
    turn = await course.ask("solo", QUESTION, output={"type": "object"}, conversation="c")
    assert [citation.number for citation in turn.citations] == [2]
    await course.ask("solo", "Sure?", conversation="c")
    assert json.loads(service.requests[-1].messages[2]["content"]) == {"platforms": [1], "when": 'At "noon".'}


async def test_a_one_off_ask_loads_the_index_and_does_not_rebuild_it(course):
    def segments():
        return {path: path.stat().st_mtime_ns for path in course.settings.index_folder.glob("*/terms-*/*")}

    before = segments()
    reply = await asyncio.to_thread(lingloom_json, "ask", "solo", QUESTION)
    assert {citation["document"] for citation in reply["citations"]} == {"ferry.md", "train.md"}
    assert segments() == before != {}  # a segment that is built gets a new name
