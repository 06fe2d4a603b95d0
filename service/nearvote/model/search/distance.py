"""The one definition of distance and of neighbour order, which every search ends in."""

from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numba
import numpy as np

from nearvote.model.arrays import Digests, Float32s, Floats, Int32s, Ints
from nearvote.model.compiled import fields, kernel, reads, step, writes
from nearvote.model.features.feature import Metric
from nearvote.model.points import Points, Terms
from nearvote.model.saved import Arrays
from nearvote.model.search.column_sums import SUMS, sum_of_absolute_gaps, sum_of_squared_gaps
from nearvote.model.search.copies import chain_copies

METRICS: tuple[Metric, ...] = get_args(Metric)
EUCLIDEAN, MANHATTAN, COSINE = range(3)


class SearchResult(NamedTuple):
    """Queries x k, ordered by distance and then by row. If a group has fewer rows, the rest are -1 and infinite."""

    rows: Ints
    distances: Floats

    @classmethod
    def empty(cls, queries: int, k: int) -> "SearchResult":
        return cls(np.empty((queries, k), np.int64), np.empty((queries, k)))


RESULT = fields(SearchResult, rows=writes("int64", 2), distances=writes("float64", 2))


@dataclass(frozen=True, eq=False)
class StoredPoints:
    """The encoded training rows. Under cosine they have unit length."""

    vectors: Float32s
    metric: Metric
    next_copy: Int32s
    """Chains the rows of a much-repeated point in ascending order, ending in -1. Empty if there are none."""
    index: Any = None
    """A flat Faiss index of `vectors`, if there is one already."""
    terms: Terms | None = None
    groups: Digests | None = None

    @classmethod
    def of(cls, points: Points, metric: Metric) -> "StoredPoints":
        next_copy = chain_copies(points.dense) if points.is_plain else np.empty(0, np.int32)
        return cls(points.dense, metric, next_copy, terms=points.terms, groups=points.groups)

    @property
    def whole(self) -> Points:
        return Points(self.vectors, self.terms, self.groups)

    def to_arrays(self) -> Arrays:
        """The vectors are not among them, since they are saved as a Faiss index."""
        return {
            "index.next_copy": self.next_copy,
            **(self.terms.to_arrays("terms") if self.terms else {}),
            **({} if self.groups is None else {"index.groups": self.groups}),
        }

    @classmethod
    def from_arrays(cls, vectors: Float32s, metric: Metric, index: Any, arrays: Arrays) -> "StoredPoints":
        terms, groups = Terms.from_arrays("terms", arrays, len(vectors)), arrays.get("index.groups")
        if groups is not None and len(groups) != len(vectors):
            raise ValueError("groups")
        return cls(vectors, metric, arrays["index.next_copy"], index, terms, groups)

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
def total_of(metric: int, x: Float32s, y: Float32s) -> float:
    """The sum over the dense columns. The order of addition is fixed, and up to 128 columns is that of numpy.sum."""
    total = sum_of_absolute_gaps(x, y) if metric == MANHATTAN else sum_of_squared_gaps(x, y)
    for column in range(len(x) // SUMS * SUMS, len(x)):
        gap = np.float64(x[np.uint64(column)]) - np.float64(y[np.uint64(column)])
        total += abs(gap) if metric == MANHATTAN else gap * gap
    return total


@step()
def distance_of(metric: int, total: float) -> float:
    if metric == EUCLIDEAN:
        return np.sqrt(total)
    return total / 2 if metric == COSINE else total  # between unit vectors, 1 - cos = |x - y|^2 / 2


@step()
def total_within(metric: int, distance: float) -> float:
    """No larger total gives that distance or less."""
    if metric == EUCLIDEAN:
        return distance * distance * (1 + 2.0**-50)
    return 2 * distance if metric == COSINE else distance


@step()
def insert(row: int, distance: float, rows: Ints, distances: Floats, count: int) -> bool:
    """Put a row among the ordered neighbours, of which `count` are filled. Returns whether it is near enough."""
    place = count
    while place > 0 and (
        distances[place - 1] > distance or (distances[place - 1] == distance and rows[place - 1] > row)
    ):
        if place < len(rows):
            rows[place], distances[place] = rows[place - 1], distances[place - 1]
        place -= 1
    if place < len(rows):
        rows[place], distances[place] = row, distance
    return place < len(rows)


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
    for row in candidates:
        if row < 0:  # Faiss pads short results with -1, which NumPy would read as the last row.
            continue
        distance = distance_of(metric, total_of(metric, query, vectors[row]))
        while row >= 0 and insert(row, distance, rows, distances, count):
            count = min(count + 1, len(rows))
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
