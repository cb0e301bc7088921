"""How long after the model's first word of the answer a user sees it, in each template."""

import asyncio
import json
import statistics
import time

from benchmarks import report
from benchmarks.serving import MESSAGE, served
from tests.support.chat import ChatTab, cookie_of
from tests.support.chatting import said
from tests.support.openai_service import Hold
from tests.support.teams import cooperative

TURNS = 7
PAUSE_SECONDS = 0.02  # 50 tokens a second
WORDS = ["Light ", "of ", "short ", "wavelength ", "is ", "scattered ", "more. "] * 3
# Each template's team, and the agent that writes its answer.
TEAMS = {
    "topic_auction": ("solo", "writer"),
    "supervisor": ("desk", "lead"),
    "parallel_review": ("panel", "judge"),
    "plan_execute": ("project", "replanner"),
    "handoff": ("relay", "writer"),
    "handoff, by an agent that could hand over": ("relay", "front"),
}
OPENINGS = {"lead": {"next_agent": "__end__"}, "replanner": {"done": True}}


class Stamp(Hold):
    """Notes the time at which the model gets here."""

    async def block(self):
        self.at = time.perf_counter()


def writing(author, stamp):
    def script(request):
        if request.model != author or (author == "lead" and len(request.messages) < 3):
            return cooperative(request)
        start, end = "", ""
        if author in OPENINGS:
            start, end = json.dumps(OPENINGS[author] | {"response": ""})[:-2], '"}'
        return [start, PAUSE_SECONDS, stamp, *(part for word in WORDS for part in (word, PAUSE_SECONDS)), end]

    return script


async def measure():
    async def in_the_chat(team):
        async with ChatTab(site.server.url, cookie, team) as tab:
            await tab.ask(MESSAGE)
        (answer,) = (key for key, entry in tab.entries.items() if entry["type"] == "assistant_message")
        return next(at for _, data, at in tab.events if isinstance(data, dict) and data.get("id") == answer)

    async def on_v1(team):
        started = time.perf_counter()
        return started + (await site.stream({"model": team, "messages": said(MESSAGE)}))[0]

    rows, stamp = [], Stamp()
    async with served(cooperative, LINGLOOM_LOG_LEVEL="warning") as site:
        cookie = cookie_of(site.server.login())
        for template, (team, author) in TEAMS.items():
            site.model.script = writing(author, stamp)
            medians = [
                statistics.median([(await ask(team) - stamp.at) * 1000 for _ in range(TURNS)])
                for ask in (in_the_chat, on_v1)
            ]
            rows.append((template, *medians))
    report.table(
        "From the model's first word of the answer to the user's, ms", ("Template", "Chat", "/v1"), rows
    )
    worst = max(max(ms) for template, *ms in rows if not template.startswith("handoff"))
    report.target("ms to the first word, in the slowest template but handoff", worst, at_most=25)


def targets():
    asyncio.run(measure())
