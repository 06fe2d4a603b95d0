"""From neighbours to an answer: a vote for classes, a mean for numbers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numba
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nearvote.model.arrays import Bools, Float32s, Floats, Int32s, Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.estimate import Estimate
from nearvote.model.predictors import Outcomes
from nearvote.model.predictors.floors import Floors
from nearvote.model.saved import Record, Saved
from nearvote.model.search.distance import SearchResult

Weighting = Literal["uniform", "distance", "soft"]
"""A soft vote counts exp(-sharpness x distance)."""

EPSILON = 1e-12
"""With distance weights a vote counts 1 / (distance + EPSILON), so an exact match dominates and stays finite."""

_MOST_CATCHING_UP = 6


class _Settings(Record):
    k: int
    weights: Weighting
    balanced: bool
    sharpness: float = Field(0.0, ge=0)
    has_floors: bool = False
    first_new_class: int | None = Field(None, ge=0)


@dataclass(frozen=True, eq=False)
class Vote:
    k: int
    weighting: Weighting
    outcomes: Outcomes
    """Of the stored rows."""
    balanced: bool = False
    """Whether every class gets the same total weight."""
    sharpness: float = 0.0
    floors: Floors | None = None
    first_new_class: int | None = None
    """If it is set, the classes from this one on came after training, and count more while they have few rows."""

    name = "vote"

    @cached_property
    def row_weights(self) -> Floats:
        """Each stored row's weight after balancing. Empty means that all count the same."""
        targets, weights, class_count = self.outcomes
        if self.balanced:
            return balance(targets, weights)
        if self.first_new_class and self.first_new_class < class_count:
            return _catch_up(targets, self.first_new_class) * (weights if len(weights) else 1)
        return weights

    def estimate(self, points: Float32s, nearest: SearchResult) -> Estimate:
        return self.tally(nearest, self.k, points)

    def tally(self, nearest: SearchResult, k: int, points: Float32s | None = None) -> Estimate:
        """The answer from the first `k` neighbours of each query. Without the queries' points, floors are even."""
        answers, detail = self._count(nearest, k, answers_kept=1)
        if self.floors:
            self.floors.apply(detail, np.empty((len(detail), 0), np.float32) if points is None else points)
        if self.outcomes.class_count:
            return Estimate.of_classes(answers[0], detail)
        return Estimate.of_values(answers[0], detail)

    def sweep(self, nearest: SearchResult) -> NDArray[Any]:
        """The winners or values for every count of neighbours from 1 to k, as k x queries."""
        return self._count(nearest, self.k, answers_kept=self.k)[0]

    def shares(self, nearest: SearchResult, count: int) -> Floats:
        shares = np.zeros((len(nearest.rows), count))
        _share(self.k, self.weighting == "distance", float(self.sharpness), *nearest, self.row_weights, shares)
        return shares

    def with_rows(self, kept: Bools, added: Outcomes) -> "Vote":
        targets, weights, _ = self.outcomes
        targets = np.concatenate([targets[kept], added.targets])
        weights = np.concatenate([weights[kept], added.weights]) if len(weights) else weights
        return replace(self, outcomes=Outcomes(targets, weights, added.class_count))

    def with_classes(self, kept: Int32s) -> "Vote":
        targets = np.searchsorted(kept, self.outcomes.targets).astype(np.int32)
        floors = self.floors and self.floors.with_classes(kept)
        first_new = self.first_new_class and int(np.searchsorted(kept, self.first_new_class))
        return replace(
            self, outcomes=Outcomes(targets, self.outcomes.weights, len(kept)), floors=floors, first_new_class=first_new
        )

    def save(self) -> Saved:
        settings = _Settings(
            k=self.k,
            weights=self.weighting,
            balanced=self.balanced,
            sharpness=self.sharpness,
            has_floors=bool(self.floors),
            first_new_class=self.first_new_class,
        )
        arrays = {"labels.targets": self.outcomes.targets, "labels.row_weights": self.outcomes.weights}
        return Saved(settings.model_dump(), {**arrays, **(self.floors.to_arrays() if self.floors else {})})

    def _count(self, nearest: SearchResult, k: int, answers_kept: int) -> tuple[NDArray[Any], Floats]:
        """The answers after each of the last votes, and then the classes' shares or the spread of the values."""
        (rows, distances), (targets, _, class_count) = nearest, self.outcomes
        by_distance, sharpness, weights = self.weighting == "distance", float(self.sharpness), self.row_weights
        answers = np.empty((answers_kept, len(rows)), targets.dtype)
        if class_count:
            shares, first_seen = np.zeros((len(rows), class_count)), np.empty(class_count, np.int64)
            _elect(k, by_distance, sharpness, rows, distances, weights, targets, answers, shares, first_seen)
            return answers, shares
        spread = np.empty(len(rows))
        _average(k, by_distance, sharpness, rows, distances, weights, targets, answers, spread)
        return answers, spread


