"""The one definition of distance and of neighbour order, which every search ends in."""

from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numba
import numpy as np

from nearvote.model.arrays import Float32s, Floats, Int32s, Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.features.feature import Metric
from nearvote.model.search.copies import chain_copies

METRICS: tuple[Metric, ...] = get_args(Metric)
EUCLIDEAN, MANHATTAN, COSINE = range(3)


class SearchResult(NamedTuple):
    """Queries x k, ordered by distance and then by row."""

    rows: Ints
    distances: Floats

    @classmethod
    def empty(cls, queries: int, k: int) -> "SearchResult":
        return cls(np.empty((queries, k), np.int64), np.empty((queries, k)))


@dataclass(frozen=True, eq=False)
class StoredPoints:
    """The encoded training rows. Under cosine they have unit length."""

    vectors: Float32s
    metric: Metric
    next_copy: Int32s
    """Chains the rows of a much-repeated point in ascending order, ending in -1. Empty if there are none."""
    index: Any = None
    """A flat Faiss index of `vectors`, if there is one already."""

    @classmethod
    def of(cls, vectors: Float32s, metric: Metric) -> "StoredPoints":
        return cls(vectors, metric, chain_copies(vectors))

    def leaders(self) -> Ints:
        """The rows that a search has to look at. The others follow in their chains."""
        follows = np.zeros(len(self.vectors), np.bool_)
        follows[self.next_copy[self.next_copy >= 0]] = True
        return np.flatnonzero(~follows)

    def rerank(self, queries: Float32s, candidates: Ints, k: int) -> SearchResult:
        """The best k of each query's candidate leaders. One row of candidates serves all queries.

        Negative candidates are skipped. Where too few remain, the last distance is infinite.
        """
        found = SearchResult.empty(len(queries), k)
        _rerank(METRICS.index(self.metric), queries, self.vectors, self.next_copy, candidates, *found)
        return found


@step()
def _term(metric: int, x: Float32s, y: Float32s, column: int) -> float:
    gap = np.float64(x[np.uint64(column)]) - np.float64(y[np.uint64(column)])
    return abs(gap) if metric == MANHATTAN else gap * gap


@step()
def _distance(metric: int, x: Float32s, y: Float32s) -> float:
    # The order of addition is fixed. Up to 128 columns it is the order of numpy.sum.
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
    whole = len(x) // 8 * 8
    for column in range(0, whole, 8):
        s0 += _term(metric, x, y, column)
        s1 += _term(metric, x, y, column + 1)
        s2 += _term(metric, x, y, column + 2)
        s3 += _term(metric, x, y, column + 3)
        s4 += _term(metric, x, y, column + 4)
        s5 += _term(metric, x, y, column + 5)
        s6 += _term(metric, x, y, column + 6)
        s7 += _term(metric, x, y, column + 7)
    total = ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7))
    for column in range(whole, len(x)):
        total += _term(metric, x, y, column)
    if metric == EUCLIDEAN:
        return np.sqrt(total)
    return total / 2 if metric == COSINE else total  # between unit vectors, 1 - cos = |x - y|^2 / 2


@kernel(
    numba.int64,
    *(reads("float32"), reads("float32", 2), reads("int32"), reads("int64")),
    *(writes("int64"), writes("float64"), numba.int64),
)
def keep_nearest(
    metric: int,
    query: Float32s,
    vectors: Float32s,
    next_copy: Int32s,
    candidates: Ints,
    rows: Ints,
    distances: Floats,
    count: int,
) -> int:
    """Merge candidates into one query's ordered neighbours, of which `count` are filled. Returns the new count."""
    k = len(rows)
    for row in candidates:
        if row < 0:  # Faiss pads short results with -1, which NumPy would read as the last row.
            continue
        distance = _distance(metric, query, vectors[row])
        while row >= 0:
            place = count
            while place > 0 and (
                distances[place - 1] > distance or (distances[place - 1] == distance and rows[place - 1] > row)
            ):
                if place < k:
                    rows[place], distances[place] = rows[place - 1], distances[place - 1]
                place -= 1
            if place == k:
                break
            rows[place], distances[place] = row, distance
            count = min(count + 1, k)
            row = next_copy[row] if len(next_copy) else -1
    return count


@kernel(
    numba.int64,
    *(reads("float32", 2), reads("float32", 2), reads("int32"), reads("int64", 2)),
    *(writes("int64", 2), writes("float64", 2)),
)
def _rerank(
    metric: int,
    queries: Float32s,
    vectors: Float32s,
    next_copy: Int32s,
    candidates: Ints,
    rows: Ints,
    distances: Floats,
) -> None:
    for query in range(len(queries)):
        distances[query, -1] = np.inf
        offered = candidates[query % len(candidates)]
        keep_nearest(metric, queries[query], vectors, next_copy, offered, rows[query], distances[query], 0)
