"""From neighbours to an answer: a vote for classes, a mean for numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Floats, Int32s, Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.search.distance import SearchResult

EPSILON = 1e-12
"""A vote counts 1 / (distance + EPSILON), so an exact match dominates and stays finite."""

_NO_WINNERS, _NO_VALUES = np.empty(0, np.int32), np.empty(0)


class Estimate(NamedTuple):
    """What a model makes of some rows, before decisions. The other task's fields are empty."""

    winners: Int32s
    probabilities: Floats
    values: Floats
    spread: Floats

    @classmethod
    def of_classes(cls, winners: Int32s, probabilities: Floats) -> "Estimate":
        return cls(winners, probabilities, _NO_VALUES, _NO_VALUES)

    @classmethod
    def of_values(cls, values: Floats, spread: Floats) -> "Estimate":
        return cls(_NO_WINNERS, np.empty((len(values), 0)), values, spread)

    @classmethod
    def joined(cls, blocks: Sequence["Estimate"]) -> "Estimate":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def take(self, rows: Any) -> "Estimate":
        return Estimate._make(field[rows] if len(field) else field for field in self)


@dataclass(frozen=True, eq=False)
class Vote:
    k: int
    by_distance: bool
    class_count: int
    """0 for regression."""
    targets: NDArray[Any]
    """Per training row: an int32 class, or a float64 value."""
    row_weights: Floats
    """Per training row, positive. Empty means that all count the same."""
    balanced: bool = False
    """Whether every class gets the same total weight."""

    @cached_property
    def weights(self) -> Floats:
        return balance(self.targets, self.row_weights) if self.balanced else self.row_weights

    def estimate(self, found: SearchResult) -> Estimate:
        """The answer from the first k of each query's neighbours."""
        answers, detail = self._count(found, 1)
        if self.class_count:
            return Estimate.of_classes(answers[0], detail)
        return Estimate.of_values(answers[0], detail)

    def sweep(self, found: SearchResult) -> NDArray[Any]:
        """The winners or values for every count of neighbours from 1 to k, as k x queries."""
        return self._count(found, self.k)[0]

    def _count(self, found: SearchResult, last: int) -> tuple[NDArray[Any], Floats]:
        queries = len(found.rows)
        answers = np.empty((last, queries), self.targets.dtype)
        ballots = (self.k, self.by_distance, *found, self.weights, self.targets, answers)
        if self.class_count:
            detail: Floats = np.zeros((queries, self.class_count))
            _elect(*ballots, detail, np.empty(self.class_count, np.int64))
        else:
            detail = np.empty(queries)
            _average(*ballots, detail)
        return answers, detail


def balance(labels: Int32s, row_weights: Floats) -> Floats:
    """Scale each class's rows so that all classes weigh the same in total."""
    weights = row_weights if len(row_weights) else np.ones(len(labels))
    totals = np.bincount(labels, weights)
    return weights * weights.sum() / (np.count_nonzero(totals) * totals[labels])


@step()
def _weight(by_distance: bool, row: int, distance: float, weights: Floats) -> float:
    weight = weights[row] if len(weights) else 1.0
    return weight / (distance + EPSILON) if by_distance else weight


_BALLOTS = (numba.int64, numba.boolean, reads("int64", 2), reads("float64", 2), reads("float64"))


@kernel(*_BALLOTS, reads("int32"), writes("int32", 2), writes("float64", 2), writes("int64"))
def _elect(
    k: int,
    by_distance: bool,
    rows: Ints,
    distances: Floats,
    weights: Floats,
    labels: Int32s,
    winners: Int32s,
    shares: Floats,
    first_seen: Ints,
) -> None:
    """Most votes wins; among tied classes, the one seen first. `winners` gets the leader after each last vote."""
    for query in range(len(rows)):
        tally, total, leader = shares[query], 0.0, labels[rows[query, 0]]
        for rank in range(k):
            row = rows[query, rank]
            label, weight = labels[row], _weight(by_distance, row, distances[query, rank], weights)
            first_seen[label] = first_seen[label] if tally[label] else rank
            tally[label] += weight
            total += weight
            nearer = first_seen[label] < first_seen[leader]
            if (tally[label] > tally[leader]) | ((tally[label] == tally[leader]) & nearer):
                leader = label
            winners[max(rank - k + len(winners), 0), query] = leader
        for label in range(len(tally)):
            tally[label] /= total


@kernel(*_BALLOTS, reads("float64"), writes("float64", 2), writes("float64"))
def _average(
    k: int,
    by_distance: bool,
    rows: Ints,
    distances: Floats,
    weights: Floats,
    values: Floats,
    means: Floats,
    spread: Floats,
) -> None:
    for query in range(len(rows)):
        weighted = total = squares = 0.0
        for rank in range(k):
            row = rows[query, rank]
            weight = _weight(by_distance, row, distances[query, rank], weights)
            weighted += weight * values[row]
            total += weight
            means[max(rank - k + len(means), 0), query] = weighted / total
        for rank in range(k):
            row = rows[query, rank]
            squares += (
                _weight(by_distance, row, distances[query, rank], weights) * (values[row] - means[-1, query]) ** 2
            )
        spread[query] = np.sqrt(squares / total)
