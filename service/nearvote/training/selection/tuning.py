"""Chooses k, and under `--tune full` also the metric, the vote weights and the feature weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearvote.evaluation.scores import Score, standard_error
from nearvote.model.arrays import Floats
from nearvote.model.predictors.vote import Estimate
from nearvote.model.search.distance import METRICS
from nearvote.model.threads import cores
from nearvote.options import TrainOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import sample_of
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.encoder import encode_all, fit_encoder, row_weights
from nearvote.training.selection.cross_validation import CrossValidation, Curve, Knn, Space, fit_knn
from nearvote_client.errors import InvalidInputError

DEFAULT_K_MAX = 60
LARGEST_K = 10_000
_WIDEST_DEFAULT = 960
_POWERS = (0.0, 0.5, 1.0)
_IMPORTANCE_ROWS = 20_000
_LEAST_IMPORTANCE = 1e-3


@dataclass(frozen=True, eq=False)
class TunedKnn:
    k: int
    curve: Curve
    """The winner's. If a given k is larger than a fold, it is at the largest k that the folds allow."""
    candidates: list[Curve]
    """The plain model's comes first."""
    importances: list[Any]
    """A handle per fold."""

    def fit(self, data: Dataset, options: TrainOptions) -> Knn:
        importances = feature_importances(data, options, None) if self.curve.space.power else None
        knn = fit_knn(data, options, self.curve.space, importances, self.k)
        return knn._replace(vote=replace(knn.vote, by_distance=self.curve.by_distance))

    def estimates(self, validation: CrossValidation) -> list[Estimate]:
        return validation.estimates(self.curve, self.importances, min(self.k, self.curve.ks[-1]))


def choose(validation: CrossValidation, notes: list[str]) -> TunedKnn:
    training, options, score = validation.training, validation.training.options, validation.training.score
    smallest_fold = min(len(fold.train) for fold in training.folds)
    ks = _range_of_k(training, smallest_fold, notes)
    spaces, weightings = [Space(training.metric)], (options.weights == "distance",)
    importances: list[Any] = [None] * len(training.folds)
    if options.tune == "full":
        validation.progress("Weighing features", 0, 1)
        metrics = [training.metric] if options.metric else list(dict.fromkeys([training.metric, *METRICS]))
        powers = _POWERS if len(training.data.schema.features) > 1 else _POWERS[:1]
        spaces = [Space(metric, power) for metric in metrics for power in powers]
        weightings = weightings if options.weights else (False, True)  # type: ignore[assignment]
        submit, threads = validation.runner.submit, validation.runner.threads
        importances = [submit(_fold_importances, validation.shared, n, threads) for n in range(len(training.folds))]

    candidates = validation.curves(spaces, importances, weightings, ks)
    plain = candidates[0]
    curve = candidates[int(score.merit(np.array([best_scores(each, score).mean() for each in candidates])).argmax())]
    gains = (best_scores(curve, score) - best_scores(plain, score)) * (-1 if score.lower_is_better else 1)
    if curve is not plain and gains.mean() <= standard_error(gains):
        notes.append("Tuning gained no more than the noise between folds, so the plain model is kept.")
        curve = plain
    limit = 0 if options.k or options.k_max else min(smallest_fold, _WIDEST_DEFAULT)
    while best_k(curve, score) == curve.ks[-1] < limit:
        wider = range(1, min(2 * curve.ks[-1], limit) + 1)
        [curve] = validation.curves([curve.space], importances, (curve.by_distance,), wider)
    return TunedKnn(options.k or best_k(curve, score), curve, candidates, importances)


def best_k(curve: Curve, score: Score) -> int:
    """The smallest with the best mean score."""
    return curve.ks[int(score.merit(curve.scores.mean(axis=0)).argmax())]


def best_scores(curve: Curve, score: Score) -> Floats:
    """Each fold's score at the best k."""
    return curve.scores[:, curve.ks.index(best_k(curve, score))]


def _range_of_k(training: TrainingSet, smallest_fold: int, notes: list[str]) -> range:
    k, k_max = training.options.k, training.options.k_max
    if min(k or k_max or 0, len(training.data)) > LARGEST_K:
        raise InvalidInputError(f"k may be {LARGEST_K:,} at most")
    if k is None:
        if k_max and k_max > smallest_fold:
            notes.append(f"k is searched up to {smallest_fold:,}, the number of training rows in the smallest fold.")
        return range(1, min(k_max or DEFAULT_K_MAX, smallest_fold) + 1)
    if k > len(training.data):
        raise InvalidInputError(f"--k {k} is more than the {len(training.data):,} training rows; use a smaller k")
    if k > smallest_fold:
        notes.append(f"k = {k} is more than a fold's {smallest_fold:,} training rows, so that k is the one validated.")
    return range(min(k, smallest_fold), min(k, smallest_fold) + 1)


def _fold_importances(training: TrainingSet, number: int, threads: int | None) -> Floats:
    return feature_importances(training.data.take(training.folds[number].train), training.options, threads)


def feature_importances(data: Dataset, options: TrainOptions, threads: int | None) -> Floats:
    """How much extremely randomised trees rely on each feature, where the most useful one has 1."""
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    data = data.take(sample_of(np.arange(len(data)), _IMPORTANCE_ROWS))
    encoder = fit_encoder(data, options, "euclidean")
    forest = (ExtraTreesClassifier if data.classes else ExtraTreesRegressor)(
        n_estimators=48, max_features="sqrt", min_samples_leaf=3, n_jobs=threads or cores(), random_state=options.seed
    )
    weights = row_weights(data, options)
    forest.fit(encode_all(encoder, data.rows), data.targets, sample_weight=weights if len(weights) else None)
    importances = np.add.reduceat(forest.feature_importances_, encoder.starts[:-1])
    return np.maximum(importances / (importances.max() or 1), _LEAST_IMPORTANCE)
