"""The scores that a search can optimise, and that a report gives.

A score is counted first and finished later. Counts of blocks of rows add up, so a fold never has to be held whole,
and one call counts the answers of every k at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Floats
from nearvote.model.predictors.vote import Estimate

Array = NDArray[Any]


@dataclass(frozen=True)
class Score:
    name: str
    count: Callable[[Array, Array, int], Array]
    """Takes targets, answers as candidates x rows, and the number of classes. Gives counts per candidate.

    If `of_probabilities`, it takes a whole fold's targets, probabilities and positive class instead.
    """
    finish: Callable[[Array], Floats]
    lower_is_better: bool = False
    of_probabilities: bool = False

    def merit(self, score: Any) -> Any:
        """Higher is better. Rounded, so that the order of additions cannot break a tie."""
        scale = np.nanmax(np.abs(score)) or 1.0
        return np.round(np.nan_to_num(-score if self.lower_is_better else score, nan=-np.inf) / scale, 12)

    def of(self, targets: Array, estimate: Estimate, positive: int = 0) -> float:
        if self.of_probabilities:
            return float(self.finish(self.count(targets, estimate.probabilities, positive)))
        answers = estimate.winners if len(estimate.winners) else estimate.values
        return float(self.finish(self.count(targets, answers[np.newaxis], estimate.probabilities.shape[1]))[0])


def count_each(codes: Array, size: int, weights: Array | None = None) -> Array:
    """`np.bincount` for each row of a matrix."""
    shifted = (codes + size * np.arange(len(codes))[:, np.newaxis]).ravel()
    return np.bincount(shifted, None if weights is None else weights.ravel(), size * len(codes)).reshape(-1, size)


def _with_rows(losses: Array) -> Array:
    return np.stack([losses.sum(axis=1), np.full(len(losses), losses.shape[1])], axis=1)


def _hits(targets: Array, winners: Array, _: int) -> Array:
    return _with_rows(winners == targets)


def _squared_errors(targets: Array, values: Array, _: int) -> Array:
    return _with_rows(np.square(values - targets))


def _absolute_errors(targets: Array, values: Array, _: int) -> Array:
    return _with_rows(np.abs(values - targets))


def _by_class(targets: Array, winners: Array, classes: int) -> Array:
    """Candidates x (hits, predicted, actual) x classes."""
    actual = np.broadcast_to(np.bincount(targets, minlength=classes), (len(winners), classes))
    return np.stack([count_each(winners, classes, winners == targets), count_each(winners, classes), actual], axis=1)


def _mean(counts: Array) -> Floats:
    return counts[..., 0] / counts[..., 1]


def _root_mean(counts: Array) -> Floats:
    return np.sqrt(_mean(counts))


def _mean_ratio(parts: Array, wholes: Array) -> Floats:
    """The mean over the classes that occur."""
    return (parts / np.maximum(wholes, 1)).sum(axis=1) / np.count_nonzero(wholes, axis=1)


def _mean_recall(counts: Array) -> Floats:
    return _mean_ratio(counts[:, 0], counts[:, 2])


def _mean_f1(counts: Array) -> Floats:
    return _mean_ratio(2 * counts[:, 0], counts[:, 1] + counts[:, 2])


def _log_loss(targets: Array, probabilities: Array, _: int) -> Array:
    given = np.maximum(probabilities[np.arange(len(targets)), targets], np.finfo(np.float64).eps)
    return np.array([-np.log(given).sum(), len(targets)])


def _ranking(measure: Callable[[Array, Array], float], targets: Array, probabilities: Array, positive: int) -> Array:
    """For the positive one of two classes, or averaged over each class against the rest. NaN if only one occurs."""
    present = np.unique(targets)
    if len(present) < 2:
        return np.array([np.nan, 1])
    classes = [positive] if probabilities.shape[1] == 2 else present
    return np.array([sum(measure(targets == label, probabilities[:, label]) for label in classes), len(classes)])


def _average_precision(targets: Array, probabilities: Array, positive: int) -> Array:
    from sklearn.metrics import average_precision_score

    return _ranking(average_precision_score, targets, probabilities, positive)


def _roc_auc(targets: Array, probabilities: Array, positive: int) -> Array:
    from sklearn.metrics import roc_auc_score

    return _ranking(roc_auc_score, targets, probabilities, positive)


CLASS_SCORES = (
    Score("accuracy", _hits, _mean),
    Score("balanced-accuracy", _by_class, _mean_recall),
    Score("macro-f1", _by_class, _mean_f1),
    Score("log-loss", _log_loss, _mean, lower_is_better=True, of_probabilities=True),
    Score("average-precision", _average_precision, _mean, of_probabilities=True),
    Score("roc-auc", _roc_auc, _mean, of_probabilities=True),
)
VALUE_SCORES = (
    Score("rmse", _squared_errors, _root_mean, lower_is_better=True),
    Score("mae", _absolute_errors, _mean, lower_is_better=True),
)
SCORES = {score.name: score for score in CLASS_SCORES + VALUE_SCORES}


def standard_error(fold_scores: Floats) -> Any:
    """Of the mean over the first axis."""
    return fold_scores.std(axis=0, ddof=min(1, len(fold_scores) - 1)) / np.sqrt(len(fold_scores))
