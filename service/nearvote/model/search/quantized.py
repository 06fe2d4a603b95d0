"""Exact search for points that a tree cannot prune: a scan in 8 bits, whose error is bounded, and then a re-rank.

The distance between two rounded points follows from a product of bytes. By the triangle inequality, the true distance
differs from it by no more than their two errors. A query's *reach* is the k-th smallest of the upper bounds so far, and
any row whose lower bound is beyond it is no neighbour. The few others go to the same re-rank as in the flat search.
All bounds are Euclidean, so this does not serve manhattan.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Float32s, Int32s, Ints
from nearvote.model.compiled import fields, kernel, read_only, reads, step, writes
from nearvote.model.points import Points
from nearvote.model.saved import Saved
from nearvote.model.search import Search
from nearvote.model.search.byte_products import HAS_SHORT_SUMS, TILE, products_of_one, products_of_tile
from nearvote.model.search.codes import ERROR, SCALE, SIZE, Codes, rounded
from nearvote.model.search.distance import METRICS, RESULT, SearchResult, StoredPoints, keep_nearest, total_within
from nearvote.model.search.lanes import LANES, at_most, load, lowest_bit, repeat
from nearvote.model.search.shortlist import keep_smallest, prefetch_rows, shortlist

_MARGIN = 2.0**-19
"""Of two points' sizes. It is several times what float32 can lose in their squared distance."""
_FAR = 1e18
"""Beyond every real distance, yet its square fits float32."""
_MOST_QUERIES, _MOST_CANDIDATES = 256, 2**20
_GROUP = 64
"""The queries that are multiplied with a block before they are tested. Their products stay in the nearest cache."""

_REACH, _FACTOR, _WIDTH, _LIMIT = range(4)
_LISTED, _MEASURED = range(2)

_FILES = ("codes.center", "codes.rows", "codes.blocks", "codes.figures")
"""The names on disk of the fields of `Codes`, in their order."""


class _State(NamedTuple):
    """What the scan knows so far. The first axis is the query."""

    tests: Float32s
    """The reach, twice the query's scale, and two numbers that follow from the reach. `_find_hits` reads them."""
    least_uppers: Float32s
    lowers: Float32s
    uppers: Float32s
    candidates: Int32s
    counts: Ints
    """The candidates that are listed, and the neighbours that are measured."""

    @classmethod
    def of(cls, queries: int, k: int, room: int) -> "_State":
        return cls(
            np.empty((queries, 4), np.float32),
            np.empty((queries, k + -k % LANES), np.float32),
            np.empty((queries, room), np.float32),
            np.empty((queries, room), np.float32),
            np.empty((queries, room), np.int32),
            np.empty((queries, 2), np.int64),
        )


class _Scratch(NamedTuple):
    """Room for what one group of queries finds in a block, and for ordering one query's candidates."""

    dots: Float32s
    hits: Ints
    """For each query that has rows in reach: its place in the group, and a mask of those rows."""
    rough: Float32s
    lists: Ints

    @classmethod
    def of(cls, room: int) -> "_Scratch":
        return cls(
            np.empty((_GROUP, LANES), np.float32),
            np.empty((_GROUP, 2), np.int64),
            np.empty(room + LANES, np.float32),
            np.empty((2, room), np.int64),
        )


