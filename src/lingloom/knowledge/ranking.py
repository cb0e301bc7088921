"""One ranking over several indexes, by keywords and by meaning."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from lingloom.knowledge import keywords, vectors
from lingloom.knowledge.index import Index

NEAR = 0.25
"""A passage is near in meaning if its cosine is this part of the way from an unrelated passage's to 1."""
_ENOUGH_TO_HOLD_AN_UNRELATED = 10

Scores = NDArray[np.float32]


def best(indexes: Sequence[Index], text: str, queries: Mapping[int, bytes], limit: int) -> dict[int, float]:
    """Scores by passage id, best first. `queries` has the text's vector for each base that can use one."""
    scores, known = keywords.match([segment for index in indexes for segment in index.postings.all], text)
    if queries:
        # Keywords say little of a question whose words the documents lack, as in another language.
        scores = _fused(indexes, scores, queries, weight=0.25 + 0.5 * known)
    rows = _leading(scores, limit)
    keys = [index.postings.keys for index in indexes]
    ids, fingerprints = (keys[0] if len(keys) == 1 else np.concatenate(keys))[rows].T
    # Ties go by content, since ids depend on which file happened to be read first.
    order = np.lexsort((ids, fingerprints, -scores[rows]))[:limit]
    return dict(zip(ids[order].tolist(), scores[rows[order]].tolist(), strict=True))


def _leading(scores: Scores, limit: int) -> NDArray[np.intp]:
    """The rows of the best scores above 0, with all that tie for the last place."""
    sample = scores[::32]  # its best give a bar that most rows fail, more cheaply than a partition of all
    bar = np.sort(sample)[-limit] if len(sample) >= limit else 0
    rows = np.flatnonzero(scores >= bar if bar > 0 else scores > 0)
    return rows[scores[rows] >= np.sort(scores[rows])[-limit]] if len(rows) > limit else rows


def _fused(
    indexes: Sequence[Index], by_keywords: Scores, queries: Mapping[int, bytes], weight: float
) -> Scores:
    """Both scores, scaled from 0 to 1, with `weight` on the first. A passage with no vector has only that."""
    # A passage with no term scores 0 whether or not the base has one, so that is the least.
    by_keywords = by_keywords / (by_keywords.max(initial=0) or 1)
    by_meaning = by_keywords.copy()
    # Bases on one model have the same query, and only their cosines can be compared.
    of_model: defaultdict[bytes, list[tuple[Index, int]]] = defaultdict(list)
    first = 0
    for index in indexes:
        if index.base.id in queries and index.vectors.all:
            of_model[queries[index.base.id]].append((index, first))
        first += len(index.postings.ids)
    for query, members in of_model.items():
        rows = np.concatenate([index.vector_rows + first for index, first in members])
        cosines = vectors.cosines([segment for index, _ in members for segment in index.vectors.all], query)
        least, most = cosines.min(), cosines.max()
        # Some models give even unrelated texts a cosine of 0.7.
        unrelated = max(0, least) if len(rows) >= _ENOUGH_TO_HOLD_AN_UNRELATED else 0
        counts = (cosines >= min(0.99, unrelated + NEAR * (1 - unrelated))) | (by_keywords[rows] > 0)
        by_meaning[rows] = counts * (cosines - least + 1e-6) / (most - least + 1e-6)
    return by_keywords * np.float32(weight) + by_meaning * np.float32(1 - weight)
