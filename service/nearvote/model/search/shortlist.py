"""Steps that keep track of a query's candidates by their rough distances, before those are measured exactly."""

import numpy as np

from nearvote.model.arrays import Float32s, Ints
from nearvote.model.compiled import step
from nearvote.model.search.lanes import LANES, at_most, count_bits, larger, load, prepend, repeat, smaller, store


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
    all_values, kth = load(values), np.float32(np.inf)
    for lane in range(LANES):
        kth = min(kth, values[lane] if count_bits(at_most(all_values, repeat(values[lane]))) >= k else kth)
    return kth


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