class QuantizedSearch(Search):
    name = "quantized"

    def __init__(self, points: StoredPoints, codes: Codes | None = None) -> None:
        self.points, self.codes = points, Codes(*map(read_only, codes or Codes.of(points)))

    def __reduce__(self) -> tuple[object, ...]:
        return QuantizedSearch, (self.points, self.codes)  # Pickling would lose that the arrays are read-only.

    def nearest(self, queries: Points, k: int) -> SearchResult:
        points, found, room = self.points, SearchResult.empty(len(queries), k), 6 * k + 16 * LANES
        at_once = min(len(queries), _MOST_QUERIES, TILE + _MOST_CANDIDATES // room) or 1
        state, scratch = _State.of(at_once, k, room), _Scratch.of(room)
        metric, stored = METRICS.index(points.metric), (points.vectors, points.next_copy, self.codes)
        for start in range(0, len(queries), at_once):
            part = slice(start, start + at_once)
            asked = queries.dense[part]
            words, figures = rounded(asked, np.arange(len(asked)), self.codes.center, HAS_SHORT_SUMS)
            own = SearchResult(found.rows[part], found.distances[part])
            _scan(metric, asked, words, figures, *stored, state, scratch, own)
        return found

    def save(self) -> Saved:
        return Saved(arrays=dict(zip(_FILES, self.codes, strict=True)))


def load_saved(saved: Saved, points: StoredPoints) -> QuantizedSearch:
    codes = Codes._make(saved.arrays[name] for name in _FILES)
    if points.metric == "manhattan" or len(codes.center) != points.vectors.shape[1]:
        raise ValueError("codes")
    return QuantizedSearch(points, codes)


@step()
def _set_reach(test: Float32s, reach: float, query: Float32s) -> None:
    """A row is in reach if the rounded distance is at most `radius` plus the row's error. The test is on squares."""
    radius = (reach + np.float64(query[ERROR])) * (1 + _MARGIN)
    test[_REACH], test[_WIDTH] = reach, 2 * radius
    test[_LIMIT] = radius * radius - query[SIZE] * (1 - _MARGIN)


@step()
def _multiply(block: NDArray[np.uint8], words: Int32s, dots: Float32s) -> None:
    in_tiles = len(words) - len(words) % TILE
    for first in range(0, in_tiles, TILE):
        products_of_tile(block, words[first:], dots[first:])
    for first in range(in_tiles, len(words)):
        products_of_one(block, words[first:], dots[first:])


@step()
def _find_hits(figures: Float32s, tests: Float32s, dots: Float32s, hits: Ints) -> int:
    """Notes the queries that have rows of a block in reach, and counts them. Few do, so a branch would mispredict."""
    scales, errors, count = load(figures[SCALE]), load(figures[ERROR]), np.uint64(0)
    bases = load(figures[SIZE]) * repeat(1 - _MARGIN) - errors * errors
    for place in range(len(tests)):
        test = tests[place]
        excess = bases - repeat(test[_FACTOR]) * (scales * load(dots[place])) - repeat(test[_WIDTH]) * errors
        alive = at_most(excess, repeat(test[_LIMIT]))
        hits[count, 0], hits[count, 1] = place, alive
        count += np.uint64(alive != 0)
    return np.int64(count)  # type: ignore[return-value]


@step()
def _list(
    alive: int, dots: Float32s, figures: Float32s, rows: Int32s, query: Float32s, number: int, state: _State
) -> None:
    """Lists the rows of a block that are `alive`, with their bounds."""
    count, least_uppers, test = state.counts[number, _LISTED], state.least_uppers[number], state.tests[number]
    while alive:
        lane, alive = lowest_bit(alive), alive & (alive - 1)
        sizes, errors = np.float64(query[SIZE]) + figures[SIZE, lane], np.float64(query[ERROR]) + figures[ERROR, lane]
        square = sizes - np.float64(test[_FACTOR]) * figures[SCALE, lane] * dots[lane]
        upper = np.float32((np.sqrt(square + _MARGIN * sizes + 1e-30) + errors) * (1 + _MARGIN))
        lower = np.sqrt(max(square - _MARGIN * sizes - 1e-30, 0.0)) * (1 - _MARGIN) - errors * (1 + _MARGIN)
        state.lowers[number, count], state.uppers[number, count] = lower, upper
        state.candidates[number, count] = rows[lane]
        count += 1
        keep_smallest(least_uppers, upper)
    state.counts[number, _LISTED] = count


@step()
def _drop_beyond(reach: np.float32, lowers: Float32s, uppers: Float32s, candidates: Int32s, count: int) -> int:
    kept = np.uint64(0)
    for place in range(count):  # Written always and counted sometimes, to spare a branch.
        lower = lowers[place]
        lowers[kept], uppers[kept], candidates[kept] = lower, uppers[place], candidates[place]
        kept += np.uint64(lower <= reach)
    return np.int64(kept)  # type: ignore[return-value]


_CODES = fields(
    Codes, center=reads("float64"), rows=reads("int32", 2), blocks=reads("uint8", 3), figures=reads("float32", 3)
)
_STATE = fields(
    _State,
    **dict.fromkeys(("tests", "least_uppers", "lowers", "uppers"), writes("float32", 2)),
    candidates=writes("int32", 2),
    counts=writes("int64", 2),
)
_SCRATCH = fields(
    _Scratch, dots=writes("float32", 2), hits=writes("int64", 2), rough=writes("float32"), lists=writes("int64", 2)
)


@kernel(numba.int64, reads("float32"), reads("float32", 2), reads("int32"), numba.int64, _STATE, _SCRATCH, RESULT)
def _measure(
    metric: int,
    query: Float32s,
    vectors: Float32s,
    next_copy: Int32s,
    number: int,
    state: _State,
    scratch: _Scratch,
    found: SearchResult,
) -> float:
    """Empties a query's list into its neighbours, and returns its new reach.

    The candidates that are surely in reach go first. Their true distances then rule out most of the others.
    """
    lowers, uppers, candidates = state.lowers[number], state.uppers[number], state.candidates[number]
    reach, rows, distances = state.tests[number, _REACH], found.rows[number], found.distances[number]
    count = _drop_beyond(reach, lowers, uppers, candidates, state.counts[number, _LISTED])
    picked, ordered, measured = scratch.lists[0], scratch.lists[1], state.counts[number, _MEASURED]
    for place in range(count):
        scratch.rough[place], picked[place] = uppers[place], candidates[place]
    sure = ordered[: shortlist(scratch.rough, picked, count, reach, ordered)]
    prefetch_rows(vectors, sure)
    measured = keep_nearest(metric, query, vectors, next_copy, sure, rows, distances, measured)
    tight = np.float64(reach)
    if measured == len(rows):
        tight = min(tight, np.sqrt(total_within(metric, distances[-1])) * (1 + _MARGIN))
    doubtful = 0
    for place in range(count):
        picked[doubtful] = candidates[place]
        doubtful += (uppers[place] > reach) & (lowers[place] <= tight)
    prefetch_rows(vectors, picked[:doubtful])
    measured = keep_nearest(metric, query, vectors, next_copy, picked[:doubtful], rows, distances, measured)
    state.counts[number, _LISTED], state.counts[number, _MEASURED] = 0, measured
    return tight


@kernel(
    *(numba.int64, reads("float32", 2), reads("int32", 2), reads("float32", 2), reads("float32", 2), reads("int32")),
    *(_CODES, _STATE, _SCRATCH, RESULT),
)
def _scan(
    metric: int,
    queries: Float32s,
    words: Int32s,
    figures: Float32s,
    vectors: Float32s,
    next_copy: Int32s,
    codes: Codes,
    state: _State,
    scratch: _Scratch,
    found: SearchResult,
) -> None:
    """Each block meets all the queries while it is in the cache."""
    tests, dots = state.tests[: len(queries)], scratch.dots  # The last part of a batch does not fill the state.
    k, room = found.rows.shape[1], state.candidates.shape[1]
    for number in range(len(queries)):
        state.least_uppers[number, :], state.counts[number, :] = _FAR, 0
        tests[number, _FACTOR] = 2 * figures[number, SCALE]
        _set_reach(tests[number], _FAR, figures[number])
    for block in range(len(codes.blocks)):
        own = codes.figures[block]
        for first in range(0, len(queries), _GROUP):
            _multiply(codes.blocks[block], words[first : first + _GROUP], dots)
            for hit in range(_find_hits(own, tests[first : first + _GROUP], dots, scratch.hits)):
                place, alive = scratch.hits[hit, 0], scratch.hits[hit, 1]
                number, test = first + place, tests[first + place]
                _list(alive, dots[place], own, codes.rows[block], figures[number], number, state)
                _set_reach(test, min(test[_REACH], state.least_uppers[number, k - 1]), figures[number])
                if state.counts[number, _LISTED] > room - LANES:
                    lists = state.lowers[number], state.uppers[number], state.candidates[number]
                    left = _drop_beyond(test[_REACH], *lists, state.counts[number, _LISTED])
                    state.counts[number, _LISTED] = left
                    if left > room // 2:
                        reach = _measure(metric, queries[number], vectors, next_copy, number, state, scratch, found)
                        _set_reach(test, reach, figures[number])
    for number in range(len(queries)):
        _measure(metric, queries[number], vectors, next_copy, number, state, scratch, found)
