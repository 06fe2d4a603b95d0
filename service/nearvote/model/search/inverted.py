"""Exact search among points with sparse terms. An inverted index lists, for each term, the rows that have it.

What the terms add to a squared distance is |x|² + |y|² - 2 x·y, so only those that two points share need to be looked
at. Under manhattan it is |x| + |y| - 2 Σ min(x, y), since no value is negative. Sums are in float64 and in the order
of the keys, so a row gets the same bits in any batch, and lies at exactly 0 from itself.
"""

from typing import NamedTuple

import numba
import numpy as np

from nearvote.model.arrays import Float32s, Floats, Int32s, Ints, Keys
from nearvote.model.compiled import fields, kernel, read_only, reads, step, writes
from nearvote.model.key_lookup import places_among
from nearvote.model.points import Points, Terms
from nearvote.model.saved import Saved
from nearvote.model.search import Search
from nearvote.model.search.distance import (
    MANHATTAN,
    METRICS,
    SearchResult,
    StoredPoints,
    distance_of,
    insert,
    total_of,
    total_within,
)

_RUN = 64
_COMMON_SHARE = 0.2
"""A term that more of the rows have gets an entry for every row, since those are added many at a time."""

_FILES = ("postings.keys", "postings.starts", "postings.rows", "postings.values", "postings.sizes")
"""The names on disk of the fields of `Postings`, in their order."""


class Postings(NamedTuple):
    keys: Keys
    """Ascending."""
    starts: Ints
    """Where each key's entries begin, and where the last one's end."""
    rows: Int32s
    values: Float32s
    sizes: Floats
    """For each row, |x|² of its terms, or |x| under manhattan."""

    @classmethod
    def of(cls, terms: Terms, manhattan: bool) -> "Postings":
        row_count = len(terms.starts) - 1
        keys, counts = np.unique(terms.keys, return_counts=True)
        starts = np.concatenate([[0], np.cumsum(np.where(counts > _COMMON_SHARE * row_count, row_count, counts))])
        rows, values = np.zeros(starts[-1], np.int32), np.zeros(starts[-1], np.float32)
        sizes, places = np.empty(row_count), places_among(keys, terms.keys)
        _invert(manhattan, terms.starts, places, terms.values, starts, starts[:-1].copy(), rows, values, sizes)
        return cls(keys, starts, rows, values, sizes)


class InvertedSearch(Search):
    name = "inverted"

    def __init__(self, points: StoredPoints, postings: Postings | None = None) -> None:
        assert points.terms is not None
        self.points = points
        self.postings = Postings(*map(read_only, postings or Postings.of(points.terms, points.metric == "manhattan")))

    def __reduce__(self) -> tuple[object, ...]:
        return InvertedSearch, (self.points, self.postings)  # Pickling would lose that the arrays are read-only.

    def nearest(self, queries: Points, k: int) -> SearchResult:
        assert queries.terms is not None
        (starts, keys, values), found = queries.terms, SearchResult.empty(len(queries), k)
        asked = queries.dense, starts, places_among(self.postings.keys, keys), values
        shared = np.empty(len(self.points.vectors))
        _search(METRICS.index(self.points.metric), *asked, self.points.vectors, self.postings, shared, *found)
        return found

    def save(self) -> Saved:
        return Saved(arrays=dict(zip(_FILES, self.postings, strict=True)))


def load_saved(saved: Saved, points: StoredPoints) -> InvertedSearch:
    postings = Postings._make(saved.arrays[name] for name in _FILES)
    if points.terms is None or len(postings.sizes) != len(points.vectors):
        raise ValueError("terms")
    return InvertedSearch(points, postings)


@step()
def _overlap(manhattan: bool, x: np.float32, y: np.float32) -> float:
    return np.float64(min(x, y)) if manhattan else np.float64(x) * np.float64(y)


@step()
def _size_of(manhattan: bool, values: Float32s) -> float:
    size = 0.0
    for value in values:
        size += _overlap(manhattan, value, value)
    return size


@kernel(
    *(numba.boolean, reads("int64"), reads("int64"), reads("float32")),
    *(reads("int64"), writes("int64"), writes("int32"), writes("float32"), writes("float64")),
)
def _invert(
    manhattan: bool,
    row_starts: Ints,
    places: Ints,
    row_values: Float32s,
    starts: Ints,
    next_free: Ints,
    rows: Int32s,
    values: Float32s,
    sizes: Floats,
) -> None:
    for row in range(len(sizes)):
        sizes[row] = _size_of(manhattan, row_values[row_starts[row] : row_starts[row + 1]])
        for entry in range(row_starts[row], row_starts[row + 1]):
            place = places[entry]
            is_common = starts[place + 1] - starts[place] == len(sizes)
            at = starts[place] + row if is_common else next_free[place]
            rows[at], values[at] = row, row_values[entry]
            next_free[place] += 1


@step()
def _add_overlaps(manhattan: bool, value: np.float32, rows: Int32s, values: Float32s, shared: Floats) -> None:
    if len(values) == len(shared):
        for row in range(len(shared)):
            shared[row] += _overlap(manhattan, value, values[row])
    else:
        for entry in range(len(rows)):
            shared[np.uint32(rows[entry])] += _overlap(manhattan, value, values[entry])


@step()
def _to_totals(size: float, sizes: Floats, shared: Floats, reach: float) -> int:
    """Turns the overlaps of a run of rows into what their terms add to the distance, and counts those in reach."""
    in_reach = 0
    for row in range(len(shared)):
        shared[row] = size + sizes[row] - 2 * shared[row]
        in_reach += int(shared[row] <= reach)
    return in_reach


_POSTINGS = fields(
    Postings,
    keys=reads("uint32"),
    starts=reads("int64"),
    rows=reads("int32"),
    values=reads("float32"),
    sizes=reads("float64"),
)


@kernel(
    *(numba.int64, reads("float32", 2), reads("int64"), reads("int64"), reads("float32")),
    *(reads("float32", 2), _POSTINGS, writes("float64"), writes("int64", 2), writes("float64", 2)),
)
def _search(
    metric: int,
    queries: Float32s,
    starts: Ints,
    places: Ints,
    values: Float32s,
    vectors: Float32s,
    postings: Postings,
    shared: Floats,
    rows: Ints,
    distances: Floats,
) -> None:
    """`places` are those of the queries' terms in the postings. `shared` is room for a number for each stored row."""
    manhattan, k = metric == MANHATTAN, rows.shape[1]
    for query in range(len(queries)):
        shared[:] = 0
        for entry in range(starts[query], starts[query + 1]):
            place = places[entry]
            if place >= 0:
                start, stop = postings.starts[place], postings.starts[place + 1]
                _add_overlaps(manhattan, values[entry], postings.rows[start:stop], postings.values[start:stop], shared)
        size, count, reach = _size_of(manhattan, values[starts[query] : starts[query + 1]]), 0, np.inf
        for first in range(0, len(shared), _RUN):
            totals = shared[first : first + _RUN]
            if not _to_totals(size, postings.sizes[first : first + _RUN], totals, reach):
                continue
            for row in range(first, first + len(totals)):
                if shared[row] > reach:
                    continue
                total = max(shared[row], 0.0) + total_of(metric, queries[query], vectors[row])
                if total <= reach and insert(row, distance_of(metric, total), rows[query], distances[query], count):
                    count = min(count + 1, k)
                    if count == k:
                        reach = total_within(metric, distances[query, -1])
