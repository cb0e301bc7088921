"""BM25 over segments. Scores are worked out at the search, so adding a segment changes no other."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lingloom.knowledge import terms

K1 = 1.5
B = 0.75
_ROW_BITS = 16


class Postings(NamedTuple):
    """The passages that hold `terms[i]` are `rows[starts[i]:starts[i + 1]]`."""

    keys: NDArray[np.int64]
    lengths: NDArray[np.float32]
    terms: NDArray[np.int64]
    starts: NDArray[np.int64]
    rows: NDArray[np.uint16]
    counts: NDArray[np.uint8]

    @classmethod
    def of(cls, keys: NDArray[np.int64], texts: Sequence[str]) -> "Postings":
        found = terms.of_texts(texts)
        packed = found.terms.view(np.uint64) << _ROW_BITS | found.rows.view(np.uint64)
        pairs, counts = np.unique(packed, return_counts=True)
        distinct, sizes = np.unique(pairs >> _ROW_BITS, return_counts=True)
        return cls(
            keys,
            found.lengths.astype(np.float32),
            distinct.view(np.int64),
            _starts(sizes),
            pairs.astype(np.uint16),
            counts.clip(max=255).astype(np.uint8),
        )

    @classmethod
    def joined(cls, parts: Sequence["Postings"]) -> "Postings":
        distinct, _ = np.unique(np.concatenate([part.terms for part in parts]), return_counts=True)
        places = [np.searchsorted(distinct, part.terms) for part in parts]
        sizes = np.zeros(len(distinct), np.int64)
        for part, place in zip(parts, places, strict=True):
            sizes[place] += np.diff(part.starts)
        starts = _starts(sizes)
        rows, counts = np.empty(starts[-1], np.uint16), np.empty(starts[-1], np.uint8)
        filled, first_row = starts[:-1].copy(), 0
        for part, place in zip(parts, places, strict=True):
            own = np.diff(part.starts)
            target = np.repeat(filled[place] - part.starts[:-1], own) + np.arange(len(part.rows))
            rows[target], counts[target] = part.rows + first_row, part.counts
            filled[place] += own
            first_row += len(part.keys)
        keys, lengths = np.concatenate([p.keys for p in parts]), np.concatenate([p.lengths for p in parts])
        return cls(keys, lengths, distinct, starts, rows, counts)

    def only(self, kept: NDArray[np.bool_]) -> "Postings":
        stays = kept[self.rows]
        sizes = np.diff(self.starts - np.searchsorted(np.flatnonzero(~stays), self.starts))
        new_row = (np.cumsum(kept) - 1).astype(np.uint16)
        return Postings(
            self.keys[kept],
            self.lengths[kept],
            self.terms[sizes > 0],
            _starts(sizes[sizes > 0]),
            new_row[self.rows[stays]],
            self.counts[stays],
        )


def match(segments: Sequence[Postings], text: str) -> tuple[NDArray[np.float32], float]:
    """A score for each passage of the segments in turn, and the share of the text's terms that some hold.

    The score is 0 for a passage that holds no term of the text.
    """
    total = sum(len(segment.keys) for segment in segments)
    result = np.zeros(total, np.float32)
    repeats = Counter(sorted(terms.of_query(text)))
    wanted = np.array(list(repeats), np.int64)
    bounds = np.array([wanted, wanted + 1])
    spans = [segment.starts[segment.terms.searchsorted(bounds)] for segment in segments]
    holders = sum((ends - starts for starts, ends in spans), np.zeros_like(wanted))
    if not holders.any():
        return result, 0
    rarity = np.log1p((total - holders + 0.5) / (holders + 0.5))
    weights = (rarity * list(repeats.values())).astype(np.float32)
    mean_length = sum(float(segment.lengths.sum(dtype=np.float64)) for segment in segments) / total
    first = 0
    for segment, (starts, ends) in zip(segments, spans, strict=True):
        slices = list(map(slice, starts.tolist(), ends.tolist()))
        rows = np.concatenate([segment.rows[each] for each in slices], dtype=np.intp)
        counts = np.concatenate([segment.counts[each] for each in slices], dtype=np.float32)
        damping = segment.lengths.take(rows) * (K1 * B / mean_length) + K1 * (1 - B)
        gains = np.repeat(weights, ends - starts) * counts / (counts + damping)
        np.add.at(result[first : first + len(segment.keys)], rows, gains)
        first += len(segment.keys)
    return result, float(np.mean(holders > 0))


def _starts(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes)])