def load_saved(saved: Saved, rows: int, class_count: int) -> Vote:
    settings, targets = _Settings.model_validate(saved.settings), saved.arrays["labels.targets"]
    if not 1 <= settings.k <= rows:
        raise ValueError("k")
    if bool(class_count) != (targets.dtype == np.int32) or (class_count and targets.max() >= class_count):
        raise ValueError("classes")
    outcomes = Outcomes(targets, saved.arrays["labels.row_weights"], class_count)
    floors = Floors.from_arrays(saved.arrays) if settings.has_floors and class_count else None
    return Vote(
        settings.k, settings.weights, outcomes, settings.balanced, settings.sharpness, floors, settings.first_new_class
    )


def balance(labels: Int32s, row_weights: Floats) -> Floats:
    """Scale each class's rows so that all classes weigh the same in total."""
    weights = row_weights if len(row_weights) else np.ones(len(labels))
    totals = np.bincount(labels, weights)
    return weights * weights.sum() / (np.count_nonzero(totals) * totals[labels])


def _catch_up(labels: Int32s, first_new_class: int) -> Floats:
    """Each row's factor. Ten examples of a class would be outvoted by a like class that has hundreds."""
    counts = np.bincount(labels)
    factors = np.clip(np.median(counts[:first_new_class]) / np.maximum(counts, 1), 1, _MOST_CATCHING_UP)
    factors[:first_new_class] = 1
    return factors[labels]


@step()
def _weight(by_distance: bool, sharpness: float, row: int, distance: float, least: float, weights: Floats) -> float:
    """Soft weights are relative to the `least` distance, so that they cannot all round to 0 for a far row."""
    if row < 0:  # The query's group has fewer than k rows.
        return 0.0
    weight = weights[row] if len(weights) else 1.0
    if sharpness:
        return weight * np.exp(sharpness * (least - distance))
    return weight / (distance + EPSILON) if by_distance else weight


_NEIGHBOR_ARGUMENTS = (
    numba.int64,
    numba.boolean,
    numba.float64,
    reads("int64", 2),
    reads("float64", 2),
    reads("float64"),
)


@kernel(*_NEIGHBOR_ARGUMENTS, reads("int32"), writes("int32", 2), writes("float64", 2), writes("int64"))
def _elect(
    k: int,
    by_distance: bool,
    sharpness: float,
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
            label = labels[row] if row >= 0 else leader
            weight = _weight(by_distance, sharpness, row, distances[query, rank], distances[query, 0], weights)
            first_seen[label] = first_seen[label] if tally[label] else rank
            tally[label] += weight
            total += weight
            nearer = first_seen[label] < first_seen[leader]
            if (tally[label] > tally[leader]) | ((tally[label] == tally[leader]) & nearer):
                leader = label
            winners[max(rank - k + len(winners), 0), query] = leader
        for label in range(len(tally)):
            tally[label] /= total


@kernel(*_NEIGHBOR_ARGUMENTS, reads("float64"), writes("float64", 2), writes("float64"))
def _average(
    k: int,
    by_distance: bool,
    sharpness: float,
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
            weight = _weight(by_distance, sharpness, row, distances[query, rank], distances[query, 0], weights)
            weighted += weight * values[row]
            total += weight
            means[max(rank - k + len(means), 0), query] = weighted / total
        for rank in range(k):
            row = rows[query, rank]
            weight = _weight(by_distance, sharpness, row, distances[query, rank], distances[query, 0], weights)
            squares += weight * (values[row] - means[-1, query]) ** 2
        spread[query] = np.sqrt(squares / total)


@kernel(*_NEIGHBOR_ARGUMENTS, writes("float64", 2))
def _share(
    k: int, by_distance: bool, sharpness: float, rows: Ints, distances: Floats, weights: Floats, shares: Floats
) -> None:
    for query in range(len(rows)):
        total = 0.0
        for rank in range(k):
            weight = _weight(
                by_distance, sharpness, rows[query, rank], distances[query, rank], distances[query, 0], weights
            )
            total += weight
            if rank < shares.shape[1]:
                shares[query, rank] = weight
        for rank in range(shares.shape[1]):
            shares[query, rank] /= total
