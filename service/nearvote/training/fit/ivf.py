"""Builds the IVF index, and measures what it trades for speed."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearvote.model.points import Points
from nearvote.model.predictors import Outcomes
from nearvote.model.predictors.vote import Vote
from nearvote.model.search import Search
from nearvote.model.search.choice import exact_search
from nearvote.model.search.distance import SearchResult, StoredPoints
from nearvote.model.search.flat import FlatSearch
from nearvote.model.search.ivf import ROWS_PER_LIST, IvfSearch, list_count
from nearvote.results import IvfPoint, IvfTradeOff
from nearvote.training.data.splits import Splitter

_FEWEST_LISTS = 16
_PROBE_ROWS = 2000
_TIMED_ROWS = 256


class Approximation(NamedTuple):
    search: Search
    trade_off: IvfTradeOff | None
    notes: list[str]


def approximate(original: Search, vote: Vote, splitter: Splitter, recall: float) -> Approximation:
    """An index over the same points that reaches that recall. A table too small to gain keeps its exact search."""
    points = original.points
    if not points.whole.is_plain:
        return Approximation(
            original, None, ["The search stays exact, since IVF takes neither sparse text nor --within."]
        )
    held_in, held_out = replace(splitter, times=None).hold_out(min(0.1, _PROBE_ROWS / len(points.vectors)))
    if list_count(len(points.leaders())) < _FEWEST_LISTS or len(held_in) < vote.k or not len(held_out):
        needed = _FEWEST_LISTS * ROWS_PER_LIST
        note = f"The index stays flat and exact: IVF needs {needed} distinct rows, and more than k."
        return Approximation(original, None, [note])

    # A row in the index would always find itself, so recall is measured with the probing rows taken out.
    search = IvfSearch.build(points, splitter.seed)
    queries, rest = (
        points.whole.take(held_out[:_PROBE_ROWS]),
        StoredPoints.of(points.whole.take(held_in), points.metric),
    )
    trial, exact = search.over(rest), exact_search(rest, "auto", vote.k)
    targets, weights, class_count = vote.outcomes
    vote = replace(
        vote, outcomes=Outcomes(targets[held_in], weights[held_in] if len(weights) else weights, class_count)
    )
    truth = exact.nearest(queries, vote.k)
    flat_seconds, exact_seconds = (_seconds(each, queries, vote.k) for each in (FlatSearch(rest), exact))
    measured: dict[int, IvfPoint] = {}

    def reaches(nprobe: int) -> bool:
        trial.index.nprobe = nprobe
        found, seconds = trial.nearest(queries, vote.k), _seconds(trial, queries, vote.k)
        measured[nprobe] = {
            "nprobe": nprobe,
            "recall": _recall(found, truth),
            "agreement": float(np.mean(vote.sweep(found)[-1] == vote.sweep(truth)[-1])),
            "speedup": flat_seconds / seconds,
            "speedup_over_exact": exact_seconds / seconds,
        }
        return measured[nprobe]["recall"] >= recall

    search.index.nprobe = _smallest(reaches, search.index.nlist)
    chosen = measured[search.index.nprobe]
    curve, notes = [measured[nprobe] for nprobe in sorted(measured)], []
    if chosen["speedup_over_exact"] < 1:
        notes.append(f"The exact {exact.name} search is faster than IVF on this table; consider dropping --index ivf.")
    return Approximation(search, {"nlist": search.index.nlist, **chosen, "curve": curve}, notes)


def _smallest(reaches: Callable[[int], bool], most: int) -> int:
    """The least number that `reaches`, found by doubling and then halving, or else `most`."""
    low, high = 0, 1
    while not reaches(high) and high < most:
        low, high = high, min(2 * high, most)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if reaches(middle) else (middle, high)
    return high


def _recall(found: SearchResult, truth: SearchResult) -> float:
    both = np.sort(np.concatenate([found.rows, truth.rows], axis=1), axis=1)
    return np.count_nonzero(both[:, 1:] == both[:, :-1]) / truth.rows.size


def _seconds(search: Search, queries: Points, k: int) -> float:
    started = time.perf_counter()
    search.nearest(queries.take(slice(_TIMED_ROWS)), k)
    return time.perf_counter() - started
