"""Vectors of texts, and OpenAI's format for them, which most services and llama.cpp also speak."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lingbase.phrases import Phrase
from lingloom.providers import failures
from lingloom.providers.base import Endpoint
from lingloom.providers.failures import Failure
from lingloom.providers.http import Http
from lingloom.providers.openai_reply import read_whole
from lingloom.providers.reply import token_count
from lingloom.steps import Usage
from lingloom.text import storable

MIN_TEXT_CHARS = 16
# A passage with its headings is shorter. This bounds the cost of a very long question.
MAX_TEXT_CHARS = 4000


class Embeddings(NamedTuple):
    vectors: NDArray[np.float32]
    """A row of length 1 for each text, in their order."""
    usage: Usage | None
    """None when the service reported nothing."""


async def request_embeddings(http: Http, endpoint: Endpoint, model: str, texts: Sequence[str]) -> Embeddings:
    """A text that is too long for the model gets the mean of its halves, so that all of it counts."""
    texts = [storable(text[:MAX_TEXT_CHARS]) or " " for text in texts]  # OpenAI refuses an empty text
    try:
        body = {"model": model, "input": texts, "encoding_format": "float"}
        with await http.send(endpoint, "/embeddings", body) as response:
            return _read(await read_whole(response), len(texts))
    except Failure as failure:
        is_too_long = failure.cause is failures.TOO_LONG
        if len(texts) > 1 and (is_too_long or failure.cause is failures.REJECTED):
            smaller = texts  # the service takes fewer at once, or does not say which text is too long
        elif is_too_long and (middle := len(texts[0]) // 2) >= MIN_TEXT_CHARS:
            smaller = [texts[0][:middle], texts[0][middle:]]
        else:
            raise
    vectors, usage = join([await request_embeddings(http, endpoint, model, [text]) for text in smaller])
    return Embeddings(vectors if len(texts) > 1 else _normalized(vectors.sum(axis=0, keepdims=True)), usage)


def _read(document: Any, count: int) -> Embeddings:
    try:
        entries = document["data"]
        # Some services answer out of order. Gemini leaves out an index of 0, and some give none at all.
        entries = sorted(entries, key=lambda entry: entry.get("index") or 0)
        vectors = np.array([entry["embedding"] for entry in entries], np.float32)
        usage = document.get("usage") or {}
        tokens = token_count(usage.get("prompt_tokens")) or token_count(usage.get("total_tokens"))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Failure(failures.GARBLED, Phrase("not a list of embeddings")) from None
    if vectors.ndim != 2 or len(vectors) != count:
        raise Failure(failures.GARBLED, Phrase("not one vector for each of {} texts", count))
    return Embeddings(_normalized(vectors), Usage(tokens) if tokens else None)


def _normalized(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise Failure(failures.GARBLED, Phrase("a vector is all zeros, or not all numbers"))
    return np.asarray(vectors / lengths, np.float32)


def join(parts: Sequence[Embeddings]) -> Embeddings:
    if len({part.vectors.shape[1] for part in parts}) > 1:
        raise Failure(failures.GARBLED, Phrase("its vectors differ in size"))
    vectors = np.concatenate([part.vectors for part in parts] or [np.empty((0, 0), np.float32)])
    tokens = sum(part.usage.input_tokens for part in parts if part.usage)
    return Embeddings(vectors, Usage(tokens) if tokens else None)
