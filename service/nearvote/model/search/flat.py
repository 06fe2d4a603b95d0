"""Exact search over a flat Faiss index: fetch a few more than k, re-rank, and widen until the result is proven."""

from types import SimpleNamespace
from typing import Any

import faiss
import numba
import numpy as np

from nearvote.model.arrays import Bools, Float32s, Floats, Ints
from nearvote.model.compiled import kernel, reads, writes
from nearvote.model.features.feature import Metric
from nearvote.model.points import Points
from nearvote.model.saved import Saved
from nearvote.model.search import Search
from nearvote.model.search.distance import COSINE, MANHATTAN, METRICS, SearchResult, StoredPoints
from nearvote.model.search.faiss_settings import matrix_products, on_one_thread, product_rows

SMALL_TABLE = 5000
"""Below this many rows a flat scan answers one row in tens of microseconds, and the model stays plain Faiss."""

_TINY_TABLE = 200
_WIDEST_FETCH = 4096
_CANDIDATES_AT_ONCE = 2**20


def flat_index(vectors: Float32s, metric: Metric) -> Any:
    width = vectors.shape[1]
    index = faiss.IndexFlat(width, faiss.METRIC_L1) if metric == "manhattan" else faiss.IndexFlatL2(width)
    index.add(vectors)
    return index


def vectors_of(index: Any) -> Float32s:
    """A read-only view of a flat index's vectors, which keeps the index, and so its memory, alive."""
    view = faiss.rev_swig_ptr(index.get_xb(), index.ntotal * index.d).reshape(index.ntotal, index.d)
    view.flags.writeable = False
    return np.asarray(SimpleNamespace(__array_interface__=view.__array_interface__, owner=index))


def first_fetch(k: int) -> int:
    return k + 4 + k // 16


class FlatSearch(Search):
    name = "flat"

    def __init__(self, points: StoredPoints) -> None:
        self.points = points
        self._leaders = points.leaders() if len(points.next_copy) else None
        if self._leaders is None:
            self._index = points.index or flat_index(points.vectors, points.metric)
        else:
            self._index = flat_index(points.vectors[self._leaders], points.metric)
        self._size: int = self._index.ntotal

    def nearest(self, queries: Points, k: int) -> SearchResult:
        count, width = queries.dense.shape
        if count < product_rows(width):
            return self._fetch(queries.dense, k, first_fetch(k))
        with matrix_products(width):
            return self._fetch(queries.dense, k, first_fetch(k))

    def _fetch(self, queries: Float32s, k: int, fetch: int) -> SearchResult:
        if fetch >= self._size or fetch > max(_WIDEST_FETCH, 2 * k + 4):
            return self.points.rerank(queries, self.points.leaders()[np.newaxis], k)
        rough, candidates = self._search(queries, fetch)
        found = self.points.rerank(queries, candidates if self._leaders is None else self._leaders[candidates], k)
        doubtful = np.empty(len(queries), np.bool_)
        if _mark_doubtful(METRICS.index(self.points.metric), queries, found.distances, rough, doubtful):
            again, wider = np.flatnonzero(doubtful), 8 * fetch
            for block in np.array_split(again, -(-len(again) * wider // _CANDIDATES_AT_ONCE)):
                found.rows[block], found.distances[block] = self._fetch(queries[block], k, wider)
        return found

    def _search(self, queries: Float32s, fetch: int) -> tuple[Float32s, Ints]:
        """Faiss's own `search` checks and converts its arguments, which takes a tenth of a single row's time."""
        if queries.dtype != np.float32 or queries.shape[1] != self.points.vectors.shape[1]:
            raise TypeError(f"cannot search for {queries.dtype} queries of the shape {queries.shape}")
        rough, candidates = np.empty((len(queries), fetch), np.float32), np.empty((len(queries), fetch), np.int64)
        pointers = faiss.swig_ptr(queries), fetch, faiss.swig_ptr(rough), faiss.swig_ptr(candidates)
        on_one_thread(self._index.search_c, len(queries), *pointers)
        return rough, candidates


class PerCallSearch(FlatSearch):
    """The first batch builds the fastest search for a small table. Until then, Faiss answers single rows."""

    _fastest: Search | None = None

    def nearest(self, queries: Points, k: int) -> SearchResult:
        if self._fastest is None:
            if self._size < (SMALL_TABLE if len(queries.dense) == 1 else _TINY_TABLE):
                return super().nearest(queries, k)
            from nearvote.model.search.choice import fastest_search

            self._fastest = fastest_search(self.points, k)
        return self._fastest.nearest(queries, k)


def load_saved(saved: Saved, points: StoredPoints) -> FlatSearch:
    return PerCallSearch(points)


@kernel(numba.int64, reads("float32", 2), reads("float64", 2), reads("float32", 2), writes("boolean"))
def _mark_doubtful(metric: int, queries: Float32s, distances: Floats, rough: Float32s, doubtful: Bools) -> int:
    """Mark the queries for which a row that Faiss left out could still be a neighbour, and count them.

    Faiss's squared distance is off by at most about (d + 4) 2^-24 (|x| + |y|)^2, doubled here for safety. A row y
    within the k-th distance D of the query x has |y| <= |x| + D. So if the last row fetched is rougher than D^2
    plus that error, every such y came before it.
    """
    rounding, underflow = (queries.shape[1] + 4) * 2.0**-23, queries.shape[1] * 1e-37
    count = 0
    for query in range(len(queries)):
        kth = distances[query, -1]
        if metric == MANHATTAN:  # summed directly, so the error is relative to the distance itself
            reach = kth * (1 + rounding)
        else:
            squared, norm = 2 * kth if metric == COSINE else kth * kth, 0.0
            for value in queries[query]:
                norm += np.float64(value) ** 2
            reach = squared + rounding * (2 * np.sqrt(norm) + np.sqrt(squared)) ** 2
        doubtful[query] = not rough[query, -1] > reach + underflow
        count += doubtful[query]
    return count
