"""Exact search that skips the rows which provably cannot be neighbours.

The walk visits boxes nearest first and keeps a *reach*: a distance within which k rows are known to lie, widened
by a margin for rounding. A box, leaf or row whose lower bound is beyond the reach is skipped. Whatever is left
goes to the same re-rank as the flat search, so the two give the same bits. Until then, distances are rough:
float32, and squared unless the metric is manhattan.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from nearvote.model.arrays import Float32s, Int32s, Ints
from nearvote.model.compiled import fields, kernel, read_only, reads, step, writes
from nearvote.model.points import Points
from nearvote.model.saved import Saved
from nearvote.model.search import Search
from nearvote.model.search.choice import exact_search
from nearvote.model.search.distance import MANHATTAN, METRICS, RESULT, SearchResult, StoredPoints, keep_nearest
from nearvote.model.search.flat import SMALL_TABLE
from nearvote.model.search.lanes import (
    LANES,
    at_most,
    larger,
    load,
    lowest_bit,
    prefetch,
    repeat,
    smaller,
    smallest,
    store,
)
from nearvote.model.search.shortlist import keep_smallest, kth_smallest, shortlist
from nearvote.model.search.tree import STAGE, Tree, build_tree, project, size_of

_FAR = np.float32(3e38)
"""Beyond every real distance, yet short of the padding at infinity."""
_FEWEST_TO_SORT = 64


class _Queries(NamedTuple):
    """Where the queries lie in the tree's axes."""

    coordinates: Float32s
    remainders: Float32s
    order: Ints
    """The order in which to search them."""


class _Scratch(NamedTuple):
    """Room for the walk of one query, since a kernel allocates nothing."""

    bounds: Float32s
    """Levels x LANES: the lower bounds of the children of each node on the way down."""
    nodes: Ints
    """The node at each level of the way down."""
    best: Float32s
    """The k smallest rough distances so far, in order."""
    rough: Float32s
    """The rough distance of each candidate. Its last LANES entries hold a leaf's totals."""
    lists: Ints
    """Two rows: the candidates as they were found, and in rough order."""

    @classmethod
    def of(cls, levels: int, k: int) -> "_Scratch":
        room = 6 * (k + LANES)
        return cls(
            np.empty((levels, LANES), np.float32),
            np.empty(levels, np.int64),
            np.empty(k + -k % LANES, np.float32),
            np.empty(room, np.float32),
            np.empty((2, room), np.int64),
        )


class PrunedSearch(Search):
    name = "pruned"

    def __init__(self, points: StoredPoints, tree: Tree | None = None) -> None:
        self.points = points
        self.tree = Tree(*map(read_only, tree or build_tree(points)))

    def __reduce__(self) -> tuple[Any, ...]:
        return PrunedSearch, (self.points, self.tree)  # Pickling would lose that the arrays are read-only.

    def nearest(self, queries: Points, k: int) -> SearchResult:
        return self.search(queries.dense, k)[0]

    def search(self, queries: Float32s, k: int) -> tuple[SearchResult, int]:
        """The neighbours, and the work that they took, in coordinates read."""
        points, placed = self.points, self._place(queries, sort=len(queries) >= _FEWEST_TO_SORT)
        scratch, found = _Scratch.of(len(self.tree.level_starts), k), SearchResult.empty(len(queries), k)
        metric = METRICS.index(points.metric)
        return found, _walk(metric, queries, placed, points.vectors, points.next_copy, self.tree, scratch, found)

    def visiting_order(self, queries: Points) -> Ints:
        """An order in which consecutive queries read the same leaves, which then stay in the cache."""
        return self._place(queries.dense, sort=True).order

    def rebuilt(self, points: StoredPoints, k: int) -> Search:
        """A table that was given a tree although it is small keeps one."""
        return exact_search(points, "auto", k, small=0 if len(self.points.vectors) < SMALL_TABLE else SMALL_TABLE)

    def save(self) -> Saved:
        return Saved(arrays=self.tree.to_arrays())

    def _place(self, queries: Float32s, sort: bool) -> _Queries:
        tree, manhattan, order = self.tree, self.points.metric == "manhattan", np.arange(len(queries))
        coordinates, remainders = project(manhattan, queries, order, tree.center, tree.axes)
        if sort:
            homes = np.empty(len(queries), np.int64)
            _find_homes(manhattan, coordinates, tree, homes)
            order = homes.argsort(kind="stable")
        return _Queries(coordinates, remainders, order)


def load_saved(saved: Saved, points: StoredPoints) -> PrunedSearch:
    return PrunedSearch(points, Tree.from_arrays(saved.arrays))


@step()
def _box_distances(manhattan: bool, query: Float32s, lows: Float32s, highs: Float32s) -> Any:
    totals = repeat(0)
    for axis in range(len(lows)):
        at = repeat(query[axis])
        totals = totals + size_of(manhattan, at - smaller(larger(at, load(lows[axis])), load(highs[axis])))
    return totals


@step()
def _nearest_child(bounds: Any) -> int:
    return lowest_bit(at_most(bounds, repeat(smallest(bounds))))


@step()
def _next_child(bounds: Float32s, nodes: Ints, level: int, reach: np.float32) -> tuple[int, int]:
    """The nearest unvisited child in reach, climbing as nodes run out. Returns its level and number, or -1."""
    while level < len(bounds):
        child = _nearest_child(load(bounds[level]))
        if bounds[level, child] <= reach:
            bounds[level, child] = np.inf
            return level, nodes[level] * LANES + child
        level += 1
    return level, -1


