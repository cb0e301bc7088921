"""What a call to a model used, and what that costs."""

from lingloom.engine.caps import PlannedCall
from lingloom.messages import Message
from lingloom.providers.base import Call, Reply
from lingloom.specs import Prices
from lingloom.steps import Usage
from lingloom.store.spending import Amount
from lingloom.text import estimate_tokens

EXPECTED_OUTPUT_TOKENS = 2048
"""What a call in flight holds of a cap for its reply, unless it has a limit of its own."""


def cost_of(prices: Prices | None, usage: Usage, cached_tokens: int = 0) -> float:
    """`cached_tokens` are those of the input that the service had cached."""
    if prices is None:
        return 0
    cached_price = prices.input if prices.cached_input is None else prices.cached_input
    fresh = (usage.input_tokens - cached_tokens) * prices.input
    return (fresh + cached_tokens * cached_price + usage.output_tokens * prices.output) / 1e6


def estimate_usage(call: Call, reply: Reply) -> Usage:
    said = Message("assistant", reply.text, tuple(reply.tool_calls))
    return Usage(call.tokens(), said.tokens() + estimate_tokens(reply.reasoning))


def planned_call(call: Call, output_limit: int | None) -> PlannedCall:
    prompt, prices = estimate_usage(call, Reply("", "")), call.agent.prices
    whole = prompt._replace(output_tokens=output_limit or EXPECTED_OUTPUT_TOKENS)
    amounts = (Amount(usage.total, cost_of(prices, usage)) for usage in (prompt, whole))
    return PlannedCall(call.agent.target, prices is not None, *amounts)
