"""Exact search that skips the rows which provably cannot be neighbours.

The walk visits boxes nearest first and keeps a *reach*: a distance within which k rows are known to lie, widened
by a margin for rounding. A box, leaf or row whose lower bound is beyond the reach is skipped. Whatever is left
goes to the same re-rank as the flat search, so the two give the same bits. Until then, distances are rough:
float32, and squared unless the metric is manhattan.
"""

from typing import NamedTuple

import numba
import numpy as np

from nearvote.model.arrays import Float32s, Floats, Int32s, Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.search.exact import MANHATTAN, METRICS, Found, Points, keep_nearest
from nearvote.model.search.tree import FANOUT, GROUP, LEAF, STAGE, Tree, build_tree, project, size_of

_FAR = np.float32(3e38)
"""Beyond every real distance, yet short of the padding at infinity."""
_VISITED = np.int32(2**31 - 1)


class _Scratch(NamedTuple):
    sums: Floats
    coordinates: Float32s
    remainders: Float32s
    totals: Float32s
    keys: Int32s
    nodes: Ints
    rough: Float32s
    candidates: Ints


class PrunedSearch:
    name = "pruned"

    def __init__(self, points: Points, tree: Tree | None = None) -> None:
        self.points = points
        self.tree = tree or build_tree(points)

    def nearest(self, queries: Float32s, k: int) -> Found:
        return self.search(queries, k)[0]

    def search(self, queries: Float32s, k: int) -> tuple[Found, int]:
        """The neighbours, and the work that they took, in coordinates read."""
        axes, levels, room = self.tree.axes.shape[1], len(self.tree.level_starts), 4 * (k + LEAF)
        scratch = _Scratch(
            np.empty(axes),
            np.empty(axes, np.float32),
            np.empty(axes // STAGE, np.float32),
            np.empty(LEAF, np.float32),
            np.empty((levels, FANOUT), np.int32),
            np.empty(levels, np.int64),
            np.empty(room, np.float32),
            np.empty(room, np.int64),
        )
        found, points = Found.empty(len(queries), k), self.points
        metric = METRICS.index(points.metric)
        return found, _walk(metric, queries, points.vectors, points.next_copy, *self.tree, *scratch, *found)


@step(reorder=True)
def _bound_children(
    manhattan: bool, query: Float32s, lows: Float32s, highs: Float32s, totals: Float32s, keys: Int32s
) -> None:
    """Key each child by its distance from the query.

    Positive floats sort like their bits, so the child's number can replace the lowest of those. That rounds the
    bound down, and an integer minimum then finds the nearest child and its bound at once.
    """
    totals[:] = 0
    for axis in range(len(lows)):
        at = query[axis]
        for child in range(FANOUT):
            totals[child] += size_of(manhattan, at - min(max(at, lows[axis, child]), highs[axis, child]))
    for child in range(FANOUT):
        keys[child] = (np.float32(totals[child]).view(np.int32) & -FANOUT) | child


@step()
def _next_child(keys: Int32s, nodes: Ints, level: int, reach: np.float32) -> tuple[int, int]:
    """The nearest unvisited child in reach, climbing as nodes run out. Returns its level and number, or -1."""
    while level < len(keys):
        best = _VISITED
        for child in range(keys.shape[1]):
            best = min(best, keys[level, child])
        if best & -FANOUT <= np.float32(reach).view(np.int32):
            keys[level, best % FANOUT] = _VISITED
            return level, nodes[level] * FANOUT + best % FANOUT
        level += 1
    return level, -1


@step(reorder=True)
def _count_within(values: Float32s, limit: np.float32) -> np.int32:
    count = np.int32(0)
    for place in range(len(values)):
        count = np.int32(count + (values[place] <= limit))
    return count


@step(reorder=True)
def _scan_leaf(
    manhattan: bool,
    query: Float32s,
    query_remainders: Float32s,
    leaf: Float32s,
    remainders: Float32s,
    reach: np.float32,
    totals: Float32s,
) -> tuple[bool, int]:
    """Total each row's distance over the axes. Returns whether any may be in reach, and the axes read.

    What the remaining axes add is at least the difference between the two remainders.
    """
    totals[:] = 0
    for first in range(0, len(leaf), GROUP):
        at, group = query[first:], leaf[first:]
        for row in range(len(totals)):
            total = totals[row]
            for axis in range(GROUP):
                total += size_of(manhattan, group[axis, row] - at[axis])
            totals[row] = total
        if (first + GROUP) % STAGE == 0:
            stage, alive = first // STAGE, False
            for row in range(len(totals)):
                alive |= totals[row] + size_of(manhattan, remainders[stage, row] - query_remainders[stage]) <= reach
            if not alive:
                return False, first + GROUP
    return bool(_count_within(totals, reach)), len(leaf)


@step(reorder=True)
def _rough_distance(manhattan: bool, x: Float32s, y: Float32s) -> np.float32:
    total = np.float32(0)
    for feature in range(len(x)):
        total += size_of(manhattan, x[feature] - y[feature])
    return total


@step()
def _tighten(
    manhattan: bool, rough: Float32s, candidates: Ints, k: int, reach: np.float32, margin: float, length: float
) -> tuple[np.float32, int]:
    """Shrink the reach to just past the k-th candidate, and drop those beyond. Returns the reach and the count."""
    low, high = np.float32(0), reach
    if reach == _FAR:
        high = low
        for place in range(len(rough)):
            high = max(high, rough[place])
    for _ in range(16):  # bisection by counting vectorises, where a heap would mispredict every other branch
        middle = (low + high) * np.float32(0.5)
        within = _count_within(rough, middle)
        low, high = (middle, high) if within < k else (low, middle)
        if k <= within <= k + k // 16:
            break
    # Rounding moves a point by a share of its distance from the center. For a row in reach, that distance is at
    # most the query's own `length` plus the reach.
    radius = np.float64(high) if manhattan else np.sqrt(np.float64(high))
    radius += margin * (radius + length) + 1e-17
    reach = min(reach, np.float32(size_of(manhattan, radius)))
    count = 0
    for place in range(len(rough)):
        distance = rough[place]
        rough[count], candidates[count] = distance, candidates[place]
        count += distance <= reach
    return reach, count


@kernel(
    *(numba.int64, reads("float32", 2), reads("float32", 2), reads("int32")),
    *(reads("float64"), reads("float64", 2), reads("int32", 2), *[reads("float32", 3)] * 4, reads("int64")),
    *(writes("float64"), *[writes("float32")] * 3, writes("int32", 2), writes("int64")),
    *(writes("float32"), writes("int64"), writes("int64", 2), writes("float64", 2)),
    reorder=True,
)
def _walk(
    metric: int,
    queries: Float32s,
    vectors: Float32s,
    next_copy: Int32s,
    center: Floats,
    axes: Floats,
    leaf_rows: Int32s,
    leaves: Float32s,
    leaf_remainders: Float32s,
    lows: Float32s,
    highs: Float32s,
    level_starts: Ints,
    sums: Floats,
    at: Float32s,
    remainders: Float32s,
    totals: Float32s,
    keys: Int32s,
    nodes: Ints,
    rough: Float32s,
    candidates: Ints,
    rows: Ints,
    distances: Floats,
) -> int:
    manhattan, k, width = metric == MANHATTAN, rows.shape[1], queries.shape[1]
    margin = (width + 16) * 2.0**-21
    work = 0
    for number in range(len(queries)):
        query = queries[number]
        length = project(manhattan, query, center, axes, sums, at, remainders)
        reach, count, tighten_at, kept = _FAR, 0, k, 0
        level, child = len(level_starts), 0
        while True:
            if level > 0:
                level -= 1
                nodes[level], box = child, level_starts[level] + child
                _bound_children(manhattan, at, lows[box], highs[box], totals, keys[level])
                work += 2 * lows[box].size
            else:
                alive, read = _scan_leaf(
                    manhattan, at, remainders, leaves[child], leaf_remainders[child], reach, totals
                )
                work += read * LEAF
                if alive and width <= len(at):
                    for place in range(LEAF):  # written always and counted sometimes, to spare a branch
                        rough[count], candidates[count] = totals[place], leaf_rows[child, place]
                        count += totals[place] <= reach
                elif alive:  # the axes cover only part of the distance
                    for place in range(LEAF):
                        if (
                            totals[place] + size_of(manhattan, leaf_remainders[child, -1, place] - remainders[-1])
                            <= reach
                        ):
                            candidates[count] = leaf_rows[child, place]
                            rough[count] = _rough_distance(manhattan, query, vectors[candidates[count]])
                            count += rough[count] <= reach
                            work += 2 * width
                if count >= tighten_at:
                    reach, count = _tighten(manhattan, rough[:count], candidates[:count], k, reach, margin, length)
                    if 2 * count > len(rough) - LEAF:  # a mass of ties, which only the exact order can thin out
                        offered, count = candidates[:count], 0
                        kept = keep_nearest(
                            metric, query, vectors, next_copy, offered, rows[number], distances[number], kept
                        )
                    tighten_at = max(count, k) + 1 + k // 4
            level, child = _next_child(keys, nodes, level, reach)
            if child < 0:
                break
        if count > k:
            reach, count = _tighten(manhattan, rough[:count], candidates[:count], k, reach, margin, length)
        keep_nearest(metric, query, vectors, next_copy, candidates[:count], rows[number], distances[number], kept)
    return work