@step()
def _scan_leaf(
    manhattan: bool,
    query: Float32s,
    query_remainders: Float32s,
    leaf: Float32s,
    remainders: Float32s,
    reach: np.float32,
) -> tuple[Any, int, int]:
    """Returns each row's distance over the axes, a mask of the rows that may be in reach, and the axes read.

    After each stage, what the rest of the distance adds is at least the difference between the two remainders.
    """
    totals, alive, read = repeat(0), 0, 0
    for start in range(0, len(leaf), STAGE):
        stage, read = start // STAGE, min(start + STAGE, len(leaf))
        at, coordinates = query[start:read], leaf[start:read]
        for axis in range(len(at)):
            totals = totals + size_of(manhattan, load(coordinates[axis]) - repeat(at[axis]))
        least = totals
        if stage < len(remainders):
            least = totals + size_of(manhattan, load(remainders[stage]) - repeat(query_remainders[stage + 1]))
        alive = at_most(least, repeat(reach))
        if not alive:
            break
    return totals, alive, read


@step(reorder=True)
def _rough_distance(manhattan: bool, x: Float32s, y: Float32s) -> np.float32:
    total = np.float32(0)
    for feature in range(len(x)):
        total += size_of(manhattan, x[feature] - y[feature])
    return total


@step()
def _reach(manhattan: bool, kth: np.float32, length: float, width: int) -> np.float32:
    """Rounding moves a point by a share of its distance from the center.

    For a row in reach, that distance is at most the query's own `length` plus the reach.
    """
    radius = np.float64(kth) if manhattan else np.sqrt(np.float64(kth))
    radius += (width + 16) * 2.0**-21 * (radius + length) + 1e-17
    return np.float32(min(size_of(manhattan, radius), _FAR))


_TREE = fields(
    Tree,
    center=reads("float64"),
    axes=reads("float64", 2),
    rows=reads("int32", 2),
    coordinates=reads("float32", 3),
    remainders=reads("float32", 3),
    lows=reads("float32", 3),
    highs=reads("float32", 3),
    level_starts=reads("int64"),
)
_QUERIES = fields(_Queries, coordinates=writes("float32", 2), remainders=writes("float32", 2), order=writes("int64"))
_SCRATCH = fields(
    _Scratch,
    bounds=writes("float32", 2),
    nodes=writes("int64"),
    best=writes("float32"),
    rough=writes("float32"),
    lists=writes("int64", 2),
)


@kernel(numba.boolean, reads("float32", 2), _TREE, writes("int64"))
def _find_homes(manhattan: bool, at: Float32s, tree: Tree, homes: Ints) -> None:
    """The leaf that each query's walk begins at."""
    for query in range(len(at)):
        child = 0
        for start in tree.level_starts[::-1]:
            bounds = _box_distances(manhattan, at[query], tree.lows[start + child], tree.highs[start + child])
            child = child * LANES + _nearest_child(bounds)
        homes[query] = child


@kernel(numba.int64, reads("float32", 2), _QUERIES, reads("float32", 2), reads("int32"), _TREE, _SCRATCH, RESULT)
def _walk(
    metric: int,
    queries: Float32s,
    placed: _Queries,
    vectors: Float32s,
    next_copy: Int32s,
    tree: Tree,
    scratch: _Scratch,
    found: SearchResult,
) -> int:
    """Fill `found`, and return the work done."""
    (bounds, nodes, best, rough, lists), (rows, distances) = scratch, found
    manhattan, k, width, work = metric == MANHATTAN, rows.shape[1], queries.shape[1], 0
    candidates, ordered, totals = lists[0], lists[1], rough[-LANES:]
    for number in placed.order:
        query, at, remainders = queries[number], placed.coordinates[number], placed.remainders[number]
        best[:], reach, count, kept = np.inf, _FAR, 0, 0
        level, child = len(tree.level_starts), 0
        while child >= 0:
            if level > 0:
                level -= 1
                nodes[level], box = child, tree.level_starts[level] + child
                store(bounds[level], _box_distances(manhattan, at, tree.lows[box], tree.highs[box]))
                work += 2 * tree.lows[box].size
            else:
                leaf, leaf_remainders = tree.coordinates[child], tree.remainders[child]
                sums, alive, read = _scan_leaf(manhattan, at, remainders, leaf, leaf_remainders, reach)
                work += read * LANES
                if alive:
                    store(totals, sums)
                    if reach == _FAR and k < LANES // 2 and width == len(at):  # The first leaf alone sets a reach.
                        alive &= at_most(sums, repeat(_reach(manhattan, kth_smallest(totals, k), remainders[0], width)))
                    while alive:
                        place, alive = lowest_bit(alive), alive & (alive - 1)
                        row, distance = tree.rows[child, place], totals[place]
                        if width > len(at):  # the axes cover only part of the distance
                            distance = _rough_distance(manhattan, query, vectors[row])
                            work += 2 * width
                        prefetch(vectors[row])  # for the re-rank
                        keep_smallest(best, distance)
                        rough[count], candidates[count] = distance, row
                        count += 1
                    reach = _reach(manhattan, best[k - 1], remainders[0], width)
            level, child = _next_child(bounds, nodes, level, reach)
            if child < 0 or count > len(rough) - 3 * LANES:  # the end, or no room for another leaf
                offered, count = ordered[: shortlist(rough, candidates, count, reach, ordered)], 0
                kept = keep_nearest(metric, query, vectors, next_copy, offered, rows[number], distances[number], kept)
    return work
