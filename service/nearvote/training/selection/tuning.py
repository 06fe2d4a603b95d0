"""Chooses k, and under `--tune full` also the metric, the scale, the vote weights and the feature weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from nearvote.evaluation.measures import standard_error
from nearvote.evaluation.scores import Score
from nearvote.model.arrays import Floats
from nearvote.model.features.feature import Encoding, Metric
from nearvote.results import KnnSettings, Variant
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.importance import feature_importances
from nearvote.training.fit.knn import Insights, Space, VoteRule
from nearvote.training.selection.cross_validation import CrossValidation, Curve
from nearvote_client.errors import InvalidInputError

DEFAULT_K_MAX = 60
LARGEST_K = 10_000
_WIDEST_DEFAULT = 960
_ENOUGH_ROWS, _ENOUGH_OF_A_CLASS = 10_000, 200
_POWERS = (0.0, 0.5, 1.0)


@dataclass(frozen=True, eq=False)
class TunedKnn:
    k: int
    curve: Curve
    """The curve of the chosen settings. If a given k is larger than a fold, it is at the largest k that fits."""
    variants: list[Variant]
    """Everything that was tried besides k, with the plain model first."""
    insights: list[Any]
    """For each fold, a handle to its `Insights`."""
    notes: list[str]


def tune_knn(validation: CrossValidation, widest: int = _WIDEST_DEFAULT) -> TunedKnn:
    """Unless the options bound k, its range is widened up to `widest`."""
    training, options, score = validation.training, validation.training.options, validation.training.score
    validation = replace(validation, most_rows=min(validation.most_rows, _rows_that_decide(training)))
    smallest_fold = min(len(fold.train) for fold in training.folds)
    ks, notes = _range_of_k(training, smallest_fold)
    insights = [validation.runner.share(Insights())] * len(training.folds)
    if options.tune == "full":
        validation.progress("Weighing features", 0, 1)
        submit, threads = validation.runner.submit, validation.runner.threads
        insights = [submit(_fold_importances, validation.shared, n, threads) for n in range(len(training.folds))]
        curves = _curves_of_variants(validation, insights, ks)
    else:
        curves = validation.curves([Space(training.metric)], insights, [VoteRule(options.weights or "uniform")], ks)

    plain, curve = curves[0], best_curve(curves, score)
    gains = gains_over(plain, curve, score)
    if curve is not plain and gains.mean() <= standard_error(gains):
        notes.append("Tuning gained no more than the noise between folds, so the plain model is kept.")
        curve = plain
    limit = 0 if options.k or options.k_max else min(smallest_fold, widest)
    while best_k(curve, score) == curve.ks[-1] < limit:
        wider = range(1, min(2 * curve.ks[-1], limit) + 1)
        [curve] = validation.curves([curve.space], insights, [curve.rule], wider)
    tried = [curve if (each.space, each.rule) == (curve.space, curve.rule) else each for each in curves]
    variants = [variant_of(each, score) for each in tried] if options.tune != "k" else []
    return TunedKnn(options.k or best_k(curve, score), curve, variants, insights, notes)


def best_curve(curves: Sequence[Curve], score: Score) -> Curve:
    """Of equals, the first."""
    return curves[int(score.merit(np.array([best_scores(each, score).mean() for each in curves])).argmax())]


def gains_over(plain: Curve, curve: Curve, score: Score) -> Floats:
    """For each fold, how much better `curve` scores."""
    return (best_scores(curve, score) - best_scores(plain, score)) * (-1 if score.lower_is_better else 1)


def best_k(curve: Curve, score: Score) -> int:
    """The smallest k with the best mean score."""
    return curve.ks[int(score.merit(curve.scores.mean(axis=0)).argmax())]


def best_scores(curve: Curve, score: Score) -> Floats:
    """Each fold's score at the best k."""
    return curve.scores[:, curve.ks.index(best_k(curve, score))]


def settings_of(curve: Curve, k: int) -> KnnSettings:
    space, (weighting, sharpness) = curve.space, curve.rule
    settings = KnnSettings(k=k, metric=space.metric, weights=weighting, feature_weight_power=space.power)
    if space.scale:
        settings["scale"] = space.scale
    if space.tree_share is not None:
        settings |= {"space": "learned", "tree_share": space.tree_share, "sharpness": sharpness}
    return settings


def variant_of(curve: Curve, score: Score) -> Variant:
    return {**settings_of(curve, best_k(curve, score)), "score": float(best_scores(curve, score).mean())}


def _curves_of_variants(validation: CrossValidation, insights: list[Any], ks: range) -> list[Curve]:
    """The plain one comes first. The robust scale is tried last, in the plain space and in the best one so far."""
    training, options = validation.training, validation.training.options
    metrics = dict.fromkeys([training.metric, *(() if options.metric else get_args(Metric))])
    powers = _POWERS if len(training.data.schema.measured) > 1 else _POWERS[:1]
    rules = [VoteRule(options.weights)] if options.weights else [VoteRule("uniform"), VoteRule("distance")]
    curves = validation.curves([Space(metric, power) for metric in metrics for power in powers], insights, rules, ks)
    if options.scale or all(feature.encoding != Encoding.SCALED for feature in training.data.schema.features):
        return curves
    spaces = dict.fromkeys(
        each.space._replace(scale="robust") for each in (curves[0], best_curve(curves, training.score))
    )
    return curves + validation.curves(list(spaces), insights, rules, ks)


def _rows_that_decide(training: TrainingSet) -> int:
    """Of each fold's held-out rows. Other models are scored on all, and so is a k-NN that they are compared with."""
    data, options = training.data, training.options
    if options.compare or options.model == "best":
        return len(data)
    if not data.classes or training.score.name == "accuracy":
        return _ENOUGH_ROWS
    return max(_ENOUGH_ROWS, _ENOUGH_OF_A_CLASS * len(data) // int(data.class_counts().min()))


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


def _fold_importances(training: TrainingSet, number: int, threads: int | None) -> Insights:
    data = training.data.take(training.folds[number].train)
    return Insights(importances=feature_importances(data, training.options, threads))
