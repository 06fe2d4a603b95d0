"""The kernels of the pruned search, which walk down the tree.

The walk visits boxes nearest first and keeps a *reach*: a distance within which k rows are known to lie, widened
by a margin for rounding. A box, leaf or row whose lower bound is beyond the reach is skipped. Whatever is left
goes to the same re-rank as the flat search, so the two give the same bits. Until then, distances are rough:
float32, and squared unless the metric is manhattan.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from nearvote.model.arrays import Float32s, Int32s, Ints
from nearvote.model.compiled import fields, kernel, reads, step, writes
from nearvote.model.search.distance import MANHATTAN, RESULT, SearchResult, keep_nearest
from nearvote.model.search.lanes import (
    LANES,
    at_most,
    count_bits,
    larger,
    load,
    lowest_bit,
    prefetch,
    repeat,
    smaller,
    smallest,
    store,
    without,
)
from nearvote.model.search.level_bits import (
    LEVEL_BITS,
    LevelBits,
    Words,
    count_absent,
    level_bounds,
    level_distances,
    likeliest_node,
)
from nearvote.model.search.shortlist import keep_smallest, kth_smallest, prefetch_rows, shortlist
from nearvote.model.search.tree import STAGE, Tree, size_of

_FAR = np.float32(3e38)
"""Beyond every real distance, since the encoder bounds each value, yet short of the padding at infinity."""

# With categories, many boxes have a bound of 0, and the sooner the walk enters the right one, the more it skips.
# Two tiny amounts are taken off the bounds to order such boxes. A bound that is lowered still holds.
_HEAD_START = np.float32(1e-24)
"""For the boxes on the way to the node where the query's levels are sorted."""
_TIE_BREAK = np.float32(1e-30)
"""For each level that a box lacks, so that purer boxes come first."""

_BITS_OF_A_TIER = LANES.bit_length() - 1

_FEWEST_SPARED = 8
"""To find a leaf's own k nearest rows pays if that keeps more than this many others from becoming candidates."""


class Placed(NamedTuple):
    """Where the queries lie in the tree's axes."""

    coordinates: Float32s
    remainders: Float32s
    words: Words
    """Their levels, as bits."""
    order: Ints
    """The order in which to search them."""


class Scratch(NamedTuple):
    """Room for the walk of one query, since a kernel allocates nothing."""

    bounds: Float32s
    """Tiers x LANES: the lower bounds of the children of each node on the way down."""
    nodes: Ints
    """The node at each tier of the way down."""
    best: Float32s
    """The k smallest rough distances so far, in order."""
    rough: Float32s
    """The rough distance of each candidate. Its last LANES entries hold a leaf's totals."""
    lists: Ints
    """Two rows: the candidates as they were found, and in rough order."""

    @classmethod
    def of(cls, tiers: int, k: int) -> "Scratch":
        room = 6 * (k + LANES)
        return cls(
            np.empty((tiers, LANES), np.float32),
            np.empty(tiers, np.int64),
            np.empty(k + -k % LANES, np.float32),
            np.empty(room, np.float32),
            np.empty((2, room), np.int64),
        )


@step()
def _box_distances(manhattan: bool, query: Float32s, words: Words, tree: Tree, bits: LevelBits, node: int) -> Any:
    """The lower bounds of a node's children."""
    lows, highs, unions = tree.lows[node], tree.highs[node], bits.unions[node]
    totals = level_bounds(words, bits.costs, unions, bits.least_sizes[node])
    totals = totals - repeat(_TIE_BREAK) * count_absent(unions)
    for axis in range(len(lows)):
        at = repeat(query[axis])
        totals = totals + size_of(manhattan, at - smaller(larger(at, load(lows[axis])), load(highs[axis])))
    return totals


@step()
def _ancestor(node: int, tiers_up: int) -> int:
    return node >> (_BITS_OF_A_TIER * tiers_up)


@step()
def _nearest_child(bounds: Any) -> int:
    return lowest_bit(at_most(bounds, repeat(smallest(bounds))))


@step()
def _next_child(bounds: Float32s, nodes: Ints, tier: int, reach: np.float32) -> tuple[int, int]:
    """The nearest unvisited child in reach, climbing as nodes run out. Returns its tier and number, or -1."""
    while tier < len(bounds):
        children = load(bounds[tier])
        if at_most(children, repeat(reach)):
            child = _nearest_child(children)
            store(bounds[tier], without(children, child))
            return tier, nodes[tier] * LANES + child
        tier += 1
    return tier, -1


@step()
def _scan_leaf(
    manhattan: bool,
    query: Float32s,
    query_remainders: Float32s,
    leaf: Float32s,
    remainders: Float32s,
    totals: Any,
    reach: np.float32,
) -> tuple[Any, int, int]:
    """Returns `totals` plus what the axes add, a mask of the rows that may be in reach, and the axes read.

    After each stage, what the rest of the distance adds is at least the difference between the two remainders.
    """
    alive, read = 0, 0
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
def _reach(manhattan: bool, kth: np.float32, length: np.float32, width: int) -> np.float32:
    """Rounding moves a point by a share of its distance from the center.

    For a row in reach, that distance is at most the query's own `length` plus the reach.
    """
    radius = kth if manhattan else np.sqrt(kth)
    radius += np.float32((width + 16) * 2.0**-21) * (radius + length) + np.float32(1e-17)
    return min(size_of(manhattan, radius), _FAR)


