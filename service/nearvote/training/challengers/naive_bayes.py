"""Naive Bayes with a likelihood to suit each kind of column. Their logarithms add up to one layer."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

from nearvote.model.arrays import Ints
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.feature import Encoding
from nearvote.model.predictors.layers import DenseLayers
from nearvote.options import FitOptions
from nearvote.results import Settings
from nearvote.training.challengers import FittedChallenger
from nearvote.training.challengers.examples import Examples, dense
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.fit.encoder import fit_encoder

Part = tuple[Any, Ints]
"""An estimator and the encoded columns that it models."""


GRID: list[Settings] = [{}]


def obstacle(data: Dataset) -> str | None:
    return None if data.classes else "it predicts classes, not quantities"


def fit(settings: Settings, data: Dataset, splitter: Splitter | None, options: FitOptions) -> FittedChallenger:
    encoder, parts = _plan(fit_encoder(data, options, "euclidean"), data)
    return FittedChallenger(encoder, _fit_parts(Examples.of(encoder, data, options), parts), parts)


def _plan(encoder: Encoder, data: Dataset) -> tuple[Encoder, list[Part]]:
    """An encoder that leaves counts as counts and yes-or-no numbers as 0 and 1, and an estimator for each part.

    A category is multinomial over its levels, which for two levels is Bernoulli.
    """
    mean, std, parts = encoder.mean.copy(), encoder.std.copy(), []
    numbers: dict[str, list[int]] = {"binary": [], "count": [], "real": []}
    for place in np.flatnonzero(encoder.weight).tolist():
        feature = encoder.schema.features[place]
        if feature.encoding != Encoding.SCALED:
            if feature.counted_width:
                parts.append((MultinomialNB(alpha=1), encoder.starts[place] + np.arange(feature.counted_width)))
            elif feature.takes_numbers:
                parts.append((GaussianNB(), encoder.starts[place] + np.arange(feature.width)))
            continue
        column = np.nan_to_num(data.rows.values[:, place], nan=encoder.fill[place])
        distinct = np.unique(column)
        if len(distinct) == 2:
            mean[place], std[place] = distinct[0], distinct[1] - distinct[0]
            numbers["binary"].append(place)
        else:
            is_count = distinct[0] == 0 and (distinct == distinct.round()).all() and np.median(column) == 0
            numbers["count" if is_count else "real"].append(place)
    # A multinomial compares counts with each other, which makes sense only where they are most of the numbers.
    if len(numbers["count"]) <= max(1, len(numbers["real"])):
        numbers["real"] += numbers.pop("count")
    mean[numbers.get("count", [])], std[numbers.get("count", [])] = 0, 1
    estimators = {"binary": BernoulliNB(alpha=1, binarize=None), "count": MultinomialNB(alpha=1), "real": GaussianNB()}
    parts += [(estimators[kind], encoder.starts[places]) for kind, places in numbers.items() if places]
    return replace(encoder, mean=mean, std=std, idf=np.empty(0)), parts


def _fit_parts(examples: Examples, parts: list[Part]) -> DenseLayers:
    totals = np.bincount(examples.y, examples.weights)[np.unique(examples.y)]
    bias = np.log(totals / totals.sum())
    linear, square = np.zeros((2, examples.x.shape[1], len(bias)))
    for estimator, columns in parts:
        x = examples.x[:, columns]
        estimator.fit(dense(x) if isinstance(estimator, GaussianNB) else x, examples.y, sample_weight=examples.weights)
        if isinstance(estimator, GaussianNB):
            means, variances = estimator.theta_.T, estimator.var_.T
            linear[columns], square[columns] = means / variances, -0.5 / variances
            bias -= 0.5 * (means**2 / variances + np.log(variances)).sum(axis=0)
        else:
            present = estimator.feature_log_prob_.T
            absent = np.log1p(-np.exp(present)) if isinstance(estimator, BernoulliNB) else np.zeros_like(present)
            linear[columns] = present - absent
            bias += absent.sum(axis=0)
    if square.any():
        return examples.layers([(np.concatenate([linear, square]), bias)], expansion="squares")
    return examples.layers([(linear, bias)])
