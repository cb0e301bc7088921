"""Which calls a test set buys after one agent has changed."""

import asyncio
import zlib

from benchmarks import report
from benchmarks.serving import served
from tests.support.teams import change_agent

CASES = [{"input": f"Question {number}", "contains": "judge"} for number in range(100)]
AGENTS = ("writer", "coder", "qa_lead", "judge")


async def measure() -> None:
    """The model's server counts. A reply depends on all of its prompt, so a change reaches later agents."""
    sent, seen, rows = [], set(), []

    def script(request) -> str:
        sent.append(prompt := f"{request.model} {request.messages}")
        return f"{request.model} says {zlib.crc32(prompt.encode())}"

    async with served(script) as site:
        for changed in (None, *AGENTS):
            if changed:
                await change_agent(site.loom, changed, "panel", instructions="Be brief.")
            bought = []
            for fresh in (False, True):
                sent.clear()
                if not (await site.loom.evals.run("panel", CASES, fresh=fresh)).ok:
                    raise RuntimeError("a case failed")
                bought.append(sent.copy())
            usual, every = bought
            new = set(every) - seen
            seen |= new
            rows.append((changed or "the first run", len(every), len(new), len(usual), len(new ^ set(usual))))
    header = ["Changed", "Calls", "With a new prompt", "Bought", "Bought or reused wrongly"]
    report.table(f"{len(CASES)} cases on a writer, two reviewers and a judge", header, rows)
    wrong = sum(abs(bought - new) + wrongly for _, _, new, bought, wrongly in rows)
    report.target("calls bought but for those whose prompts changed", wrong, at_most=0)


def targets() -> None:
    asyncio.run(measure())
