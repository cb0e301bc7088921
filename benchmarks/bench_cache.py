"""How much of a long conversation's input repeats the previous call's start, which a service can cache."""

import asyncio
import random
from itertools import pairwise
from os.path import commonprefix

from benchmarks import report
from lingloom import Agent, Connection
from lingloom.providers.base import Call
from lingloom.providers.provider import Provider
from lingloom.providers.reply import ReplyWriter
from lingloom.testing import TemporaryLoom

TURNS = 200


class Recorder(Provider):
    def __init__(self, answer_words: int) -> None:
        self.sent: list[str] = []
        self._answer_words = answer_words
        self._random = random.Random(0)

    async def complete(self, call: Call, reply: ReplyWriter) -> None:
        self.sent.append(str(call.prompt.as_chat()))
        reply.write("word " * self._random.randint(self._answer_words // 2, self._answer_words * 3 // 2))


def repeated_share(sent: list[str]) -> float:
    """By characters. Services cache in blocks of tokens, and only for some minutes."""
    return sum(len(commonprefix(pair)) for pair in pairwise(sent)) / sum(map(len, sent[1:]))  # noqa: RUF071


async def converse(answer_words: int) -> list[str]:
    model = Recorder(answer_words)
    agent = Agent("tutor", Connection("main", kind="local"), "m", instructions="You are a patient tutor.")
    async with TemporaryLoom(agent, model=model) as loom:
        for number in range(TURNS):
            await loom.ask("tutor", f"Question {number}: {'why ' * 30}", conversation="long")
    return model.sent


def targets() -> None:
    rows = []
    for words in (200, 400, 800):
        sent = asyncio.run(converse(words))
        full = next(at for at in range(1, TURNS) if "Question 0:" not in sent[at])
        rows.append((words, full + 1, repeated_share(sent), repeated_share(sent[full - 1 :])))
    header = [
        "words in an answer",
        "history first cut at turn",
        "repeated, all turns",
        "repeated, from then on",
    ]
    report.table(f"A conversation of {TURNS} turns, with 32,000 tokens of history", header, rows)
    report.target(
        "share of input that repeats the previous call's start",
        min(min(row[2:]) for row in rows),
        at_least=0.85,
    )
