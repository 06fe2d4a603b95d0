"""Picks among the exact searches. The pick changes speed, never answers.

The modules of the searches are imported where they are needed, since importing one loads or compiles its kernels.
"""

from typing import TYPE_CHECKING

import numpy as np

from nearvote.model.points import Points
from nearvote.model.search import Search, SearchMode
from nearvote.model.search.distance import StoredPoints
from nearvote.model.search.flat import SMALL_TABLE, FlatSearch, PerCallSearch

if TYPE_CHECKING:
    from nearvote.model.search.pruned import PrunedSearch

_PROBES = 48
_TRIAL_ROWS, _TRIAL_WIDTH, _HOPELESS = 4096, 64, 5
"""A wide table gets no tree if one on so many of its rows takes that many times the work of a scan."""


def exact_search(points: StoredPoints, mode: SearchMode, k: int, small: int = SMALL_TABLE) -> Search:
    """Under `auto`, a table of fewer than `small` rows stays a plain Faiss index."""
    if points.groups is not None:
        from nearvote.model.search.grouped import GroupedSearch

        return GroupedSearch(points, mode, k)
    if points.terms:
        from nearvote.model.search.inverted import InvertedSearch

        return InvertedSearch(points)
    if mode == "auto":
        return PerCallSearch(points) if len(points.vectors) < small else fastest_search(points, k)
    if mode == "pruned":
        return _pruned(points)
    return FlatSearch(points) if mode == "flat" else scanning_search(points)


def fastest_search(points: StoredPoints, k: int) -> Search:
    """A tree, if that takes less work on a sample than a scan. Work is counted, not timed, so the pick repeats."""
    count, width = points.vectors.shape
    if width >= _TRIAL_WIDTH and count > 2 * _TRIAL_ROWS:
        trial = StoredPoints.of(Points(points.vectors[:: count // _TRIAL_ROWS].copy()), points.metric)
        if _work_against_a_scan(_pruned(trial), 1) > _HOPELESS:
            return scanning_search(points)
    pruned = _pruned(points)
    return pruned if _work_against_a_scan(pruned, k) < 1 else scanning_search(points)


def _pruned(points: StoredPoints) -> "PrunedSearch":
    from nearvote.model.search.pruned import PrunedSearch

    return PrunedSearch(points)


def scanning_search(points: StoredPoints) -> Search:
    if points.metric == "manhattan":
        return FlatSearch(points)
    from nearvote.model.search.quantized import QuantizedSearch

    return QuantizedSearch(points)


def _work_against_a_scan(pruned: "PrunedSearch", k: int) -> float:
    from nearvote.model.search.byte_products import WORK_PER_BYTE

    (count, width), rows = pruned.points.vectors.shape, pruned.tree.rows.size
    probes = np.arange(0, count, -(-count // _PROBES))
    work = pruned.work_for(probes, min(k + 1, count)) / len(probes)  # Each probe also finds itself.
    if pruned.points.metric == "manhattan":
        return work / (rows * (8 + width))
    return work / (rows * (1.2 + WORK_PER_BYTE * width) + 900 * k)