@step()
def _keep_with_copies(best: Float32s, k: int, distance: np.float32, row: int, next_copy: Int32s) -> None:
    """The copies of a point count too, so one much-repeated point can set the reach by itself."""
    keep_smallest(best, distance)
    copy = next_copy[row] if len(next_copy) else -1
    while copy >= 0 and distance < best[k - 1]:
        keep_smallest(best, distance)
        copy = next_copy[copy]


_TREE = fields(
    Tree,
    center=reads("float64"),
    axes=reads("float64", 2),
    rows=reads("int32", 2),
    coordinates=reads("float32", 3),
    remainders=reads("float32", 3),
    lows=reads("float32", 3),
    highs=reads("float32", 3),
    tier_starts=reads("int64"),
)
_PLACED = fields(
    Placed,
    coordinates=writes("float32", 2),
    remainders=writes("float32", 2),
    words=writes("uint32", 2),
    order=writes("int64"),
)
_SCRATCH = fields(
    Scratch,
    bounds=writes("float32", 2),
    nodes=writes("int64"),
    best=writes("float32"),
    rough=writes("float32"),
    lists=writes("int64", 2),
)


@kernel(numba.boolean, _PLACED, _TREE, LEVEL_BITS, writes("int64"))
def find_homes(manhattan: bool, placed: Placed, tree: Tree, bits: LevelBits, homes: Ints) -> None:
    """For each query, a leaf that lies close to it."""
    for query in range(len(homes)):
        at, words, child = placed.coordinates[query], placed.words[query], 0
        for start in tree.tier_starts[::-1]:
            bounds = _box_distances(manhattan, at, words, tree, bits, start + child)
            child = child * LANES + _nearest_child(bounds)
        homes[query] = child


@kernel(
    *(numba.int64, reads("float32", 2), _PLACED, reads("float32", 2), reads("int32")),
    *(_TREE, LEVEL_BITS, _SCRATCH, RESULT),
)
def walk(
    metric: int,
    queries: Float32s,
    placed: Placed,
    vectors: Float32s,
    next_copy: Int32s,
    tree: Tree,
    bits: LevelBits,
    scratch: Scratch,
    found: SearchResult,
) -> int:
    """Fill `found`, and return the work done."""
    (bounds, nodes, best, rough, lists), (rows, distances) = scratch, found
    manhattan, k, width, work = metric == MANHATTAN, rows.shape[1], queries.shape[1], 0
    candidates, ordered, totals = lists[0], lists[1], rough[-LANES:]
    for number in placed.order:
        query, at, remainders = queries[number], placed.coordinates[number], placed.remainders[number]
        words, is_partial = placed.words[number], len(at) < len(tree.center)  # The axes may miss some distance.
        best[:], reach, count, kept = np.inf, _FAR, 0, 0
        tier, child, likeliest = len(tree.tier_starts), 0, likeliest_node(words, bits.leaves)
        while child >= 0:
            if tier > 0:
                tier -= 1
                nodes[tier], box = child, tree.tier_starts[tier] + child
                store(bounds[tier], _box_distances(manhattan, at, words, tree, bits, box))
                if tier > 0 and child == _ancestor(likeliest, tier):
                    bounds[tier, _ancestor(likeliest, tier - 1) % LANES] -= _HEAD_START
                work += 2 * (tree.lows[box].size + bits.unions[box].size)
            else:
                leaf, leaf_remainders = tree.coordinates[child], tree.remainders[child]
                sums = level_distances(words, bits.costs, bits.leaves[child])
                sums, alive, read = _scan_leaf(manhattan, at, remainders, leaf, leaf_remainders, sums, reach)
                work += (read + 2 * len(words)) * LANES
                if alive:
                    store(totals, sums)
                    if count_bits(alive) > k + _FEWEST_SPARED and not is_partial:  # This leaf alone sets a reach.
                        alive &= at_most(sums, repeat(_reach(manhattan, kth_smallest(totals, k), remainders[0], width)))
                    while alive:
                        place, alive = lowest_bit(alive), alive & (alive - 1)
                        row, distance = tree.rows[child, place], totals[place]
                        if is_partial:
                            distance = _rough_distance(manhattan, query, vectors[row])
                            work += 2 * width
                        prefetch(vectors[row])  # the first cache line, for the re-rank
                        _keep_with_copies(best, k, distance, row, next_copy)
                        rough[count], candidates[count] = distance, row
                        count += 1
                    reach = _reach(manhattan, best[k - 1], remainders[0], width)
            tier, child = _next_child(bounds, nodes, tier, reach)
            # `rough` must have room for another leaf, for the padding that `shortlist` writes, and for `totals`.
            if child < 0 or count > len(rough) - 3 * LANES:
                offered, count = ordered[: shortlist(rough, candidates, count, reach, ordered)], 0
                prefetch_rows(vectors, offered)
                kept = keep_nearest(metric, query, vectors, next_copy, offered, rows[number], distances[number], kept)
    return work
