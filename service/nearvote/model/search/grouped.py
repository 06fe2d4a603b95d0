"""Exact search within each query's own group. A small group is scanned, and a large one has its own search."""

from dataclasses import replace

import numba
import numpy as np

from nearvote.model.arrays import Float32s, Floats, Int32s, Ints
from nearvote.model.compiled import kernel, reads, writes
from nearvote.model.points import Points
from nearvote.model.saved import Record, Saved
from nearvote.model.search import Search, SearchMode
from nearvote.model.search.choice import exact_search
from nearvote.model.search.distance import METRICS, SearchResult, StoredPoints, keep_nearest

_MOST_SCANNED = 30_000
"""Rows x columns. Scanning more takes longer than a call to another search."""


class _Settings(Record):
    k: int


class GroupedSearch(Search):
    name = "grouped"

    def __init__(self, points: StoredPoints, mode: SearchMode, k: int) -> None:
        assert points.groups is not None
        self.points, self._k = points, k
        self._rows = np.argsort(points.groups, kind="stable")
        self._groups = points.groups[self._rows]
        self._own_searches: dict[int, Search] = {}
        """By the place in `_rows` at which the group begins."""
        _, starts, sizes = np.unique(self._groups, return_index=True, return_counts=True)
        is_large = (sizes * (points.vectors.shape[1] + 4) > _MOST_SCANNED) | bool(points.terms)
        for start, size in zip(starts[is_large].tolist(), sizes[is_large].tolist(), strict=True):
            own = replace(points.whole.take(self._rows[start : start + size]), groups=None)
            self._own_searches[start] = exact_search(StoredPoints.of(own, points.metric), mode, k, small=0)
        self._has_own_search = np.zeros(len(self._rows) + 1, np.bool_)
        self._has_own_search[starts[is_large]] = True

    def nearest(self, queries: Points, k: int) -> SearchResult:
        assert queries.groups is not None
        starts, stops = self._groups.searchsorted(queries.groups), self._groups.searchsorted(queries.groups, "right")
        found = SearchResult(np.full((len(queries), k), -1), np.full((len(queries), k), np.inf))
        is_large, points = self._has_own_search[starts] & (starts < stops), self.points
        spans = self._rows, starts, np.where(is_large, starts, stops)
        _scan(METRICS.index(points.metric), queries.dense, points.vectors, points.next_copy, *spans, *found)
        for start in set(starts[is_large].tolist()):
            search, asked = self._own_searches[start], np.flatnonzero(is_large & (starts == start))
            count = min(k, len(search.points.vectors))
            rows, found.distances[asked, :count] = search.nearest(queries.take(asked), count)
            found.rows[asked, :count] = self._rows[start + rows]
        return found

    def visiting_order(self, queries: Points) -> Ints:
        assert queries.groups is not None
        return np.argsort(queries.groups, kind="stable")

    def save(self) -> Saved:
        return Saved(_Settings(k=self._k).model_dump())


def load_saved(saved: Saved, points: StoredPoints) -> GroupedSearch:
    if points.groups is None:
        raise ValueError("groups")
    return GroupedSearch(points, "auto", _Settings.model_validate(saved.settings).k)


@kernel(
    *(numba.int64, reads("float32", 2), reads("float32", 2), reads("int32")),
    *(reads("int64"), reads("int64"), reads("int64"), writes("int64", 2), writes("float64", 2)),
)
def _scan(
    metric: int,
    queries: Float32s,
    vectors: Float32s,
    next_copy: Int32s,
    by_group: Ints,
    starts: Ints,
    stops: Ints,
    rows: Ints,
    distances: Floats,
) -> None:
    for query in range(len(queries)):
        own = by_group[starts[query] : stops[query]]
        keep_nearest(metric, queries[query], vectors, next_copy, own, rows[query], distances[query], 0)
