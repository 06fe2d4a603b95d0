"""Approximate search: only the inverted lists nearest to the query are scanned."""

import math
from typing import Any

import faiss
import numpy as np

from nearvote.model.points import Points
from nearvote.model.saved import Saved
from nearvote.model.search import Search
from nearvote.model.search.choice import exact_search
from nearvote.model.search.distance import SearchResult, StoredPoints
from nearvote.model.search.faiss_settings import on_one_thread
from nearvote.model.search.flat import first_fetch, flat_index
from nearvote.model.threads import map_blocks

ROWS_PER_LIST = 39
"""The fewest with which Faiss's k-means is willing to place a centroid."""


def list_count(rows: int) -> int:
    return min(round(2 * math.sqrt(rows)), rows // ROWS_PER_LIST)


class IvfSearch(Search):
    name = "ivf"
    is_exact = False

    def __init__(self, points: StoredPoints, index: Any) -> None:
        self.points, self.index = points, index
        # Faiss's own choice of lists would round differently alone and in a batch.
        centroids = index.quantizer.reconstruct_n(0, index.nlist)
        self._lists = exact_search(StoredPoints.of(Points(centroids), points.metric), "pruned", index.nprobe)

    @classmethod
    def build(cls, points: StoredPoints, seed: int) -> "IvfSearch":
        vectors = points.vectors[points.leaders()]
        lists = max(1, list_count(len(vectors)))
        clusters = faiss.Kmeans(
            vectors.shape[1], lists, niter=10, seed=seed % 2**31, min_points_per_centroid=1, max_points_per_centroid=64
        )
        on_one_thread(clusters.train, vectors)  # the same seed then gives the same centroids on any machine size
        return cls._fill(points, flat_index(np.asarray(clusters.centroids), points.metric))

    def rebuilt(self, points: StoredPoints, k: int) -> "IvfSearch":
        """The centroids are placed anew, since one may sit exactly on an erased row. The same share is probed."""
        search = self.build(points, seed=0)
        search.index.nprobe = -(-self.index.nprobe * search.index.nlist // self.index.nlist)
        return search

    def save(self) -> Saved:
        return Saved(indexes={"ivf": self.index})

    def over(self, points: StoredPoints) -> "IvfSearch":
        """The same lists, holding other points."""
        return self._fill(points, faiss.clone_index(self.index.quantizer))

    @classmethod
    def _fill(cls, points: StoredPoints, quantizer: Any) -> "IvfSearch":
        search = cls(points, faiss.IndexIVFFlat(quantizer, quantizer.d, quantizer.ntotal, quantizer.metric_type))
        rows = points.leaders()
        vectors = points.vectors[rows]
        homes = np.concatenate(
            map_blocks(lambda block: search._lists.nearest(Points(vectors[block]), 1).rows, len(rows))
        )
        pointers = faiss.swig_ptr(vectors), faiss.swig_ptr(rows), faiss.swig_ptr(homes)
        on_one_thread(search.index.add_core, len(rows), *pointers)
        return search

    def nearest(self, queries: Points, k: int) -> SearchResult:
        lists = self._lists.nearest(queries, self.index.nprobe).rows
        _, candidates = on_one_thread(self.index.search_preassigned, queries.dense, first_fetch(k), lists, None)
        found = self.points.rerank(queries.dense, candidates, k)
        short = np.flatnonzero(np.isinf(found.distances[:, -1]))
        if len(short):
            everything = self.points.leaders()[np.newaxis]
            found.rows[short], found.distances[short] = self.points.rerank(queries.dense[short], everything, k)
        return found


def load_saved(saved: Saved, points: StoredPoints) -> IvfSearch:
    return IvfSearch(points, saved.indexes["ivf"])
