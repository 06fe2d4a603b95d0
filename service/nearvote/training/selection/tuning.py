"""Chooses k, and under `--tune full` also the metric, the vote weights and the feature weights."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from nearvote.evaluation.measures import standard_error
from nearvote.evaluation.scores import Score
from nearvote.model.arrays import Floats
from nearvote.model.features.feature import Metric
from nearvote.model.predictors.vote import Weighting
from nearvote.results import Variant
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.importance import feature_importances
from nearvote.training.fit.knn import Space
from nearvote.training.selection.cross_validation import CrossValidation, Curve
from nearvote_client.errors import InvalidInputError

DEFAULT_K_MAX = 60
LARGEST_K = 10_000
_WIDEST_DEFAULT = 960
_POWERS = (0.0, 0.5, 1.0)


@dataclass(frozen=True, eq=False)
class TunedKnn:
    k: int
    curve: Curve
    """The curve of the chosen settings. If a given k is larger than a fold, it is at the largest k that fits."""
    variants: list[Variant]
    """Everything that `--tune full` tried, with the plain model first."""
    importances: list[Any]
    """For each fold, a handle to the importances of the features."""
    notes: list[str]


def tune_knn(validation: CrossValidation) -> TunedKnn:
    training, options, score = validation.training, validation.training.options, validation.training.score
    smallest_fold = min(len(fold.train) for fold in training.folds)
    ks, notes = _range_of_k(training, smallest_fold)
    importances: list[Any] = [None] * len(training.folds)
    if options.tune == "full":
        validation.progress("Weighing features", 0, 1)
        submit, threads = validation.runner.submit, validation.runner.threads
        importances = [submit(_fold_importances, validation.shared, n, threads) for n in range(len(training.folds))]

    curves = validation.curves(_spaces(training), importances, _weightings(training), ks)
    plain = curves[0]
    curve = curves[int(score.merit(np.array([best_scores(each, score).mean() for each in curves])).argmax())]
    gains = (best_scores(curve, score) - best_scores(plain, score)) * (-1 if score.lower_is_better else 1)
    if curve is not plain and gains.mean() <= standard_error(gains):
        notes.append("Tuning gained no more than the noise between folds, so the plain model is kept.")
        curve = plain
    limit = 0 if options.k or options.k_max else min(smallest_fold, _WIDEST_DEFAULT)
    while best_k(curve, score) == curve.ks[-1] < limit:
        wider = range(1, min(2 * curve.ks[-1], limit) + 1)
        [curve] = validation.curves([curve.space], importances, [curve.weighting], wider)
    variants = [_variant(each, score) for each in curves] if options.tune == "full" else []
    return TunedKnn(options.k or best_k(curve, score), curve, variants, importances, notes)


def best_k(curve: Curve, score: Score) -> int:
    """The smallest k with the best mean score."""
    return curve.ks[int(score.merit(curve.scores.mean(axis=0)).argmax())]


def best_scores(curve: Curve, score: Score) -> Floats:
    """Each fold's score at the best k."""
    return curve.scores[:, curve.ks.index(best_k(curve, score))]


def _spaces(training: TrainingSet) -> list[Space]:
    """Those to try, with the plain one first."""
    if training.options.tune != "full":
        return [Space(training.metric)]
    others = () if training.options.metric else get_args(Metric)
    powers = _POWERS if len(training.data.schema.features) > 1 else _POWERS[:1]
    return [Space(metric, power) for metric in dict.fromkeys([training.metric, *others]) for power in powers]


def _weightings(training: TrainingSet) -> list[Weighting]:
    """Those to try, with the plain one first."""
    if training.options.weights:
        return [training.options.weights]
    return ["uniform", "distance"] if training.options.tune == "full" else ["uniform"]


def _variant(curve: Curve, score: Score) -> Variant:
    return {
        "k": best_k(curve, score),
        "metric": curve.space.metric,
        "weights": curve.weighting,
        "feature_weight_power": curve.space.power,
        "score": float(best_scores(curve, score).mean()),
    }


def _range_of_k(training: TrainingSet, smallest_fold: int) -> tuple[range, list[str]]:
    """The values of k to validate, and a note if the folds are too small for those that were asked for."""
    k, k_max, notes = training.options.k, training.options.k_max, []
    if min(k or k_max or 0, len(training.data)) > LARGEST_K:
        raise InvalidInputError(f"k may be {LARGEST_K:,} at most")
    if k is None:
        if k_max and k_max > smallest_fold:
            notes.append(f"k is searched up to {smallest_fold:,}, the number of training rows in the smallest fold.")
        return range(1, min(k_max or DEFAULT_K_MAX, smallest_fold) + 1), notes
    if k > len(training.data):
        raise InvalidInputError(f"--k {k} is more than the {len(training.data):,} training rows; use a smaller k")
    if k > smallest_fold:
        notes.append(f"k = {k} is more than a fold's {smallest_fold:,} training rows, so that k is the one validated.")
    return range(min(k, smallest_fold), min(k, smallest_fold) + 1), notes


def _fold_importances(training: TrainingSet, number: int, threads: int | None) -> Floats:
    return feature_importances(training.data.take(training.folds[number].train), training.options, threads)
