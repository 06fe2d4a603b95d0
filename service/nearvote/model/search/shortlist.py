"""Steps that keep track of a query's candidates by their rough distances, before those are measured exactly."""

import numpy as np

from nearvote.model.arrays import Float32s, Ints
from nearvote.model.compiled import step
from nearvote.model.search.lanes import (
    LANES,
    at_most,
    count_bits,
    larger,
    load,
    one_if_at_most,
    prefetch,
    prepend,
    repeat,
    smaller,
    smallest,
    store,
)

_LARGEST = np.finfo(np.float32).max
_COLUMNS_IN_A_LINE, _PREFETCHED_COLUMNS = 16, 128
"""A cache line holds 16 columns. Past the first few lines of a row, the processor reads ahead by itself."""


@step()
def keep_smallest(best: Float32s, distance: np.float32) -> None:
    """Into an ascending list, without the branches that a heap would mispredict."""
    before = np.float32(0)
    for start in range(0, len(best), LANES):
        kept = load(best[start:])
        moved, before = prepend(before, kept), best[start + LANES - 1]
        store(best[start:], smaller(kept, larger(moved, repeat(distance))))


@step()
def kth_smallest(values: Float32s, k: int) -> np.float32:
    """Of LANES values."""
    all_values, even_ranks, odd_ranks = load(values), repeat(0), repeat(0)
    for lane in range(0, LANES, 2):
        even_ranks = even_ranks + one_if_at_most(repeat(values[lane]), all_values)
        odd_ranks = odd_ranks + one_if_at_most(repeat(values[lane + 1]), all_values)
    too_small = one_if_at_most(even_ranks + odd_ranks, repeat(k - 1))
    return smallest(larger(all_values, too_small * repeat(_LARGEST)))


@step()
def shortlist(rough: Float32s, candidates: Ints, count: int, reach: np.float32, ordered: Ints) -> int:
    """List the candidates that are still in reach, and count them.

    They go in rough order, since the re-rank is an insertion sort and quick on rows that are nearly in order.
    """
    kept = 0
    for place in range(count):  # written always and counted sometimes, to spare a branch
        distance = rough[place]
        rough[np.uint64(kept)], candidates[np.uint64(kept)] = distance, candidates[place]
        kept += distance <= reach
    store(rough[kept:], repeat(np.inf))
    ordered[:kept] = -1
    for place in range(kept):
        rank = -1
        for start in range(0, kept, LANES):
            rank += count_bits(at_most(load(rough[start:]), repeat(rough[place])))
        while ordered[rank] >= 0:  # taken by an equal one
            rank -= 1
        ordered[rank] = candidates[place]
    return kept


@step()
def prefetch_rows(vectors: Float32s, rows: Ints) -> None:
    """For rows that are about to be measured."""
    for row in rows:
        for column in range(0, min(vectors.shape[1], _PREFETCHED_COLUMNS), _COLUMNS_IN_A_LINE):
            prefetch(vectors[row, column:])
