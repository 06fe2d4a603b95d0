"""The arithmetic behind the scores.

A score is counted first and finished later. Counts of blocks of rows add up, so a fold never has to be held whole,
and one call counts the answers of every k at once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote.evaluation.ranking import Ranking
from nearvote.model.arrays import Floats

Array = NDArray[Any]

_BLOCK_PROBABILITIES = 2**22


def block_rows(class_count: int) -> int:
    """How many rows to answer at once, so that memory does not grow with rows x classes."""
    return _BLOCK_PROBABILITIES // max(class_count, 1)


def count_each(codes: Array, size: int, weights: Array | None = None) -> Array:
    """`np.bincount` for each row of a matrix."""
    shifted = (codes + size * np.arange(len(codes))[:, np.newaxis]).ravel()
    return np.bincount(shifted, None if weights is None else weights.ravel(), size * len(codes)).reshape(-1, size)


def totals_and_rows(losses: Array) -> Array:
    """For each candidate, the sum over its rows and their number, which `mean` divides."""
    return np.stack([losses.sum(axis=1), np.full(len(losses), losses.shape[1])], axis=1)


def hits(targets: Array, winners: Array, class_count: int) -> Array:
    return totals_and_rows(winners == targets)


def squared_errors(targets: Array, values: Array, class_count: int) -> Array:
    return totals_and_rows(np.square(values - targets))


def absolute_errors(targets: Array, values: Array, class_count: int) -> Array:
    return totals_and_rows(np.abs(values - targets))


def by_class(targets: Array, winners: Array, class_count: int) -> Array:
    """Candidates x (hits, predicted, actual) x classes."""
    right, predicted = count_each(winners, class_count, winners == targets), count_each(winners, class_count)
    actual = np.broadcast_to(np.bincount(targets, minlength=class_count), predicted.shape)
    return np.stack([right, predicted, actual], axis=1)


def log_losses(targets: Array, probabilities: Array, positive: int) -> Array:
    given = np.maximum(probabilities[np.arange(len(targets)), targets], np.finfo(np.float64).eps)
    return np.array([-np.log(given).sum(), len(targets)])


def average_precisions(targets: Array, probabilities: Array, positive: int) -> Array:
    return _ranking(Ranking.average_precision, targets, probabilities, positive)


def roc_areas(targets: Array, probabilities: Array, positive: int) -> Array:
    return _ranking(Ranking.roc_area, targets, probabilities, positive)


def mean(counts: Array) -> Floats:
    return counts[..., 0] / counts[..., 1]


def root_mean(counts: Array) -> Floats:
    return np.sqrt(mean(counts))


def mean_recall(counts: Array) -> Floats:
    return _mean_ratio(counts[:, 0], counts[:, 2])


def mean_f1(counts: Array) -> Floats:
    return _mean_ratio(2 * counts[:, 0], counts[:, 1] + counts[:, 2])


def standard_error(fold_scores: Floats) -> Any:
    """The standard error of the mean over the first axis."""
    return fold_scores.std(axis=0, ddof=min(1, len(fold_scores) - 1)) / np.sqrt(len(fold_scores))


def _mean_ratio(parts: Array, wholes: Array) -> Floats:
    """The mean over the classes that occur."""
    return (parts / np.maximum(wholes, 1)).sum(axis=1) / np.count_nonzero(wholes, axis=1)


def _ranking(measure: Callable[[Ranking], float], targets: Array, probabilities: Array, positive: int) -> Array:
    """For the positive one of two classes, or averaged over each class against the rest. NaN if only one occurs."""
    present = np.unique(targets)
    if len(present) < 2:
        return np.array([np.nan, 1])
    classes = [positive] if probabilities.shape[1] == 2 else present
    rankings = (Ranking.of(targets == label, probabilities[:, label]) for label in classes)
    return np.array([sum(map(measure, rankings)), len(classes)])
