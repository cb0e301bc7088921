"""Fitting earlier turns into a budget of tokens, so that the prompt's start stays the same for many turns."""

from collections.abc import Sequence
from operator import attrgetter
from zlib import crc32

from lingloom.messages import Exchange
from lingloom.text import estimate_tokens

LEFT_OUT = "\n[… The middle of this text is left out, for its length. …]\n"
MIN_SHORTENED_TOKENS = 100
_TOKENS = attrgetter("tokens")


def tokens_of(history: Sequence[Exchange]) -> int:
    return sum(map(_TOKENS, history))


def fit_history(history: Sequence[Exchange], budget: int) -> list[Exchange]:
    """All of it if it fits. Or else the latest exchanges, from the start of a block.

    Services cache the start of a prompt. Dropping one exchange a turn would change that start every time, so
    up to half of what fits is dropped at once.
    """
    kept: list[Exchange] = []
    left = budget
    for exchange in reversed(history):
        if exchange.tokens > budget >= MIN_SHORTENED_TOKENS:
            exchange = _shortened(exchange, budget * 3 // 4)  # the rest is for the turns that follow it
        if exchange.tokens > left:
            return _from_block_start(kept[::-1], budget)
        left -= exchange.tokens
        kept.append(exchange)
    return kept[::-1]


def _from_block_start(fitting: list[Exchange], budget: int) -> list[Exchange]:
    tokens, starts = tokens_of(fitting), 0
    while starts < len(fitting) and tokens * 2 >= budget:
        tokens -= fitting[starts].tokens
        starts += 1
    ranks = list(map(_rank, fitting[:starts]))
    return fitting[ranks.index(max(ranks)) :] if ranks else fitting


def _rank(exchange: Exchange) -> tuple[int, int]:
    """It depends on the exchange alone, so every process and every later turn picks the same start.

    Turns rank by the highest power of two in their number. Those that a client brought have no number.
    """
    turn = exchange.turn
    return (turn & -turn, 0) if turn else (0, crc32(exchange.message.encode()))


def _shortened(exchange: Exchange, tokens: int) -> Exchange:
    """A side that takes under half stays whole, and the other gets the rest."""
    message = _excerpt(exchange.message, max(tokens // 2, tokens - estimate_tokens(exchange.answer)))
    answer = _excerpt(exchange.answer, tokens - estimate_tokens(message))
    size = estimate_tokens(message) + estimate_tokens(answer)
    return exchange._replace(message=message, answer=answer, tokens=size)


def _excerpt(text: str, tokens: int) -> str:
    excerpt, length = text, len(text)
    while length and (size := estimate_tokens(excerpt)) > tokens:
        length = length * tokens // size
        head = length * 2 // 3
        excerpt = text[:head] + LEFT_OUT + text[len(text) - (length - head) :]
    return excerpt
