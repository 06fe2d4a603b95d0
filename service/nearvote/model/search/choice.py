"""Picks among the exact searches. The pick changes speed, never answers."""

from nearvote.model.search import Search, SearchMode
from nearvote.model.search.distance import StoredPoints
from nearvote.model.search.flat import FlatSearch

SMALL_TABLE = 5000
"""Below this many rows a flat scan answers one row in tens of microseconds, and the model stays plain Faiss."""

_PROBES = 48


def exact_search(points: StoredPoints, mode: SearchMode, k: int, small: int = SMALL_TABLE) -> Search:
    """Under `auto`, prune if that takes less work on a sample. Work is counted, not timed, so the pick repeats."""
    if points.groups is not None:
        from nearvote.model.search.grouped import GroupedSearch

        return GroupedSearch(points, mode, k)
    if points.terms:
        from nearvote.model.search.inverted import InvertedSearch

        return InvertedSearch(points)
    count, width = points.vectors.shape
    if mode == "flat" or (mode == "auto" and count < small):
        return FlatSearch(points)
    from nearvote.model.search.pruned import PrunedSearch  # Importing it compiles its kernels.

    pruned = PrunedSearch(points)
    if mode == "pruned":
        return pruned
    probes = points.vectors[:: -(-count // _PROBES)].copy()
    work = pruned.search(probes, min(k + 1, count))[1] / len(probes)  # Each probe also finds itself.
    return pruned if work < _flat_work(pruned.tree.rows.size, width, points.metric) else FlatSearch(points)


def _flat_work(rows: int, width: int, metric: str) -> float:
    """What Faiss's scan of a batch costs, in the pruned search's units. Only manhattan lacks a matrix product."""
    return rows * (8 + width * (1.0 if metric == "manhattan" else 0.15))
