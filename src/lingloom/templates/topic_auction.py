"""Agents bid for each message by its words, and the winner alone answers."""

from collections.abc import Iterator, Sequence
from typing import Any

from lingloom.records import Issue
from lingloom.specs import Node, TeamSpec
from lingloom.steps import DecisionStep, Step
from lingloom.templates.base import NODE_KEYS, Outcome, Question, Run, Template, from_user

AUCTION = "__auction__"
WEIGHTS = {"base_bid": 0.5, "keyword_bonus": 0.25, "topic_bonus": 0.2, "difficulty_weight": 0.0}
TERM_LISTS = ("keywords", "topics", "subscriptions", "exclusive_keywords")
DIFFICULTY_CUES = ("为什么", "分析", "比较", "设计", "debug")


async def auction(run: Run) -> Outcome:
    decision = await run.decide(AUCTION, lambda: _take_bids(run))
    winner = next(node for node in run.team.nodes if node.id == decision.next_agent)
    question = Question([from_user(run.message)], with_history=True, is_last=True, may_act=True)
    return Outcome(await run.ask(winner, question))


async def _take_bids(run: Run) -> dict[str, Any]:
    text = run.message.lower()
    difficulty = min(1.0, len(text) / 600 + 0.15 * sum(cue in text for cue in DIFFICULTY_CUES))
    previous = run.recall("winner")
    bids = [
        _bid(node, text, difficulty, run.team.continuity_bonus if node.id == previous else 0)
        for node in run.team.nodes
    ]
    best = max(bids, key=lambda bid: (bid["exclusive"], bid["bid"]))  # a tie goes to the earliest node
    run.remember("winner", best["node"])
    return {"next_agent": best["node"], "topic": best["topic"], "difficulty": difficulty, "bids": bids}


def memory_after(steps: Sequence[Step]) -> dict[str, Any]:
    """What a turn of these steps left for the next auction."""
    auctions = [step for step in steps if isinstance(step, DecisionStep) and step.node == AUCTION]
    return {"winner": auctions[0].next_agent} if auctions else {}


def _bid(node: Node, text: str, difficulty: float, continuity: float) -> dict[str, Any]:
    config: dict[str, Any] = WEIGHTS | node.config

    def found(terms: list[str] | None) -> list[str]:
        return [term for term in terms or () if term.lower() in text]

    keywords = found(config.get("keywords"))
    topics = found(config.get("topics") or config.get("subscriptions"))
    bid = config["base_bid"] + config["keyword_bonus"] * len(keywords) + config["topic_bonus"] * len(topics)
    return {
        "node": node.id,
        "bid": round(bid + config["difficulty_weight"] * difficulty + continuity, 6),
        "exclusive": bool(found(config.get("exclusive_keywords"))),
        "topic": next(iter(topics + keywords), "general"),
    }


def check_bids(team: TeamSpec) -> Iterator[Issue]:
    for index, node in enumerate(team.nodes):
        for field, value in node.config.items():
            path = f"nodes.{index}.config.{field}"
            if field in WEIGHTS and not _is_weight(value):
                yield Issue(path, "invalid_bid_weight", "Must be a number from -100 to 100.")
            elif field in TERM_LISTS and not _are_terms(value):
                rule = "Must be a list of at most 100 terms, each of 1 to 128 characters."
                yield Issue(path, "invalid_topic_terms", rule)


def _is_weight(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and -100 <= value <= 100


def _are_terms(value: object) -> bool:
    return (
        isinstance(value, list)
        and len(value) <= 100
        and all(isinstance(term, str) and term.strip() and len(term) <= 128 for term in value)
    )


TEMPLATE = Template(
    summary="Agents bid for each message by its words, and the winner alone answers.",
    program=auction,
    roles={"agent": (1, 32)},
    workflow_roles=("agent",),
    config_keys=(*NODE_KEYS, *WEIGHTS, *TERM_LISTS),
    check=check_bids,
)
