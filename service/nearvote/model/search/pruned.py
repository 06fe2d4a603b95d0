"""Exact search that skips the rows which provably cannot be neighbours. `tree` lays them out, and `walk` searches."""

from typing import Any

import numpy as np

from nearvote.model.arrays import Float32s, Ints
from nearvote.model.compiled import read_only
from nearvote.model.points import Points
from nearvote.model.saved import Saved
from nearvote.model.search import Search
from nearvote.model.search.choice import exact_search, scanning_search
from nearvote.model.search.distance import METRICS, SearchResult, StoredPoints
from nearvote.model.search.flat import SMALL_TABLE
from nearvote.model.search.level_bits import NO_LEVELS, LevelBits, find_levels
from nearvote.model.search.tree import Tree, build_tree, project
from nearvote.model.search.walk import Placed, Scratch, find_homes, walk

_FEWEST_TO_SORT, _CACHED_BYTES = 64, 2**22
"""Sorting the queries pays only if there are many, and the leaves do not stay in the cache anyway."""

_TREE_FILES = (
    *("tree.center", "tree.axes", "tree.rows", "tree.coordinates", "tree.remainders"),
    *("tree.lows", "tree.highs", "tree.level_starts"),
)
_LEVEL_FILES = (
    "levels.columns",
    "levels.values",
    "levels.costs",
    "levels.leaves",
    "levels.unions",
    "levels.least_sizes",
)
"""The names on disk of the fields of a `Tree` and of `LevelBits`, in their order."""


class PrunedSearch(Search):
    name = "pruned"
    _for_any_values: Search | None = None

    def __init__(self, points: StoredPoints, layout: tuple[Tree, LevelBits] | None = None) -> None:
        self.points, self._manhattan = points, points.metric == "manhattan"
        tree, bits = layout or build_tree(points, find_levels(points.vectors, self._manhattan))
        self.tree, self.bits = Tree(*map(read_only, tree)), LevelBits(*map(read_only, bits))
        self._columns = bits.other_columns(points.vectors.shape[1])
        self._is_large = tree.coordinates.nbytes > _CACHED_BYTES

    def __reduce__(self) -> tuple[Any, ...]:
        return PrunedSearch, (self.points, (self.tree, self.bits))  # Pickling would lose that the arrays are read-only.

    def nearest(self, queries: Points, k: int) -> SearchResult:
        if placed := self._place(queries.dense, sort=len(queries) >= _FEWEST_TO_SORT and self._is_large):
            return self._walk(queries.dense, placed, k)[0]
        return self._search_for_any_values().nearest(queries, k)

    def work_for(self, rows: Ints, k: int) -> int:
        """What it takes to search for those stored rows, in coordinates read."""
        queries = self.points.vectors[rows]
        placed = self._place(queries, sort=False)
        assert placed is not None
        return self._walk(queries, placed, k)[1]

    def visiting_order(self, queries: Points) -> Ints:
        """An order in which consecutive queries read the same leaves, which then stay in the cache."""
        placed = self._place(queries.dense, sort=True)
        return placed.order if placed else np.arange(len(queries))

    def rebuilt(self, points: StoredPoints, k: int) -> Search:
        """A table that was given a tree although it is small keeps one."""
        return exact_search(points, "auto", k, small=0 if len(self.points.vectors) < SMALL_TABLE else SMALL_TABLE)

    def save(self) -> Saved:
        return Saved(arrays=dict(zip(_TREE_FILES + _LEVEL_FILES, self.tree + self.bits, strict=True)))

    def _place(self, queries: Float32s, sort: bool) -> Placed | None:
        """None if a query has a value that the bits cannot stand for."""
        tree, order = self.tree, np.arange(len(queries))
        if (words := self.bits.words_of(queries, order)) is None:
            return None
        placed = Placed(*project(self._manhattan, queries, order, self._columns, tree.center, tree.axes), words, order)
        if sort:
            homes = np.empty(len(queries), np.int64)
            find_homes(self._manhattan, placed, tree, self.bits, homes)
            order[:] = homes.argsort(kind="stable")
        return placed

    def _walk(self, queries: Float32s, placed: Placed, k: int) -> tuple[SearchResult, int]:
        points, metric = self.points, METRICS.index(self.points.metric)
        scratch, found = Scratch.of(len(self.tree.tier_starts), k), SearchResult.empty(len(queries), k)
        work = walk(metric, queries, placed, points.vectors, points.next_copy, self.tree, self.bits, scratch, found)
        return found, work

    def _search_for_any_values(self) -> Search:
        """For queries with a third value in a column that is kept as a bit. It is built on first use.

        The points of the report's plane are such queries. So is a 2 in an unscaled number that training had as 0 or 1.
        """
        if self._for_any_values is None:
            if self._manhattan:
                self._for_any_values = PrunedSearch(self.points, build_tree(self.points, NO_LEVELS))
            else:
                self._for_any_values = scanning_search(self.points)
        return self._for_any_values


def load_saved(saved: Saved, points: StoredPoints) -> PrunedSearch:
    """A tree without bits, as in format 1, has the levels among its axes."""
    tree = Tree._make(saved.arrays[name] for name in _TREE_FILES)
    bits = (
        LevelBits._make(saved.arrays[name] for name in _LEVEL_FILES) if "levels.columns" in saved.arrays else NO_LEVELS
    )
    if len(tree.center) + np.count_nonzero(bits.columns >= 0) != points.vectors.shape[1]:
        raise ValueError("tree")
    return PrunedSearch(points, (tree, bits))
